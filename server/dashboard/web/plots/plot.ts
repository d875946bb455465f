// A plot in a card, with the same facts as a sentence and as a table.
import { h, replace } from "../core/dom";
import type { Child } from "../core/dom";
import { kindBadge } from "../parts/figures";
import { cardHead } from "../parts/layout";
import { draw } from "./chart";
import type { Drawing, PlotChart, Point } from "./chart";

export interface Plot extends Drawing {
  title: string;
  summary: string;
  height?: "short" | "tall";
  /** Left out where the view has such a table anyway. */
  table?(): Child;
}

export interface PlotCard {
  element: HTMLElement;
  update(plot: Plot): void;
}

/** It is drawn once it comes near the window, since a view may have dozens. */
export function plotCard(first: Plot, signal: AbortSignal): PlotCard {
  let plot = first;
  let chart: PlotChart | undefined;
  const canvas = h("canvas", { role: "img" });
  const frame = h("div.canvas", { class: plot.height }, canvas);
  const summary = h("p.summary");
  const numbers = h("div");
  const details = h(
    "details.numbers",
    { ontoggle: fillTable },
    h("summary", "Show as a table"),
    numbers,
  );

  function fillTable(): void {
    if (details.open) replace(numbers, plot.table?.());
  }
  function redraw(): void {
    chart = draw(canvas, chart, plot);
    canvas.dataset.drawn = "true";
  }
  function update(next: Plot): void {
    plot = next;
    summary.textContent = plot.summary;
    canvas.setAttribute("aria-label", `${plot.title}. ${plot.summary}`);
    fillTable();
    if (chart) redraw();
  }

  const observer = new IntersectionObserver(
    (entries) => {
      if (signal.aborted || !entries.some((entry) => entry.isIntersecting)) return;
      observer.disconnect();
      redraw();
    },
    { rootMargin: "200px" },
  );
  observer.observe(frame);
  document.addEventListener("themechange", () => chart && redraw(), { signal });
  signal.addEventListener("abort", () => {
    observer.disconnect();
    chart?.destroy();
    chart = undefined;
  });
  update(first);
  const element = h(
    "section.card.plot",
    cardHead(plot.title, kindBadge(plot.kind)),
    summary,
    frame,
    plot.table && details,
  );
  return { element, update };
}

/** Keeps the first of the points that fall in one cell, where the others would hide each other. */
export function thinned(points: readonly Point[], cellOf: (point: Point) => number): Point[] {
  const taken = new Set<number>();
  return points.filter((point) => {
    const cell = cellOf(point);
    return !taken.has(cell) && taken.add(cell);
  });
}

/** Which of `cells` equal parts of a logarithmic axis holds the value. */
export function logarithmicCell(
  value: number,
  { min, max }: { min: number; max: number },
  cells: number,
): number {
  return Math.floor((cells * Math.log(value / min)) / Math.log(max / min));
}
