// What the problem view reads. Each answer is kept while the view is open, so its tabs are instant.
import { getFirstTrials, getTop, getTrialColumns, searchLibrary } from "../../api/calls";
import type { Library, ProblemSummary, Ranking, Result, Trial } from "../../api/types";
import { remembered } from "../../core/timing";
import { trialsOf } from "../../model/trials";
import type { Trials } from "../../model/trials";

export interface ProblemData {
  top(ranking: Ranking, k: number, offset: number): Promise<Result[]>;
  trials(ranking: Ranking): Promise<Trials>;
  /** In full. The default mapping is usually among them. */
  firstTrials(ranking: Ranking): Promise<Trial[]>;
  relatives(): Promise<Library>;
}

export function problemData(
  { key, program_key }: ProblemSummary,
  signal: AbortSignal,
): ProblemData {
  const tops = remembered((request: string) =>
    getTop(key, ...(JSON.parse(request) as [Ranking, number, number]), signal),
  );
  return {
    top: (...request) => tops(JSON.stringify(request)),
    trials: remembered(async ({ ranking }) =>
      trialsOf(await getTrialColumns("rankings", ranking, signal)),
    ),
    firstTrials: remembered(({ ranking }) => getFirstTrials(key, ranking, 8, signal)),
    relatives: remembered<void, Library>(() =>
      searchLibrary({ program_key, order: "name", page_size: 1000 }, signal),
    ),
  };
}
