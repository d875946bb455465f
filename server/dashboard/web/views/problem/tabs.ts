// The plots and the failures of a problem.
import type { Library, ProblemSummary, Ranking, Result } from "../../api/types";
import { address, parameter } from "../../core/address";
import { h } from "../../core/dom";
import type { Child } from "../../core/dom";
import { count, counted } from "../../model/format";
import { splitName } from "../../model/mapping";
import { optionEffects } from "../../model/option_effects";
import { failureCount, timed } from "../../model/trials";
import type { Trials } from "../../model/trials";
import { inlineField, parameterSelect } from "../../parts/controls";
import { failureTable } from "../../parts/failures";
import { card } from "../../parts/layout";
import { libraryTable } from "../../parts/library_table";
import { fieldChips } from "../../parts/options";
import { emptyState } from "../../parts/states";
import { timeAxis } from "../../plots/axis";
import { historyPlot } from "../../plots/history";
import { optionPlot } from "../../plots/option";
import { plotCard } from "../../plots/plot";
import type { Plot } from "../../plots/plot";
import { relativePlots } from "../../plots/relatives";
import { rooflinePlot } from "../../plots/roofline";

const mostRelatives = 50;

function plotGrid(
  plots: readonly (Plot | undefined)[],
  signal: AbortSignal,
  style?: "thirds",
): HTMLElement {
  return h(
    "div.columns",
    { class: style },
    plots.map((plot) => plot && plotCard(plot, signal).element),
  );
}

export function overviewPlots(
  problem: ProblemSummary,
  ranking: Ranking,
  winner: Result,
  trials: Trials,
  signal: AbortSignal,
): Child {
  return plotGrid(
    [historyPlot(problem.key, trials, ranking.kind), rooflinePlot(problem, ranking, winner)],
    signal,
  );
}

/** The names of the options by stage, from 1. Those of the whole program are under "". */
function optionsByStage(trials: Trials): Map<string, string[]> {
  const stages = new Map<string, string[]>();
  const names = [...trials.options.keys()].sort(
    (a, b) => (splitName(a)[1] ?? -1) - (splitName(b)[1] ?? -1),
  );
  for (const name of names) {
    const [, index] = splitName(name);
    const stage = index === undefined ? "" : String(index + 1);
    stages.set(stage, [...(stages.get(stage) ?? []), name]);
  }
  return stages;
}

export function optionsTab(
  key: string,
  { kind }: Ranking,
  trials: Trials,
  signal: AbortSignal,
): Child {
  const times = timed(trials).map(({ microseconds }) => microseconds);
  if (times.length < 2)
    return emptyState("Too few trials", "Options can be compared once two trials have a time.");
  const stages = optionsByStage(trials);
  const varies = (name: string): boolean => (trials.options.get(name)?.values.length ?? 0) > 1;
  const choices = [...stages].map(([stage]): [string, string] => [
    stage || "all",
    stage ? `Stage ${stage}` : "The whole program",
  ]);
  const [firstVaried] = [...stages].find(([, names]) => names.some(varies)) ?? [];
  const wanted = parameter("stage") || firstVaried;
  const [chosen = "all"] = choices.find(([value]) => value === wanted) ?? choices[0] ?? [];
  const effects = optionEffects(trials, stages.get(chosen === "all" ? "" : chosen) ?? []);
  const fixed = effects.filter(({ groups }) => groups.length === 1 && groups[0]?.value !== "unset");
  const varied = effects.filter(({ groups }) => groups.length > 1);
  const x = timeAxis(times, kind);
  return [
    h(
      "div.toolbar",
      choices.length > 1 && inlineField("Options of", parameterSelect("stage", choices, chosen)),
      h(
        "p.explanation",
        "Each option against the whole program's time, the most telling first. The search changes several at once, so a pattern here need not be a cause.",
      ),
    ),
    varied.length > 0
      ? plotGrid(
          varied.map((effect) => optionPlot(key, effect, x, kind)),
          signal,
          "thirds",
        )
      : emptyState(
          "Nothing varied here",
          "Every timed trial has the same values for these options. A stage that was tuned alone has its own trials, which its job links to.",
        ),
    fixed.length > 0 &&
      h(
        "p.explanation",
        "The same in every timed trial: ",
        fieldChips(
          new Map(fixed.map(({ name, groups }) => [splitName(name)[0], groups[0]?.value ?? ""])),
        ),
      ),
  ];
}

export function sizesTab(
  problem: ProblemSummary,
  { entries, total }: Library,
  signal: AbortSignal,
): Child {
  if (total < 2) {
    const tune = h(
      "a.button",
      { href: address("/new", { from: problem.key }) },
      "Tune another size or GPU",
    );
    return emptyState(
      "This is its only size and GPU",
      "Once the same program is tuned for others, they are plotted together here.",
      tune,
    );
  }
  const plots = [
    ...relativePlots(entries, "TIMING_KIND_MEASURED"),
    ...relativePlots(entries, "TIMING_KIND_ESTIMATED"),
  ];
  const all = h(
    "a",
    { href: address("/", { program: problem.program_key }) },
    `See all ${count(total)} in the library`,
  );
  return [
    plotGrid(plots, signal),
    card(
      "The same program",
      libraryTable(entries.slice(0, mostRelatives), {
        attributes: ({ key }) => ({ class: key === problem.key && "current" }),
      }),
      total > mostRelatives &&
        h(
          "div.card-foot",
          total > entries.length && `The plots have the first ${count(entries.length)}. `,
          all,
        ),
    ),
  ];
}

export function failuresTab(trials: Trials): Child {
  const failed = failureCount(trials);
  if (failed === 0)
    return emptyState(
      "No trial failed",
      "Every mapping that was tried compiled, ran and gave the right values.",
    );
  return card(
    `${count(failed)} of ${counted(trials.points.length, "trial")} failed`,
    failureTable(trials),
  );
}
