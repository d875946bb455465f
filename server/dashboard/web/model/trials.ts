// All the trials of a ranking or a job, from the pages of columns that the server sends.
import type { FailureGroup, TrialColumns } from "../api/types";
import { mappingOfPairs } from "./mapping";
import type { Mapping } from "./mapping";

export interface TrialPoint {
  id: string;
  /** Its place in the search, from 1. */
  number: number;
  /** 0 if it has no time. */
  microseconds: number;
}

export interface OptionValues {
  /** The distinct values, in ascending order. */
  values: string[];
  /** For each trial, its value. */
  chosen: (string | undefined)[];
}

export interface Trials {
  points: TrialPoint[];
  options: Map<string, OptionValues>;
  /** The largest group first. */
  failures: FailureGroup[];
  defaultTrial: TrialPoint | undefined;
}

const readable = (value: string): string =>
  value.replace(/(\d)x(?=\d)/g, "$1×").replaceAll("_", " ");

export function trialsOf(pages: readonly TrialColumns[]): Trials {
  const points: TrialPoint[] = [];
  const options = new Map<string, OptionValues>();
  const failures = new Map<string, FailureGroup>();
  for (const page of pages) {
    const start = points.length;
    page.trials.forEach((id, index) => {
      points.push({ id, number: start + index + 1, microseconds: page.times_us[index] ?? 0 });
    });
    for (const column of page.options) {
      const values = column.values.map(readable);
      const option = options.get(column.name) ?? { values: [], chosen: [] };
      option.values = [...new Set([...option.values, ...values])];
      column.choices.forEach((choice, index) => (option.chosen[start + index] = values[choice]));
      options.set(column.name, option);
    }
    for (const group of page.failures) {
      const key = `${group.outcome} ${group.pattern}`;
      const earlier = failures.get(key);
      failures.set(
        key,
        earlier ? { ...earlier, trials: earlier.trials.concat(group.trials) } : group,
      );
    }
  }
  if (pages.length > 1) {
    for (const { values } of options.values())
      values.sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  }
  const defaultId = pages.map((page) => page.default_trial).find((id) => id !== "0");
  return {
    points,
    options,
    failures: [...failures.values()].sort((a, b) => b.trials.length - a.trials.length),
    defaultTrial: points.find(({ id }) => id === defaultId),
  };
}

export function mappingOfTrial(trials: Trials, { number }: TrialPoint): Mapping {
  return mappingOfPairs(
    [...trials.options].flatMap(([name, { chosen }]): [string, string][] => {
      const value = chosen[number - 1];
      return value === undefined ? [] : [[name, value]];
    }),
  );
}

export function timed(trials: Trials): TrialPoint[] {
  return trials.points.filter(({ microseconds }) => microseconds > 0);
}

/** The trials that were faster than all before them. */
export function records(trials: Trials): TrialPoint[] {
  let best = Infinity;
  return timed(trials).filter(({ microseconds }) => {
    const isRecord = microseconds < best;
    best = Math.min(best, microseconds);
    return isRecord;
  });
}

export function failureCount(trials: Trials): number {
  return trials.failures.reduce((sum, group) => sum + group.trials.length, 0);
}
