"""Puts any bundle, ours or a peer's, on one scale: counters, machine code and estimate."""

import math
from dataclasses import dataclass
from pathlib import Path

from .bundle import Bundle, element_bytes, tensor_bytes
from .cli import Json
from .disassembly import Code
from .load_widths import load_widths
from .main_loop import MainLoop, count_main_loop
from .suite import Case

_LARGE_BYTES = 16 << 20
_SECTOR_BYTES = 32
_TENSOR_PRODUCT = "HMMA.16816"
_TERMS_BEYOND_PRODUCTS = {"min_plus": ("FADD", "FMNMX"), "squared_distances": ("FADD", "FFMA")}


@dataclass(frozen=True)
class Launch:
    kernel: str
    blocks: int
    time_us: float
    roofline_us: float
    registers: int
    spill_bytes: int
    limit: str
    uses_tensor_cores: bool | None  # None without the machine code


@dataclass(frozen=True)
class Figures:
    time_us: float
    roofline_us: float
    multiprocessors: int
    launches: list[Launch]
    schedules: list[str]
    wavefront_ratio: float | None  # None if shared memory is not used
    traffic: dict[str, float]  # for each large tensor, bytes requested over bytes needed
    wide_loads: int  # of the load instructions that read large inputs, those of 128 bits
    loads: int
    main_loop: MainLoop | None

    @property
    def roofline_share(self) -> float:
        return self.roofline_us / self.time_us

    @property
    def spill_bytes(self) -> int:
        return sum(launch.spill_bytes for launch in self.launches)

    @property
    def blocks(self) -> int:
        """Those of the launch that has the most work."""
        return max(self.launches, key=lambda launch: launch.roofline_us).blocks

    @property
    def fill(self) -> float:
        """The share of SMs that get a block."""
        return min(self.blocks / self.multiprocessors, 1)

    @property
    def balance(self) -> float:
        """The average SM's blocks over the busiest one's."""
        each = self.blocks / self.multiprocessors
        return each / math.ceil(each)


@dataclass(frozen=True)
class Scale:
    """What all the kernels for one case and target are held against."""

    case: Case
    program: Json  # as `tctune inspect` prints it
    target: Json
    roofline_us: float
    nvdisasm: Path | None


def gather_figures(
    scale: Scale, bundle: Bundle, profile: Json, kernels: dict[str, Code] | None
) -> Figures:
    counters = [launch["counters"] for launch in profile["launches"]]
    wavefronts = sum(int(counts["shared_wavefronts"]) for counts in counters)
    ideal = sum(int(counts["ideal_shared_wavefronts"]) for counts in counters)
    needed = _large_tensors(scale.case, bundle)
    widths = _widths_of_loads(bundle, set(needed))
    return Figures(
        time_us=profile["timing"]["median_us"],
        roofline_us=scale.roofline_us,
        multiprocessors=scale.target["multiprocessors"],
        launches=[
            _launch(planned, profiled, kernels)
            for planned, profiled in zip(bundle.launches, profile["launches"], strict=True)
        ],
        schedules=bundle.schedules,
        wavefront_ratio=wavefronts / ideal if ideal else None,
        traffic={name: _bytes_requested(counters, name) / size for name, size in needed.items()},
        wide_loads=widths.count(128),
        loads=len(widths),
        main_loop=_main_loop(scale.case, kernels),
    )


def _launch(planned: Json, profiled: Json, kernels: dict[str, Code] | None) -> Launch:
    code = kernels[planned["kernel"]] if kernels else None
    return Launch(
        kernel=planned["kernel"],
        blocks=math.prod(planned["grid"]),
        time_us=profiled["time_us"],
        roofline_us=profiled["roofline_us"],
        registers=profiled["registers"],
        spill_bytes=profiled["spill_bytes"],
        limit=profiled["limit"],
        uses_tensor_cores=any(line.name == "HMMA" for line in code) if code else None,
    )


def _large_tensors(case: Case, bundle: Bundle) -> dict[str, int]:
    """The bytes that a kernel must touch in each input and output of 16 MiB or more."""
    tensors = bundle.tensors("input", "output")
    needed = {t["name"]: tensor_bytes(t) for t in tensors if tensor_bytes(t) >= _LARGE_BYTES}
    if case.name == "embedding_bag":
        table, ids = bundle.tensors("input")
        row_bytes = table["shape"][1] * element_bytes(table["dtype"])
        needed[table["name"]] = math.prod(ids["shape"]) * row_bytes
    return needed


def _bytes_requested(counters: list[Json], tensor: str) -> int:
    return _SECTOR_BYTES * sum(int(counts["tensor_sectors"].get(tensor, 0)) for counts in counters)


def _widths_of_loads(bundle: Bundle, tensors: set[str]) -> list[int]:
    return [
        bits
        for launch in bundle.launches
        for parameter, widths in load_widths(bundle.ptx, launch["kernel"]).items()
        if launch["args"][parameter].get("tensor") in tensors
        for bits in widths
    ]


def _main_loop(case: Case, kernels: dict[str, Code] | None) -> MainLoop | None:
    if not kernels or case.kind not in ("contraction", "tensor"):
        return None
    product = (_TENSOR_PRODUCT,) if case.kind == "tensor" else ("FFMA",)
    term = _TERMS_BEYOND_PRODUCTS.get(case.name, product)
    loops = (count_main_loop(code, term) for code in kernels.values())
    return max(loops, key=lambda loop: loop.arithmetic)
