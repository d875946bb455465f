// Failed trials, grouped by reason.
import type { FailureGroup } from "../api/types";
import { h } from "../core/dom";
import { count, counted, enumWords, percent } from "../model/format";
import { mappingOfTrial } from "../model/trials";
import type { Trials } from "../model/trials";
import { aside, badge } from "./figures";
import { mappingChips } from "./options";
import { table } from "./table";

const mostGroups = 200;

export function outcomeBadge(outcome: string): HTMLElement {
  const name = enumWords(outcome);
  return badge(name === "infeasible" ? "plain" : name === "timeout" ? "warning" : "error", name);
}

export function failureTable(trials: Trials): HTMLElement[] {
  const byId = new Map(trials.points.map((point) => [point.id, point]));
  const reason = (group: FailureGroup): HTMLElement => {
    const first = byId.get(group.trials[0] ?? "");
    const alike = group.trials.length > 1 && group.pattern !== group.example;
    return h(
      "div",
      h("span.reason", group.example || "No reason was recorded"),
      aside(alike && "The others have the same reason, with these or other numbers."),
      first &&
        aside(
          `First at trial ${count(first.number)}: `,
          mappingChips(mappingOfTrial(trials, first), 5),
        ),
    );
  };
  const share = (group: FailureGroup): string =>
    percent(Math.min(1, group.trials.length / trials.points.length));
  const left = trials.failures.length - mostGroups;
  const groups = table<FailureGroup>(
    "Failed trials",
    [
      { label: "Outcome", style: "lead", cell: (group) => outcomeBadge(group.outcome) },
      { label: "Reason", style: "wide", cell: reason },
      { label: "Trials", style: "number", cell: (group) => count(group.trials.length) },
      { label: "Of all trials", style: "number", cell: share },
    ],
    trials.failures.slice(0, mostGroups),
  );
  return left > 0
    ? [
        groups,
        h("div.card-foot", `${counted(left, "rarer reason is", "rarer reasons are")} not shown.`),
      ]
    : [groups];
}
