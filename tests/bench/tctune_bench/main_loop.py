"""The share of a contraction's main loop that is useful arithmetic."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .disassembly import Code
from .loops import Loop, find_loops, loops_directly_inside
from .trip_count import trip_count

_GLOBAL_LOADS = ("LDG", "LDGSTS", "LD")


@dataclass(frozen=True)
class MainLoop:
    arithmetic: int
    instructions: int
    scope: str  # "step", or "kernel" if no loop both loads and computes
    is_weighted: bool  # false if an inner loop's trips are unknown, and it was counted once
    mix: dict[str, int]  # the instructions by name, most frequent first

    @property
    def share(self) -> float:
        return self.arithmetic / self.instructions


def count_main_loop(code: Code, term: Sequence[str]) -> MainLoop:
    """`term` lists the opcodes that one term of the reduction needs. Only whole terms count.

    The main loop is the innermost one that holds both a global load and the densest arithmetic.
    """
    loops = find_loops(code)
    step = _find_step(code, loops, term)
    body = step.body if step else _whole_kernel(code)
    weights, is_weighted = _weigh(code, body, loops)
    mix: Counter[str] = Counter()
    for position, weight in weights.items():
        mix[code[position].name] += weight
    return MainLoop(
        arithmetic=_arithmetic(code, weights.items(), term),
        instructions=sum(weights.values()),
        scope="step" if step else "kernel",
        is_weighted=is_weighted,
        mix=dict(mix.most_common()),
    )


def _arithmetic(code: Code, weights: Iterable[tuple[int, int]], term: Sequence[str]) -> int:
    counts = dict.fromkeys(term, 0)
    for position, weight in weights:
        for opcode in term:
            counts[opcode] += weight * code[position].is_a(opcode)
    return min(counts.values()) * len(term)


def _own_positions(body: frozenset[int], loops: list[Loop]) -> frozenset[int]:
    return body.difference(*(inner.body for inner in loops_directly_inside(body, loops)))


def _find_step(code: Code, loops: list[Loop], term: Sequence[str]) -> Loop | None:
    loading = [loop for loop in loops if any(code[at].name in _GLOBAL_LOADS for at in loop.body)]
    best, most = None, 0
    for loop in loops:
        own = _arithmetic(code, ((at, 1) for at in _own_positions(loop.body, loops)), term)
        step = next((outer for outer in loading if loop.body <= outer.body), None)
        if step and own > most:
            best, most = step, own
    return best


def _whole_kernel(code: Code) -> frozenset[int]:
    """Leaves out the padding and the subroutines after the last exit."""
    exits = [position for position, instruction in enumerate(code) if instruction.name == "EXIT"]
    return frozenset(range(exits[-1] + 1 if exits else len(code)))


def _weigh(code: Code, body: frozenset[int], loops: list[Loop]) -> tuple[dict[int, int], bool]:
    """How often each instruction is issued in one pass, and whether all trips are known."""
    weights = dict.fromkeys(_own_positions(body, loops), 1)
    is_weighted = True
    for inner in loops_directly_inside(body, loops):
        trips = trip_count(code, inner, body)
        inner_weights, inner_is_weighted = _weigh(code, inner.body, loops)
        weights |= {position: weight * (trips or 1) for position, weight in inner_weights.items()}
        is_weighted = is_weighted and inner_is_weighted and trips is not None
    return weights, is_weighted
