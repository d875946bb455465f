"""The Markdown report of a run with no GPU."""

from collections import Counter
from collections.abc import Iterator

from .estimated import EstimatedRow
from .figures import Figures
from .markdown import geometric_mean_line, microseconds, table

_LEGEND = (
    "Nothing here is measured on a GPU. **(e)** is estimated by the timing model or from nominal "
    "rates. **(c)** is counted, in the code or by the emulator on sampled blocks."
)
_HEADS = (
    "Workload",
    "Sizes",
    "Kernel",
    "µs (e)",
    "Roofline µs (e)",
    "Of roofline (e)",
    "Default / best (e)",
    "Launches (c)",
    "Spilled bytes (c)",
    "Shared / ideal (c)",
    "Traffic / size (c)",
    "128-bit loads (c)",
    "Main loop (c)",
    "Blocks, balance (c)",
    "Verdict",
)


def render(rows: list[EstimatedRow]) -> list[str]:
    lines = [_LEGEND]
    for target in dict.fromkeys(row.target for row in rows):
        own = [row for row in rows if row.target == target]
        lines += ["", f"## {target}", ""]
        lines += table(_HEADS, (cells for row in own for cells in _cells(row)))
        lines += ["", *_summary(own), "", f"### Launches on {target}", ""]
        lines += table(
            ("Workload", "Sizes", "Kernel", "µs (e)", "Own roofline (e)", "Registers (c)", "Limit"),
            (cells for row in own for cells in _launch_cells(row)),
        )
    return lines


def describe(row: EstimatedRow) -> str:
    if row.error:
        return row.error
    shortfalls = "; ".join(check.what for check in row.checks if not check.is_met)
    return f"{row.verdict}: {shortfalls}" if shortfalls else row.verdict


def _cells(row: EstimatedRow) -> Iterator[list[str]]:
    case = row.case
    name = f"**{case.name}**" if case.is_headline else case.name
    start = [f"{name} ({case.kind})", case.size_text.replace(",", " ")]
    kernel = "+".join(row.figures.schedules) if row.figures else ""
    yield [*start, kernel, *_figure_cells(row, row.figures, row.default_over_best), describe(row)]
    if row.peer:
        yield ["", "", "Triton", *_figure_cells(row, row.peer.figures, None), row.peer.note]


def _figure_cells(row: EstimatedRow, figures: Figures | None, gain: float | None) -> list[str]:
    if figures is None:
        return [""] * (len(_HEADS) - 4)
    return [
        microseconds(figures.time_us),
        microseconds(figures.roofline_us),
        f"{figures.roofline_share:.1%}",
        f"{gain:.2f}" if gain else "",
        f"{len(figures.launches)} of {row.case.most_launches}",
        str(figures.spill_bytes),
        "unused" if figures.wavefront_ratio is None else f"{figures.wavefront_ratio:.2f}",
        ", ".join(f"{tensor} {ratio:.2f}" for tensor, ratio in figures.traffic.items()),
        f"{figures.wide_loads} of {figures.loads}" if figures.loads else "",
        _main_loop_cell(row, figures),
        f"{figures.blocks}, {figures.balance:.0%}",
    ]


def _main_loop_cell(row: EstimatedRow, figures: Figures) -> str:
    loop = figures.main_loop
    if loop is None:
        return "needs nvdisasm" if row.case.kind in ("contraction", "tensor") else ""
    scope = "" if loop.scope == "step" else " in the whole kernel"
    weighting = "" if loop.is_weighted else ", an inner loop counted once"
    return f"{loop.share:.1%} of {loop.instructions}{scope}{weighting}"


def _launch_cells(row: EstimatedRow) -> Iterator[list[str]]:
    for owner, figures in (("", row.figures), ("Triton ", row.peer.figures if row.peer else None)):
        for launch in figures.launches if figures else []:
            yield [
                row.case.name,
                row.case.size_text.replace(",", " "),
                owner + launch.kernel,
                microseconds(launch.time_us),
                microseconds(launch.roofline_us),
                str(launch.registers),
                launch.limit,
            ]


def _summary(rows: list[EstimatedRow]) -> list[str]:
    lines = []
    headline = [row for row in rows if row.case.is_headline]
    others = [row for row in rows if not row.case.is_headline]
    for title, group in (("Headline sizes, in bold", headline), ("Other sizes", others)):
        if counts := Counter(row.verdict for row in group).most_common():
            lines.append(f"- {title}: {', '.join(f'{count} {word}' for word, count in counts)}.")
    coverage = Counter(row.coverage for row in rows if row.figures).most_common()
    lines.append(f"- Values: {', '.join(f'{count} {word}' for word, count in coverage)}.")
    lines += geometric_mean_line(
        "The default mapping's estimate over the best's, at headline sizes",
        [row.default_over_best for row in headline if row.default_over_best],
    )
    return lines + geometric_mean_line(
        "Triton's estimate over ours, at headline sizes",
        [
            row.peer.figures.time_us / row.figures.time_us
            for row in headline
            if row.figures and row.peer and row.peer.figures
        ],
    )
