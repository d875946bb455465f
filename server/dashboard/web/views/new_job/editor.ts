// A text area over a coloured copy of its text, which also carries the marks of errors.
import type { Diagnostic } from "../../api/types";
import { h, replace } from "../../core/dom";
import type { Child } from "../../core/dom";
import { highlightLines, sliceTokens, tokenNodes } from "../../parts/highlight";
import type { Token } from "../../parts/highlight";

export interface Mark extends Diagnostic {
  severity: "error" | "warning";
}

export interface Editor {
  element: HTMLElement;
  input: HTMLTextAreaElement;
  setText(text: string): void;
  /** They last until the text changes. */
  setMarks(marks: readonly Mark[]): void;
  goTo(place: Diagnostic): void;
}

/** The server counts code points from 1, and strings count UTF-16 units from 0. */
function offsetOf(line: string, column: number): number {
  return [...line].slice(0, Math.max(0, column - 1)).join("").length;
}

function markedLine(text: string, tokens: readonly Token[], mark: Mark): Child {
  const start = offsetOf(text, mark.column);
  const end = start + (/^\w+|^./u.exec(text.slice(start))?.[0]?.length ?? 0);
  return h(
    "span.line",
    { class: `has-${mark.severity}` },
    tokenNodes(sliceTokens(tokens, 0, start)),
    h("mark", end > start ? tokenNodes(sliceTokens(tokens, start, end)) : "\u00a0"),
    tokenNodes(sliceTokens(tokens, end, text.length)),
    h("span.lens", mark.message),
    "\n",
  );
}

export function editor(): Editor {
  const input = h("textarea", {
    id: "source",
    "aria-label": "Program",
    "aria-describedby": "diagnostics",
    placeholder: "def name(float(N) X) -> (Y) { Y(i) = 2 * X(i) }",
    wrap: "off",
    spellcheck: "false",
    autocapitalize: "off",
    autocomplete: "off",
  });
  const backdrop = h("pre.code", { "aria-hidden": "true" });

  function setMarks(marks: readonly Mark[]): void {
    const lines = input.value.split("\n");
    // An error at the end of the text may lie past its last line.
    const markOn = (line: number): Mark | undefined =>
      marks.find((mark) => Math.min(mark.line, lines.length) === line);
    const drawn = highlightLines(lines, "tc").map((tokens, index) => {
      const mark = markOn(index + 1);
      return mark
        ? markedLine(lines[index] ?? "", tokens, mark)
        : h("span.line", tokenNodes(tokens), "\n");
    });
    replace(backdrop, drawn);
    input.setAttribute("aria-invalid", String(marks.some(({ severity }) => severity === "error")));
    // The frame scrolls. The text area must not, or it would slide off its backdrop.
    input.scrollTo(0, 0);
  }
  input.addEventListener("input", () => setMarks([]));

  return {
    element: h("div.editor", h("div.layers", backdrop, input)),
    input,
    setMarks,
    setText(text) {
      input.value = text;
      setMarks([]);
    },
    goTo({ line, column }) {
      const lines = input.value.split("\n");
      const offset = lines
        .slice(0, line - 1)
        .reduce((sum, each) => sum + each.length + 1, offsetOf(lines[line - 1] ?? "", column));
      input.setSelectionRange(offset, offset);
      input.focus();
    },
  };
}
