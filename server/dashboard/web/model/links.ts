// The URL of each view.
import type { Ranking } from "../api/types";
import { address } from "../core/address";
import { kindName } from "./kind";

export function problemLink(key: string, place?: Pick<Ranking, "target" | "kind">): string {
  const path = `/problems/${encodeURIComponent(key)}`;
  return place ? address(path, { target: place.target, kind: kindName(place.kind) }) : path;
}

export function kernelLink(key: string, trial: string): string {
  return `${problemLink(key)}/kernels/${encodeURIComponent(trial)}`;
}

export function jobLink(job: string): string {
  return `/jobs/${encodeURIComponent(job)}`;
}

/** Compares two trials of one problem. With one, the view asks for the other. */
export function compareLink(key: string, a: string, b?: string): string {
  return address("/compare", { a: `${key}:${a}`, b: b && `${key}:${b}` });
}
