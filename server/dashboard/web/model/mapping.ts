// Options as text, stage by stage, and the differences between two mappings.
import type { Options } from "../api/types";
import { enumWords, extents } from "./format";

export type Fields = Map<string, string>;

export interface Mapping {
  /** The options of the whole program. */
  program: Fields;
  /** Never empty. Each has the options that apply to every stage too. */
  stages: Fields[];
}

export interface Change {
  field: string;
  /** The stages that it is in, from 1. Empty if it is for the whole program or its only stage. */
  stages: number[];
  from: string | undefined;
  to: string | undefined;
}

/** In the order in which they are shown. A field that is not here comes last. */
const meanings = new Map([
  ["fusion", "How far statements are fused into stages"],
  ["schedule", "The kind of mapping"],
  ["tile", "One block's tile"],
  ["warp_tile", "One warp's tile"],
  ["thread_tile", "One thread's tile"],
  ["split", "Parts of a reduction, across blocks"],
  ["pipeline_depth", "Steps in shared memory at once"],
  ["vector_width", "The most elements in one access"],
  ["unroll", "The most terms unrolled"],
  ["use_shared_memory", "Whether reused data is in shared memory"],
  ["use_registers", "Whether reused data is in registers"],
  ["tile_group", "Rows of tiles walked together, for L2"],
  ["min_blocks", "The fewest blocks on an SM"],
  ["grid", "The requested grid"],
  ["block", "The requested block"],
]);
const order = [...meanings.keys()];

export function meaningOf(field: string): string {
  return meanings.get(field) ?? "";
}

export function fieldsIn(...all: (Fields | undefined)[]): string[] {
  const place = (field: string): number =>
    meanings.has(field) ? order.indexOf(field) : order.length;
  const names = new Set(all.flatMap((fields) => [...(fields?.keys() ?? [])]));
  return [...names].sort((a, b) => place(a) - place(b));
}

/** "stages[1].tile" is ["tile", 1]. */
export function splitName(name: string): [field: string, stage: number | undefined] {
  const [, stage, field] = /^stages\[(\d+)\]\.(.+)$/.exec(name) ?? [];
  return field ? [field, Number(stage)] : [name, undefined];
}

/** From pairs such as ["stages[1].tile", "64×32"]. */
export function mappingOfPairs(pairs: readonly [string, string][]): Mapping {
  const program: Fields = new Map();
  const shared: Fields = new Map();
  const own: Fields[] = [new Map()];
  for (const [name, value] of pairs) {
    const [field, stage] = splitName(name);
    while (own.length <= (stage ?? 0)) own.push(new Map());
    (stage !== undefined ? own[stage] : field === "fusion" ? program : shared)?.set(field, value);
  }
  return { program, stages: own.map((fields) => new Map([...shared, ...fields])) };
}

function pairsOf(options: Options, prefix: string): [string, string][] {
  return Object.entries(options).flatMap(([field, value]): [string, string][] => {
    if (field === "stages") {
      return (options.stages ?? []).flatMap((stage, index) => pairsOf(stage, `stages[${index}].`));
    }
    if (Array.isArray(value))
      return value.length > 0 ? [[prefix + field, extents(value as number[])]] : [];
    return value === undefined ? [] : [[prefix + field, enumWords(String(value))]];
  });
}

export function mappingOf(options: Options): Mapping {
  return mappingOfPairs(pairsOf(options, ""));
}

/** Stages answer to each other only in mappings that have as many, and fuse alike. */
export function haveSameStages(a: Mapping, b: Mapping): boolean {
  if (a.stages.length !== b.stages.length) return false;
  return a.stages.length === 1 || a.program.get("fusion") === b.program.get("fusion");
}

/** The changes that matter most, for a summary. One that several stages share is listed once. */
export function changesBetween(from: Mapping, to: Mapping): Change[] {
  const changes = new Map<string, Change>();
  function compare(before: Fields | undefined, after: Fields | undefined, stages: number[]): void {
    // Another schedule has other fields, and those that it lacks would bury the rest.
    const isRescheduled = before?.get("schedule") !== after?.get("schedule");
    for (const field of isRescheduled ? fieldsIn(after) : fieldsIn(before, after)) {
      const change: Change = { field, stages: [], from: before?.get(field), to: after?.get(field) };
      if (change.from === change.to) continue;
      const key = JSON.stringify(change);
      if (!changes.has(key)) changes.set(key, change);
      changes.get(key)?.stages.push(...stages);
    }
  }
  compare(from.program, to.program, []);
  if (haveSameStages(from, to)) {
    to.stages.forEach((stage, index) => {
      compare(from.stages[index], stage, to.stages.length > 1 ? [index + 1] : []);
    });
  } else if (from.stages.length !== to.stages.length) {
    changes.set("stages", {
      field: "stages",
      stages: [],
      from: `${from.stages.length}`,
      to: `${to.stages.length}`,
    });
  }
  return [...changes.values()];
}
