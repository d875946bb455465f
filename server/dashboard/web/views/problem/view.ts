// One problem: its program, its winner and why it won, its top K and its search.
import { getProblem } from "../../api/calls";
import type { ProblemSummary, Result } from "../../api/types";
import { address, choiceParameter, countParameter, here, parameter } from "../../core/address";
import { h } from "../../core/dom";
import type { Child } from "../../core/dom";
import { region } from "../../core/region";
import type { Page } from "../../core/router";
import { bytes, count, counted, operations, sizeList } from "../../model/format";
import { kindName } from "../../model/kind";
import { kernelLink, problemLink } from "../../model/links";
import { findGroup, rankingGroups } from "../../model/rankings";
import type { RankingGroup } from "../../model/rankings";
import { topPage } from "../../model/top_page";
import { failureCount } from "../../model/trials";
import { inlineField, parameterSelect } from "../../parts/controls";
import {
  estimateNotice,
  kindBadge,
  numericsBadge,
  sizesText,
  stageBadge,
} from "../../parts/figures";
import { heading, statistics, tabs } from "../../parts/layout";
import { programCard } from "../../parts/program";
import { resultStatistics, resultWarnings } from "../../parts/result";
import { emptyState } from "../../parts/states";
import { problemData } from "./data";
import type { ProblemData } from "./data";
import { failuresTab, optionsTab, overviewPlots, sizesTab } from "./tabs";
import { pageSize, topCard } from "./top";
import { verdictCard } from "./verdict";

function problemHeading(
  problem: ProblemSummary,
  target: string | undefined,
  winner?: string,
): HTMLElement {
  const { key, name } = problem;
  return heading({
    trail: [["Library", "/"]],
    title: name,
    details: [
      sizesText(problem.problem.sizes),
      numericsBadge(problem.problem.numerics),
      problem.problem.filename === "<stage>" && stageBadge(),
    ],
    actions: [
      h("a.button", { href: address("/new", { from: key, target }) }, "Tune again"),
      winner && h("a.button.primary", { href: kernelLink(key, winner) }, "Open the winner"),
    ],
  });
}

function program(problem: ProblemSummary): HTMLElement {
  const key = ["key ", h("code", { title: problem.key }, problem.key.slice(0, 12))];
  return programCard(
    problem.problem,
    operations(problem.flops),
    `at least ${bytes(problem.min_bytes)} moved`,
    key,
  );
}

function placeSwitch(groups: RankingGroup[], current: RankingGroup): HTMLElement {
  const links = groups.map((group, index) => {
    const [{ target, kind, gpu }] = group;
    const href = here({ target, kind: kindName(kind), ranking: "", page: "", stage: "" });
    return h(
      "a",
      { id: `place-${index}`, href, title: gpu, "aria-current": group === current && "true" },
      target,
      " ",
      kindBadge(kind),
    );
  });
  return h("nav.switch", { "aria-label": "GPU and kind of time" }, links);
}

/** Trials that were timed under other conditions cannot share a plot, so the user chooses. */
function rankingChoice(group: RankingGroup, current: string): Child {
  const choices = group.map(({ ranking, trials, stale_reasons: reasons }): [string, string] => [
    ranking,
    `${counted(trials, "trial")}, ${reasons.length > 0 ? `stale: ${reasons.join("; ")}` : "current"}`,
  ]);
  return (
    group.length > 1 &&
    inlineField("Trials", parameterSelect("ranking", choices, current, ["stage"]))
  );
}

async function body(
  problem: ProblemSummary,
  groups: RankingGroup[],
  group: RankingGroup,
  data: ProblemData,
  signal: AbortSignal,
): Promise<Child> {
  const [head] = group;
  const plotted = group.find(({ ranking }) => ranking === parameter("ranking")) ?? head;
  const tab = choiceParameter("tab", ["top", "options", "sizes", "failures"]);
  const k = countParameter("k", 10);
  const load = (end: number, offset: number): Promise<Result[]> => data.top(head, end, offset);
  const [leaders, listed, headTrials, trials, firstTrials, relatives] = await Promise.all([
    head.results > 0 ? load(2, 0) : [],
    head.results > 0 && tab === "top"
      ? topPage(group, k, countParameter("page", 1), pageSize, load)
      : undefined,
    data.trials(head),
    data.trials(plotted),
    data.firstTrials(head),
    tab === "sizes" ? data.relatives() : undefined,
  ]);
  const [winner] = leaders;
  const failed = failureCount(trials);
  const choice = rankingChoice(group, plotted.ranking);
  const noWinner = (): HTMLElement =>
    emptyState(
      "No kernel has passed yet",
      "No trial here is both right and timed.",
      h("a.button", { href: here({ tab: "failures" }) }, "See why they failed"),
    );
  const content = {
    top: () =>
      winner && listed
        ? [
            topCard(problem.key, group, winner, listed, k, headTrials),
            choice,
            overviewPlots(problem, head, winner, trials, signal),
          ]
        : noWinner(),
    options: () => [choice, optionsTab(problem.key, plotted, trials, signal)],
    sizes: () => relatives && sizesTab(problem, relatives, signal),
    failures: () => [choice, failuresTab(trials)],
  };
  return [
    problemHeading(problem, head.target, winner?.trial),
    h(
      "div.toolbar",
      placeSwitch(groups, group),
      estimateNotice(head.kind, head.gpu || head.target),
    ),
    winner && [
      resultWarnings(winner),
      statistics([
        ...resultStatistics(winner, head.roofline, "best time"),
        ["Trials", count(head.trials), counted(head.results, "distinct kernel")],
      ]),
    ],
    h(
      "div.columns",
      winner && verdictCard(problem.key, leaders, headTrials, firstTrials),
      program(problem),
    ),
    tabs("tab", tab, [
      ["top", "Top K"],
      ["options", "Options"],
      ["sizes", "Sizes and GPUs"],
      ["failures", ["Failures ", h("span.tally", count(failed))]],
    ]),
    content[tab](),
  ];
}

export async function problemView(page: Page): Promise<Child> {
  const problem = await getProblem(page.parts[0] ?? "", page.signal);
  const groups = rankingGroups(problem);
  const data = problemData(problem, page.signal);
  const title = [problem.name, ...sizeList(problem.problem.sizes)].join(" ");
  return region(page, async (signal) => {
    const group = findGroup(groups, parameter("target"), parameter("kind"));
    page.setTitle(group ? `${title} on ${group[0].target}, ${kindName(group[0].kind)}` : title);
    if (group) return body(problem, groups, group, data, signal);
    const state =
      groups.length > 0
        ? emptyState(
            "Nothing is stored for this GPU and kind of time",
            "The problem has other results.",
            h("a.button", { href: problemLink(problem.key) }, "Show them"),
          )
        : emptyState(
            "No trial has been stored yet",
            "Results appear here once a job has run one.",
            h("a.button", { href: "/jobs" }, "See the jobs"),
          );
    return [problemHeading(problem, parameter("target")), state, program(problem)];
  });
}
