// How a kernel was checked and timed, and what made it.
import type { Check, Kernel, Result } from "../../api/types";
import { h } from "../../core/dom";
import type { Child } from "../../core/dom";
import { count, counted, percent, sentence } from "../../model/format";
import { isMeasured } from "../../model/kind";
import { jobLink } from "../../model/links";
import { badge, interval, kindBadge } from "../../parts/figures";
import { card, facts } from "../../parts/layout";
import { notice } from "../../parts/states";

function checkFacts(check: Check | undefined): HTMLElement {
  if (!check) return facts([["Check", "No check is recorded for this kernel."]]);
  const coverage =
    check.coverage === "COVERAGE_FULL"
      ? [badge("good", "full"), ` Every block ran: ${count(check.blocks_run)} in all.`]
      : [
          badge("warning", "sampled"),
          ` ${count(check.blocks_run)} of ${count(check.blocks_total)} blocks ran: the first, the edges and some inner ones. A fault that lies only in the others would not be seen.`,
        ];
  return facts([
    ["Coverage", coverage],
    [
      "Random inputs",
      `They match the CPU reference. The largest error is ${percent(check.worst_error)} of its element's tolerance.`,
    ],
    [
      "Small integers",
      check.integer_pass
        ? "They match too. Sums are exact on these, so a dropped term would show."
        : "This second pass did not run.",
    ],
    ["Weakness", check.warning && sentence(check.warning)],
  ]);
}

function timingFacts(result: Result): HTMLElement {
  const { timing } = result;
  const measured = isMeasured(timing.kind);
  const source = measured
    ? ` The median of ${counted(timing.samples, "sample")} on the ${timing.gpu}.`
    : ` A model of the ${timing.gpu} computed it from the emulator's counts. No GPU timed it.`;
  return facts([
    ["Time", [kindBadge(timing.kind), source]],
    ["95% interval", interval(result)],
    [
      "Rounds",
      measured &&
        (result.interleaved
          ? "It took turns with its rivals, so drift bore on all alike."
          : "It was timed alone."),
    ],
    [measured ? "Method" : "Model", timing.method],
    ["L2 cache", timing.cache_policy],
    ["Driver", timing.driver_version],
  ]);
}

export function checkTab({ result, bundle: { manifest }, warnings }: Kernel): Child {
  const { versions } = manifest;
  const origin = facts([
    [
      "Found by",
      [
        result.job && [h("a", { href: jobLink(result.job) }, `Job ${result.job}`), ", "],
        `trial id ${result.trial}`,
      ],
    ],
    ["Architecture", manifest.arch],
    [
      "Versions",
      versions &&
        `tctune ${versions.tctune}, generator ${versions.generator}, NVRTC ${versions.nvrtc}`,
    ],
    ["NVRTC flags", versions && h("code", versions.nvrtc_flags.join(" "))],
    ["Artifact", h("code", manifest.artifact)],
  ]);
  return [
    warnings.map((warning) => notice("warning", h("span.reason", warning))),
    h(
      "div.columns",
      card("How it was checked", checkFacts(result.check)),
      card("Where its time comes from", timingFacts(result)),
    ),
    card("What made it", origin),
  ];
}
