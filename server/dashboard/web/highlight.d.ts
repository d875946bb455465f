// Debian's types for highlight.js cover only its build with every language.

declare module "highlight.js/lib/highlight" {
  export type Language = () => object;
  const highlighter: {
    registerLanguage(name: string, language: Language): void;
    highlight(name: string, text: string, ignoreIllegal: boolean): { value: string };
  };
  export default highlighter;
}

declare module "highlight.js/lib/languages/*" {
  const language: import("highlight.js/lib/highlight").Language;
  export default language;
}
