// Tables, and the links that page through them. In a narrow window each row becomes a block.
import { here } from "../core/address";
import { h } from "../core/dom";
import type { Attributes, Child } from "../core/dom";
import { count } from "../model/format";

export interface Column<Row> {
  label: string;
  cell(row: Row, index: number): Child;
  /** "number" aligns right. In a narrow window, "lead" heads the block and "wide" spans it. */
  style?: "number" | "lead" | "wide";
  hint?: string;
  /** Where the heading leads, and how the table is sorted if it is by this column. */
  sort?: { href: string; direction: "ascending" | "descending" | undefined };
}

export interface TableOptions<Row> {
  attributes?(row: Row): Attributes;
  /** A heading that goes before this row. */
  divider?(row: Row, previous: Row | undefined): Child;
  /** Stays a grid in a narrow window, and scrolls if it must. */
  grid?: boolean;
}

function header<Row>({ label, style, hint, sort }: Column<Row>): HTMLElement {
  const id = `sort-${label.replaceAll(" ", "-")}`;
  const content = sort ? h("a", { id, href: sort.href }, label) : label;
  return h(
    "th",
    { scope: "col", class: style, title: hint, "aria-sort": sort?.direction },
    content,
  );
}

export function table<Row>(
  label: string,
  allColumns: readonly (Column<Row> | false)[],
  rows: readonly Row[],
  options: TableOptions<Row> = {},
): HTMLElement {
  const columns = allColumns.filter((column): column is Column<Row> => column !== false);
  const body = rows.map((row, index) => {
    const divider = options.divider?.(row, rows[index - 1]);
    const cells = columns.map((column) =>
      h("td", { class: column.style, "data-label": column.label }, column.cell(row, index)),
    );
    return [
      divider && h("tr.divider", h("th", { colspan: columns.length, scope: "rowgroup" }, divider)),
      h("tr", options.attributes?.(row) ?? {}, cells),
    ];
  });
  return h(
    "div.table",
    { class: options.grid ? "grid" : "blocks", "data-key": label },
    h("table", { "aria-label": label }, h("thead", h("tr", columns.map(header))), h("tbody", body)),
  );
}

export function pageLink(label: string, href: string | false): HTMLElement {
  const id = `page-${label.toLowerCase()}`;
  return h(
    "a.button",
    href ? { id, href } : { id, role: "link", "aria-disabled": "true", tabindex: -1 },
    label,
  );
}

/** For the URL's `page`, which counts from 1. */
export function pager(page: number, pageSize: number, total: number): HTMLElement {
  const last = Math.max(1, Math.ceil(total / pageSize));
  const link = (label: string, to: number): HTMLElement =>
    pageLink(label, to >= 1 && to <= last && to !== page && here({ page: to > 1 && to }));
  const shown = `${count((page - 1) * pageSize + 1)}–${count(Math.min(page * pageSize, total))} of ${count(total)}`;
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h("span", shown),
    last > 1 &&
      h(
        "div.actions",
        link("First", 1),
        link("Previous", page - 1),
        link("Next", page + 1),
        link("Last", last),
      ),
  );
}
