// A kernel's options.
import type { Options } from "../../api/types";
import { h } from "../../core/dom";
import type { Child } from "../../core/dom";
import { fieldsIn, mappingOf, meaningOf } from "../../model/mapping";
import type { Fields } from "../../model/mapping";
import { codeCard } from "../../parts/code";
import { card } from "../../parts/layout";
import { fieldChips } from "../../parts/options";
import { table } from "../../parts/table";

/** JSON with a line for each field, and for each stage. */
function optionsText({ stages = [], ...fields }: Options): string {
  const isSet = ([, value]: [string, unknown]): boolean =>
    !Array.isArray(value) || value.length > 0;
  const members = (options: Options): string[] =>
    Object.entries(options)
      .filter(isSet)
      .map(([name, value]) => `"${name}": ${JSON.stringify(value).replaceAll(",", ", ")}`);
  const lines = members(fields);
  if (stages.length > 0)
    lines.push(
      `"stages": [\n${stages.map((stage) => `    {${members(stage).join(", ")}}`).join(",\n")}\n  ]`,
    );
  return `{\n${lines.map((line) => `  ${line}`).join(",\n")}\n}\n`;
}

function fieldTable(fields: Fields): HTMLElement {
  return table<string>(
    "Options",
    [
      { label: "Option", cell: (field) => h("code", field) },
      { label: "Value", cell: (field) => h("strong", fields.get(field)) },
      { label: "Meaning", cell: (field) => h("span.quiet", meaningOf(field)) },
    ],
    fieldsIn(fields),
    { grid: true },
  );
}

function stageTable(program: Fields, stages: readonly Fields[]): HTMLElement {
  return table<Fields>(
    "Options by stage",
    [
      {
        label: "Stage",
        style: "lead",
        cell: (_, index) => h("span.name", index === 0 ? "Program" : `Stage\u00a0${index}`),
      },
      { label: "Options", style: "wide", cell: (fields) => fieldChips(fields) },
    ],
    [program, ...stages],
  );
}

export function mappingTab(options: Options): Child {
  const { program, stages } = mappingOf(options);
  const json = codeCard("JSON", optionsText(options), "python", [
    "Passing it to ",
    h("code", "--options"),
    " gives the same source.",
  ]);
  if (stages.length > 1) return [card("Mapping", stageTable(program, stages)), json];
  return h(
    "div.columns",
    card("Mapping", fieldTable(new Map([...program, ...(stages[0] ?? [])]))),
    json,
  );
}
