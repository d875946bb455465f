// The figures and the options of two results.
import type { Kernel, Result } from "../../api/types";
import { choiceParameter } from "../../core/address";
import { h, listed } from "../../core/dom";
import type { Child } from "../../core/dom";
import { bytes, count, counted, extents, factor, none, percent, rate } from "../../model/format";
import { isMeasured } from "../../model/kind";
import { fieldsIn, haveSameStages, mappingOf, meaningOf } from "../../model/mapping";
import type { Fields } from "../../model/mapping";
import { advantages, limitOf, slowest, slowestIndex } from "../../model/profile";
import { aside, figure, gainFigure, interval, timeFigure } from "../../parts/figures";
import { card, cardHead, tabs } from "../../parts/layout";
import { notice } from "../../parts/states";
import { table } from "../../parts/table";

/** Which is faster, where that can be said. */
export function outcome(
  { result: a, bundle: left }: Kernel,
  { result: b, bundle: right }: Kernel,
): Child {
  const [first, second] = [a.timing, b.timing];
  if (first.kind !== second.kind) {
    return notice(
      "estimate",
      `${isMeasured(first.kind) ? "A is measured and B is" : "B is measured and A is"} an estimate, so their times cannot be ranked against each other.`,
    );
  }
  const [faster, slower] = first.median_us <= second.median_us ? [a, b] : [b, a];
  const isSameWork = left.manifest.key === right.manifest.key;
  const tied =
    isMeasured(first.kind) && first.low_us <= second.high_us && second.low_us <= first.high_us;
  const reasons = isSameWork ? advantages(faster.launch_profiles, slower.launch_profiles) : [];
  const ratio = slower.timing.median_us / faster.timing.median_us;
  const [quick, slow] = faster === a ? ["A", "B"] : ["B", "A"];
  const times = figure(factor(ratio), first.kind);
  // Of kernels that do different work, the one that ends sooner need not be the faster.
  let margin: Child = isSameWork
    ? [quick, " is ", times, " as fast as ", slow]
    : [slow, " takes ", times, " as long as ", quick];
  if (ratio < 1.1) {
    const saving = figure(percent(1 - 1 / ratio), first.kind);
    margin = [quick, " takes ", saving, " less time than ", slow];
  }
  let verdict: Child = [
    h("strong", margin, "."),
    reasons.length > 0 && [" It ", listed(reasons), "."],
  ];
  if (ratio < 1.001) verdict = h("strong", "Their times are level, to within 0.1%.");
  else if (tied)
    verdict = h("strong", "Their intervals overlap, so these times do not show which is faster.");
  return notice(
    isMeasured(first.kind) ? "plain" : "estimate",
    verdict,
    !isSameWork && " They solve different problems.",
    left.manifest.target !== right.manifest.target && " They are for different GPUs.",
    a.stale !== b.stale && " One of the times is stale.",
    !isMeasured(first.kind) && " Both times are estimates, not measurements.",
  );
}

export function figuresCard({ result: a }: Kernel, { result: b }: Kernel): HTMLElement {
  type Row = [label: string, show: (result: Result) => Child];
  const launch = (result: Result): Result["launches"][number] | undefined =>
    result.launches[slowestIndex(result.launch_profiles)];
  const ofSlowest =
    (show: (profile: Result["launch_profiles"][number]) => string): Row[1] =>
    (result) => {
      const profile = slowest(result.launch_profiles);
      return profile ? show(profile) : none;
    };
  const rows: Row[] = [
    [
      "Time",
      (result) => [
        h("strong", timeFigure(result.timing.median_us, result.timing.kind)),
        aside(interval(result)),
      ],
    ],
    ["Gain", ({ gain, timing }) => gainFigure(gain, timing.kind)],
    ["GFLOP/s", ({ gflops, timing }) => (gflops > 0 ? figure(rate(gflops), timing.kind) : none)],
    ["GB/s", (result) => figure(rate(result.gigabytes_per_second), result.timing.kind)],
    ["Launches", ({ launches }) => count(launches.length)],
    ["Grid", (result) => extents(launch(result)?.grid ?? [])],
    ["Block", (result) => extents(launch(result)?.block ?? [])],
    [
      "Registers",
      ofSlowest(
        ({ registers, spill_bytes: spills }) =>
          count(registers) + (spills > 0 ? `, spills ${bytes(spills)}` : ""),
      ),
    ],
    ["Shared", ofSlowest((profile) => bytes(profile.shared_bytes))],
    ["Occupancy", ofSlowest((profile) => percent(profile.occupancy))],
    ["Limit", ofSlowest(limitOf)],
  ];
  const figures = table<Row>(
    "Figures",
    [
      { label: "Figure", cell: ([label]) => h("span.quiet", label) },
      { label: "A", cell: ([, show]) => show(a) },
      { label: "B", cell: ([, show]) => show(b) },
    ],
    rows,
    { grid: true },
  );
  figures.classList.add("pair");
  const several = a.launches.length > 1 || b.launches.length > 1;
  return card(
    "Figures",
    figures,
    several && h("div.card-foot", "From Grid down, the figures are those of the slowest launch."),
  );
}

interface OptionRow {
  group: string;
  field: string;
  a: string | undefined;
  b: string | undefined;
}

function optionRows(group: string, a: Fields | undefined, b: Fields | undefined): OptionRow[] {
  return fieldsIn(a, b).map((field) => ({ group, field, a: a?.get(field), b: b?.get(field) }));
}

export function optionsCard(left: Kernel, right: Kernel): HTMLElement {
  const [a, b] = [mappingOf(left.result.options), mappingOf(right.result.options)];
  const stageCount = Math.max(a.stages.length, b.stages.length);
  const all = optionRows(stageCount > 1 ? "The whole program" : "", a.program, b.program);
  for (let index = 0; index < stageCount; index += 1) {
    all.push(
      ...optionRows(stageCount > 1 ? `Stage ${index + 1}` : "", a.stages[index], b.stages[index]),
    );
  }
  const changed = all.filter((row) => row.a !== row.b);
  // Many stages have too many options to read through.
  const choices: [string, string][] = [
    ["all", "All"],
    ["changed", "Changed"],
  ];
  if (stageCount > 1) choices.reverse();
  const shown = choiceParameter(
    "options",
    stageCount > 1 ? ["changed", "all"] : ["all", "changed"],
  );
  const value = (row: OptionRow, side: "a" | "b"): Child => {
    const text = row[side];
    if (text === undefined) return h("span.quiet", "unset");
    return row.a === row.b ? h("span.quiet", text) : h(side === "a" ? "del" : "ins", text);
  };
  const rows = shown === "all" ? all : changed;
  const options = table<OptionRow>(
    "Options",
    [
      { label: "Option", cell: ({ field }) => h("code", { title: meaningOf(field) }, field) },
      { label: "A", cell: (row) => value(row, "a") },
      { label: "B", cell: (row) => value(row, "b") },
    ],
    rows,
    { grid: true, divider: (row, previous) => row.group !== previous?.group && row.group },
  );
  options.classList.add("pair", "bounded");
  return h(
    "section.card",
    cardHead(
      `Options: ${counted(changed.length, "difference")}`,
      tabs("options", shown, choices, "switch"),
    ),
    rows.length > 0 ? options : h("p.summary", "Their options are the same."),
    !haveSameStages(a, b) &&
      h(
        "div.card-foot",
        `A has ${counted(a.stages.length, "stage")} and B has ${b.stages.length}, fused in another way, so stages of one number need not do the same work.`,
      ),
  );
}
