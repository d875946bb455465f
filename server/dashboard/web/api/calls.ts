// A function for each route of docs/http.md that the views use.
import type { Parameters } from "../core/address";
import { isMeasured } from "../model/kind";
import { call, download } from "./http";
import type * as api from "./types";

type Place = Pick<api.Ranking, "target" | "kind">;

const problemPath = (key: string): string => `/problems/${encodeURIComponent(key)}`;
export const jobPath = (job: string): string => `/jobs/${encodeURIComponent(job)}`;

function topQuery({ target, kind }: Place, k: number): Parameters {
  return { target, device: isMeasured(kind) ? "cuda" : "emulator", k };
}

export function searchLibrary(query: Parameters, signal: AbortSignal): Promise<api.Library> {
  return call("/library", { query, signal });
}

export function getProblem(key: string, signal: AbortSignal): Promise<api.ProblemSummary> {
  return call(problemPath(key), { signal });
}

export async function getTop(
  key: string,
  place: Place,
  k: number,
  offset: number,
  signal: AbortSignal,
): Promise<api.Result[]> {
  const request = { query: { ...topQuery(place, k), offset }, signal };
  return (await call<{ results: api.Result[] }>(`${problemPath(key)}/top`, request)).results;
}

export function downloadTop(key: string, place: Place, k: number): Promise<void> {
  return download(`${problemPath(key)}/top.csv`, topQuery(place, k));
}

export async function getFirstTrials(
  key: string,
  ranking: string,
  count: number,
  signal: AbortSignal,
): Promise<api.Trial[]> {
  const request = { query: { ranking, page_size: count }, signal };
  const page = await call<{ trials: { trial: api.Trial }[] }>(
    `${problemPath(key)}/trials`,
    request,
  );
  return page.trials.map(({ trial }) => trial);
}

export async function getTrialColumns(
  owner: "rankings" | "jobs",
  id: string,
  signal: AbortSignal,
): Promise<api.TrialColumns[]> {
  const pages: api.TrialColumns[] = [];
  let page: api.TrialColumns | undefined;
  do {
    const query: Parameters = { after_trial: page?.trials[page.trials.length - 1] };
    page = await call<api.TrialColumns>(`/${owner}/${encodeURIComponent(id)}/table`, {
      query,
      signal,
    });
    pages.push(page);
  } while (page.more && page.trials.length > 0);
  return pages;
}

export function getKernel(key: string, trial: string, signal: AbortSignal): Promise<api.Kernel> {
  return call(`${problemPath(key)}/kernel`, { query: { trial, binaries: "false" }, signal });
}

export function downloadBundle(key: string, trial: string): Promise<void> {
  return download(`${problemPath(key)}/bundle.tar.gz`, { trial });
}

export function listJobs(
  query: Parameters,
  signal: AbortSignal,
): Promise<{ jobs: api.Job[]; next_page_token: string }> {
  return call("/jobs", { query, signal });
}

export function getJob(job: string, signal: AbortSignal): Promise<api.Job> {
  return call(jobPath(job), { signal });
}

export function startJob(request: api.JobRequest): Promise<api.Job> {
  return call("/jobs", { body: request });
}

export function cancelJob(job: string): Promise<api.Job> {
  return call(`${jobPath(job)}/cancel`, { body: {} });
}

export function getFleet(signal: AbortSignal): Promise<api.Fleet> {
  return call("/workers", { signal });
}

export async function listExamples(signal: AbortSignal): Promise<api.Example[]> {
  return (await call<{ examples: api.Example[] }>("/examples", { signal })).examples;
}

export function diagnose(problem: api.Problem, signal: AbortSignal): Promise<api.Diagnosis> {
  return call("/diagnose", { body: { problem }, signal });
}
