// What the list of jobs and the view of one share.
import { cancelJob } from "../../api/calls";
import { whyNotCancel } from "../../api/session";
import type { Caller } from "../../api/session";
import type { Job } from "../../api/types";
import { h } from "../../core/dom";
import type { Child } from "../../core/dom";
import { enumWords } from "../../model/format";
import { isActive } from "../../model/job";
import { actionButton, confirmed, toast } from "../../parts/controls";
import { badge } from "../../parts/figures";

const tones = new Map([
  ["running", "accent"],
  ["succeeded", "good"],
  ["failed", "error"],
  ["abandoned", "warning"],
]);

export function stateBadge(job: Job): HTMLElement {
  const state = enumWords(job.state);
  return badge(tones.get(state) ?? "plain", state);
}

export function progressBar(job: Job): HTMLElement {
  return h("progress", { value: job.progress, max: 1, "aria-label": `Progress of job ${job.job}` });
}

async function cancel(job: Job, caller: Caller, cancelled: (job: Job) => void): Promise<void> {
  const effect =
    caller.role === "admin"
      ? "It stops for everyone who asked for it."
      : "It goes on only if others still want it.";
  if (
    !(await confirmed(
      `Cancel job ${job.job}?`,
      `${effect} Its trials and its best kernel stay stored.`,
      "Cancel the job",
      "Keep it",
    ))
  )
    return;
  const after = await cancelJob(job.job);
  const others = after.users.filter((user) => user !== caller.user);
  if (isActive(after) && others.length > 0)
    toast(`You have withdrawn. Job ${job.job} goes on for ${others.join(", ")}.`);
  else
    toast(
      isActive(after)
        ? `Job ${job.job} is stopping.`
        : `Job ${job.job} has ended: ${enumWords(after.state)}.`,
    );
  cancelled(after);
}

/** One that the caller may not use stays in reach of the keyboard, and says why when it is pressed. */
export function cancelButton(
  job: Job,
  caller: Caller,
  style: string,
  cancelled: (job: Job) => void,
): Child {
  if (!isActive(job)) return false;
  const refusal = whyNotCancel(caller, job);
  const attributes = {
    class: style,
    "data-key": `cancel ${job.job} ${refusal}`,
    "aria-label": `Cancel job ${job.job}`,
    "aria-disabled": refusal !== "" && "true",
    title: refusal || undefined,
  };
  return actionButton("Cancel", attributes, async () =>
    refusal ? toast(refusal) : cancel(job, caller, cancelled),
  );
}
