"""The peers' kernels. Like ours they are compiled for one size, and mask only if it is ragged."""

from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from .peer_configurations import Configuration


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    M: tl.constexpr,
    K: tl.constexpr,
    N: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    # Blocks go down eight rows of tiles before they move across, to share operands in L2.
    down = (M + ROWS - 1) // ROWS
    across = (N + COLUMNS - 1) // COLUMNS
    top = tl.program_id(0) // (8 * across) * 8
    within = tl.program_id(0) % (8 * across)
    height = tl.minimum(down - top, 8)
    rows = (top + within % height) * ROWS + tl.arange(0, ROWS)
    columns = within // height * COLUMNS + tl.arange(0, COLUMNS)
    terms = tl.arange(0, DEPTH)

    # An edge tile wraps around, so that the loop needs no mask for rows or columns.
    read_rows = rows if M % ROWS == 0 else rows % M
    read_columns = columns if N % COLUMNS == 0 else columns % N
    left = a + read_rows[:, None] * K + terms[None, :]
    right = b + terms[:, None] * N + read_columns[None, :]
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for _ in range(K // DEPTH):
        sums = tl.dot(tl.load(left), tl.load(right), sums, input_precision="ieee")
        left += DEPTH
        right += DEPTH * N
    if K % DEPTH != 0:
        last_left = tl.load(left, terms[None, :] < K % DEPTH, 0.0)
        last_right = tl.load(right, terms[:, None] < K % DEPTH, 0.0)
        sums = tl.dot(last_left, last_right, sums, input_precision="ieee")

    places = c + rows[:, None] * N + columns[None, :]
    if M % ROWS + N % COLUMNS == 0:
        tl.store(places, sums.to(c.dtype.element_ty))
    else:
        tl.store(places, sums.to(c.dtype.element_ty), (rows[:, None] < M) & (columns[None, :] < N))


@triton.jit
def _row_tile(R: tl.constexpr, C: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, COLUMNS)[None, :]
    if R % ROWS + COLUMNS - C == 0:
        inside = tl.full((ROWS, COLUMNS), True, tl.int1)
    else:
        inside = (rows < R) & (columns < C)
    return rows * C + columns, columns, inside


@triton.jit
def softmax(
    x: tl.tensor,
    y: tl.tensor,
    R: tl.constexpr,
    C: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    places, _, inside = _row_tile(R, C, ROWS, COLUMNS)
    values = tl.load(x + places, inside, -float("inf"))
    weights = tl.exp(values - tl.max(values, 1, keep_dims=True))
    tl.store(y + places, weights / tl.sum(weights, 1, keep_dims=True), inside)


@triton.jit
def layer_norm(
    x: tl.tensor,
    gain: tl.tensor,
    bias: tl.tensor,
    y: tl.tensor,
    R: tl.constexpr,
    C: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    places, columns, inside = _row_tile(R, C, ROWS, COLUMNS)
    values = tl.load(x + places, inside, 0.0)
    centred = tl.where(inside, values - tl.sum(values, 1, keep_dims=True) / C, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / C + 1e-5)
    gains = tl.load(gain + columns, columns < C)
    tl.store(y + places, centred * scale * gains + tl.load(bias + columns, columns < C), inside)


def compile_kernel(configuration: Configuration, dtypes: list[str], capability: int) -> Any:
    """Needs no GPU. The result has `asm["ptx"]`, `asm["cubin"]` and `metadata.shared`."""
    function = {"matmul": matmul, "softmax": softmax, "layer_norm": layer_norm}[
        configuration.kernel
    ]
    pointers = ["*" + dtype.replace("float", "fp") for dtype in dtypes]
    types = pointers + ["constexpr"] * len(configuration.constants)
    source = triton.compiler.ASTSource(
        function,
        dict(zip(function.arg_names, types, strict=True)),
        configuration.constants,
        {(position,): [["tt.divisibility", 16]] for position in range(len(pointers))},
    )
    options = {"num_warps": configuration.warps, "num_stages": configuration.stages}
    return triton.compile(source, target=GPUTarget("cuda", capability, 32), options=options)


def version() -> str:
    return str(triton.__version__)
