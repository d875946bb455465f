// Draws a plot with Chart.js. Estimates get hollow marks and dashed lines, here and nowhere else.
import {
  Chart,
  Legend,
  LinearScale,
  LineElement,
  LogarithmicScale,
  PointElement,
  ScatterController,
  Tooltip,
} from "chart.js";
import type { ChartDataset, ChartOptions, PointStyle, ScaleOptionsByType } from "chart.js";
import type { TimingKind } from "../api/types";
import { navigate } from "../core/address";
import { themeColor } from "../core/theme";
import { isMeasured } from "../model/kind";
import type { Axis } from "./axis";

Chart.register(
  Legend,
  LinearScale,
  LineElement,
  LogarithmicScale,
  PointElement,
  ScatterController,
  Tooltip,
);

export interface Point {
  x: number;
  y: number;
  /** The lines of its tooltip. A point with none only shapes a line, and has no mark. */
  describe?(): string[];
  href?: string;
}

export interface Series {
  label: string;
  /** A colour of the theme. */
  color: string;
  points: Point[];
  line?: "straight" | "steps";
  radius?: number;
  shape?: PointStyle;
  /** A bound that follows from the GPU's nominal rates, and is neither measured nor estimated. */
  nominal?: boolean;
}

export interface Drawing {
  kind: TimingKind;
  x: Axis;
  y: Axis;
  /** Earlier ones are drawn on top. */
  series: Series[];
  legend: boolean;
}

export type PlotChart = Chart<"scatter", Point[]>;
type Scale = NonNullable<NonNullable<ChartOptions<"scatter">["scales"]>[string]>;

function dataset(series: Series, kind: TimingKind): ChartDataset<"scatter", Point[]> {
  const color = themeColor(series.color);
  const estimated = !isMeasured(kind) && !series.nominal;
  const radius = series.radius ?? 4;
  const fill = estimated ? (radius < 4 ? "transparent" : themeColor("surface")) : color;
  // Chart.js resolves the options of each point anew if any is a list, which is slow for hundreds.
  const ifMarked = (size: number): number | number[] =>
    series.points.every((point) => point.describe)
      ? size
      : series.points.map((point) => (point.describe ? size : 0));
  return {
    label: series.label,
    data: series.points,
    showLine: series.line !== undefined,
    stepped: series.line === "steps" && "before",
    borderColor: color,
    borderWidth: 2,
    borderDash: estimated ? [6, 4] : [],
    pointStyle: series.nominal ? "line" : (series.shape ?? "circle"),
    pointRadius: ifMarked(radius),
    pointHoverRadius: ifMarked(radius + 2),
    pointHitRadius: ifMarked(4),
    pointBorderWidth: radius < 4 ? 1 : 2,
    pointBackgroundColor: fill,
    pointHoverBackgroundColor: fill,
    clip: 10,
  };
}

/** Chart.js would thin them as if they were spread evenly over the whole axis. */
function ticksThatFit(axis: Axis, pixels: number): number[] {
  const letterPixels = 7.5;
  const place = axis.logarithmic ? Math.log : Number;
  const pixelsPerUnit = pixels / (place(axis.max) - place(axis.min));
  const kept: number[] = [];
  for (const tick of axis.ticks) {
    const last = kept[kept.length - 1];
    const room = last === undefined ? Infinity : (place(tick) - place(last)) * pixelsPerUnit;
    if (room >= letterPixels * (axis.label(tick).length + 1)) kept.push(tick);
  }
  return kept;
}

function scale(axis: Axis): Scale {
  const color = themeColor("muted");
  const setTicks: ScaleOptionsByType<"linear">["afterBuildTicks"] = (built) => {
    const ticks = built.isHorizontal() ? ticksThatFit(axis, built.width) : axis.ticks;
    built.ticks = ticks.map((value) => ({ value }));
  };
  return {
    type: axis.logarithmic ? "logarithmic" : "linear",
    min: axis.min,
    max: axis.max,
    reverse: axis.reverse,
    afterBuildTicks: setTicks,
    title: { display: axis.title !== "", text: axis.title, color },
    grid: { color: themeColor("grid"), drawBorder: false, drawTicks: false },
    ticks: {
      color,
      padding: 8,
      maxRotation: 0,
      autoSkip: !axis.reverse,
      autoSkipPadding: 12,
      callback: (value: string | number) => axis.label(Number(value)),
    },
  };
}

function options(drawing: Drawing): ChartOptions<"scatter"> {
  const pointAt = ([first]: { datasetIndex: number; index: number }[]): Point | undefined =>
    first && drawing.series[first.datasetIndex]?.points[first.index];
  return {
    animation: false,
    parsing: false,
    maintainAspectRatio: false,
    layout: { padding: { top: 8, right: 10 } },
    interaction: { mode: "nearest", intersect: true },
    scales: { x: scale(drawing.x), y: scale(drawing.y) },
    onHover: (_, elements, chart) =>
      chart.canvas.classList.toggle("pointing", Boolean(pointAt(elements)?.href)),
    onClick: (_, elements) => {
      const href = pointAt(elements)?.href;
      // Leaving destroys the chart, which must first finish with this event.
      if (href) setTimeout(() => navigate(href));
    },
    plugins: {
      legend: {
        display: drawing.legend,
        position: "bottom",
        labels: {
          color: themeColor("muted"),
          usePointStyle: true,
          boxWidth: 7,
          boxHeight: 7,
          padding: 14,
        },
      },
      tooltip: {
        displayColors: false,
        padding: 9,
        backgroundColor: themeColor("text"),
        bodyColor: themeColor("surface"),
        footerColor: themeColor("surface"),
        filter: (item, index) => index === 0 && (item.raw as Point).describe !== undefined,
        callbacks: {
          title: () => "",
          label: (item) => (item.raw as Point).describe?.() ?? "",
          footer: (items) =>
            items.length === 0
              ? ""
              : isMeasured(drawing.kind)
                ? "Measured"
                : "Estimated, not measured",
        },
      },
    },
  };
}

/** Draws on the canvas, or again on the chart that it has. */
export function draw(
  canvas: HTMLCanvasElement,
  chart: PlotChart | undefined,
  drawing: Drawing,
): PlotChart {
  const data = { datasets: drawing.series.map((series) => dataset(series, drawing.kind)) };
  if (!chart) {
    Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
    return new Chart(canvas, { type: "scatter", data, options: options(drawing) });
  }
  chart.data = data;
  chart.options = options(drawing);
  chart.update();
  return chart;
}
