// A problem's program.
import type { Problem } from "../api/types";
import { h, joined } from "../core/dom";
import type { Child } from "../core/dom";
import { codeCard } from "./code";

export function programCard(problem: Problem, ...notes: Child[]): HTMLElement {
  const constants = Object.entries(problem.constants).map(([name, text]) =>
    h("code", `{${name}} = ${text}`),
  );
  const definition = problem.definition && ["Definition ", h("code", problem.definition)];
  const foot = joined([definition, ...constants, ...notes], " · ");
  const card = codeCard("Program", problem.source, "tc", foot.length > 0 && foot);
  card.classList.add("program");
  return card;
}
