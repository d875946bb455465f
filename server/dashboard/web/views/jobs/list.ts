// The jobs, newest first, kept up to date.
import { listJobs } from "../../api/calls";
import { poll } from "../../api/live";
import { caller, tokensRequired } from "../../api/session";
import type { Caller } from "../../api/session";
import type { Job } from "../../api/types";
import { here, parameter } from "../../core/address";
import { h, joined } from "../../core/dom";
import type { Child } from "../../core/dom";
import { morph } from "../../core/morph";
import { region } from "../../core/region";
import type { Page } from "../../core/router";
import { capitalized, count, duration, none } from "../../model/format";
import { isActive, placeOf, statusOf } from "../../model/job";
import { jobLink } from "../../model/links";
import { aside, kindBadge, moment, sizesText, timeFigure } from "../../parts/figures";
import { heading, tabs } from "../../parts/layout";
import { connectionNotice, emptyState, notice } from "../../parts/states";
import { pageLink, table } from "../../parts/table";
import { cancelButton, progressBar, stateBadge } from "./parts";

const states = ["running", "queued", "succeeded", "failed", "cancelled", "abandoned"];

function jobTable(jobs: readonly Job[], who: Caller): HTMLElement {
  const name = (job: Job): Child => [
    h("a.name", { href: jobLink(job.job) }, h("span.quiet", `#${job.job} `), job.name),
    aside(sizesText(job.request.problem.sizes)),
  ];
  const state = (job: Job): Child => [
    h(
      "span.progress",
      stateBadge(job),
      isActive(job) && progressBar(job),
      cancelButton(job, who, "small", () => undefined),
    ),
    statusOf(job) && h("span.aside.clipped", { title: statusOf(job) }, capitalized(statusOf(job))),
  ];
  return table<Job>(
    "Jobs",
    [
      { label: "Job", style: "lead", cell: name },
      { label: "State", style: "lead", cell: state },
      {
        label: "GPU",
        cell: (job) =>
          joined([h("span.target", placeOf(job).target), kindBadge(placeOf(job).kind)], " "),
      },
      {
        label: "Trials",
        style: "number",
        cell: ({ trials_run: run, request }) => [
          count(run),
          request.trials ? h("span.quiet", ` of ${count(request.trials)}`) : "",
        ],
      },
      {
        label: "Best time",
        style: "number",
        cell: ({ best }) => (best ? timeFigure(best.timing.median_us, best.timing.kind) : none),
      },
      { label: "Ran for", style: "number", cell: (job) => duration(job.elapsed_seconds) },
      {
        label: "Started",
        style: "number",
        cell: (job) => [moment(job.create_time), aside(job.user && `by ${job.user}`)],
      },
    ],
    jobs,
    { attributes: (job) => ({ "data-key": job.job }) },
  );
}

function noJobs(isFiltered: boolean): HTMLElement {
  return isFiltered
    ? emptyState(
        "No job matches",
        "One that comes to match will appear here.",
        h("a.button", { href: "/jobs" }, "Show all jobs"),
      )
    : emptyState(
        "No job has run yet",
        "A job is one search for a kernel. It appears here as soon as it is started.",
        h("a.button.primary", { href: "/new" }, "Start a job"),
      );
}

export async function jobsView(page: Page): Promise<Child> {
  page.setTitle("Jobs");
  const content = region(page, async (signal) => {
    const query = {
      state: parameter("state"),
      user: parameter("user"),
      page_token: parameter("page"),
      page_size: 25,
    };
    const [who, hasUsers, first] = await Promise.all([
      caller(),
      tokensRequired(),
      listJobs(query, signal),
    ]);
    const list = h("div");
    const show = ({ jobs, next_page_token: next }: typeof first): void => {
      const links = [
        pageLink("Newest", query.page_token !== "" && here({ page: "" })),
        pageLink("Older", next !== "" && here({ page: next })),
      ];
      const pages =
        (query.page_token || next) &&
        h(
          "nav.pager",
          { "aria-label": "Pages" },
          h("span", "Newest first"),
          h("div.actions", links),
        );
      morph(
        list,
        jobs.length > 0
          ? h("section.card", jobTable(jobs, who), pages)
          : noJobs(Boolean(query.state || query.user || query.page_token)),
      );
    };
    const [connection, trouble] = connectionNotice();
    show(first);
    void poll(signal, trouble, async () => show(await listJobs(query, signal)));
    const users: [string, string][] = [
      ["", "Everyone's"],
      [who.user, "Mine"],
    ];
    if (query.user && query.user !== who.user) users.push([query.user, query.user]);
    return [
      h(
        "div.toolbar",
        tabs(
          "state",
          query.state,
          [["", "All"], ...states.map((state): [string, string] => [state, capitalized(state)])],
          "switch",
        ),
        hasUsers && tabs("user", query.user, users, "switch"),
      ),
      who.role === "read" &&
        notice("plain", "Your role is read, so you can watch jobs but not start or cancel them."),
      connection,
      list,
    ];
  });
  const start = h("a.button.primary", { href: "/new" }, "New job");
  return [
    heading({
      title: "Jobs",
      details: "Searches that are waiting, running or done. This list updates itself.",
      actions: start,
    }),
    await content,
  ];
}
