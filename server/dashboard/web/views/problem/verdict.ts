// Why the winner won, in a few sentences.
import type { LaunchProfile, Result, Trial } from "../../api/types";
import { h, listed } from "../../core/dom";
import type { Child } from "../../core/dom";
import { factor, percent, sentence } from "../../model/format";
import { compareLink } from "../../model/links";
import { changesBetween, mappingOf } from "../../model/mapping";
import type { Mapping } from "../../model/mapping";
import { advantages, limitOf, slowest, slowestIndex, totalTime } from "../../model/profile";
import { mappingOfTrial } from "../../model/trials";
import type { Trials } from "../../model/trials";
import { figure } from "../../parts/figures";
import { card, facts } from "../../parts/layout";
import { changeChips } from "../../parts/options";

interface Rival {
  trial: string;
  mapping: Mapping;
  /** Empty if they are not known. */
  profiles: LaunchProfile[];
}

const tie = "A tie: the noise hides which is faster.";

function limit({ launch_profiles: profiles, timing }: Result): Child {
  const main = slowest(profiles);
  if (!main?.limit) return false;
  const share = figure(percent(main.time_us / totalTime(profiles)), timing.kind);
  const which = ` That is launch ${slowestIndex(profiles) + 1} of ${profiles.length}, which takes `;
  return [sentence(limitOf(main)), profiles.length > 1 && [which, share, " of the time."]];
}

/** How the winner differs from a rival, after the sentence that says by how much. */
function contrast(key: string, winner: Result, rival: Rival, name: string): Child {
  const reasons = advantages(winner.launch_profiles, rival.profiles);
  const changes = changesBetween(rival.mapping, mappingOf(winner.options));
  return [
    reasons.length > 0 && [" It ", listed(reasons), "."],
    " ",
    h(
      "a",
      {
        href: compareLink(key, rival.trial, winner.trial),
        "aria-label": `Compare with the ${name}`,
      },
      "Compare",
    ),
    changes.length > 0 && h("div.changes", changeChips(changes, 4, true)),
  ];
}

function againstDefault(
  key: string,
  results: readonly Result[],
  winner: Result,
  trials: Trials,
  firstTrials: readonly Trial[],
): Child {
  const point = trials.defaultTrial;
  if (point?.id === winner.trial)
    return "The winner is the default mapping. The search found nothing faster.";
  if (winner.gain === 0) return "The default mapping has no time to compare with.";
  const { gain, timing } = winner;
  const speed =
    gain > 1.001 && gain < 1.1
      ? ["Takes ", figure(percent(1 - 1 / gain), timing.kind), " less time."]
      : [figure(factor(gain), timing.kind), " as fast."];
  if (!point?.microseconds) return speed;
  const ranked = results.find(({ trial }) => trial === point.id);
  const stored = firstTrials.find(({ id }) => id === point.id);
  const options = ranked?.options ?? stored?.options;
  const rival = {
    trial: point.id,
    mapping: options ? mappingOf(options) : mappingOfTrial(trials, point),
    profiles: ranked?.launch_profiles ?? stored?.profile?.launches ?? [],
  };
  if (ranked?.tied) return [tie, contrast(key, winner, { ...rival, profiles: [] }, "default")];
  return [speed, contrast(key, winner, rival, "default")];
}

function againstRunnerUp(key: string, winner: Result, second: Result | undefined): Child {
  if (!second) return "No other kernel has a time yet.";
  if (second.stale && !winner.stale)
    return "The other kernels have only stale times, which cannot be compared with this one.";
  const saving = 1 - winner.timing.median_us / second.timing.median_us;
  let margin: Child = ["Takes ", figure(percent(saving), winner.timing.kind), " less time."];
  if (second.tied) margin = tie;
  else if (Math.abs(saving) < 0.001) margin = "The two are level, to within 0.1%.";
  else if (saving < 0)
    margin = "The runner-up's median is lower, but it has not beaten the winner in rounds.";
  const profiles = second.tied || saving < 0.001 ? [] : second.launch_profiles;
  return [
    margin,
    contrast(
      key,
      winner,
      { trial: second.trial, mapping: mappingOf(second.options), profiles },
      "runner-up",
    ),
  ];
}

export function verdictCard(
  key: string,
  results: readonly Result[],
  trials: Trials,
  firstTrials: readonly Trial[],
): Child {
  const [winner, second] = results;
  return (
    winner &&
    card(
      "Why it won",
      facts([
        ["Against the default", againstDefault(key, results, winner, trials, firstTrials)],
        ["Against the runner-up", againstRunnerUp(key, winner, second)],
        ["What limits it", limit(winner)],
      ]),
    )
  );
}
