// The form's contents as typed, and the request that they make.
import type { JobRequest, Options, Problem } from "../../api/types";
import { enumWords } from "../../model/format";

export const settingNames = [
  "target",
  "device",
  "numerics",
  "trials",
  "time",
  "strategy",
  "seed",
  "keep",
  "definition",
  "constants",
  "pins",
] as const;
export type SettingName = (typeof settingNames)[number];

export interface Draft {
  source: string;
  /** It keeps the values of sizes that the program no longer has, in case they come back. */
  sizes: Record<string, string>;
  settings: Record<SettingName, string>;
}

/** A value that cannot be used, and the id of its control. */
export class FieldError extends Error {
  readonly id: string;

  constructor(id: string, message: string) {
    super(message);
    this.id = id;
  }
}

const largestInt32 = 2 ** 31 - 1;

/** Thousands may be set apart, as in 4,096. "1.024" could mean two things, and is refused. */
export function wholeNumber(text: string, id: string, label: string): number {
  const typed = text.normalize("NFKC").trim();
  const value = /^(\d+|\d{1,3}([,_' ]\d{3})+)$/.test(typed) ? Number(typed.replace(/\D/g, "")) : 0;
  if (value >= 1 && value <= largestInt32) return value;
  throw new FieldError(
    id,
    `${label} must be a whole number from 1 to 2,147,483,647${typed && `, not '${typed}'`}.`,
  );
}

function seconds(text: string): number {
  const [, number, unit = ""] =
    /^(\d+(?:\.\d+)?)\s*(s|sec|m|min|h)?$/i.exec(text.normalize("NFKC").trim()) ?? [];
  const value = Number(number) * ({ m: 60, h: 3600 }[unit.toLowerCase().charAt(0)] ?? 1);
  if (value > 0) return value;
  throw new FieldError(
    "time",
    `The time limit must be a duration such as 90s, 5m or 1.5h, not '${text.trim()}'.`,
  );
}

function constants(text: string): Record<string, string> {
  const pairs = text
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => {
      const [, name, value] = /^\s*(\w+)\s*=\s*(.*?)\s*$/.exec(line) ?? [];
      if (name === undefined)
        throw new FieldError("constants", `A constant is written NAME=TEXT, not '${line.trim()}'.`);
      return [name, value ?? ""] as const;
    });
  return Object.fromEntries(pairs);
}

function pins(text: string): Options {
  let value: unknown;
  try {
    value = JSON.parse(text.replace(/[“”]/g, '"').replace(/\u00a0/g, " "));
  } catch (error) {
    throw new FieldError("pins", `The pinned options are not JSON: ${(error as Error).message}.`);
  }
  if (typeof value === "object" && value !== null && !Array.isArray(value)) return value as Options;
  throw new FieldError("pins", 'The pinned options must be a JSON object, such as {"split": 2}.');
}

/** Throws FieldError. */
export function problemOf(
  { source, sizes, settings }: Draft,
  sizeNames: readonly string[],
): Problem {
  return {
    source,
    filename: "program.tc",
    definition: settings.definition.trim(),
    constants: constants(settings.constants),
    sizes: Object.fromEntries(
      sizeNames.map((name) => [
        name,
        String(wholeNumber(sizes[name] ?? "", `size-${name}`, `The size ${name}`)),
      ]),
    ),
    numerics: `NUMERICS_${settings.numerics.toUpperCase()}`,
  };
}

/** Throws FieldError. */
export function requestOf(
  draft: Draft,
  sizeNames: readonly string[],
  requestId: string,
): JobRequest {
  const { settings } = draft;
  const ifGiven = <Value>(name: SettingName, parse: (text: string) => Value): Value | undefined =>
    settings[name].trim() ? parse(settings[name].trim()) : undefined;
  return {
    problem: problemOf(draft, sizeNames),
    target: settings.target,
    device: `DEVICE_KIND_${settings.device.toUpperCase()}`,
    strategy: `STRATEGY_${settings.strategy.toUpperCase()}`,
    trials: ifGiven("trials", (text) => wholeNumber(text, "trials", "The number of trials")),
    seconds: ifGiven("time", seconds),
    keep: ifGiven("keep", (text) => wholeNumber(text, "keep", "The number of kernels to keep")),
    seed: ifGiven("seed", (text) => {
      if (/^\d+$/.test(text) && BigInt(text) < 2n ** 64n) return text;
      throw new FieldError("seed", `The seed must be a whole number below 2⁶⁴, not '${text}'.`);
    }),
    options: ifGiven("pins", pins),
    request_id: requestId,
  };
}

/** What is not in `request` gets its default. */
export function draftOf(problem: Problem, request: Partial<JobRequest>): Draft {
  const choice = (value: string | undefined, fallback: string): string =>
    enumWords(value ?? fallback).replace("unspecified", fallback);
  const pinned = JSON.stringify(request.options ?? {}, (_, value: unknown) =>
    Array.isArray(value) && value.length === 0 ? undefined : value,
  );
  return {
    source: problem.source,
    sizes: { ...problem.sizes },
    settings: {
      target: request.target ?? "",
      device: choice(request.device, "auto"),
      numerics: choice(problem.numerics, "strict"),
      trials: String(request.trials ?? ""),
      time: request.seconds ? `${request.seconds}s` : "",
      strategy: choice(request.strategy, "auto"),
      seed: request.seed === "0" ? "" : (request.seed ?? ""),
      keep: request.keep === 10 ? "" : String(request.keep ?? ""),
      definition: problem.definition,
      constants: Object.entries(problem.constants)
        .map(([name, text]) => `${name}=${text}`)
        .join("\n"),
      pins: pinned === "{}" ? "" : pinned,
    },
  };
}
