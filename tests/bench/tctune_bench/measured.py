"""The benchmark on a GPU: tunes each case and times it beside its rivals, within a budget."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from .cli import CommandError, Tctune
from .referee import OURS, Referee, Request
from .suite import Case

# Each class comes early, so that a run that is cut short still covers them all.
_FIRST = (
    "matmul",
    "softmax",
    "matmul_half",
    "layer_norm",
    "stencil",
    "batched_matmul",
    "three_layers",
    "transpose",
    "bias_gelu",
    "column_sum",
    "conv2d",
    "attention",
)
_SEARCH_SHARE = 1 / 40  # of the budget, for each row
_ROW_SHARE = 1 / 5
_LEAST_SHARE_TO_START = 1 / 20


@dataclass
class MeasuredRow:
    case: Case
    is_skipped: bool = False
    trials: int = 0
    flops: int = 0
    min_bytes: int = 0
    default_over_best: float | None = None
    times_us: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    @property
    def has_failed(self) -> bool:
        return OURS in self.errors

    def speed_over(self, rival: str) -> float | None:
        if OURS not in self.times_us or rival not in self.times_us:
            return None
        return self.times_us[rival] / self.times_us[OURS]


def most_telling_first(cases: list[Case]) -> list[Case]:
    def place(case: Case) -> tuple[bool, int]:
        return not case.is_headline, _FIRST.index(case.name) if case.name in _FIRST else len(_FIRST)

    return sorted(cases, key=place)


class Measurer:
    """A `budget` of 0 seconds sets no limit."""

    def __init__(
        self, tctune: Tctune, trials: int, budget: float, with_compiled: bool, bundles: Path
    ) -> None:
        self._tctune = tctune
        self._trials = trials
        self._budget = budget
        self._with_compiled = with_compiled
        self._bundles = bundles
        self._end = time.monotonic() + budget
        self._referee: Referee | None = None

    def __enter__(self) -> "Measurer":
        return self

    def __exit__(self, *_: object) -> None:
        self._dismiss_referee()

    def torch_version(self) -> str:
        return self._find_referee(self._end if self._budget else None).torch_version

    def row(self, case: Case) -> MeasuredRow:
        row = MeasuredRow(case)
        deadline = None
        if self._budget:
            if self._end - time.monotonic() < self._budget * _LEAST_SHARE_TO_START:
                row.is_skipped = True
                return row
            deadline = min(self._end, time.monotonic() + self._budget * _ROW_SHARE)
        try:
            request = self._prepare(row, deadline)
            standings = self._find_referee(deadline).hold(request, deadline)
            row.times_us, row.errors = standings.times_us, standings.errors
        except CommandError as error:
            row.errors[OURS] = str(error)
        if row.errors:
            self._dismiss_referee()
        if self._budget and time.monotonic() >= self._end and not row.times_us:
            return MeasuredRow(case, is_skipped=True)  # It was cut short, and did not fail.
        return row

    def _prepare(self, row: MeasuredRow, deadline: float | None) -> Request:
        program = self._tctune.inspect(row.case)
        row.flops, row.min_bytes = int(program["flops"]), int(program["min_bytes"])
        folder = self._bundles / self._tctune.target / row.case.folder_name / "tctune"
        timeout = None if deadline is None else deadline - time.monotonic()
        if self._trials == 0:
            self._tctune.write_default(row.case, folder, timeout)
        else:
            seconds = self._budget * _SEARCH_SHARE or None
            best, row.trials = self._tctune.write_best(
                row.case, folder, self._trials, seconds, timeout
            )
            row.default_over_best = best["gain"] or None
        return Request(row.case.name, folder, row.min_bytes, self._with_compiled)

    def _find_referee(self, deadline: float | None) -> Referee:
        self._referee = self._referee or Referee(deadline)
        return self._referee

    def _dismiss_referee(self) -> None:
        if self._referee:
            self._referee.close()
        self._referee = None
