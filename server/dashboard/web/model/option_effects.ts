// How each option bore on the time of the trials.
import { timed } from "./trials";
import type { TrialPoint, Trials } from "./trials";

export interface OptionEffect {
  name: string;
  /** Each value that has a timed trial, with those trials, the fastest first. */
  groups: { value: string; points: TrialPoint[] }[];
  /** The share of the variance of log time that goes with this option, from 0 to 1. */
  weight: number;
}

function sumOfSquares(points: readonly TrialPoint[]): number {
  const logs = points.map(({ microseconds }) => Math.log(microseconds));
  const mean = logs.reduce((sum, value) => sum + value, 0) / logs.length;
  return logs.reduce((sum, value) => sum + (value - mean) ** 2, 0);
}

/** Adjusted R², since an option with a value for each trial would otherwise explain everything. */
function weightOf(groups: OptionEffect["groups"]): number {
  const all = groups.flatMap(({ points }) => points);
  const total = sumOfSquares(all);
  if (all.length <= groups.length || total < 1e-12) return 0;
  const within = groups.reduce((sum, { points }) => sum + sumOfSquares(points), 0);
  return Math.max(0, 1 - within / (all.length - groups.length) / (total / (all.length - 1)));
}

/** The weightiest first. */
export function optionEffects(trials: Trials, names: readonly string[]): OptionEffect[] {
  const fastestFirst = timed(trials).sort((a, b) => a.microseconds - b.microseconds);
  const effects = names.map((name) => {
    const { values = [], chosen = [] } = trials.options.get(name) ?? {};
    const byValue = new Map(["unset", ...values].map((value) => [value, [] as TrialPoint[]]));
    for (const point of fastestFirst) byValue.get(chosen[point.number - 1] ?? "unset")?.push(point);
    const groups = [...byValue]
      .map(([value, points]) => ({ value, points }))
      .filter(({ points }) => points.length > 0);
    return { name, groups, weight: weightOf(groups) };
  });
  return effects.sort((a, b) => b.weight - a.weight);
}
