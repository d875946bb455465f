// Mappings, whole or as what differs.
import { h, joined } from "../core/dom";
import type { Child } from "../core/dom";
import { count, counted, ranges } from "../model/format";
import { fieldsIn, meaningOf } from "../model/mapping";
import type { Change, Fields, Mapping } from "../model/mapping";

export function stageNames(stages: readonly number[]): string {
  return `${stages.length === 1 ? "stage" : "stages"} ${ranges(stages)}`;
}

function chip(field: string, ...value: Child[]): HTMLElement {
  return h("span.option", { title: meaningOf(field) }, h("span.option-name", field), " ", value);
}

function chipList(chips: readonly Child[], most: number): HTMLElement {
  const shown =
    chips.length > most + 1
      ? [...chips.slice(0, most), h("span.more", `and ${count(chips.length - most)} more`)]
      : chips;
  return h("span.options", joined(shown, " "));
}

export function fieldChips(fields: Fields, most = Infinity): HTMLElement {
  return chipList(
    fieldsIn(fields).map((field) => chip(field, fields.get(field))),
    most,
  );
}

/** For many stages, how many use each schedule. */
export function mappingChips(mapping: Mapping, most: number): HTMLElement {
  const [first = new Map<string, string>(), ...others] = mapping.stages;
  if (others.length === 0) return fieldChips(first.size > 0 ? first : mapping.program, most);
  const schedules = mapping.stages.map((stage) => stage.get("schedule") ?? "any schedule");
  const tally = [...new Set(schedules)].map((name) =>
    chip(name, counted(schedules.filter((each) => each === name).length, "stage")),
  );
  return chipList(
    [...[...mapping.program].map(([field, value]) => chip(field, value)), ...tally],
    most,
  );
}

/** With `both`, each shows the value that it replaces too. */
export function changeChips(changes: readonly Change[], most: number, both: boolean): HTMLElement {
  const chips = changes.map(({ field, stages, from = "unset", to = "unset" }) =>
    chip(
      field,
      both && h("span.option-name", `${from} → `),
      to,
      stages.length > 0 && h("span.option-name", ` in ${stageNames(stages)}`),
    ),
  );
  return chipList(chips, most);
}
