// One option against time.
import type { TimingKind } from "../api/types";
import { count, percent, time } from "../model/format";
import { kindOf, marked } from "../model/kind";
import { kernelLink } from "../model/links";
import { splitName } from "../model/mapping";
import type { OptionEffect } from "../model/option_effects";
import type { TrialPoint } from "../model/trials";
import { timeFigure } from "../parts/figures";
import { table } from "../parts/table";
import { nameAxis } from "./axis";
import type { Axis } from "./axis";
import type { Point } from "./chart";
import { logarithmicCell, thinned } from "./plot";
import type { Plot } from "./plot";

type Group = OptionEffect["groups"][number];

const mostValues = 12;
const lanes = 3;

const lowest = ({ points }: Group): number => points[0]?.microseconds ?? 0;

function median({ points }: Group): number {
  const at = (index: number): number => points[index]?.microseconds ?? 0;
  return (at(Math.floor((points.length - 1) / 2)) + at(Math.floor(points.length / 2))) / 2;
}

/** All the options of a ranking share `x`, so that their plots can be compared. */
export function optionPlot(key: string, effect: OptionEffect, x: Axis, kind: TimingKind): Plot {
  const [field] = splitName(effect.name);
  const fastestFirst = [...effect.groups].sort((a, b) => lowest(a) - lowest(b));
  const fastest = new Set(fastestFirst.slice(0, mostValues));
  const shown = effect.groups.filter((group) => fastest.has(group));
  const point = (trial: TrialPoint, value: string, y: number): Point => ({
    x: trial.microseconds,
    y,
    describe: () => [
      `${field} ${value}`,
      `Trial ${count(trial.number)}: ${marked(time(trial.microseconds), kind)}`,
    ],
    href: kernelLink(key, trial.id),
  });
  const bests = shown.flatMap(({ value, points }, row) =>
    points.slice(0, 1).map((trial) => point(trial, value, row)),
  );
  const others = shown.flatMap(({ value, points }, row) => {
    const spread = points
      .slice(1)
      .map((trial) => point(trial, value, row + 0.2 * ((trial.number % lanes) - 1)));
    return thinned(
      spread,
      (each) => lanes * logarithmicCell(each.x, x, 50) + Math.round((each.y - row) / 0.2),
    );
  });
  const cut =
    shown.length < effect.groups.length
      ? ` The best ${shown.length} of ${count(effect.groups.length)} values are drawn.`
      : "";
  return {
    title: field,
    summary: `Best value: ${fastestFirst[0]?.value}. Explains ${percent(effect.weight)} of the variation in time.${cut}`,
    height: "short",
    kind,
    x,
    y: nameAxis(shown.map(({ value }) => value)),
    series: [
      { label: "Best with this value", color: "accent", points: bests },
      { label: "Trials", color: "cloud", radius: 2.5, points: others },
    ],
    legend: false,
    table: () =>
      table<Group>(
        `Times by ${field}`,
        [
          { label: "Value", cell: (group) => group.value },
          { label: "Trials", style: "number", cell: (group) => count(group.points.length) },
          {
            label: kindOf("best", kind),
            style: "number",
            cell: (group) => timeFigure(lowest(group), kind),
          },
          { label: "Median", style: "number", cell: (group) => timeFigure(median(group), kind) },
        ],
        effect.groups,
        { grid: true },
      ),
  };
}
