// What the server makes of the program so far.
import type { Diagnosis } from "../../api/types";
import { h, joined } from "../../core/dom";
import type { Child } from "../../core/dom";
import { brief, bytes, extents, operations, sentence } from "../../model/format";
import { badge } from "../../parts/figures";
import { table } from "../../parts/table";
import type { Editor, Mark } from "./editor";

export function marksOf({ error, warnings }: Diagnosis): Mark[] {
  return [
    ...(error ? [{ ...error, severity: "error" as const }] : []),
    ...warnings.map((warning) => ({ ...warning, severity: "warning" as const })),
  ];
}

export function markList(marks: readonly Mark[], editor: Editor): Child {
  if (marks.length === 0)
    return h("div.diagnostic", badge("good", "valid"), "No errors or warnings.");
  return marks.map((mark) => {
    const place =
      mark.line > 0 &&
      h(
        "button.link",
        { type: "button", onclick: () => editor.goTo(mark) },
        `Line ${mark.line}, column ${mark.column}`,
      );
    return h(
      "div.diagnostic",
      badge(mark.severity, mark.severity),
      h("span", place && [place, ": "], place ? mark.message : sentence(mark.message)),
    );
  });
}

type Row = [name: string, role: string, dtype: string, declared: string, shape: string];

export function shapes({ inspection }: Diagnosis): Child {
  if (!inspection) return h("p.summary", "Shapes appear once the program parses.");
  const { inputs, outputs, signature } = inspection;
  const isComplete = outputs.length > 0;
  const rows: Row[] = [
    ...(signature?.inputs ?? []).map(({ name, dtype, dimensions }, index): Row => {
      const shape = inputs[index]?.shape;
      return [name, "input", dtype, extents(dimensions), shape ? extents(shape) : "?"];
    }),
    ...(signature?.outputs ?? []).map((name, index): Row => {
      const output = outputs[index];
      return [
        name,
        "output",
        output?.dtype ?? "?",
        "inferred",
        output ? extents(output.shape) : "?",
      ];
    }),
  ];
  const tensors = table<Row>(
    "Shapes",
    [
      {
        label: "Tensor",
        style: "lead",
        cell: ([name, role]) => [h("code.name", name), " ", h("span.quiet", role)],
      },
      { label: "Type", cell: ([, , dtype]) => dtype },
      { label: "Declared", cell: ([, , , declared]) => h("span.quiet", declared) },
      { label: "Shape", style: "number", cell: ([, , , , shape]) => shape },
    ],
    rows,
  );
  const costs = isComplete && [
    operations(inspection.flops),
    `at least ${bytes(inspection.min_bytes)} moved`,
    `${brief(Number(inspection.flops) / Math.max(1, Number(inspection.min_bytes)))} FLOP a byte`,
    `${bytes(inspection.peak_bytes)} of memory at the peak`,
  ];
  return [tensors, costs && h("div.card-foot", joined(costs, " · "))];
}
