// Axes with round ticks.
import type { TimingKind } from "../api/types";
import { count, time } from "../model/format";
import { kindOf, marked } from "../model/kind";

export interface Axis {
  title: string;
  min: number;
  max: number;
  ticks: number[];
  label(value: number): string;
  logarithmic?: boolean;
  reverse?: boolean;
}

const mostTicks = 7;

function evenTicks(min: number, max: number, leastStep: number): number[] {
  const rough = Math.max((max - min) / (mostTicks - 1), leastStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((each) => each * power >= rough) ?? 10);
  const ticks: number[] = [];
  for (let index = Math.ceil(min / step); index * step <= max; index += 1) ticks.push(index * step);
  return ticks;
}

function logarithmicTicks(min: number, max: number, base: number): number[] {
  // Three significant digits must tell the ticks apart.
  if (max / min < 5) return evenTicks(min, max, max / 100);
  let ticks: number[] = [];
  for (const leads of base === 10 ? [[1, 2, 5], [1, 3], [1]] : [[1]]) {
    ticks = [];
    for (let power = Math.floor(Math.log(min) / Math.log(base)); base ** power <= max; power += 1) {
      ticks.push(
        ...leads.map((lead) => lead * base ** power).filter((tick) => tick >= min && tick <= max),
      );
    }
    if (ticks.length <= mostTicks) break;
  }
  if (ticks.length < 3 && base === 10) return evenTicks(min, max, 0);
  const stride = Math.ceil(ticks.length / mostTicks);
  return ticks.filter((_, index) => index % stride === 0);
}

/** Holds all the values, which are positive, with a margin. */
export function logarithmicAxis(
  title: string,
  values: readonly number[],
  label: Axis["label"],
  base = 10,
): Axis {
  const low = values.reduce((a, b) => Math.min(a, b), values[0] ?? 1);
  const high = values.reduce((a, b) => Math.max(a, b), low);
  const margin = Math.max((high / low) ** 0.06, 1.04);
  const [min, max] = [low / margin, high * margin];
  return { title, min, max, label, ticks: logarithmicTicks(min, max, base), logarithmic: true };
}

export function timeAxis(microseconds: readonly number[], kind: TimingKind): Axis {
  return logarithmicAxis(kindOf("time", kind), microseconds, (value) =>
    marked(time(value, true), kind),
  );
}

export function countAxis(title: string, max: number): Axis {
  return { title, min: 0, max, ticks: evenTicks(0, max, 1), label: count };
}

/** The names stand at 0, 1, 2 and so on, from the top. */
export function nameAxis(names: readonly string[]): Axis {
  return {
    title: "",
    min: -0.6,
    max: names.length - 0.4,
    ticks: [...names.keys()],
    label: (value) => names[value] ?? "",
    reverse: true,
  };
}
