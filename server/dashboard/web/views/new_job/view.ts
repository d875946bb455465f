// Starts a job. The URL says what the form starts from, and the history keeps what was typed since.
import { getJob, getProblem, listExamples, startJob } from "../../api/calls";
import { ApiError, messageOf } from "../../api/http";
import { describeServer, whyNotStart } from "../../api/session";
import type { Example, Sizes } from "../../api/types";
import { address, amendHistoryEntry, historyEntry, navigate, parameter } from "../../core/address";
import { h, replace } from "../../core/dom";
import type { Child } from "../../core/dom";
import type { Page } from "../../core/router";
import { childOf, debounced } from "../../core/timing";
import { sentence } from "../../model/format";
import { jobLink } from "../../model/links";
import { inlineField, select, toast } from "../../parts/controls";
import { badge } from "../../parts/figures";
import { card, cardHead, heading } from "../../parts/layout";
import { notice } from "../../parts/states";
import { check } from "./checker";
import type { Findings } from "./checker";
import { draftOf, FieldError, requestOf } from "./draft";
import type { Draft } from "./draft";
import { editor } from "./editor";
import { markList, marksOf, shapes } from "./findings";
import { settingFields, sizeFields } from "./settings";

const firstTrials = 50;

async function startingDraft(examples: Promise<Example[]>, signal: AbortSignal): Promise<Draft> {
  const typed = historyEntry().draft as Draft | undefined;
  if (typed) return typed;
  if (parameter("job")) {
    const { request } = await getJob(parameter("job"), signal);
    return draftOf(request.problem, request);
  }
  const request = { target: parameter("target"), trials: firstTrials };
  if (parameter("from"))
    return draftOf((await getProblem(parameter("from"), signal)).problem, request);
  const name = parameter("example") || "matmul";
  const example = (await examples).find((each) => each.name === name);
  if (!example) throw new ApiError(404, `there is no example named '${name}'`);
  return draftOf(example.problem, request);
}

function newRequestId(): string {
  return [...crypto.getRandomValues(new Uint8Array(16))]
    .map((byte) => byte.toString(16).padStart(2, "0"))
    .join("");
}

function markInvalid(form: HTMLElement, fault: FieldError | undefined): void {
  for (const control of form.querySelectorAll(".field [aria-invalid]"))
    control.removeAttribute("aria-invalid");
  if (fault) form.querySelector(`#${CSS.escape(fault.id)}`)?.setAttribute("aria-invalid", "true");
}

