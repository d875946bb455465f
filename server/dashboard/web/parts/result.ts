// The figures of one result, as several views show them.
import type { Result, Roofline } from "../api/types";
import type { Child } from "../core/dom";
import { count, extents, none, percent, rate, time } from "../model/format";
import { isMeasured, kindOf, marked } from "../model/kind";
import { aside, figure, gainFigure, interval, timeFigure } from "./figures";
import type { Statistic } from "./layout";
import { notice } from "./states";

/** "=2" is a tie with the winner, as in `tctune top`. */
export function rankText({ rank, tied }: Result): string {
  return rank > 0 ? `${tied ? "=" : ""}${count(rank)}` : none;
}

/** A grid or a block as it is launched, and as it was asked for. */
export function bounds(
  tightened: readonly number[] = [],
  requested: readonly number[] = [],
): Child {
  if (tightened.length === 0) return none;
  const same = requested.length === 0 || extents(requested) === extents(tightened);
  return [extents(tightened), aside(same ? "as requested" : `requested ${extents(requested)}`)];
}

export function resultStatistics(
  result: Result,
  roofline: Roofline | undefined,
  timeLabel: string,
): Statistic[] {
  const { kind, median_us: median } = result.timing;
  const bandwidth = `${rate(result.gigabytes_per_second)}\u00a0GB/s`;
  const all: Statistic[] = [
    [
      kindOf(timeLabel, kind),
      timeFigure(median, kind),
      isMeasured(kind) ? `95%: ${interval(result)}` : "from the timing model",
    ],
    [
      "Gain",
      gainFigure(result.gain, kind),
      result.gain > 0
        ? `over the default's ${marked(time(median * result.gain), kind)}`
        : "the default has no time",
    ],
    result.gflops > 0
      ? ["GFLOP/s", figure(rate(result.gflops), kind), `and ${marked(bandwidth, kind)}`]
      : ["GB/s", figure(rate(result.gigabytes_per_second), kind), "it does no arithmetic"],
  ];
  if (roofline?.time_us) {
    all.push([
      "Share of the roofline",
      figure(percent(roofline.time_us / median), kind),
      `which allows ${time(roofline.time_us)}`,
    ]);
  }
  return all;
}

/** What a user should know before trusting a result. */
export function resultWarnings(result: Result): Child {
  return [
    result.stale &&
      notice(
        "warning",
        `This time is stale: ${result.stale_reasons.join("; ")}. Tuning again refreshes it.`,
      ),
    result.check?.warning && notice("warning", `Its check is weak: ${result.check.warning}`),
  ];
}
