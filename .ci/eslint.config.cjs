// ESLint's settings for the dashboard. .ci/typescript.sh runs it.
const { stripTypeScriptTypes } = require("node:module");
const espree = require("espree");
const { configs } = require("@eslint/js");

// Neither Debian nor conda-forge has a working TypeScript parser for ESLint. Node blanks the types
// out and moves nothing, so lines and columns stay right.
const parser = {
  parse: (text, options) => espree.parse(stripTypeScriptTypes(text), options),
};

const markup = "User text must stay text: build elements instead of markup.";

module.exports = [
  configs.recommended,
  {
    files: ["**/*.ts"],
    languageOptions: { parser },
    linterOptions: { reportUnusedDisableDirectives: "error" },
    rules: {
      // tsc checks these two, and sees the uses in types as well.
      "no-undef": "off",
      "no-unused-vars": "off",
      "array-callback-return": "error",
      eqeqeq: "error",
      "no-console": "error",
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-new-func": "error",
      "no-script-url": "error",
      "no-self-compare": "error",
      "no-template-curly-in-string": "error",
      "no-throw-literal": "error",
      "no-useless-assignment": "error",
      "no-var": "error",
      "object-shorthand": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "srcdoc"].map((property) => ({
          property,
          message: markup,
        })),
        { object: "document", property: "write", message: markup },
      ],
    },
  },
  {
    files: ["**/*.cjs"],
    languageOptions: { globals: { module: "writable", require: "readonly" } },
  },
];
