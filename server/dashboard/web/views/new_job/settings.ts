// The fields for the sizes, the target and the budget. Each writes to the draft as it is edited.
import type { Server } from "../../api/types";
import { h, replace } from "../../core/dom";
import type { Attributes } from "../../core/dom";
import { field, select } from "../../parts/controls";
import type { Choices } from "../../parts/controls";
import type { Draft, SettingName } from "./draft";

export interface SizeFields {
  element: HTMLElement;
  /** `afresh` also takes the values from the draft again. */
  show(names: readonly string[], afresh?: boolean): void;
}

export function sizeFields(draft: Draft, edited: () => void): SizeFields {
  const element = h("div.fields.size-fields");
  let shown: string | undefined;
  function sizeField(name: string): HTMLElement {
    const input = h("input", {
      id: `size-${name}`,
      inputmode: "numeric",
      autocomplete: "off",
      value: draft.sizes[name],
    });
    input.addEventListener("input", () => {
      draft.sizes = { ...draft.sizes, [name]: input.value };
      edited();
    });
    return field(name, input);
  }
  return {
    element,
    show(names, afresh = false) {
      if (names.join() === shown && !afresh) return;
      shown = names.join();
      replace(
        element,
        names.length > 0 ? names.map(sizeField) : h("p.quiet", "The program names no size."),
      );
    },
  };
}

export function settingFields(
  draft: Draft,
  server: Server,
  edited: () => void,
): Record<"target" | "budget" | "more", HTMLElement> {
  const { settings } = draft;
  function bound(
    name: SettingName,
    control: HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement,
  ): HTMLElement {
    control.value = settings[name];
    control.addEventListener("input", () => {
      settings[name] = control.value;
      edited();
    });
    return control;
  }
  const choice = (name: SettingName, choices: Choices): HTMLElement =>
    bound(name, select({ id: name }, choices, settings[name]));
  const line = (name: SettingName, attributes: Attributes): HTMLElement =>
    bound(name, h("input", { id: name, autocomplete: "off", ...attributes }));
  const lines = (name: SettingName, placeholder: string): HTMLElement =>
    bound(name, h("textarea", { id: name, rows: 2, spellcheck: "false", placeholder }));

  const targets = new Map(server.targets.map(({ name, model }) => [name, `${name} (${model})`]));
  const own = server.gpu?.target;
  if (own) targets.set(own.name, `${own.name} (${own.model}, the server's GPU)`);
  const extras: SettingName[] = ["seed", "keep", "definition", "constants", "pins"];
  return {
    target: h(
      "div.fields",
      h("div.whole", field("GPU", choice("target", [...targets]))),
      field(
        "Device",
        choice("device", [
          ["auto", "GPU, if any"],
          ["cuda", "GPU only"],
          ["emulator", "Emulator"],
        ]),
      ),
      field(
        "Numerics",
        choice("numerics", [
          ["strict", "strict"],
          ["tf32", "tf32"],
          ["fast", "fast"],
        ]),
      ),
    ),
    budget: h(
      "div.fields",
      field("Trials", line("trials", { inputmode: "numeric" })),
      field("Time limit", line("time", { placeholder: "such as 5m" })),
      h("p.hint.whole", "It ends at the first limit. With neither, it ends once it has converged."),
    ),
    more: h(
      "details.more-settings",
      { open: extras.some((name) => settings[name] !== "") },
      h("summary", "More settings"),
      h(
        "div.fields",
        field(
          "Strategy",
          choice("strategy", [
            ["auto", "auto"],
            ["random", "random"],
            ["genetic", "genetic"],
          ]),
        ),
        field("Seed", line("seed", { inputmode: "numeric", placeholder: "0" })),
        field("Kernels to keep", line("keep", { inputmode: "numeric", placeholder: "10" })),
        field("Definition", line("definition", { placeholder: "the only one" })),
        h("div.whole", field("Pinned options", lines("pins", '{"tile": [128, 64, 16]}'))),
        h(
          "div.whole",
          field("Template constants", lines("constants", "NAME=TEXT, one on each line")),
        ),
      ),
    ),
  };
}
