// The table of the top K.
import { downloadTop } from "../../api/calls";
import type { LaunchProfile, Result } from "../../api/types";
import { countParameter, here, navigate } from "../../core/address";
import { h, joined } from "../../core/dom";
import type { Child } from "../../core/dom";
import { bytes, count, none, percent, rate } from "../../model/format";
import { isMeasured, kindOf } from "../../model/kind";
import { compareLink, kernelLink } from "../../model/links";
import { changesBetween, mappingOf } from "../../model/mapping";
import { slowest, slowestIndex } from "../../model/profile";
import type { RankingGroup } from "../../model/rankings";
import type { TopPage } from "../../model/top_page";
import type { Trials } from "../../model/trials";
import { actionButton, toast } from "../../parts/controls";
import { aside, badge, figure, interval, staleBadge, timeFigure } from "../../parts/figures";
import { cardHead } from "../../parts/layout";
import { changeChips, mappingChips } from "../../parts/options";
import { bounds, rankText } from "../../parts/result";
import { pager, table } from "../../parts/table";
import type { Column } from "../../parts/table";

export const pageSize = 100;

function countForm(k: number): HTMLElement {
  const input = h("input.short", {
    id: "k",
    type: "number",
    min: 1,
    max: 1_000_000,
    step: 1,
    required: true,
    value: k,
  });
  const apply = (event: Event): void => {
    event.preventDefault();
    if (input.valueAsNumber !== countParameter("k", 10) && input.reportValidity())
      navigate(here({ k: input.valueAsNumber, page: "" }));
  };
  return h(
    "form.inline",
    { onsubmit: apply, onchange: apply },
    h("label", { for: "k" }, "K"),
    input,
  );
}

/** The boxes that choose two results, and the button that compares them. */
function comparison(key: string): [box: (result: Result) => HTMLElement, button: HTMLElement] {
  const chosen = new Map<HTMLInputElement, string>();
  const button = h("button.button.small", { type: "button" }, "Compare");
  button.addEventListener("click", () => {
    const [a, b] = chosen.values();
    if (a) navigate(compareLink(key, a, b));
    else toast("Tick two kernels to compare.");
  });
  const box = (result: Result): HTMLElement => {
    const input = h("input", { type: "checkbox", "aria-label": `Compare rank ${result.rank}` });
    input.addEventListener("change", () => {
      if (input.checked) chosen.set(input, result.trial);
      else chosen.delete(input);
      const [oldest] = chosen.keys();
      if (oldest && chosen.size > 2) {
        oldest.checked = false;
        chosen.delete(oldest);
      }
      button.classList.toggle("primary", chosen.size === 2);
    });
    return input;
  };
  return [box, button];
}

function launchColumns(): Column<Result>[] {
  const launch = (result: Result): Result["launches"][number] | undefined =>
    result.launches[slowestIndex(result.launch_profiles)];
  const resource = (label: string, show: (profile: LaunchProfile) => Child): Column<Result> => ({
    label,
    style: "number",
    cell: (result) => {
      const profile = slowest(result.launch_profiles);
      return profile ? show(profile) : none;
    },
  });
  return [
    {
      label: "Grid",
      style: "number",
      hint: "Tightened, as it is launched",
      cell: (result) => bounds(launch(result)?.grid, launch(result)?.requested_grid),
    },
    {
      label: "Block",
      style: "number",
      hint: "Tightened, as it is launched",
      cell: (result) => bounds(launch(result)?.block, launch(result)?.requested_block),
    },
    resource("Registers", ({ registers, spill_bytes: spills }) => [
      count(registers),
      aside(spills > 0 && `spills ${bytes(spills)}`),
    ]),
    resource("Shared", (profile) => bytes(profile.shared_bytes)),
    resource("Occupancy", (profile) => percent(profile.occupancy)),
  ];
}

export function topCard(
  key: string,
  group: RankingGroup,
  winner: Result,
  { number, results, stored, isExact }: TopPage,
  k: number,
  trials: Trials,
): Child {
  const [ranking] = group;
  const { kind } = ranking;
  const total = Math.min(k, stored);
  const title = `Top ${count(total)} of ${isExact ? "" : "up to "}${count(stored)}`;
  const isWinner = (result: Result): boolean => result.trial === winner.trial;
  const best = mappingOf(winner.options);
  const [box, compare] = comparison(key);
  const rank = (result: Result): Child =>
    h(
      "span.rank",
      box(result),
      h(
        "a.name",
        { href: kernelLink(key, result.trial), "aria-label": `Kernel of rank ${result.rank}` },
        rankText(result),
      ),
    );
  const behind = (result: Result): Child => {
    const share = result.timing.median_us / winner.timing.median_us - 1;
    return (
      !isWinner(result) &&
      result.stale === winner.stale &&
      figure(`${share < 0 ? "−" : "+"}${percent(Math.round(1000 * Math.abs(share)) / 1000)}`, kind)
    );
  };
  const mapping = (result: Result): Child =>
    joined(
      [
        result.tied &&
          badge("accent", "tied", "The noise hides whether it or the winner is faster"),
        staleBadge(result.stale_reasons),
        result.trial === trials.defaultTrial?.id && badge("plain", "default"),
        result.check?.warning && badge("warning", "weak check", result.check.warning),
        result.launches.length > 1 && badge("plain", `${result.launches.length} launches`),
        isWinner(result)
          ? mappingChips(best, 3)
          : changeChips(changesBetween(best, mappingOf(result.options)), 4, false),
      ],
      " ",
    );
  const computes = winner.gflops > 0;
  const bandwidth = (result: Result): string => rate(result.gigabytes_per_second);
  const columns: (Column<Result> | false)[] = [
    { label: "Rank", style: "lead", cell: rank },
    {
      label: kindOf("time", kind),
      style: "number",
      cell: (result) => [
        h("strong", timeFigure(result.timing.median_us, kind)),
        aside(behind(result)),
      ],
    },
    isMeasured(kind) && {
      label: "95% interval",
      style: "number",
      cell: (result) => h("span.interval", interval(result)),
    },
    computes
      ? {
          label: "GFLOP/s",
          style: "number",
          cell: (result) => [
            figure(rate(result.gflops), kind),
            aside(figure(`${bandwidth(result)} GB/s`, kind)),
          ],
        }
      : { label: "GB/s", style: "number", cell: (result) => figure(bandwidth(result), kind) },
    ...launchColumns(),
    {
      label: "Mapping, and changes from it",
      style: "wide",
      hint: "The winner's options, and what each other kernel has instead",
      cell: mapping,
    },
  ];
  const staleReasons = new Set(results.flatMap((result) => result.stale_reasons));
  const notes = [
    isMeasured(kind)
      ? "A rank with = is a tie with the winner."
      : "An estimate has no interval and no ties.",
    staleReasons.size > 0 && `Stale times come last: ${[...staleReasons].join("; ")}.`,
    results.some(({ launches }) => launches.length > 1) &&
      "Of several launches, the bounds and resources shown are the slowest one's.",
  ];
  return h(
    "section.card.top-k",
    cardHead(title, [
      countForm(k),
      compare,
      actionButton("Download CSV", { class: "small" }, () => downloadTop(key, ranking, k)),
    ]),
    table("Top K", columns, results, {
      attributes: (result) => ({ class: isWinner(result) && "current" }),
    }),
    total > pageSize && pager(number, pageSize, total),
    h("div.card-foot", joined(notes, " ")),
  );
}
