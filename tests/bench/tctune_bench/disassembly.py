"""Reads a cubin's machine code through nvdisasm."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from .cli import CommandError

_SECTION = re.compile(r"\s*\.section\s+\.text\.([^,\s]+)")
_LABEL = re.compile(r"\s*([.$\w]+):\s*$")
_INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]+\*/\s+(?:@(!?\w+)\s+)?([A-Z][\w.]*)\s*([^;]*);")
_TARGET = re.compile(r"`\(([^)]+)\)")


@dataclass(frozen=True)
class Instruction:
    opcode: str  # with its modifiers, such as "LDG.E.128"
    operands: tuple[str, ...]
    guard: str | None  # such as "!P0"
    target: int | None = None  # the position to which it may jump

    @property
    def name(self) -> str:
        return self.opcode.partition(".")[0]

    def is_a(self, prefix: str) -> bool:
        return f"{self.opcode}.".startswith(f"{prefix}.")

    @property
    def falls_through(self) -> bool:
        # A branch can also take its condition as an operand.
        is_conditional = self.guard is not None or (self.name == "BRA" and len(self.operands) > 1)
        is_jump = self.name in ("BRA", "EXIT", "RET") and self.opcode not in ("BRA.DIV", "BRA.CONV")
        return is_conditional or not is_jump


Code = list[Instruction]


def find_nvdisasm() -> Path | None:
    """Looks on the path, in the CUDA Toolkit, and in the wheels of NVIDIA and Triton."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    if found := shutil.which("nvdisasm") or shutil.which(toolkit / "bin/nvdisasm"):
        return Path(found)
    patterns = ("nvidia/*/bin/nvdisasm", "triton/backends/nvidia/bin/nvdisasm")
    files = (file for glob in patterns for root in sys.path for file in Path(root).glob(glob))
    return next(files, None)


def disassemble(nvdisasm: Path, cubin: Path) -> dict[str, Code]:
    done = subprocess.run([nvdisasm, "-c", cubin], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise CommandError(f"nvdisasm failed: {done.stderr.strip()}", done.returncode)
    return parse_listing(done.stdout)


def parse_listing(listing: str) -> dict[str, Code]:
    """Gives each kernel's instructions, by its name."""
    sections: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in listing.splitlines():
        if section := _SECTION.match(line):
            lines = sections.setdefault(section[1], [])
        lines.append(line)
    return {kernel: _parse_kernel(lines) for kernel, lines in sections.items()}


def _parse_kernel(lines: list[str]) -> Code:
    code: Code = []
    labels = {}
    for line in lines:
        if label := _LABEL.match(line):
            labels[label[1]] = len(code)
        elif found := _INSTRUCTION.match(line):
            operands = (word.strip().removesuffix(".reuse") for word in found[3].split(","))
            code.append(Instruction(found[2], tuple(filter(None, operands)), found[1]))
    for position, instruction in enumerate(code):
        if instruction.name in ("BRA", "CALL") and (
            named := _TARGET.search(instruction.operands[-1])
        ):
            code[position] = replace(instruction, target=labels.get(named[1]))
    return code
