"""Writes the PTX files beside this script. Needs `pip install triton`, and no GPU.

Triton lays out the fragments of ldmatrix and mma by its own reading of the PTX manual, so right
answers from these kernels show that the emulator reads it the same way.
"""

import pathlib
import re

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def matmul(a, b, c, size, TILE: tl.constexpr, DEPTH: tl.constexpr, TRANSPOSED: tl.constexpr):
    rows = tl.program_id(1) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(0) * TILE + tl.arange(0, TILE)
    sums = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, size, DEPTH):
        k = start + tl.arange(0, DEPTH)
        if TRANSPOSED:
            right = tl.load(b + columns[None, :] * size + k[:, None])
        else:
            right = tl.load(b + k[:, None] * size + columns[None, :])
        sums = tl.dot(tl.load(a + rows[:, None] * size + k[None, :]), right, sums)
    tl.store(c + rows[:, None] * size + columns[None, :], sums)


def write(name, element, tile, depth, transposed):
    constants = {"TILE": tile, "DEPTH": depth, "TRANSPOSED": transposed}
    signature = {"a": "*" + element, "b": "*" + element, "c": "*fp32", "size": "i32"}
    signature.update(dict.fromkeys(constants, "constexpr"))
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(4)}
    kernel = triton.compile(
        triton.compiler.ASTSource(matmul, signature, constants, aligned),
        target=GPUTarget("cuda", 80, 32),
        options={"num_warps": 4, "num_stages": 3},
    )
    # Comments and debugging information hold this machine's paths.
    code = re.split(r"\n\s*\.(?:file|section)\s", kernel.asm["ptx"])[0]
    lines = (re.sub(r"\s*//.*", "", line).rstrip() for line in code.splitlines())
    kept = [line for line in lines if line and not re.match(r"\s*\.loc\s", line)]
    head = f"// Triton {triton.__version__}; dynamic shared bytes: {kernel.metadata.shared}"
    path = pathlib.Path(__file__).with_name(name + ".ptx")
    path.write_text("\n".join([head, *kept]) + "\n")


write("float16", "fp16", 64, 32, False)
write("bfloat16", "bf16", 32, 32, True)
write("tf32", "fp32", 32, 16, False)
