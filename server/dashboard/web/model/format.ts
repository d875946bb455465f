// Numbers and names as people read them.
import type { Int64, Sizes } from "../api/types";

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const exactly3 = new Intl.NumberFormat("en-US", {
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});
const upTo3 = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

export const none = "–";

export function count(value: number | Int64): string {
  return whole.format(Number(value));
}

export function counted(value: number | Int64, noun: string, plural = `${noun}s`): string {
  return `${count(value)} ${Number(value) === 1 ? noun : plural}`;
}

export function brief(value: number): string {
  return upTo3.format(value);
}

function scaled(value: number, step: number, units: string[], format: Intl.NumberFormat): string {
  let power = 0;
  while (power < units.length - 1 && value / step ** power >= 999.5) power += 1;
  return `${format.format(value / step ** power)}\u00a0${units[power]}`;
}

/** `round` drops trailing zeros, as suits an axis. */
export function time(microseconds: number, round = false): string {
  return scaled(microseconds, 1000, ["µs", "ms", "s"], round ? upTo3 : exactly3);
}

export function bytes(value: number | Int64): string {
  return scaled(Number(value), 1024, ["B", "KiB", "MiB", "GiB", "TiB"], upTo3);
}

export function operations(value: number | Int64): string {
  return scaled(Number(value), 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP"], upTo3);
}

/** A rate in GFLOP/s or GB/s, without its unit. */
export function rate(value: number): string {
  return value >= 100 ? count(value) : exactly3.format(value);
}

export function percent(share: number): string {
  const value = 100 * share;
  if (value > 0 && value < 0.05) return "<0.1%";
  return `${value.toFixed(value === 0 || value >= 9.95 ? 0 : 1)}%`;
}

export function factor(value: number): string {
  return `${value >= 10 ? brief(value) : value.toFixed(2)}×`;
}

export function duration(seconds: number): string {
  const rounded = Math.round(seconds);
  if (rounded < 60) return `${seconds < 9.95 ? seconds.toFixed(1) : rounded}\u00a0s`;
  const minutes = Math.floor(rounded / 60);
  if (minutes < 60) return `${minutes}\u00a0min ${rounded % 60}\u00a0s`;
  return `${Math.floor(minutes / 60)}\u00a0h ${minutes % 60}\u00a0min`;
}

export function ago(timestamp: string): string {
  const minutes = (Date.now() - Date.parse(timestamp)) / 60_000;
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${Math.floor(minutes)} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  if (minutes < 30 * 24 * 60) return `${counted(Math.floor(minutes / (24 * 60)), "day")} ago`;
  return timestamp.slice(0, "YYYY-MM-DD".length);
}

export function extents(values: readonly (number | string)[]): string {
  return values.length > 0 ? values.join("×") : "scalar";
}

/** JSON gives a map in no fixed order. */
export function sizeList(sizes: Sizes): string[] {
  return Object.keys(sizes)
    .sort()
    .map((name) => `${name}=${sizes[name]}`);
}

/** "OUTCOME_WRONG_RESULT" is "wrong result". */
export function enumWords(value: string): string {
  return value
    .replace(/^(OUTCOME|SCHEDULE|NUMERICS|STRATEGY|JOB_STATE|WORKER_STATE|DEVICE_KIND)_/, "")
    .replaceAll("_", " ")
    .toLowerCase();
}

export function capitalized(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** The server's messages start in lower case and have no full stop. */
export function sentence(text: string): string {
  return capitalized(text) + (/[.!?]$|\n/.test(text) ? "" : ".");
}

/** "1–3, 7", from ascending numbers. */
export function ranges(numbers: readonly number[]): string {
  const runs: [number, number][] = [];
  for (const number of numbers) {
    const last = runs[runs.length - 1];
    if (last && last[1] + 1 === number) last[1] = number;
    else runs.push([number, number]);
  }
  return runs.map(([first, last]) => (first === last ? `${first}` : `${first}–${last}`)).join(", ");
}
