// The best time against trials.
import type { TimingKind } from "../api/types";
import { h } from "../core/dom";
import { count, counted, time } from "../model/format";
import { kindName, kindOf, marked } from "../model/kind";
import { kernelLink } from "../model/links";
import { records, timed } from "../model/trials";
import type { TrialPoint, Trials } from "../model/trials";
import { timeFigure } from "../parts/figures";
import { table } from "../parts/table";
import { countAxis, timeAxis } from "./axis";
import type { Point, Series } from "./chart";
import { logarithmicCell, thinned } from "./plot";
import type { Plot } from "./plot";

/** Nothing if no trial has a time. */
export function historyPlot(key: string, trials: Trials, kind: TimingKind): Plot | undefined {
  const steps = records(trials);
  const [first, best] = [steps[0], steps[steps.length - 1]];
  if (!first || !best) return undefined;
  const all = timed(trials);
  const total = trials.points.length;
  const timeOf = (trial: TrialPoint): string => marked(time(trial.microseconds), kind);
  const point = (trial: TrialPoint): Point => ({
    x: trial.number,
    y: trial.microseconds,
    describe: () => [`Trial ${count(trial.number)}: ${timeOf(trial)}`],
    href: kernelLink(key, trial.id),
  });
  // A few very slow trials would flatten the line that the plot is about.
  const median =
    all.map((trial) => trial.microseconds).sort((a, b) => a - b)[Math.floor(all.length / 2)] ?? 0;
  const ceiling =
    1.3 * Math.max(median, first.microseconds, trials.defaultTrial?.microseconds ?? 0);
  const shown = all.filter((trial) => trial.microseconds <= ceiling);
  const above = all.length - shown.length;
  const y = timeAxis(
    shown.map((trial) => trial.microseconds),
    kind,
  );
  const cloud = thinned(
    shown.map(point),
    (each) => 100 * Math.floor((80 * each.x) / total) + logarithmicCell(each.y, y, 36),
  );
  const series: Series[] = [
    {
      label: "Best so far",
      color: "accent",
      line: "steps",
      points: [...steps.map(point), { x: total, y: best.microseconds }],
    },
    { label: "Trials", color: "cloud", radius: 2.5, points: cloud },
  ];
  if (trials.defaultTrial?.microseconds) {
    series.unshift({
      label: "Default mapping",
      color: "series-1",
      shape: "rectRot",
      radius: 6,
      points: [point(trials.defaultTrial)],
    });
  }
  const offScale = above > 0 ? ` Off the scale: ${counted(above, "slower trial")}.` : "";
  const fall =
    first === best
      ? `is ${timeOf(best)}, from`
      : `fell from ${timeOf(first)} to ${timeOf(best)}, at`;
  return {
    title: "Best time against trials",
    summary: `The lowest ${kindName(kind)} time ${fall} trial ${count(best.number)} of ${count(total)}.${offScale}`,
    kind,
    x: countAxis("Trial", total),
    y,
    series,
    legend: true,
    table: () =>
      table<TrialPoint>(
        "Trials that set a record",
        [
          {
            label: "Record set at",
            cell: (trial) =>
              h("a", { href: kernelLink(key, trial.id) }, `Trial ${count(trial.number)}`),
          },
          {
            label: kindOf("time", kind),
            style: "number",
            cell: (trial) => timeFigure(trial.microseconds, kind),
          },
        ],
        steps,
        { grid: true },
      ),
  };
}
