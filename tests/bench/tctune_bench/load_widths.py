"""Finds how wide a kernel's global loads are, and which parameter each one reads through."""

import re
from collections import defaultdict

_REGISTER = re.compile(r"%\w+")
_STATEMENT = re.compile(r"(?:@!?%?\w+\s+)?([a-z][\w.:]*)\s+([^;]*);")


def load_widths(ptx: str, kernel: str) -> dict[int, list[int]]:
    """For each parameter's position, the bits of every load instruction whose address it feeds."""
    entry = re.search(
        rf"\.entry\s+{re.escape(kernel)}\s*\(([^)]*)\)(.*?)(?=\.entry|\.func|\Z)",
        re.sub(r"//.*|^\s*\.loc\s.*|^[$\w]+:", "", ptx, flags=re.MULTILINE),
        re.DOTALL,
    )
    if entry is None:
        raise ValueError(f"the PTX has no kernel named {kernel}")
    parameters = [declaration.split()[-1] for declaration in entry[1].split(",")]
    statements = [
        (found[1], found[2])
        for line in entry[2].splitlines()
        for found in _STATEMENT.finditer(line)
    ]
    origins = _trace_parameters(statements, parameters)
    widths = defaultdict(list)
    for opcode, operands in statements:
        if bits := _global_load_bits(opcode, operands):
            for register in _REGISTER.findall(re.findall(r"\[([^]]*)\]", operands)[-1]):
                for parameter in origins[register]:
                    widths[parameter].append(bits)
    return dict(widths)


def _trace_parameters(
    statements: list[tuple[str, str]], parameters: list[str]
) -> dict[str, set[int]]:
    """The parameters from which each register is computed, not counting loaded values."""
    origins: dict[str, set[int]] = defaultdict(set)
    users = defaultdict(list)
    for opcode, operands in statements:
        registers = _REGISTER.findall(operands)
        if opcode.startswith("ld.param") and (name := re.search(r"\[\s*([$\w]+)", operands)):
            if name[1] in parameters:
                origins[registers[0]].add(parameters.index(name[1]))
        elif "[" not in operands:
            for source in registers[1:]:
                users[source].append(registers[0])
    pending = list(origins)
    while pending:
        source = pending.pop()
        for user in users[source]:
            if not origins[source] <= origins[user]:
                origins[user] |= origins[source]
                pending.append(user)
    return origins


def _global_load_bits(opcode: str, operands: str) -> int:
    parts = opcode.split(".")
    if parts[:2] == ["cp", "async"] and "global" in parts:
        return 8 * int(operands.rpartition("]")[2].split(",")[1], 0)
    if parts[0] != "ld" or {"param", "shared", "local", "const"} & set(parts):
        return 0
    lanes = next((int(part[1:]) for part in parts if re.fullmatch(r"v\d", part)), 1)
    return lanes * int(parts[-1][1:])
