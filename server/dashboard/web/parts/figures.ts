// Figures and labels. An estimate differs from a measurement in its sign, its slant and its badge.
import type { Result, Sizes, TimingKind, Timestamp } from "../api/types";
import { h, joined } from "../core/dom";
import type { Child } from "../core/dom";
import { ago, enumWords, factor, none, percent, sizeList, time } from "../model/format";
import { isMeasured, kindName, marked } from "../model/kind";
import { notice } from "./states";

/** Anything that follows from a time. */
export function figure(text: string, kind: TimingKind): HTMLElement {
  const title = isMeasured(kind)
    ? "Measured on a GPU"
    : "Estimated by the timing model, not measured";
  return h("span.figure", { class: kindName(kind), title }, marked(text, kind));
}

export function timeFigure(microseconds: number, kind: TimingKind): Child {
  return microseconds > 0 ? figure(time(microseconds), kind) : none;
}

export function gainFigure(gain: number, kind: TimingKind): Child {
  return gain > 0 ? figure(factor(gain), kind) : none;
}

export function bar(share: number, kind?: TimingKind): HTMLElement {
  return h("progress", {
    class: kind && kindName(kind),
    value: Math.min(share, 1),
    "aria-hidden": "true",
  });
}

export function shareFigure(share: number, kind: TimingKind): Child {
  return share > 0 ? h("span.share", figure(percent(share), kind), bar(share, kind)) : none;
}

export function interval({ timing }: Result): string {
  return isMeasured(timing.kind) ? `${time(timing.low_us)} to ${time(timing.high_us)}` : "";
}

export function badge(tone: string, text: string, title?: string): HTMLElement {
  return h("span.badge", { class: `tone-${tone}`, title }, text);
}

export function kindBadge(kind: TimingKind): HTMLElement {
  return isMeasured(kind)
    ? badge("measured", "measured", "Timed on a GPU")
    : badge("estimate", "≈ estimated", "From the timing model. No GPU has timed it.");
}

export function staleBadge(reasons: readonly string[]): Child {
  return reasons.length > 0 && badge("warning", "stale", reasons.join("; "));
}

export function stageBadge(): HTMLElement {
  return badge("plain", "stage", "One stage of a larger program, tuned alone");
}

export function numericsBadge(numerics: string): Child {
  const name = enumWords(numerics);
  return ["tf32", "fast"].includes(name) && badge("plain", name, `Numerics: ${name}`);
}

export function estimateNotice(kind: TimingKind, gpu: string): Child {
  return (
    !isMeasured(kind) &&
    notice(
      "estimate",
      h("strong", "Estimates, not measurements. "),
      `Figures marked\u00a0≈ come from a timing model of the ${gpu}.`,
    )
  );
}

export function sizesText(sizes: Sizes): HTMLElement {
  return h(
    "span.sizes",
    joined(
      sizeList(sizes).map((size) => h("span", size)),
      " ",
    ),
  );
}

export function moment(timestamp: Timestamp | undefined): Child {
  if (!timestamp) return none;
  return h(
    "time",
    { datetime: timestamp, title: new Date(timestamp).toLocaleString() },
    ago(timestamp),
  );
}

/** A second, quieter line in a cell. */
export function aside(...content: Child[]): Child {
  return content.some(Boolean) && h("span.aside", content);
}
