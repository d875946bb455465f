// Asks the server about the draft.
import { diagnose } from "../../api/calls";
import type { Diagnosis } from "../../api/types";
import { FieldError, problemOf } from "./draft";
import type { Draft } from "./draft";

export interface Findings {
  diagnosis: Diagnosis;
  sizeNames: string[];
  /** A size that cannot be read, which leaves the program only partly checked. */
  fault?: FieldError;
}

// A new size gets a value at once, since most errors and all shapes need one.
const firstSize = "128";

/** `known` are the program's sizes as they last were. Throws FieldError for a bad constant. */
export async function check(
  draft: Draft,
  known: readonly string[],
  signal: AbortSignal,
): Promise<Findings> {
  async function ask(names: readonly string[]): Promise<Findings> {
    let fault: FieldError | undefined;
    let problem = problemOf(draft, []);
    try {
      problem = problemOf(draft, names);
    } catch (error) {
      if (!(error instanceof FieldError)) throw error;
      fault = error;
    }
    const diagnosis = await diagnose(problem, signal);
    // While the text does not parse, its fields stay as they are.
    return {
      diagnosis,
      fault,
      sizeNames: diagnosis.inspection ? diagnosis.size_names : [...names],
    };
  }
  const findings = await ask(known);
  if ([...findings.sizeNames].sort().join() === [...known].sort().join()) return findings;
  draft.sizes = {
    ...Object.fromEntries(findings.sizeNames.map((name) => [name, firstSize])),
    ...draft.sizes,
  };
  return ask(findings.sizeNames);
}
