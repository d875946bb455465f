// The frames that views are made of.
import { here } from "../core/address";
import { h } from "../core/dom";
import type { Child } from "../core/dom";

export interface Heading {
  trail?: [label: string, href: string][];
  title: Child;
  details?: Child;
  actions?: Child;
}

export function heading({ trail, title, details, actions }: Heading): HTMLElement {
  const links = trail?.map(([label, href]) => h("a", { href }, label));
  return h(
    "header.heading",
    links && h("nav.trail", { "aria-label": "Breadcrumb" }, links),
    h("div.heading-text", h("h1", title), details && h("div.details", details)),
    actions && h("div.actions", { "data-key": "actions" }, actions),
  );
}

export function cardHead(title: Child, actions?: Child): HTMLElement {
  return h("div.card-head", h("h2", title), actions && h("div.actions", actions));
}

export function card(title: string, ...content: Child[]): HTMLElement {
  return h("section.card", { "data-key": title }, cardHead(title), content);
}

export type Statistic = [label: string, value: Child, note?: Child];

export function statistics(all: readonly (Statistic | false)[]): HTMLElement {
  const item = ([label, value, note]: Statistic): HTMLElement =>
    h("div", h("dt", label), h("dd.value", value), note && h("dd.note", note));
  return h(
    "dl.statistics",
    all.map((each) => each && item(each)),
  );
}

/** Labelled lines. One with no value is left out. */
export function facts(all: readonly [label: string, value: Child][]): HTMLElement {
  return h(
    "dl.facts",
    all.map(
      ([label, value]) => value && h("div", { "data-key": label }, h("dt", label), h("dd", value)),
    ),
  );
}

/** Links that set one parameter of the URL. The first is the default. */
export function tabs(
  name: string,
  current: string,
  choices: readonly [value: string, label: Child][],
  style: "tabs" | "switch" = "tabs",
): HTMLElement {
  const links = choices.map(([value, label], index) => {
    const href = here({ [name]: index > 0 && value, page: undefined });
    return h(
      "a",
      { id: `${name}-${value}`, href, "aria-current": value === current && "true" },
      label,
    );
  });
  return h("nav", { class: style, "aria-label": name === "tab" ? "Sections" : name }, links);
}
