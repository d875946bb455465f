"""A program's gradient, which the service writes as another program."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from tctune import messages, v1
from tctune.errors import InputError

if TYPE_CHECKING:
    from tctune.program import Program

Inputs = str | Iterable[str] | None
"""The name of an input, several of them, or None for all that are floats."""

FILENAME = "<gradient>"


def _ask(
    program: "Program", wrt: Inputs, sizes: Mapping[str, int] | None, *, save: bool
) -> "v1.DifferentiateResponse":
    names = [wrt] if isinstance(wrt, str) else list(wrt or ())
    if wrt is not None and not names:
        raise InputError("wrt names no input; leave it out for all the float ones")
    request = messages.make(
        v1.DifferentiateRequest, problem=program._sized(sizes or {}), wrt=names, save=save
    )
    return program._service.call("Differentiate", request, v1.DifferentiateResponse)


def _define(program: "Program", source: str, name: str) -> "Program":
    numerics = program._sized({}).numerics
    problem = v1.Problem(source=source, filename=FILENAME, definition=name, numerics=numerics)
    text = problem.SerializeToString(deterministic=True)
    return type(program)(text, program._service, program._target, program._backend)


def differentiate(
    program: "Program", wrt: Inputs, sizes: Mapping[str, int] | None, *, save: bool
) -> list["Program"]:
    """The gradient, after its forward program if it is to `save`."""
    answer = _ask(program, wrt, sizes, save=save)
    program._warn_once(answer.warnings)
    names = [answer.forward_name, answer.name] if save else [answer.name]
    return [_define(program, answer.source, name) for name in names]


def for_autograd(program: "Program", wrt: Inputs, sizes: Mapping[str, int]) -> "Program":
    """What `program.grad(wrt)` gives, so that tuning that one speeds up autograd."""
    # Only with sizes can the service tell a large gather from a small one.
    answer = _ask(program, wrt, sizes, save=False)
    program._warn_once(answer.warnings)
    with contextlib.suppress(InputError):  # it needs its sizes
        answer = _ask(program, wrt, None, save=False)
    return _define(program, answer.source, answer.name)
