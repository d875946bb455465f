// Splits source text into lines of coloured tokens.
import highlighter from "highlight.js/lib/highlight";
import cpp from "highlight.js/lib/languages/cpp";
import python from "highlight.js/lib/languages/python";
import { h } from "../core/dom";
import type { Child } from "../core/dom";

export type Language = "tc" | "cuda" | "python" | "text";

export interface Token {
  text: string;
  /** Its class in highlight.js, or empty. */
  style: string;
}

highlighter.registerLanguage("cuda", cpp);
highlighter.registerLanguage("python", python);
highlighter.registerLanguage("tc", () => ({
  keywords: {
    keyword: "where in exists min max",
    type: `bool byte int uint8 uint16 uint32 uint64 int8 int16 int32 int64 half bfloat16 float16 float
           float32 float64 double`.replace(/\s+/g, " "),
  },
  contains: [
    { className: "comment", begin: /#/, end: /$/ },
    {
      className: "keyword",
      begin: /\bdef\b/,
      starts: { className: "title", end: /[(\n]/, returnEnd: true },
    },
    { className: "keyword", begin: /(\+|\*|\bmin|\bmax)=!?|->/ },
    { className: "number", begin: /\b(0x[\da-fA-F]+|\d+\.?\d*([eE][-+]?\d+)?)/ },
  ],
}));

// Colouring more than this would hold the page up.
const mostCharacters = 200_000;
const entities = new Map([
  ["&amp;", "&"],
  ["&lt;", "<"],
  ["&gt;", ">"],
]);
const cudaWords = /\b(__\w+__|__syncthreads|__syncwarp|threadIdx|blockIdx|blockDim|gridDim)\b/;

/** highlight.js gives nested <span>s around escaped text. They are read as tokens, not as markup. */
function tokensOf(text: string, language: Language): Token[] {
  if (language === "text" || text.length > mostCharacters) return [{ text, style: "" }];
  const styles: string[] = [];
  const tokens: Token[] = [];
  const output = highlighter.highlight(language, text, true).value;
  for (const [part = "", style] of output.matchAll(/<span class="([^"]*)">|<\/span>|[^<]+/g)) {
    if (style !== undefined) styles.push(style);
    else if (part === "</span>") styles.pop();
    else {
      const plain = part.replace(/&\w+;/g, (entity) => entities.get(entity) ?? entity);
      const inner = styles[styles.length - 1] ?? "";
      const pieces =
        language === "cuda" && inner !== "hljs-comment" ? plain.split(cudaWords) : [plain];
      pieces.forEach((piece, index) =>
        tokens.push({ text: piece, style: index % 2 ? "hljs-built_in" : inner }),
      );
    }
  }
  return tokens;
}

export function splitLines(text: string): string[] {
  return text.replace(/(\r\n?|\n)$/, "").split(/\r\n?|\n/);
}

export function highlightLines(lines: readonly string[], language: Language): Token[][] {
  const result: Token[][] = [[]];
  for (const { text, style } of tokensOf(lines.join("\n"), language)) {
    text.split("\n").forEach((piece, index) => {
      if (index > 0) result.push([]);
      if (piece) result[result.length - 1]?.push({ text: piece, style });
    });
  }
  return result;
}

/** The tokens between two offsets into their text. */
export function sliceTokens(tokens: readonly Token[], start: number, end: number): Token[] {
  let offset = 0;
  return tokens
    .map(({ text, style }) => {
      const part = text.slice(Math.max(0, start - offset), Math.max(0, end - offset));
      offset += text.length;
      return { text: part, style };
    })
    .filter(({ text }) => text);
}

export function tokenNodes(tokens: readonly Token[] = []): Child {
  return tokens.map(({ text, style }) => (style ? h("span", { class: style }, text) : text));
}
