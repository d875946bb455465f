// Measured or estimated. Whatever is not known to be measured is shown as an estimate.
import type { TimingKind } from "../api/types";

export function isMeasured(kind: TimingKind): boolean {
  return kind === "TIMING_KIND_MEASURED";
}

export function kindName(kind: TimingKind): "measured" | "estimated" {
  return isMeasured(kind) ? "measured" : "estimated";
}

/** Every figure that rests on an estimate passes through here. */
export function marked(text: string, kind: TimingKind): string {
  return isMeasured(kind) ? text : `≈\u00a0${text}`;
}

/** "Estimated time", for headings and axes. */
export function kindOf(quantity: string, kind: TimingKind): string {
  return `${isMeasured(kind) ? "Measured" : "Estimated"} ${quantity}`;
}
