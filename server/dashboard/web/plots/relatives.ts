// One program across sizes and GPUs.
import type { PointStyle } from "chart.js";
import type { LibraryEntry, TimingKind } from "../api/types";
import { bytes, counted, enumWords, operations, percent, sizeList, time } from "../model/format";
import { kindName, kindOf, marked } from "../model/kind";
import { problemLink } from "../model/links";
import { logarithmicAxis, timeAxis } from "./axis";
import type { Series } from "./chart";
import type { Plot } from "./plot";

const shapes: PointStyle[] = ["circle", "rect", "triangle", "rectRot"];
const colors = ["accent", "series-1", "series-2", "series-3", "series-4"];

function seriesName({ ranking, numerics }: LibraryEntry): string {
  return ["tf32", "fast"].includes(enumWords(numerics))
    ? `${ranking.target}, ${enumWords(numerics)}`
    : ranking.target;
}

/** The time and the share of the roofline. Measurements and estimates never share a plot. */
export function relativePlots(all: readonly LibraryEntry[], kind: TimingKind): Plot[] {
  const entries = all.filter(({ ranking }) => ranking.kind === kind && ranking.best_us > 0);
  if (entries.length === 0) return [];
  const computes = entries.every(({ flops }) => Number(flops) > 0);
  const work = (entry: LibraryEntry): number =>
    Math.max(1, Number(computes ? entry.flops : entry.min_bytes));
  entries.sort((a, b) => work(a) - work(b));
  // A GPU keeps its colour and shape from one plot to the next.
  const names = [...new Set(all.map(seriesName))].sort();
  const seriesOf = (y: (entry: LibraryEntry) => number): Series[] =>
    names.flatMap((label, index): Series[] => {
      const points = entries
        .filter((entry) => seriesName(entry) === label && y(entry) > 0)
        .map((entry) => ({
          x: work(entry),
          y: y(entry),
          href: problemLink(entry.key, entry.ranking),
          describe: () => [
            `${label}: ${sizeList(entry.sizes).join(" ")}`,
            `${marked(time(entry.ranking.best_us), kind)}, ${marked(percent(entry.ranking.roofline_share), kind)} of the roofline`,
          ],
        }));
      const look = {
        color: colors[index % colors.length] ?? "accent",
        shape: shapes[index % shapes.length],
      };
      const density = entries.length > 60 ? { radius: 3 } : { line: "straight" as const };
      return points.length > 0 ? [{ label, points, ...look, ...density }] : [];
    });

  const x = computes
    ? logarithmicAxis("Operations", entries.map(work), operations)
    : logarithmicAxis("Least bytes moved", entries.map(work), bytes, 2);
  const times = entries.map(({ ranking }) => ranking.best_us);
  const shares = entries.map(({ ranking }) => ranking.roofline_share);
  const span = (values: number[], format: (value: number) => string): string =>
    [
      ...new Set(
        [Math.min(...values), Math.max(...values)].map((value) => marked(format(value), kind)),
      ),
    ].join(" to ");
  const gpus = new Set(entries.map(({ ranking }) => ranking.target)).size;
  const top = Math.max(1, ...shares);
  return [
    {
      title: kindOf("time across sizes and GPUs", kind),
      summary: `${counted(entries.length, `${kindName(kind)} winner`)} on ${counted(gpus, "GPU")}: ${span(times, time)}.`,
      kind,
      x,
      y: timeAxis(times, kind),
      series: seriesOf(({ ranking }) => ranking.best_us),
      legend: true,
    },
    {
      title: kindOf("share of the roofline", kind),
      summary: `Each against its own GPU's roofline: ${span(shares, percent)}.`,
      kind,
      x,
      y: {
        title: kindOf("share", kind),
        min: 0,
        max: top,
        ticks: [0, 0.25, 0.5, 0.75, 1],
        label: (value) => marked(percent(value), kind),
      },
      series: seriesOf(({ ranking }) => ranking.roofline_share),
      legend: true,
    },
  ];
}
