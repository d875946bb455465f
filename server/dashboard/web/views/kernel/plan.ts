// A kernel's launches and buffers.
import type { Counters, Kernel, Launch, LaunchProfile, PlanTensor } from "../../api/types";
import { h } from "../../core/dom";
import type { Child } from "../../core/dom";
import { bytes, capitalized, count, extents, factor, none, percent } from "../../model/format";
import { isMeasured, kindOf } from "../../model/kind";
import { requestedBytes, totalTime } from "../../model/profile";
import { aside, figure, timeFigure } from "../../parts/figures";
import { card } from "../../parts/layout";
import { bounds } from "../../parts/result";
import { table } from "../../parts/table";
import type { Column } from "../../parts/table";

function tensorBytes({ dtype, shape }: PlanTensor): number {
  const bits = Number(/\d+$/.exec(dtype)?.[0] ?? 8);
  return shape.reduce((product, extent) => product * extent, bits / 8);
}

function launches({ result }: Kernel): HTMLElement {
  const { kind } = result.timing;
  const profiles = result.launch_profiles;
  const cost = (
    label: string,
    show: (profile: LaunchProfile) => Child,
    style: Column<Launch>["style"] = "number",
  ): Column<Launch> => ({
    label,
    style,
    cell: (_, index) => {
      const profile = profiles[index];
      return profile ? show(profile) : none;
    },
  });
  const call = (launch: Launch, index: number): Child => [
    h("code.name", `${index + 1}. ${launch.kernel}`),
    aside(h("code", `(${launch.args.flatMap((argument) => Object.values(argument)).join(", ")})`)),
  ];
  const shared = (launch: Launch, index: number): Child => [
    bytes(profiles[index]?.shared_bytes ?? launch.dynamic_shared_bytes),
    aside(launch.dynamic_shared_bytes > 0 && `${count(launch.dynamic_shared_bytes)} B dynamic`),
  ];
  const share = (profile: LaunchProfile): Child =>
    profiles.length > 1 && figure(percent(profile.time_us / totalTime(profiles)), kind);
  // On a GPU only the time is measured, and the limit is inferred from it.
  const limitLabel = isMeasured(kind) ? "Likely limit" : "Estimated limit";
  return table<Launch>(
    "Launches",
    [
      { label: "Kernel", style: "lead", cell: call },
      {
        label: "Grid",
        style: "number",
        cell: (launch) => bounds(launch.grid, launch.requested_grid),
      },
      {
        label: "Block",
        style: "number",
        cell: (launch) => bounds(launch.block, launch.requested_block),
      },
      { label: "Shared", style: "number", cell: shared },
      cost("Registers", ({ registers, spill_bytes: spills }) => [
        count(registers),
        aside(spills > 0 && `spills ${bytes(spills)}`),
      ]),
      cost("Occupancy", (profile) => percent(profile.occupancy)),
      cost(kindOf("time", kind), (profile) => [
        timeFigure(profile.time_us, kind),
        aside(share(profile)),
      ]),
      cost(limitLabel, (profile) => capitalized(profile.limit), "wide"),
    ],
    result.launches,
  );
}

function counters({ result }: Kernel): Child {
  const rows = result.launch_profiles.flatMap(({ counters: each }) => each ?? []);
  if (rows.length === 0) return false;
  const conflicts = (each: Counters): string => {
    const excess = Number(each.shared_wavefronts) / Number(each.ideal_shared_wavefronts);
    return excess > 1 ? `${factor(excess)} the passes` : "none";
  };
  const columns: Column<Counters>[] = [
    { label: "Launch", cell: (_, index) => String(index + 1) },
    {
      label: "Instructions",
      style: "number",
      hint: "Counted once for each warp",
      cell: (each) => count(each.warp_instructions),
    },
    {
      label: "Global memory",
      style: "number",
      hint: "Requested, in sectors of 32 bytes",
      cell: (each) => bytes(requestedBytes(each)),
    },
    { label: "Shared passes", style: "number", cell: (each) => count(each.shared_wavefronts) },
    { label: "Bank conflicts", style: "number", cell: conflicts },
  ];
  return card("What the emulator counted", table("Counters", columns, rows));
}

export function planTab(kernel: Kernel): Child {
  const columns: Column<PlanTensor>[] = [
    {
      label: "Tensor",
      style: "lead",
      cell: ({ name, role }) => [h("code.name", name), " ", h("span.quiet", role)],
    },
    { label: "Type", cell: ({ dtype }) => dtype },
    { label: "Shape", style: "number", cell: ({ shape }) => extents(shape) },
    { label: "Size", style: "number", cell: (tensor) => bytes(tensorBytes(tensor)) },
    { label: "Alignment", style: "number", cell: ({ alignment }) => bytes(alignment) },
  ];
  return [
    card(
      "Launches",
      launches(kernel),
      h(
        "div.card-foot",
        "Run them in order on one stream, with exactly these grids and blocks. The code is wrong for any others, the requested ones included.",
      ),
    ),
    h(
      "div.columns",
      card("Buffers", table("Buffers", columns, kernel.bundle.manifest.tensors)),
      counters(kernel),
    ),
  ];
}
