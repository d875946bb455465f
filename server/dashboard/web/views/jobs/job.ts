// One job, live.
import { getJob } from "../../api/calls";
import { watchJob } from "../../api/live";
import { caller, whyNotCancel } from "../../api/session";
import type { Caller } from "../../api/session";
import type { Job } from "../../api/types";
import { address } from "../../core/address";
import { h, joined } from "../../core/dom";
import type { Child } from "../../core/dom";
import { morph } from "../../core/morph";
import type { Page } from "../../core/router";
import {
  capitalized,
  count,
  counted,
  duration,
  enumWords,
  none,
  percent,
  sentence,
} from "../../model/format";
import { budgetOf, isActive, placeOf, statusOf } from "../../model/job";
import { isMeasured, kindName, kindOf } from "../../model/kind";
import { kernelLink, problemLink } from "../../model/links";
import { mappingOf } from "../../model/mapping";
import {
  estimateNotice,
  gainFigure,
  kindBadge,
  moment,
  numericsBadge,
  sizesText,
  timeFigure,
} from "../../parts/figures";
import { card, facts, heading, statistics } from "../../parts/layout";
import { mappingChips } from "../../parts/options";
import { programCard } from "../../parts/program";
import { connectionNotice, notice } from "../../parts/states";
import { cancelButton, progressBar, stateBadge } from "./parts";
import { stagesCard } from "./stages";
import { trialCards } from "./trials";

function overview(job: Job, who: Caller, cancelled: (job: Job) => void): Child {
  const place = placeOf(job);
  const { kind, target } = place;
  const { best } = job;
  const active = isActive(job);
  const failed = job.trials_run - (job.outcomes.ok ?? 0);
  const outcomes = Object.entries(job.outcomes)
    .filter(([name, number]) => name !== "ok" && number > 0)
    .sort();
  const refusal = active && whyNotCancel(who, job);
  return [
    heading({
      trail: [["Jobs", "/jobs"]],
      title: [h("span.quiet", `Job ${job.job}: `), job.name],
      details: [
        h("span", { role: "status", "data-key": "state" }, stateBadge(job)),
        sizesText(job.request.problem.sizes),
        numericsBadge(job.request.problem.numerics),
        h("span.target", { "data-key": "target" }, target),
        kindBadge(kind),
      ],
      actions: [
        cancelButton(job, who, "", cancelled),
        !active &&
          h(
            "a.button",
            { "data-key": "again", href: address("/new", { job: job.job }) },
            "Run again",
          ),
        best &&
          h(
            "a.button.primary",
            { "data-key": "top", href: problemLink(job.key, place) },
            "Open the top K",
          ),
      ],
    }),
    refusal && notice("plain", refusal),
    job.error &&
      notice("error", h("strong", "The job failed. "), h("span.reason", sentence(job.error))),
    active &&
      h(
        "div.card.running",
        { "data-key": "progress" },
        h("span", capitalized(statusOf(job) || enumWords(job.state))),
        h("strong", percent(job.progress)),
        progressBar(job),
      ),
    estimateNotice(kind, job.device?.target?.model ?? target),
    statistics([
      [
        kindOf("best time", kind),
        best ? timeFigure(best.timing.median_us, kind) : none,
        best
          ? h(
              "a",
              { href: kernelLink(job.key, best.trial) },
              best.job === job.job ? "Open the kernel" : `Found by job ${best.job}`,
            )
          : "no kernel yet",
      ],
      [
        "Gain",
        gainFigure(best?.gain ?? 0, kind),
        best?.gain ? "over the default mapping" : "the default has no time",
      ],
      ["Trials", count(job.trials_run), `budget: ${budgetOf(job)}`],
      [
        "Failed",
        count(failed),
        outcomes.map(([name, number]) => `${count(number)} ${enumWords(name)}`).join(", ") ||
          "none",
      ],
      ["Ran for", duration(job.elapsed_seconds), ["started ", moment(job.create_time)]],
    ]),
  ];
}

function requestCard(job: Job): HTMLElement {
  const { request, device } = job;
  const pins = mappingOf(request.options ?? {});
  const isPinned = pins.program.size > 0 || pins.stages.some((stage) => stage.size > 0);
  const model = device?.target?.model ?? request.target;
  return card(
    "Request",
    facts([
      ["Device", isMeasured(placeOf(job).kind) ? model : `The emulator, as the ${model}`],
      ["Why", device?.notice && sentence(device.notice)],
      ["Search", `${capitalized(enumWords(request.strategy))}, with seed ${request.seed ?? 0}`],
      ["Pins", isPinned && mappingChips(pins, Infinity)],
      ["Keeps", request.keep ? `The code of its best ${count(request.keep)}` : ""],
      ["Timed again", job.results_retimed > 0 && counted(job.results_retimed, "stored result")],
      ["Started by", job.user],
      ["Wanted by", job.users.some((user) => user !== job.user) && joined(job.users, ", ")],
      ["Ended", job.end_time && moment(job.end_time)],
      ["Warnings", job.warnings.length > 0 && h("pre.reason", job.warnings.join("\n"))],
    ]),
  );
}

export async function jobView(page: Page): Promise<Child> {
  const [first, who] = await Promise.all([getJob(page.parts[0] ?? "", page.signal), caller()]);
  const [top, stages, request] = [h("div.stack"), h("div"), h("div")];
  const trials = trialCards(page.signal);
  const [connection, trouble] = connectionNotice();
  let ended = false;
  function show(job: Job): void {
    // A step of the watch may arrive after the answer to a cancellation.
    if (ended && isActive(job)) return;
    ended = !isActive(job);
    const progress =
      enumWords(job.state) === "running" ? percent(job.progress) : enumWords(job.state);
    page.setTitle(`Job ${job.job}: ${job.name}, ${progress} (${kindName(placeOf(job).kind)})`);
    morph(top, overview(job, who, show));
    morph(stages, stagesCard(job));
    morph(request, requestCard(job));
    void trials.follow(job);
  }
  await trials.follow(first);
  show(first);
  if (isActive(first)) void watchJob(first.job, page.signal, trouble, show);
  return [
    connection,
    top,
    stages,
    trials.plot,
    trials.failures,
    h("div.columns", programCard(first.request.problem), request),
  ];
}
