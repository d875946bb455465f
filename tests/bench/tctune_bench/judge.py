"""Holds a kernel's figures against the targets of its workload's class."""

from collections.abc import Iterator
from dataclasses import dataclass

from .figures import Figures
from .roofline import LAUNCH_MICROSECONDS
from .suite import Case

_LEAST_LOOP_SHARE = {
    "contraction": 0.87,
    "matmul": 0.91,
    "conv2d": 0.80,
    "tensor": 0.40,
    "matmul_half": 0.50,
}
_TILED_SCHEDULE = {"contraction": "tiled", "tensor": "tensor_cores"}
_LEAST_FILL = 0.8


@dataclass(frozen=True)
class Check:
    what: str  # the figure and its target
    is_met: bool | None  # None if the figure could not be had


def judge(case: Case, figures: Figures) -> list[Check]:
    if not case.is_headline:
        return list(_other_size(case, figures))
    return [*_every_class(case, figures), *_own_class(case, figures)]


def verdict(checks: list[Check]) -> str:
    if any(check.is_met is False for check in checks):
        return "misses"
    return "meets" if all(check.is_met for check in checks) else "unknown"


def _at_most(name: str, value: float, limit: float) -> Check:
    return Check(f"{name} {value:.3f}x, at most {limit:g}x", value <= limit)


def _at_least(name: str, value: float, limit: float) -> Check:
    return Check(f"{name} {value:.1%}, at least {limit:.0%}", value >= limit)


def _every_class(case: Case, figures: Figures) -> Iterator[Check]:
    launches, most = len(figures.launches), case.most_launches
    yield Check(f"{launches} launches, at most {most}", launches <= most)
    yield Check(f"{figures.spill_bytes} bytes spilled, at most 0", figures.spill_bytes == 0)
    if figures.wavefront_ratio is not None:
        yield _at_most("shared wavefronts", figures.wavefront_ratio, 1.1)


def _own_class(case: Case, figures: Figures) -> Iterator[Check]:
    if case.name == "embedding_bag":
        yield from _traffic(figures, 1.1)
    elif case.name == "attention":
        yield from _attention(figures)
    elif case.kind == "stream":
        yield from _traffic(figures, 1.05)
        is_wide = figures.wide_loads == figures.loads if figures.loads else None
        yield Check(f"{figures.wide_loads} of {figures.loads} loads are 128-bit", is_wide)
        yield _at_least("roofline share", figures.roofline_share, 0.8)
    elif case.kind == "window":
        yield from _traffic(figures, 1.6)
        yield _at_least("roofline share", figures.roofline_share, 0.6)
    elif case.kind in ("contraction", "tensor"):
        yield _main_loop(figures, _LEAST_LOOP_SHARE.get(case.name, _LEAST_LOOP_SHARE[case.kind]))
    else:
        # A launch too many does not raise the allowance.
        launches = min(len(figures.launches), case.most_launches)
        floor = figures.roofline_us + launches * LAUNCH_MICROSECONDS
        yield _at_most("time over roofline and launches", figures.time_us / floor, 2)


def _traffic(figures: Figures, limit: float) -> Iterator[Check]:
    for tensor, ratio in figures.traffic.items():
        yield _at_most(f"traffic of {tensor}", ratio, limit)


def _main_loop(figures: Figures, least: float) -> Check:
    loop = figures.main_loop
    if loop is None:
        return Check("the main loop needs nvdisasm", None)
    if not loop.is_weighted:
        return Check("the main loop has an inner loop of unknown trips", None)
    return _at_least("main loop", loop.share, least)


def _attention(figures: Figures) -> Iterator[Check]:
    uses = [launch.uses_tensor_cores for launch in figures.launches]
    if None in uses:
        yield Check("finding tensor-core products needs nvdisasm", None)
    else:
        products = uses.count(True)
        yield Check(f"{products} launches on tensor cores, at least 2", products >= 2)
    for launch in figures.launches:
        yield _at_most(f"{launch.kernel} over its roofline", launch.time_us / launch.roofline_us, 2)


def _other_size(case: Case, figures: Figures) -> Iterator[Check]:
    if wanted := _TILED_SCHEDULE.get(case.kind):
        found = "+".join(figures.schedules)
        yield Check(f"schedule {found}, should be {wanted}", wanted in figures.schedules)
    yield _at_least("SMs with work", figures.fill, _LEAST_FILL)
