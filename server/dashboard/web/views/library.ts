// Every tuned problem.
import { searchLibrary } from "../api/calls";
import type { Library, LibraryEntry } from "../api/types";
import { choiceParameter, countParameter, here, parameter } from "../core/address";
import { h } from "../core/dom";
import type { Child } from "../core/dom";
import { region } from "../core/region";
import type { Page } from "../core/router";
import { isMeasured } from "../model/kind";
import { field, parameterSelect, searchBox, setChoices } from "../parts/controls";
import type { Choices } from "../parts/controls";
import { heading } from "../parts/layout";
import { libraryTable } from "../parts/library_table";
import type { LibraryTableOptions, Order } from "../parts/library_table";
import { emptyState, notice } from "../parts/states";
import { pager } from "../parts/table";

const pageSize = 50;
const kinds: Choices = [
  ["", "All"],
  ["measured", "Measured"],
  ["estimated", "Estimated"],
];
const stageChoices: Choices = [
  ["", "Hidden"],
  ["shown", "Shown"],
];
const orders: Choices = [
  ["", "Last tuned"],
  ["name", "Name"],
  ["time", "Best time"],
  ["gain", "Gain"],
  ["roofline", "Roofline"],
  ["trials", "Trials"],
];

const currentOrder = (): Order =>
  choiceParameter("order", ["recent", "name", "time", "gain", "roofline", "trials"]);
const isReversed = (): boolean => parameter("reverse") === "true";

// One model can bring dozens. A link to the sizes of one program may well be to a stage's.
const hidesStages = (): boolean =>
  parameter("stages") !== "shown" &&
  !parameter("program") &&
  !/is:stage/i.test(parameter("search"));

const sort: LibraryTableOptions["sort"] = (order) => {
  const isCurrent = order === currentOrder();
  const ascends = (order === "name" || order === "time") !== isReversed();
  return {
    href: here({
      order: order !== "recent" && order,
      reverse: isCurrent && !isReversed(),
      page: undefined,
    }),
    direction: isCurrent ? (ascends ? "ascending" : "descending") : undefined,
  };
};

function divider({ ranking }: LibraryEntry, previous: LibraryEntry | undefined): Child {
  if (
    !["time", "gain", "roofline"].includes(currentOrder()) ||
    previous?.ranking.kind === ranking.kind
  )
    return false;
  return isMeasured(ranking.kind) ? "Measured" : "Estimated, and sorted apart from measurements";
}

function nothingFound(library: Library): HTMLElement {
  if (library.total > 0) {
    return emptyState(
      "This page is past the end",
      "There are fewer problems than that.",
      h("a.button", { href: here({ page: undefined }) }, "Go to the first page"),
    );
  }
  if (library.targets.length > 0) {
    return emptyState(
      "No problem matches",
      hidesStages()
        ? [
            "Try fewer words or other filters, or ",
            h("a", { href: here({ stages: "shown" }) }, "include the stages of larger programs"),
            ".",
          ]
        : "Try fewer words, or other filters.",
      h("a.button", { href: "/" }, "Clear the search and filters"),
    );
  }
  return emptyState(
    "Nothing has been tuned yet",
    [
      "Start a job here, or run ",
      h("code", "tctune tune"),
      " on this database. Its results then appear on this page.",
    ],
    h("a.button.primary", { href: "/new" }, "Tune an example"),
  );
}

export async function libraryView(page: Page): Promise<Child> {
  page.setTitle("Library");
  const allTargets: Choices = [["", "All"]];
  const target = parameterSelect("target", allTargets, parameter("target"));
  const kind = parameterSelect("kind", kinds, "");
  const stages = parameterSelect("stages", stageChoices, "");
  stages.title = "Parts of larger programs, each tuned as a problem of its own";
  const order = parameterSelect("order", orders, "", ["page", "reverse"]);
  const found = h("span.unseen", { role: "status" });
  const filters = h(
    "div.filters",
    { role: "search" },
    field("Search", searchBox(page, "Name, size as in M=64, GPU or key")),
    field("GPU", target),
    field("Times", kind),
    field("Stages", stages),
    field("Sort by", order),
    found,
  );

  const results = await region(page, async (signal) => {
    setChoices(kind, kinds, parameter("kind"));
    order.value = currentOrder() === "recent" ? "" : currentOrder();
    stages.value = hidesStages() ? "" : "shown";
    const number = countParameter("page", 1);
    const query = {
      search: parameter("search") + (hidesStages() ? " -is:stage" : ""),
      target: parameter("target"),
      kind: parameter("kind"),
      program_key: parameter("program"),
      order: currentOrder(),
      reverse: isReversed(),
      page_size: pageSize,
      offset: (number - 1) * pageSize,
    };
    const library = await searchLibrary(query, signal);
    setChoices(
      target,
      [...allTargets, ...library.targets.map((name): [string, string] => [name, name])],
      query.target,
    );
    filters.hidden = library.targets.length === 0;
    found.textContent = `${library.total} found`;
    if (library.entries.length === 0) return nothingFound(library);
    return [
      query.program_key &&
        notice(
          "plain",
          "Only the sizes of one program are shown. ",
          h("a", { href: here({ program: "", page: "" }) }, "Show every program"),
        ),
      h(
        "section.card",
        libraryTable(library.entries, { sort, divider }),
        pager(number, pageSize, library.total),
      ),
    ];
  });
  return [
    heading({
      title: "Library",
      details: "Every tuned problem, with the best kernel for each GPU.",
    }),
    filters,
    results,
  ];
}
