// What a job's fields mean together.
import type { Job, TimingKind } from "../api/types";
import { counted, duration, enumWords } from "./format";

export function isActive(job: Job): boolean {
  return ["queued", "running", "abandoned"].includes(enumWords(job.state));
}

/** Where the job's results go. */
export function placeOf(job: Job): { target: string; kind: TimingKind } {
  const onGpu = (job.device?.kind ?? job.request.device) === "DEVICE_KIND_CUDA";
  return {
    target: job.device?.target?.name ?? job.request.target,
    kind: job.best?.timing.kind ?? (onGpu ? "TIMING_KIND_MEASURED" : "TIMING_KIND_ESTIMATED"),
  };
}

export function budgetOf({ request: { trials, seconds } }: Job): string {
  const limits = [trials && counted(trials, "trial"), seconds && duration(seconds)];
  return limits.filter(Boolean).join(" or ") || "until it converges";
}

/** What it is doing, waiting for or failed of. */
export function statusOf(job: Job): string {
  if (enumWords(job.state) === "abandoned")
    return "its process is gone, and a server on this database will resume it";
  return job.error || job.wait_reason || job.activity;
}
