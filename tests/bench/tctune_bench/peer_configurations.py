"""The tiles that the Triton kernels are tuned over."""

import math
from dataclasses import dataclass, replace

from .suite import Case, Sizes

# Rows, columns, depth, warps and stages.
_FLOAT32_TILES = (
    (128, 128, 16, 4, 3),
    (128, 128, 16, 8, 3),
    (128, 128, 32, 8, 2),
    (128, 256, 16, 8, 3),
    (128, 64, 16, 4, 3),
    (64, 128, 16, 4, 3),
    (64, 128, 32, 4, 3),
    (64, 64, 32, 4, 3),
    (32, 32, 32, 4, 4),
    (16, 16, 64, 2, 4),
)
_FLOAT16_TILES = (
    (128, 256, 64, 8, 3),
    (256, 128, 64, 8, 3),
    (128, 256, 32, 8, 3),
    (128, 128, 64, 4, 3),
    (128, 128, 32, 4, 4),
    (128, 64, 64, 4, 4),
    (64, 128, 64, 4, 4),
    (64, 64, 64, 4, 4),
    (16, 128, 64, 4, 4),
    (16, 64, 128, 4, 4),
    (16, 32, 128, 2, 4),
)
_TILES = {"matmul": _FLOAT32_TILES, "matmul_half": _FLOAT16_TILES}


@dataclass(frozen=True)
class Configuration:
    kernel: str
    sizes: Sizes
    tile: dict[str, int]
    warps: int
    stages: int = 1

    @property
    def constants(self) -> dict[str, int]:
        return {**self.sizes, **self.tile}

    @property
    def blocks(self) -> int:
        if self.kernel != "matmul":
            return math.ceil(self.sizes["R"] / self.tile["ROWS"])
        down = math.ceil(self.sizes["M"] / self.tile["ROWS"])
        return down * math.ceil(self.sizes["N"] / self.tile["COLUMNS"])

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.tile.values()))}-warps{self.warps}-stages{self.stages}"

    def shrunk(self) -> "Configuration":
        """The same tile on a small problem that is ragged in the same way."""
        periods = {"M": 256, "K": 256, "N": 256, "R": 64}
        sizes = {
            name: min(size, size % periods[name] + periods[name]) if name in periods else size
            for name, size in self.sizes.items()
        }
        return replace(self, sizes=sizes)


def configurations(case: Case) -> list[Configuration]:
    """Empty if the workload has no peer."""
    if case.name in _TILES:
        most_rows = max(_next_power_of_two(case.sizes["M"]), 16)
        return [
            Configuration(
                "matmul", case.sizes, {"ROWS": rows, "COLUMNS": columns, "DEPTH": depth}, *rest
            )
            for rows, columns, depth, *rest in _TILES[case.name]
            if rows <= most_rows
        ]
    if case.name in ("softmax", "layer_norm"):
        columns = _next_power_of_two(case.sizes["C"])
        return [
            Configuration(case.name, case.sizes, {"ROWS": rows, "COLUMNS": columns}, warps)
            for rows in (1, 2, 8, 32)
            for warps in (2, 4, 8, 16)
            if 4 <= rows * columns // (32 * warps) <= 64
        ]
    return []


def _next_power_of_two(value: int) -> int:
    return 1 << (value - 1).bit_length()
