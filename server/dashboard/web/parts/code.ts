// Source text, coloured and with line numbers.
import { h } from "../core/dom";
import type { Child } from "../core/dom";
import { count } from "../model/format";
import { copyButton } from "./controls";
import { highlightLines, splitLines, tokenNodes } from "./highlight";
import type { Language } from "./highlight";
import { cardHead } from "./layout";

const linesAtOnce = 1500;

export function codeBlock(label: string, text: string, language: Language): HTMLElement {
  const lines = splitLines(text);
  const code = h("code");
  const more = h("button.button.small", { type: "button", onclick: extend });
  const foot = h("div.card-foot", more);
  const block = h("pre.code", { tabindex: 0, role: "group", "aria-label": label }, code);
  function extend(): void {
    const next = lines.slice(code.childElementCount, code.childElementCount + linesAtOnce);
    code.append(
      ...highlightLines(next, language).map((tokens) => h("span.line", tokenNodes(tokens), "\n")),
    );
    const left = lines.length - code.childElementCount;
    more.textContent = `Show more (${count(left)} lines are left)`;
    if (left === 0 && document.activeElement === more) block.focus({ preventScroll: true });
    foot.hidden = left === 0;
  }
  extend();
  return h("div.listing", block, foot);
}

export function codeCard(
  title: string,
  text: string,
  language: Language,
  foot?: Child,
): HTMLElement {
  return h(
    "section.card.source",
    cardHead(title, copyButton(title, text)),
    codeBlock(title, text, language),
    foot && h("div.card-foot", foot),
  );
}