export async function newJobView(page: Page): Promise<Child> {
  page.setTitle("New job");
  const listing = listExamples(page.signal);
  const [examples, server, draft] = await Promise.all([
    listing,
    describeServer(),
    startingDraft(listing, page.signal),
  ]);
  draft.settings.target ||= server.default_target;
  const refusal = whyNotStart(server);
  const program = editor();
  const diagnostics = h("div.diagnostics", { id: "diagnostics", role: "status" });
  const [shapeTable, presets, outcome] = [h("div"), h("div.actions"), h("div", { role: "alert" })];
  let sizeNames = Object.keys(draft.sizes);
  let checking = childOf(page.signal);
  let requestId = newRequestId();
  let starting = false;

  /** Nothing if a later edit has outdated it, or if it could not be done. */
  async function checkNow(): Promise<Findings | undefined> {
    checking.abort();
    checking = childOf(page.signal);
    const { signal } = checking;
    try {
      const findings = await check(draft, sizeNames, signal);
      if (signal.aborted) return undefined;
      const { diagnosis, fault } = findings;
      const marks = marksOf(diagnosis);
      sizeNames = findings.sizeNames;
      sizes.show(sizeNames);
      program.setMarks(marks);
      markInvalid(form, fault);
      replace(
        diagnostics,
        markList(
          fault
            ? [...marks, { severity: "error", message: fault.message, line: 0, column: 0 }]
            : marks,
          program,
        ),
      );
      replace(shapeTable, shapes(diagnosis));
      return findings;
    } catch (error) {
      if (!signal.aborted)
        replace(
          diagnostics,
          h("div.diagnostic", badge("warning", "not checked"), sentence(messageOf(error))),
        );
      return undefined;
    }
  }
  const settle = debounced(250, page.signal, () => {
    amendHistoryEntry({ draft });
    if (!starting) void checkNow();
  });
  function edited(): void {
    checking.abort();
    requestId = newRequestId();
    replace(outcome);
    settle();
  }

  async function submit(): Promise<void> {
    const findings = await checkNow();
    const error = findings?.diagnosis.error;
    if (error) {
      replace(outcome, notice("error", "The program has an error. ", sentence(error.message)));
      if (error.line > 0) program.goTo(error);
      return;
    }
    // The id makes it safe to press again after an answer was lost.
    const job = await startJob(requestOf(draft, sizeNames, requestId));
    if (page.signal.aborted) return toast(`Job ${job.job} has started.`);
    amendHistoryEntry({ draft });
    navigate(jobLink(job.job));
  }
  function report(error: unknown): void {
    replace(outcome, notice("error", h("span.reason", sentence(messageOf(error)))));
    if (!(error instanceof FieldError)) return;
    markInvalid(form, error);
    const control = document.getElementById(error.id);
    control?.closest("details")?.setAttribute("open", "");
    control?.focus();
  }
  function onSubmit(event: Event): void {
    event.preventDefault();
    if (refusal || starting) return;
    starting = true;
    start.classList.add("working");
    void submit()
      .catch(report)
      .finally(() => {
        starting = false;
        start.classList.remove("working");
      });
  }

  function setSizes(values: Sizes): void {
    draft.sizes = { ...draft.sizes, ...values };
    sizes.show(sizeNames, true);
    edited();
  }
  function showPresets(example: Example | undefined): void {
    const preset = (label: string, title: string, values: Sizes): HTMLElement =>
      h("button.button.small", { type: "button", title, onclick: () => setSizes(values) }, label);
    replace(
      presets,
      example && [
        preset("Small", "Tunes in seconds on the emulator", example.small_sizes),
        preset("Large", "Fills a GPU", example.problem.sizes),
      ],
    );
  }
  const current = parameter("from") || parameter("job") ? "" : parameter("example") || "matmul";
  const chooser = select(
    { id: "example" },
    [
      ...(current ? [] : [["", "Choose…"] as [string, string]]),
      ...examples.map(({ name }): [string, string] => [name, name]),
    ],
    current,
  );
  chooser.addEventListener("change", () => {
    const example = examples.find(({ name }) => name === chooser.value);
    if (!example) return;
    // A new entry in the history, so that Back brings back what was typed.
    amendHistoryEntry({ draft });
    history.pushState({}, "", address("/new", { example: example.name }));
    draft.source = example.problem.source;
    program.setText(draft.source);
    sizeNames = Object.keys(example.problem.sizes);
    showPresets(example);
    setSizes(example.problem.sizes);
  });
  program.input.addEventListener("input", () => {
    draft.source = program.input.value;
    edited();
  });

  const sizes = sizeFields(draft, edited);
  const fields = settingFields(draft, server, edited);
  const start = h(
    "button.button.primary",
    {
      type: "submit",
      "aria-disabled": refusal !== "" && "true",
      "aria-describedby": refusal !== "" && "refusal",
    },
    "Start tuning",
  );
  const form = h(
    "form.new-job",
    { novalidate: true, onsubmit: onSubmit },
    h(
      "div.stack",
      h(
        "section.card",
        cardHead("Program", inlineField("Example", chooser)),
        program.element,
        diagnostics,
      ),
      card("Shapes", shapeTable),
    ),
    h(
      "section.card.settings",
      cardHead("Sizes", presets),
      sizes.element,
      cardHead("Target"),
      fields.target,
      cardHead("Budget"),
      fields.budget,
      fields.more,
      h(
        "div.submit",
        outcome,
        refusal && h("div", { id: "refusal" }, notice("plain", refusal)),
        start,
      ),
    ),
  );
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) onSubmit(event);
  });
  window.addEventListener("beforeunload", () => amendHistoryEntry({ draft }), {
    signal: page.signal,
  });
  program.setText(draft.source);
  showPresets(examples.find(({ name }) => name === current));
  sizes.show(sizeNames);
  await checkNow();
  return [
    heading({
      title: "New job",
      details: "Write a program or pick an example. It is checked as you type.",
    }),
    form,
  ];
}
