// A problem has a ranking for each target, kind of time and set of conditions.
import type { ProblemSummary, Ranking, Result } from "../api/types";
import { isMeasured, kindName } from "./kind";

/** The rankings of one target and kind, the one that heads its top K first. */
export type RankingGroup = [Ranking, ...Ranking[]];

/** Those with results come first, and among them measurements. */
export function rankingGroups(problem: ProblemSummary): RankingGroup[] {
  const merit = (ranking: Ranking): number =>
    4 * Number(ranking.results > 0) +
    2 * Number(isMeasured(ranking.kind)) +
    Number(ranking.stale_reasons.length === 0);
  const groups = new Map<string, RankingGroup>();
  for (const ranking of [...problem.rankings].sort((a, b) => merit(b) - merit(a))) {
    const key = `${ranking.kind} ${ranking.target}`;
    const group = groups.get(key);
    if (group) group.push(ranking);
    else groups.set(key, [ranking]);
  }
  return [...groups.values()];
}

/** An empty target or kind matches any. */
export function findGroup(
  groups: RankingGroup[],
  target: string,
  kind: string,
): RankingGroup | undefined {
  return groups.find(
    ([first]) => (!target || first.target === target) && (!kind || kindName(first.kind) === kind),
  );
}

/** A result's `tied` is about its own ranking, whose winner may be stale and far down the list. */
export function tiesWithWinner(result: Result, head: Ranking | undefined): boolean {
  return result.tied && result.stale_reasons.join() === head?.stale_reasons.join();
}
