// Any two results side by side. The URL's `a` and `b` are each KEY:TRIAL.
import { getKernel } from "../../api/calls";
import { ApiError } from "../../api/http";
import type { Kernel } from "../../api/types";
import { here, parameter } from "../../core/address";
import { h } from "../../core/dom";
import type { Child } from "../../core/dom";
import { region } from "../../core/region";
import type { Page } from "../../core/router";
import { remembered } from "../../core/timing";
import { kindName } from "../../model/kind";
import { kernelLink } from "../../model/links";
import { field, searchBox } from "../../parts/controls";
import { kindBadge, numericsBadge, sizesText, staleBadge } from "../../parts/figures";
import { heading } from "../../parts/layout";
import { figuresCard, optionsCard, outcome } from "./differences";
import { kernelPicker, problemPicker } from "./picker";
import type { Side } from "./picker";
import { sourceDiff } from "./source_diff";

function sideCard(side: Side, kernel: Kernel | undefined, isNext: boolean): HTMLElement {
  const letter = h("span.letter", { class: `side-${side}` }, side.toUpperCase());
  if (!kernel)
    return h(
      "section.card.side.vacant",
      letter,
      h("span.quiet", isNext ? "Choose a kernel below" : "Not chosen yet"),
    );
  const {
    result,
    bundle: { manifest },
  } = kernel;
  const place = `${manifest.key}:${kindName(result.timing.kind)}:${manifest.target}`;
  const name = `${manifest.name}, ${result.rank > 0 ? `rank ${result.rank}` : `trial ${result.trial}`}`;
  return h(
    "section.card.side",
    letter,
    h(
      "div",
      h("a.name", { href: kernelLink(manifest.key, result.trial) }, name),
      h(
        "div.details",
        sizesText(manifest.problem.sizes),
        numericsBadge(manifest.problem.numerics),
        h("span.target", manifest.target),
        kindBadge(result.timing.kind),
        staleBadge(result.stale_reasons),
      ),
    ),
    h(
      "a.button.small",
      {
        href: here({ [side]: "", from: place, page: "" }),
        "aria-label": `Change ${side.toUpperCase()}`,
      },
      "Change",
    ),
  );
}

export async function compareView(page: Page): Promise<Child> {
  const load = remembered(async (reference: string) => {
    if (!reference) return undefined;
    const [, key, trial] = /^(\w+):(\d+)$/.exec(reference) ?? [];
    if (!key || !trial)
      throw new ApiError(400, `a kernel is named as KEY:TRIAL, which '${reference}' is not`);
    return getKernel(key, trial, page.signal);
  });
  const search = h(
    "div.filters",
    { role: "search" },
    field("Find a problem", searchBox(page, "Name, size as in M=64, GPU or key")),
  );
  const loadBoth = (): Promise<(Kernel | undefined)[]> =>
    Promise.all([load(parameter("a")), load(parameter("b"))]);
  await loadBoth();

  const sides = region(page, async () => {
    // The region below reports a failure.
    const [a, b] = await loadBoth().catch(() => []);
    const swap =
      a &&
      b &&
      h(
        "a.button",
        { id: "swap", href: here({ a: parameter("b"), b: parameter("a") }) },
        "Swap A and B",
      );
    return [
      heading({
        title: "Compare",
        details: "Any two results: their figures, their options and their source.",
        actions: swap,
      }),
      h("div.columns", sideCard("a", a, true), sideCard("b", b, Boolean(a))),
    ];
  });
  const body = region(page, async (signal) => {
    const [a, b] = await loadBoth();
    const other = a ?? b;
    const own =
      other &&
      `${other.bundle.manifest.key}:${kindName(other.result.timing.kind)}:${other.bundle.manifest.target}`;
    const from = parameter("from") || own || "any";
    search.hidden = Boolean(a && b) || from !== "any";
    const label = (kernel: Kernel): string =>
      `${kernel.bundle.manifest.name} (${kindName(kernel.result.timing.kind)})`;
    page.setTitle(a && b ? `${label(a)} against ${label(b)}` : "Compare");
    if (a && b)
      return [
        outcome(a, b),
        h("div.columns", figuresCard(a, b), optionsCard(a, b)),
        sourceDiff(a.bundle.source, b.bundle.source),
      ];
    return from === "any"
      ? problemPicker(signal)
      : kernelPicker(a ? "b" : "a", from, other?.result.trial, signal);
  });
  return [await sides, search, await body];
}
