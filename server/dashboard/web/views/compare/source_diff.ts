// Two sources as a diff, side by side or in one column.
import { choiceParameter } from "../../core/address";
import { h } from "../../core/dom";
import type { Child } from "../../core/dom";
import { count, counted } from "../../model/format";
import { diffLines } from "../../model/line_diff";
import type { Hunk } from "../../model/line_diff";
import { highlightLines, sliceTokens, splitLines, tokenNodes } from "../../parts/highlight";
import type { Token } from "../../parts/highlight";
import { cardHead, tabs } from "../../parts/layout";

/** A line of either text or of both, from 0. */
interface Row {
  same: boolean;
  a?: number;
  b?: number;
  /** The line of the other text that stands in its place. */
  twin?: { a?: number; b?: number };
}

const contextLines = 3;
const rowsAtOnce = 800;
const mostWords = 200;

function rowsOf({ same, aStart, aEnd, bStart, bEnd }: Hunk, split: boolean): Row[] {
  const span = (start: number, end: number): number[] =>
    Array.from({ length: end - start }, (_, index) => start + index);
  const [left, right] = [span(aStart, aEnd), span(bStart, bEnd)];
  if (!same && !split)
    return [
      ...left.map((a, index) => ({ same, a, twin: { b: right[index] } })),
      ...right.map((b, index) => ({ same, b, twin: { a: left[index] } })),
    ];
  return span(0, Math.max(left.length, right.length)).map((index) => ({
    same,
    a: left[index],
    b: right[index],
  }));
}

/** The rows in order, with those that start out folded in lists of their own. */
function folded(hunks: readonly Hunk[], split: boolean): (Row | Row[])[] {
  return hunks.flatMap((hunk, index): (Row | Row[])[] => {
    const rows = rowsOf(hunk, split);
    const head = index === 0 ? 0 : contextLines;
    const tail = rows.length - (index === hunks.length - 1 ? 0 : contextLines);
    if (!hunk.same || tail - head < 4) return rows;
    return [...rows.slice(0, head), rows.slice(head, tail), ...rows.slice(tail)];
  });
}

/** Marks the words that the other line lacks, unless the two have little in common. */
function markedWords(tokens: readonly Token[], other: readonly Token[]): Child {
  const [ours = [], theirs = []] = [tokens, other].map(
    (line) =>
      line
        .map(({ text }) => text)
        .join("")
        .match(/\w+|\s+|\S/g) ?? [],
  );
  if (Math.max(ours.length, theirs.length) > mostWords) return tokenNodes(tokens);
  const { hunks } = diffLines(ours, theirs);
  const kept = hunks.reduce((sum, { same, aStart, aEnd }) => sum + (same ? aEnd - aStart : 0), 0);
  if (kept < 0.7 * Math.max(ours.length, theirs.length)) return tokenNodes(tokens);
  const offset = (word: number): number => ours.slice(0, word).join("").length;
  return hunks.map(({ same, aStart, aEnd }) => {
    const nodes = tokenNodes(sliceTokens(tokens, offset(aStart), offset(aEnd)));
    return same ? nodes : aEnd > aStart && h("mark", nodes);
  });
}

function diffBody(hunks: readonly Hunk[], a: Token[][], b: Token[][], split: boolean): HTMLElement {
  const number = (line: number | undefined): HTMLElement =>
    h("span.gutter", { "data-number": line === undefined ? "" : line + 1 });
  const text = (row: Row, side: "a" | "b"): HTMLElement => {
    const line = row[side];
    if (line === undefined) return h("span.text.absent");
    const tokens = (side === "a" ? a : b)[line] ?? [];
    if (row.same) return h("span.text", tokenNodes(tokens));
    const twin = row.twin ?? row;
    const other = side === "a" ? b[twin.b ?? -1] : a[twin.a ?? -1];
    return h(
      side === "a" ? "del.text" : "ins.text",
      other ? markedWords(tokens, other) : tokenNodes(tokens),
    );
  };
  const line = (row: Row): HTMLElement =>
    h(
      "div.row",
      split
        ? [number(row.a), text(row, "a"), number(row.b), text(row, "b")]
        : [number(row.a), number(row.b), text(row, row.a === undefined ? "b" : "a")],
    );
  function fold(label: string, items: readonly (Row | Row[])[]): HTMLElement {
    const button = h("button.fold", { type: "button" }, label);
    button.addEventListener("click", () => {
      const opened = h("div", { tabindex: -1 }, draw(items));
      button.replaceWith(opened);
      opened.focus({ preventScroll: true });
    });
    return button;
  }
  function draw(items: readonly (Row | Row[])[]): Child {
    const rest = items.slice(rowsAtOnce);
    return [
      items
        .slice(0, rowsAtOnce)
        .map((item) =>
          Array.isArray(item)
            ? fold(`Show ${counted(item.length, "unchanged line")}`, item)
            : line(item),
        ),
      rest.length > 0 && fold(`Show more (${count(rest.flat().length)} lines are left)`, rest),
    ];
  }
  return h(
    "div.diff",
    { class: split ? "split" : "unified", role: "group", "aria-label": "Changes from A to B" },
    draw(folded(hunks, split)),
  );
}

export function sourceDiff(first: string, second: string): HTMLElement {
  const [a, b] = [splitLines(first), splitLines(second)];
  const { hunks, aligned } = diffLines(a, b);
  const changes = hunks.filter(({ same }) => !same);
  const removed = changes.reduce((sum, hunk) => sum + hunk.aEnd - hunk.aStart, 0);
  const added = changes.reduce((sum, hunk) => sum + hunk.bEnd - hunk.bStart, 0);
  const layout = choiceParameter("layout", ["split", "unified"]);
  const split = layout === "split" && matchMedia("(min-width: 761px)").matches;
  const title =
    changes.length > 0
      ? `Source: ${counted(removed, "line")} only in A, ${count(added)} only in B`
      : "Source: the same in both";
  return h(
    "section.card.source-diff",
    cardHead(
      title,
      tabs(
        "layout",
        layout,
        [
          ["split", "Side by side"],
          ["unified", "Unified"],
        ],
        "switch",
      ),
    ),
    !aligned &&
      h("p.summary", "They have too many changes to be lined up, so each is shown whole."),
    diffBody(hunks, highlightLines(a, "cuda"), highlightLines(b, "cuda"), split),
  );
}
