"""What both reports share."""

import statistics
from collections.abc import Iterable, Sequence


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    return [_line(heads, len(heads)), "|---" * len(heads) + "|"] + [
        _line(row, len(heads)) for row in rows
    ]


def _line(cells: Sequence[str], width: int) -> str:
    texts = [" ".join(cell.split()).replace("|", "\\|") for cell in cells]
    return "| " + " | ".join(texts + [""] * (width - len(texts))) + " |"


def microseconds(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 1000 else 0}f}"


def geometric_mean_line(what: str, ratios: Sequence[float]) -> list[str]:
    if not ratios:
        return []
    mean = statistics.geometric_mean(ratios)
    return [f"- {what}: {mean:.3f}x, the geometric mean of {len(ratios)} rows."]
