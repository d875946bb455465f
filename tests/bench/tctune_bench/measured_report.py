"""The Markdown report of a run on a GPU."""

from .markdown import geometric_mean_line, microseconds, table
from .measured import MeasuredRow
from .referee import COMPILED, COPY, CUBLAS_CALL, EAGER, OURS

_RIVALS = (CUBLAS_CALL, EAGER, COMPILED, COPY)
_LONGEST_ERROR = 200
_LEGEND = (
    "**(m)** is measured on the GPU, from a cold L2 cache and with tf32 off. **(c)** is counted. "
    "After a rival's time comes our speed over its speed. The copy moves the program's least bytes."
)
_HEADS = (
    "Workload",
    "Sizes",
    "Trials (c)",
    *(f"{name} µs (m)" for name in (OURS, *_RIVALS)),
    "GB/s (m)",
    "Copy GB/s (m)",
    "TFLOP/s (m)",
    "Default / best (m)",
    "Notes",
)


def render(rows: list[MeasuredRow]) -> list[str]:
    lines = [_LEGEND, "", *table(_HEADS, (_cells(row) for row in rows if not row.is_skipped)), ""]
    headline = [row for row in rows if row.case.is_headline]
    for what, rival, kind in (
        ("a copy's, on streams (goal 0.9x)", COPY, "stream"),
        ("cuBLAS's, on float32 contractions (goal 0.95x)", CUBLAS_CALL, "contraction"),
        ("cuBLAS's, on tensor cores", CUBLAS_CALL, "tensor"),
        ("eager PyTorch's", EAGER, None),
        ("torch.compile's (goal above 1x)", COMPILED, None),
    ):
        speeds = (row.speed_over(rival) for row in headline if kind in (None, row.case.kind))
        lines += geometric_mean_line(f"Our speed over {what}", list(filter(None, speeds)))
    lines += geometric_mean_line(
        "The default mapping's time over the best's",
        [row.default_over_best for row in headline if row.default_over_best],
    )
    if skipped := [f"{row.case.name} ({row.case.size_text})" for row in rows if row.is_skipped]:
        lines.append(f"- Left out for lack of time: {', '.join(skipped)}.")
    return lines


def describe(row: MeasuredRow) -> str:
    if row.is_skipped:
        return "left out for lack of time"
    times = [f"{name} {microseconds(time)} µs" for name, time in row.times_us.items()]
    return "; ".join(times + _errors(row))


def _errors(row: MeasuredRow) -> list[str]:
    return [f"{name}: {error[:_LONGEST_ERROR]}" for name, error in row.errors.items()]


def _cells(row: MeasuredRow) -> list[str]:
    ours, copy = row.times_us.get(OURS), row.times_us.get(COPY)
    return [
        f"{row.case.name} ({row.case.kind})",
        row.case.size_text.replace(",", " "),
        str(row.trials),
        microseconds(ours) if ours else "",
        *(_rival_cell(row, rival) for rival in _RIVALS),
        f"{row.min_bytes / ours / 1e3:.0f}" if ours else "",
        f"{row.min_bytes / copy / 1e3:.0f}" if copy else "",
        f"{row.flops / ours / 1e6:.2f}" if ours else "",
        f"{row.default_over_best:.2f}" if row.default_over_best else "",
        "; ".join(_errors(row)),
    ]


def _rival_cell(row: MeasuredRow, rival: str) -> str:
    if rival not in row.times_us:
        return ""
    speed = row.speed_over(rival)
    return microseconds(row.times_us[rival]) + (f", {speed:.2f}x" if speed else "")
