"""Makes PyTorch tensors for a program, and compares results."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .arrays import TOLERANCES
from .cli import Json


def random_inputs(tensors: Sequence[Json], device: str) -> list[Tensor]:
    """Integers index the rows of the first input, as in a gather."""
    torch.manual_seed(0)
    inputs = []
    for tensor in tensors:
        shape, dtype = tuple(tensor["shape"]), getattr(torch, tensor["dtype"])
        if dtype.is_floating_point:
            inputs.append(torch.randn(shape, dtype=dtype, device=device))
        else:
            inputs.append(torch.randint(tensors[0]["shape"][0], shape, dtype=dtype, device=device))
    return inputs


def poisoned(tensor: Json, device: str) -> Tensor:
    dtype = getattr(torch, tensor["dtype"])
    poison = math.nan if dtype.is_floating_point else 85
    return torch.full(tuple(tensor["shape"]), poison, dtype=dtype, device=device)


def as_tuple(results: Tensor | Sequence[Tensor]) -> tuple[Tensor, ...]:
    return (results,) if isinstance(results, Tensor) else tuple(results)


def check_values(results: Sequence[Tensor], expected: Sequence[Tensor]) -> None:
    """Raises ValueError unless they agree in type, shape and value."""
    for result, right in zip(results, expected, strict=True):
        if (result.dtype, result.shape) != (right.dtype, right.shape):
            raise ValueError(f"gave {result.dtype} {result.shape}, not {right.dtype} {right.shape}")
        error = float((result.float() - right.float()).abs().max() / right.float().abs().max())
        if not error <= TOLERANCES[str(right.dtype).removeprefix("torch.")]:  # A NaN fails too.
            raise ValueError(f"wrong values: off by {error:.1e} of the largest")
