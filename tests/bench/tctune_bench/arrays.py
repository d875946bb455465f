"""Just enough of the .npy format to check kernels without NumPy."""

import ast
import math
import random
import struct
from collections.abc import Sequence
from pathlib import Path

from .cli import Json

_MAGIC = b"\x93NUMPY\x01\x00"
_DESCRIPTIONS = {"float16": "<f2", "float32": "<f4"}
_LETTERS = {"<f2": "e", "<f4": "f"}
# Of the largest value. Sums may differ in order, and results in a rounding or two.
TOLERANCES = {"float32": 1e-4, "float16": 4e-3, "bfloat16": 2e-2}


def write_random(path: Path, tensor: Json, generator: random.Random) -> None:
    description, shape = _DESCRIPTIONS[tensor["dtype"]], tuple(tensor["shape"])
    header = repr({"descr": description, "fortran_order": False, "shape": shape})
    header += " " * (-(len(_MAGIC) + 2 + len(header) + 1) % 64) + "\n"
    values = [generator.uniform(-1, 1) for _ in range(math.prod(shape))]
    data = struct.pack(f"<{len(values)}{_LETTERS[description]}", *values)
    path.write_bytes(_MAGIC + struct.pack("<H", len(header)) + header.encode() + data)


def read_values(path: Path) -> Sequence[float]:
    contents = path.read_bytes()
    start = len(_MAGIC) + 2
    end = start + int.from_bytes(contents[len(_MAGIC) : start], "little")
    header = ast.literal_eval(contents[start:end].decode())
    return struct.unpack(
        f"<{math.prod(header['shape'])}{_LETTERS[header['descr']]}", contents[end:]
    )


def relative_error(values: Sequence[float], expected: Sequence[float]) -> float:
    """The largest difference over the largest expected value. Infinite if there is a NaN."""
    differences = [abs(value - right) for value, right in zip(values, expected, strict=True)]
    if any(map(math.isnan, differences)):
        return math.inf
    return max(differences) / max(map(abs, expected))
