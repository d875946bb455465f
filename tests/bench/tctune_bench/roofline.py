"""The least time that a GPU's nominal rates allow for a program."""

from .bundle import element_bytes
from .cli import Json
from .suite import Case

# What the timing model charges for each launch, in tuner/emulator/estimate.cc.
LAUNCH_MICROSECONDS = 2.0


def suits_tensor_cores(case: Case, program: Json) -> bool:
    """Whether the program multiplies matrices of 16-bit numbers."""
    is_narrow = any(element_bytes(tensor["dtype"]) == 2 for tensor in program["inputs"])
    return is_narrow and case.kind not in ("stream", "window")


def roofline_microseconds(case: Case, program: Json, target: Json) -> float:
    """`program` is what `tctune inspect` prints, and `target` one of `tctune doctor`'s."""
    lanes = target["tensor_lanes" if suits_tensor_cores(case, program) else "float32_lanes"]
    flops_per_microsecond: float = 2 * lanes * target["multiprocessors"] * target["clock_mhz"]
    bytes_per_microsecond: float = 1e3 * target["memory_gigabytes_per_second"]
    return max(
        int(program["flops"]) / flops_per_microsecond,
        int(program["min_bytes"]) / bytes_per_microsecond,
    )
