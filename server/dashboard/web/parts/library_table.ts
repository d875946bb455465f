// Rows of the library.
import type { LibraryEntry } from "../api/types";
import { h, joined } from "../core/dom";
import type { Child } from "../core/dom";
import { count } from "../model/format";
import { problemLink } from "../model/links";
import {
  aside,
  gainFigure,
  kindBadge,
  moment,
  numericsBadge,
  shareFigure,
  sizesText,
  stageBadge,
  staleBadge,
  timeFigure,
} from "./figures";
import { table } from "./table";
import type { Column, TableOptions } from "./table";

export type Order = "recent" | "name" | "time" | "gain" | "roofline" | "trials";

export interface LibraryTableOptions extends TableOptions<LibraryEntry> {
  sort?(order: Order): Column<LibraryEntry>["sort"];
  link?(entry: LibraryEntry): string;
}

export function libraryTable(
  entries: readonly LibraryEntry[],
  options: LibraryTableOptions = {},
): HTMLElement {
  const { sort = () => undefined, link = (entry) => problemLink(entry.key, entry.ranking) } =
    options;
  const name = (entry: LibraryEntry): Child => [
    joined(
      [
        h("a.name", { href: link(entry) }, entry.name),
        numericsBadge(entry.numerics),
        entry.is_stage && stageBadge(),
      ],
      " ",
    ),
    aside(sizesText(entry.sizes)),
  ];
  const place = ({ ranking }: LibraryEntry): Child =>
    joined(
      [
        h("span.target", { title: ranking.gpu }, ranking.target),
        kindBadge(ranking.kind),
        staleBadge(ranking.stale_reasons),
      ],
      " ",
    );
  const columns: Column<LibraryEntry>[] = [
    { label: "Problem", style: "lead", sort: sort("name"), cell: name },
    { label: "GPU", style: "lead", cell: place },
    {
      label: "Best time",
      style: "number",
      sort: sort("time"),
      cell: ({ ranking }) => timeFigure(ranking.best_us, ranking.kind),
    },
    {
      label: "Gain",
      style: "number",
      hint: "The default mapping's time over the best",
      sort: sort("gain"),
      cell: ({ ranking }) => gainFigure(ranking.gain, ranking.kind),
    },
    {
      label: "Roofline",
      style: "number",
      hint: "The least time that the GPU's rates allow, over the best",
      sort: sort("roofline"),
      cell: ({ ranking }) => shareFigure(ranking.roofline_share, ranking.kind),
    },
    {
      label: "Trials",
      style: "number",
      sort: sort("trials"),
      cell: ({ ranking }) => count(ranking.trials),
    },
    {
      label: "Last tuned",
      style: "number",
      sort: sort("recent"),
      cell: ({ ranking }) => moment(ranking.use_time),
    },
  ];
  return table("Problems", columns, entries, options);
}
