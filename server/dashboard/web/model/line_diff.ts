// The lines that two texts share, and those that they do not.
import { diffArrays } from "diff";

/** Lines [aStart, aEnd) of the first text and [bStart, bEnd) of the second, from 0. */
export interface Hunk {
  same: boolean;
  aStart: number;
  aEnd: number;
  bStart: number;
  bEnd: number;
}

// The search is quadratic in the number of changes. This many steps take about a second.
const mostComparisons = 3_000_000;

/** The positions of the lines that are shared, or nothing if it takes too long to find them. */
function matches(a: readonly string[], b: readonly string[]): [number, number][] | undefined {
  // A line that only one side has can match nothing, and would only slow the search.
  const candidates = (lines: readonly string[], others: Set<string>): number[] =>
    lines.flatMap((line, index) => (others.has(line) ? [index] : []));
  const [inA, inB] = [candidates(a, new Set(b)), candidates(b, new Set(a))];
  let comparisons = 0;
  const comparator = (left: string | undefined, right: string | undefined): boolean => {
    comparisons += 1;
    if (comparisons > mostComparisons) throw new RangeError("too many changes");
    return left === right;
  };
  try {
    const pairs: [number, number][] = [];
    let [atA, atB] = [0, 0];
    const parts = diffArrays(
      inA.map((index) => a[index]),
      inB.map((index) => b[index]),
      { comparator },
    );
    for (const { added, removed, value } of parts) {
      if (!added && !removed)
        value.forEach((_, step) => pairs.push([inA[atA + step] ?? 0, inB[atB + step] ?? 0]));
      if (!added) atA += value.length;
      if (!removed) atB += value.length;
    }
    return pairs;
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

/** If the texts are too unlike to be `aligned`, all of one is replaced by all of the other. */
export function diffLines(
  a: readonly string[],
  b: readonly string[],
): { hunks: Hunk[]; aligned: boolean } {
  const pairs = matches(a, b);
  const hunks: Hunk[] = [];
  function extend(same: boolean, aEnd: number, bEnd: number): void {
    const last = hunks[hunks.length - 1];
    const [aStart, bStart] = [last?.aEnd ?? 0, last?.bEnd ?? 0];
    if (aStart === aEnd && bStart === bEnd) return;
    if (last?.same === same) Object.assign(last, { aEnd, bEnd });
    else hunks.push({ same, aStart, aEnd, bStart, bEnd });
  }
  for (const [atA, atB] of pairs ?? []) {
    extend(false, atA, atB);
    extend(true, atA + 1, atB + 1);
  }
  extend(false, a.length, b.length);
  return { hunks, aligned: pairs !== undefined };
}
