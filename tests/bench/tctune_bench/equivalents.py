"""Each workload as a PyTorch user would write it, with its inputs in the program's order."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Function = Callable[..., Tensor | tuple[Tensor, ...]]


def _by_rows(function: Callable[[Tensor], Tensor], matrix: Tensor) -> Tensor:
    """Eager mode stores a broadcast operand, so it takes a few rows at a time."""
    if torch.compiler.is_compiling():
        return function(matrix)
    return torch.cat([function(rows) for rows in matrix.split(128)])


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(x, dim=1, correction=0)
    return mean, variance


def _group_norm(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    y = functional.group_norm(x.flatten(1, 2), x.shape[1], gain.flatten(), bias.flatten(), 1e-5)
    return y.reshape(x.shape)


def _stencil(x: Tensor) -> Tensor:
    return 0.25 * (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])


def _min_plus(a: Tensor, b: Tensor) -> Tensor:
    return _by_rows(lambda rows: (rows[:, :, None] + b).amin(1), a)


def _squared_distances(p: Tensor, q: Tensor) -> Tensor:
    return _by_rows(lambda rows: (rows[:, None] - q).square().sum(2), p)


def _conv2d_channels_last(x: Tensor, weight: Tensor) -> Tensor:
    y = functional.conv2d(x.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2))
    return y.permute(0, 2, 3, 1).contiguous()


def _grouped_conv(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    y = functional.conv2d(x.flatten(1, 2), weight.flatten(0, 1), bias.flatten(), groups=x.shape[1])
    return y.unflatten(1, weight.shape[:2])


def _layers(x: Tensor, *parameters: Tensor) -> Tensor:
    for first in range(0, len(parameters), 2):
        x = functional.linear(x, parameters[first], parameters[first + 1]).relu()
    return x


def _kronecker(x: Tensor, u: Tensor, v: Tensor, w: Tensor) -> Tensor:
    middle = v @ (x @ w.T)
    return (u @ middle.flatten(2)).unflatten(2, middle.shape[2:])


def _attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    # Its fused kernels need a dimension of heads.
    return functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]


# The workloads that are one call of cuBLAS, which PyTorch makes directly.
CUBLAS: dict[str, Function] = {
    "matvec": lambda a, x: torch.mv(a, x),
    "matmul": lambda a, b: torch.mm(a, b),
    "matmul_transposed": lambda a, b: torch.mm(a, b.T),
    "matmul_half": lambda a, b: torch.mm(a, b),
    "batched_matmul": lambda x, y: torch.bmm(x, y.mT),
}

EQUIVALENTS: dict[str, Function] = CUBLAS | {
    "axpy": lambda alpha, x, y: torch.addcmul(y, alpha, x),
    "bias_gelu": lambda x, bias: functional.gelu(x + bias),
    "transpose": lambda x: x.T.contiguous(),
    "total": lambda x: x.sum(),
    "column_sum": lambda x: x.sum(0),
    "moments": _moments,
    "softmax": lambda x: x.softmax(1),
    "layer_norm": lambda x, gain, bias: functional.layer_norm(x, gain.shape, gain, bias, 1e-5),
    "rms_norm": lambda x, gain: functional.rms_norm(x, gain.shape, gain, 1e-6),
    "group_norm": _group_norm,
    "embedding_bag": lambda table, ids: functional.embedding_bag(ids, table, mode="sum"),
    "stencil": _stencil,
    "max_pool": lambda x: functional.max_pool2d(x, 3, 2),
    "depthwise_conv": lambda x, weight: functional.conv2d(x, weight[:, None], groups=x.shape[1]),
    "conv2d": lambda x, weight: functional.conv2d(x, weight, padding=1),
    "min_plus": _min_plus,
    "squared_distances": _squared_distances,
    "linear_relu": lambda x, weight, bias: functional.linear(x, weight, bias.to(x.dtype)).relu(),
    "conv2d_half": _conv2d_channels_last,
    "grouped_conv": _grouped_conv,
    "three_layers": _layers,
    "kronecker": _kronecker,
    "attention": _attention,
}
