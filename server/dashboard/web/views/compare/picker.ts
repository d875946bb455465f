// Chooses a result to compare: first its problem, which the URL's `from` keeps, and then its rank.
import { getProblem, getTop, searchLibrary } from "../../api/calls";
import { ApiError } from "../../api/http";
import type { Result } from "../../api/types";
import { countParameter, here, parameter } from "../../core/address";
import { h } from "../../core/dom";
import type { Child } from "../../core/dom";
import { sizeList } from "../../model/format";
import { kindName, kindOf } from "../../model/kind";
import { mappingOf } from "../../model/mapping";
import { findGroup, rankingGroups } from "../../model/rankings";
import { topPage } from "../../model/top_page";
import { staleBadge, timeFigure } from "../../parts/figures";
import { cardHead } from "../../parts/layout";
import { libraryTable } from "../../parts/library_table";
import { mappingChips } from "../../parts/options";
import { rankText } from "../../parts/result";
import { emptyState } from "../../parts/states";
import { pager, table } from "../../parts/table";
import type { Column } from "../../parts/table";

export type Side = "a" | "b";

const pageSize = 20;

export async function problemPicker(signal: AbortSignal): Promise<Child> {
  const page = countParameter("page", 1);
  const query = { search: parameter("search"), page_size: pageSize, offset: (page - 1) * pageSize };
  const { entries, total, targets } = await searchLibrary(query, signal);
  if (targets.length === 0) {
    return emptyState(
      "There is nothing to compare yet",
      "Tune a problem first.",
      h("a.button.primary", { href: "/new" }, "Tune an example"),
    );
  }
  if (entries.length === 0) return emptyState("No problem matches", "Try fewer words.");
  const problems = libraryTable(entries, {
    link: ({ key, ranking }) =>
      here({ from: `${key}:${kindName(ranking.kind)}:${ranking.target}`, page: "" }),
  });
  return h("section.card", problems, pager(page, pageSize, total));
}

/** `from` is KEY:KIND:TARGET. `taken` is the trial on the other side. */
export async function kernelPicker(
  side: Side,
  from: string,
  taken: string | undefined,
  signal: AbortSignal,
): Promise<Child> {
  const [, key, kind = "", target = ""] = /^(\w+):(\w+):(.+)$/.exec(from) ?? [];
  if (!key) throw new ApiError(400, `'from' is KEY:KIND:TARGET, which '${from}' is not`);
  const problem = await getProblem(key, signal);
  const group = findGroup(rankingGroups(problem), target, kind);
  const another = h("a.button.small", { href: here({ from: "any", page: "" }) }, "Another problem");
  if (!group?.[0].results)
    return emptyState(
      "This problem has no result here",
      "Only kernels that are right and timed can be compared.",
      another,
    );
  const { number, results, stored } = await topPage(
    group,
    Infinity,
    countParameter("page", 1),
    pageSize,
    (end, offset) => getTop(key, group[0], end, offset, signal),
  );
  const choose = (result: Result): Child => {
    if (result.trial === taken) return h("span.quiet", "Chosen");
    const href = here({ [side]: `${key}:${result.trial}`, from: "", page: "", search: "" });
    return h("a.button.small", { href, "aria-label": `Choose rank ${result.rank}` }, "Choose");
  };
  const columns: Column<Result>[] = [
    {
      label: "Rank",
      cell: (result) => [h("span.name", rankText(result)), " ", staleBadge(result.stale_reasons)],
    },
    {
      label: kindOf("time", group[0].kind),
      style: "number",
      cell: ({ timing }) => timeFigure(timing.median_us, timing.kind),
    },
    { label: `As ${side.toUpperCase()}`, cell: choose },
    {
      label: "Mapping",
      style: "wide",
      cell: (result) => mappingChips(mappingOf(result.options), 7),
    },
  ];
  return h(
    "section.card",
    cardHead(
      `${[problem.name, ...sizeList(problem.problem.sizes)].join(" ")} on ${target}`,
      another,
    ),
    table("Kernels to choose from", columns, results),
    pager(number, pageSize, stored),
  );
}
