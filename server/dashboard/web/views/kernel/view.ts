// One kernel: its source, its launches, its check and how to use it.
import { downloadBundle, getKernel, getProblem } from "../../api/calls";
import type { Kernel } from "../../api/types";
import { choiceParameter } from "../../core/address";
import { h } from "../../core/dom";
import type { Child } from "../../core/dom";
import { region } from "../../core/region";
import type { Page } from "../../core/router";
import { kindName } from "../../model/kind";
import { compareLink, problemLink } from "../../model/links";
import { findGroup, rankingGroups, tiesWithWinner } from "../../model/rankings";
import { cppSnippet, pythonSnippet, shellSnippet } from "../../model/snippets";
import { codeCard } from "../../parts/code";
import { actionButton } from "../../parts/controls";
import { badge, estimateNotice, kindBadge, numericsBadge, sizesText } from "../../parts/figures";
import { heading, statistics, tabs } from "../../parts/layout";
import { resultStatistics, resultWarnings } from "../../parts/result";
import { checkTab } from "./check";
import { mappingTab } from "./mapping";
import { planTab } from "./plan";

function useTab({ bundle: { manifest }, result: { trial } }: Kernel): Child {
  return [
    h(
      "p.explanation",
      "A bundle needs no service and no compiler. Download it, unpack it, and load its folder.",
    ),
    codeCard("Shell", shellSnippet(manifest, trial), "text"),
    codeCard("Python", pythonSnippet(manifest, trial), "python", [
      "It needs the ",
      h("code", "tctune"),
      " package.",
    ]),
    codeCard("C++", cppSnippet(manifest, trial), "cuda", [
      "It needs C++20, and links with ",
      h("code", "tctune::runtime"),
      ".",
    ]),
  ];
}

export async function kernelView(page: Page): Promise<Child> {
  const [key = "", trial = ""] = page.parts;
  const [kernel, problem] = await Promise.all([
    getKernel(key, trial, page.signal),
    getProblem(key, page.signal),
  ]);
  const { result, bundle } = kernel;
  const { name, target } = bundle.manifest;
  const { kind, gpu } = result.timing;
  const ranking = findGroup(rankingGroups(problem), target, kindName(kind))?.[0];
  const place = result.rank > 0 ? `rank ${result.rank}` : `trial ${trial}`;
  page.setTitle(`${name}, ${place} on ${target}, ${kindName(kind)}`);
  const content = {
    source: () => codeCard("kernel.cu", bundle.source, "cuda"),
    plan: () => planTab(kernel),
    options: () => mappingTab(result.options),
    check: () => checkTab(kernel),
    use: () => useTab(kernel),
  };
  return [
    heading({
      trail: [
        ["Library", "/"],
        [name, problemLink(key, { target, kind })],
      ],
      title: [name, h("span.quiet", `, ${place}`)],
      details: [
        sizesText(problem.problem.sizes),
        numericsBadge(problem.problem.numerics),
        h("span.target", target),
        kindBadge(kind),
        tiesWithWinner(result, ranking) && badge("accent", "tied with the winner"),
      ],
      actions: [
        h("a.button", { href: compareLink(key, trial) }, "Compare with…"),
        actionButton("Download bundle", { class: "primary" }, () => downloadBundle(key, trial)),
      ],
    }),
    estimateNotice(kind, gpu),
    resultWarnings(result),
    statistics(resultStatistics(result, ranking?.roofline, "time")),
    await region(page, async () => {
      const tab = choiceParameter("tab", ["source", "plan", "options", "check", "use"]);
      return [
        tabs("tab", tab, [
          ["source", "CUDA"],
          ["plan", "Launch plan"],
          ["options", "Options"],
          ["check", "Check"],
          ["use", "Use it"],
        ]),
        content[tab](),
      ];
    }),
  ];
}
