// What the problem view reads. Each answer is kept while the view is open, so its tabs are instant.
import { getFirstTrials, getTop, getTrialColumns, searchLibrary } from "../../api/calls";
import type { Library, ProblemSummary, Ranking, Result, Trial } from "../../api/types";
import { remembered } from "../../core/timing";
import { trialsOf } from "../../model/trials";
import type { Trials } from "../../model/trials";

export interface ProblemData {
  /** At least the winner and the runner-up, where they exist. */
  top(ranking: Ranking, k: number): Promise<Result[]>;
  trials(ranking: Ranking): Promise<Trials>;
  /** In full. The default mapping is usually among them. */
  firstTrials(ranking: Ranking): Promise<Trial[]>;
  relatives(): Promise<Library>;
}

export function problemData(
  { key, program_key }: ProblemSummary,
  signal: AbortSignal,
): ProblemData {
  const tops = new Map<Ranking, (k: number) => Promise<Result[]>>();
  return {
    top(ranking, k) {
      const top =
        tops.get(ranking) ?? remembered((count: number) => getTop(key, ranking, count, signal));
      tops.set(ranking, top);
      return top(Math.max(k, 2));
    },
    trials: remembered(async ({ ranking }) =>
      trialsOf(await getTrialColumns("rankings", ranking, signal)),
    ),
    firstTrials: remembered(({ ranking }) => getFirstTrials(key, ranking, 8, signal)),
    relatives: remembered<void, Library>(() =>
      searchLibrary({ program_key, order: "name", page_size: 1000 }, signal),
    ),
  };
}
