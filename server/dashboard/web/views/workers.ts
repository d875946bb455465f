// The state of the fleet, kept up to date.
import { getFleet } from "../api/calls";
import { poll } from "../api/live";
import { describeServer } from "../api/session";
import type { Fleet, Server, Worker } from "../api/types";
import { h, joined } from "../core/dom";
import type { Child } from "../core/dom";
import { morph } from "../core/morph";
import type { Page } from "../core/router";
import { count, duration, enumWords, none, sentence } from "../model/format";
import { jobLink } from "../model/links";
import { aside, badge, kindBadge, moment } from "../parts/figures";
import { card, facts, heading, statistics } from "../parts/layout";
import { connectionNotice, emptyState, notice } from "../parts/states";
import { table } from "../parts/table";

const tones = new Map([
  ["up", "good"],
  ["connecting", "plain"],
  ["draining", "warning"],
  ["duplicate", "plain"],
]);

function device({ device: served }: Worker): Child {
  if (!served) return none;
  const onGpu = served.kind === "DEVICE_KIND_CUDA";
  return [
    joined(
      [
        h("span.target", served.target?.name),
        kindBadge(onGpu ? "TIMING_KIND_MEASURED" : "TIMING_KIND_ESTIMATED"),
      ],
      " ",
    ),
    aside(onGpu ? `${served.target?.model}, driver ${served.driver_version}` : "the emulator"),
  ];
}

function activity({ tasks, state, last_error: error, last_error_time: errorTime }: Worker): Child {
  const lines = tasks.map(({ kind, job, elapsed_seconds: seconds }) =>
    h(
      "div",
      kind,
      job && [" for ", h("a", { href: jobLink(job) }, `job ${job}`)],
      h("span.quiet", `, ${duration(seconds)}`),
    ),
  );
  return [
    lines.length > 0
      ? lines
      : h("span.quiet", enumWords(state) === "up" ? "Idle" : "Given no work"),
    error && aside("Last error, ", moment(errorTime), `: ${error}`),
  ];
}

function workerTable(workers: readonly Worker[]): HTMLElement {
  const state = (worker: Worker): Child => [
    badge(tones.get(enumWords(worker.state)) ?? "error", enumWords(worker.state)),
    aside(moment(worker.state_time)),
  ];
  return table<Worker>(
    "Workers",
    [
      {
        label: "Worker",
        style: "lead",
        cell: ({ address, host, version }) => [
          h("span.name", address),
          aside(joined([host, version && `tctune ${version}`], " · ")),
        ],
      },
      { label: "State", cell: state },
      { label: "Device", cell: device },
      { label: "Slots", style: "number", cell: ({ slots }) => count(slots) },
      { label: "Trials", style: "number", cell: ({ trials }) => count(trials) },
      { label: "Compiled", style: "number", cell: ({ compilations }) => count(compilations) },
      {
        label: "Lost, failed",
        style: "number",
        cell: (worker) => `${count(worker.lost_tasks)}, ${count(worker.failed_tasks)}`,
      },
      { label: "Now", style: "wide", cell: activity },
    ],
    workers,
    { attributes: ({ address }) => ({ "data-key": address }) },
  );
}

function fleetState(fleet: Fleet): Child {
  const { workers } = fleet;
  const up = workers.filter(({ state }) => enumWords(state) === "up");
  const total = (all: readonly Worker[], read: (worker: Worker) => number): string =>
    count(all.reduce((sum, worker) => sum + read(worker), 0));
  return [
    fleet.problems.length > 0 &&
      notice(
        "warning",
        fleet.problems.map((problem) => h("div", sentence(problem))),
      ),
    statistics([
      ["Workers up", count(up.length), `of ${count(workers.length)}`],
      [
        "Running tasks",
        total(workers, ({ tasks }) => tasks.length),
        `slots for kernels: ${total(up, ({ slots }) => slots)}`,
      ],
      ["Waiting tasks", count(fleet.waiting_tasks), "for a free worker"],
      ["Trials judged", total(workers, ({ trials }) => Number(trials)), "since each was listed"],
    ]),
    workers.length > 0
      ? h("section.card", workerTable(workers))
      : emptyState(
          "No worker has been found",
          "The server's list gives no address yet. Jobs wait until one is up.",
        ),
  ];
}

function ownDevices(server: Server): Child {
  const { gpu, versions } = server;
  return [
    emptyState("This server uses no workers", [
      "It runs kernels on its own machine. For a fleet, start ",
      h("code", "tctune worker"),
      " beside each GPU, and the server with ",
      h("code", "--workers"),
      ".",
    ]),
    card(
      "The server's machine",
      facts([
        [
          "GPU",
          gpu
            ? `${gpu.target?.model}, driver ${gpu.driver_version}`
            : ["None. ", server.gpu_error && sentence(server.gpu_error)],
        ],
        [
          "Times",
          gpu
            ? [
                kindBadge("TIMING_KIND_MEASURED"),
                " for this GPU. The emulator estimates those of any other.",
              ]
            : [kindBadge("TIMING_KIND_ESTIMATED"), " Kernels run on the emulator."],
        ],
        ["Default target", server.default_target],
        ["Cores", count(server.cores)],
        ["NVRTC", versions?.nvrtc || sentence(server.nvrtc_error)],
        ["tctune", versions?.tctune],
      ]),
    ),
  ];
}

export async function workersView(page: Page): Promise<Child> {
  page.setTitle("Workers");
  const content = h("div.stack");
  const update = async (): Promise<void> => {
    const fleet = await getFleet(page.signal);
    morph(content, fleet.uses_workers ? fleetState(fleet) : ownDevices(await describeServer()));
  };
  const [connection, trouble] = connectionNotice();
  await update();
  void poll(page.signal, trouble, update);
  return [
    heading({ title: "Workers", details: "Where kernels run. This page updates itself." }),
    connection,
    content,
  ];
}
