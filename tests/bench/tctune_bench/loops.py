"""Finds the loops of a kernel's machine code."""

from collections import defaultdict
from dataclasses import dataclass

from .disassembly import Code


@dataclass(frozen=True)
class Loop:
    head: int
    body: frozenset[int]  # positions in the code, those of inner loops included


def successors(code: Code, position: int) -> list[int]:
    instruction = code[position]
    places = [position + 1] if instruction.falls_through else []
    if instruction.target is not None:
        places.append(instruction.target)
    return [place for place in places if place < len(code)]


def find_loops(code: Code) -> list[Loop]:
    """Gives the natural loops, inner ones first. A block placed out of line joins its loop."""
    predecessors = _predecessors(code)
    bodies: dict[int, set[int]] = defaultdict(set)
    for head, sources in predecessors.items():
        for source in sources:
            if source >= head:
                bodies[head] |= _body(predecessors, head, source)
    loops = [Loop(head, frozenset(body)) for head, body in bodies.items() if body]
    return sorted(loops, key=lambda loop: len(loop.body))


def loops_directly_inside(body: frozenset[int], loops: list[Loop]) -> list[Loop]:
    inside = [loop for loop in loops if loop.body < body]
    return [loop for loop in inside if not any(loop.body < other.body for other in inside)]


def _predecessors(code: Code) -> dict[int, list[int]]:
    """Covers only the instructions that the entry can reach."""
    predecessors: dict[int, list[int]] = {0: []}
    pending = [0]
    while pending:
        position = pending.pop()
        for place in successors(code, position):
            if place not in predecessors:
                pending.append(place)
            predecessors.setdefault(place, []).append(position)
    return predecessors


def _body(predecessors: dict[int, list[int]], head: int, source: int) -> set[int]:
    """Empty if the entry reaches `source` without `head`: the jump then only rejoins a path."""
    body = {head}
    pending = [source]
    while pending:
        position = pending.pop()
        if position in body:
            continue
        if position == 0:
            return set()
        body.add(position)
        pending += predecessors[position]
    return body
