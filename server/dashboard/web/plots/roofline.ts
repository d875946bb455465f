// A problem's kernels under the roof of its GPU.
import type { Ranking, Result, Work } from "../api/types";
import { brief, bytes, percent, rate } from "../model/format";
import { kindName, kindOf, marked } from "../model/kind";
import { figure, timeFigure } from "../parts/figures";
import { table } from "../parts/table";
import { logarithmicAxis } from "./axis";
import type { Series } from "./chart";
import type { Plot } from "./plot";

type Mark = [label: string, microseconds: number];

/** A program with no arithmetic has only the roof of bandwidth, so its plot is of bytes. */
export function rooflinePlot(work: Work, ranking: Ranking, best: Result): Plot | undefined {
  const { roofline, kind } = ranking;
  const [flops, moved] = [Number(work.flops), Number(work.min_bytes)];
  if (!roofline?.time_us || moved === 0) return undefined;
  const { gflops: peak, gigabytes_per_second: bandwidth } = roofline;
  const computes = flops > 0 && peak > 0;
  const unit = computes ? "GFLOP/s" : "GB/s";
  const rateOf = (microseconds: number): number => (computes ? flops : moved) / microseconds / 1000;
  const ridge = peak / bandwidth;
  const at = computes ? flops / moved : moved;
  const corners = computes
    ? [Math.min(at, ridge) / 5, ridge, Math.max(at, ridge) * 5]
    : [at / 4, at * 4];
  const roof = corners.map((x) => ({ x, y: computes ? Math.min(peak, x * bandwidth) : bandwidth }));

  const marks: Mark[] = [["Winner", best.timing.median_us]];
  if (best.gain > 0) marks.push(["Default mapping", best.timing.median_us * best.gain]);
  const shareOf = (microseconds: number): string => percent(roofline.time_us / microseconds);
  const series = marks.map(([label, microseconds], index): Series => {
    const describe = (): string[] => [
      label,
      `${marked(rate(rateOf(microseconds)), kind)} ${unit}`,
      `${marked(shareOf(microseconds), kind)} of the roofline`,
    ];
    const points = [{ x: at, y: rateOf(microseconds), describe }];
    return index === 0
      ? { label, color: "accent", radius: 5, points }
      : { label, color: "series-1", shape: "rectRot", radius: 6, points };
  });
  series.push({
    label: "Nominal roof",
    color: "muted",
    line: "straight",
    nominal: true,
    points: roof,
  });

  const bound =
    computes && at > ridge
      ? `${roofline.arithmetic} arithmetic, ${rate(peak)} GFLOP/s`
      : `memory bandwidth, ${rate(bandwidth)} GB/s`;
  const where = computes ? `At ${brief(at)} FLOP a byte` : "With no arithmetic,";
  const rates = series.flatMap(({ points }) => points.map(({ y }) => y));
  return {
    title: "Roofline",
    summary: `${where} the roof is ${bound}. The winner's ${kindName(kind)} rate is ${marked(shareOf(best.timing.median_us), kind)} of that.`,
    kind,
    x: computes
      ? logarithmicAxis("FLOP per byte", corners, brief)
      : logarithmicAxis("Least bytes moved", corners, bytes, 2),
    y: logarithmicAxis(kindOf(unit, kind), rates, brief),
    series,
    legend: true,
    table: () =>
      table<Mark>(
        "Kernels under the roofline",
        [
          { label: "Kernel", cell: ([label]) => label },
          {
            label: kindOf("time", kind),
            style: "number",
            cell: ([, microseconds]) => timeFigure(microseconds, kind),
          },
          {
            label: unit,
            style: "number",
            cell: ([, microseconds]) => figure(rate(rateOf(microseconds)), kind),
          },
          {
            label: "Roofline",
            style: "number",
            cell: ([, microseconds]) => figure(shareOf(microseconds), kind),
          },
        ],
        marks,
        { grid: true },
      ),
  };
}
