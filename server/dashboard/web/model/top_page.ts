// One page of a top K, which may be thousands long.
import type { Result } from "../api/types";
import { tiesWithWinner } from "./rankings";
import type { RankingGroup } from "./rankings";

export interface TopPage {
  /** From 1. */
  number: number;
  results: Result[];
  /** How many results there are, whatever K is. */
  stored: number;
  /** A kernel that several rankings hold is listed once, so `stored` may be too high. */
  isExact: boolean;
}

/** A page past the end gives way to one that has results. The group must have some. */
export async function topPage(
  group: RankingGroup,
  k: number,
  wanted: number,
  size: number,
  load: (k: number, offset: number) => Promise<Result[]>,
): Promise<TopPage> {
  const sum = group.reduce((total, each) => total + each.results, 0);
  async function within(count: number): Promise<TopPage> {
    const number = Math.min(wanted, Math.ceil(Math.min(k, count) / size));
    const [offset, end] = [(number - 1) * size, Math.min(k, number * size)];
    const results = (await load(end, offset)).map((result) => ({
      ...result,
      tied: tiesWithWinner(result, group[0]),
    }));
    const reached = offset + results.length;
    const stored = reached < end ? reached : Math.max(sum, reached);
    return { number, results, stored, isExact: reached < end || group.length === 1 };
  }
  const page = await within(sum);
  return page.results.length > 0 ? page : within(group[0].results);
}
