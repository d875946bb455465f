"""What a program and a kernel share: being called on arrays."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tctune import libraries
from tctune.arguments import Parameter, Placement, Types, place
from tctune.dlpack import View
from tctune.errors import ArgumentError, BackendError
from tctune.libraries import READERS, TRACED
from tctune.plan import Tensor

Route = Callable[[Sequence[View], Any], Any]
"""Runs a call, given its inputs and its `out`."""

_modules = sys.modules


class Function(ABC):
    """Takes arrays of any library and gives the same kind back. Any thread may call it."""

    name: str
    inputs: tuple[Parameter, ...]
    outputs: tuple[str, ...]
    _backends: tuple[str, ...]

    def __init__(
        self, name: str, inputs: Sequence[Parameter], outputs: Sequence[str], backend: str | None
    ) -> None:
        self.name = name
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        self._backend = self._checked_backend(backend)
        self._routes: dict[tuple[Any, ...], Route] = {}

    @abstractmethod
    def _route(self, placement: Placement, backend: str | None) -> Route:
        """Prepares for every call with such arguments. Raises ArgumentError if they do not fit."""

    @abstractmethod
    def _outputs_for(self, types: Types) -> Sequence[Tensor]:
        """Computes nothing. Raises ArgumentError if the types do not fit."""

    @abstractmethod
    def _identity(self) -> str:
        """Equal for two functions only if one can stand for the other."""

    def _backward_for(self, wrt: tuple[str, ...], types: Types) -> "Function":
        """The gradient with respect to these inputs, for arguments of these types."""
        raise ArgumentError(
            f"'{self.name}' is a compiled kernel, which has no gradient; call its program "
            "instead, or pair it with its gradient's kernel in a torch.autograd.Function"
        )

    def __call__(
        self, /, *arguments: Any, backend: str | None = None, out: Any = None, **named: Any
    ) -> Any:
        """Gives the output, or a tuple of them if there are several.

        Inputs go by position or by name, and a scalar may be a plain number. The device follows
        the arrays, unless `backend` names another. `out` holds arrays to write the outputs to.
        """
        if named or len(arguments) != len(self.inputs):
            arguments = self._bind(arguments, named)
        torch = _modules.get("torch")
        if torch is not None and torch.compiler.is_dynamo_compiling():
            return self._call_op(arguments, backend, out)
        views = []
        key: list[Any] = [backend]
        try:
            for array in arguments:
                view = READERS[type(array)](array)
                views.append(view)
                key.append(view[0])
            route = self._routes[tuple(key)]
        except Exception:
            route = None  # these arguments are new or at fault, and the slow way tells which
        if route is None:
            return self._first_call(arguments, backend, out)
        return route(views, out)

    def _first_call(self, arguments: Sequence[Any], backend: str | None, out: Any) -> Any:
        chosen = self._checked_backend(backend) or self._backend
        views = list(map(libraries.read, arguments, self.inputs))
        layouts = [view[0] for view in views]
        if TRACED in layouts:
            return self._call_op(arguments, backend, out)
        route = self._routes[backend, *layouts] = self._route(place(self.inputs, views), chosen)
        return route(views, out)

    def torch_op(self, backend: str | None = None) -> Any:
        """Registers it as a PyTorch custom op that takes and gives tensors, and returns the op."""
        from tctune import pytorch

        return pytorch.op_of(self, self._checked_backend(backend))

    def _call_op(self, arguments: Sequence[Any], backend: str | None, out: Any) -> Any:
        from tctune import pytorch

        if out is not None:
            raise ArgumentError("out cannot be used with gradients or while PyTorch is tracing")
        return pytorch.call_op(self, arguments, self._checked_backend(backend))

    def _checked_backend(self, backend: str | None) -> str | None:
        if backend is not None and backend not in self._backends:
            raise BackendError(
                f"the backend {backend!r} is not supported; "
                f"a {type(self).__name__} runs on {', '.join(self._backends)}"
            )
        return backend

    def _bind(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> tuple[Any, ...]:
        names = [parameter.name for parameter in self.inputs]
        takes = f"'{self.name}' takes {', '.join(names) or 'no input'}"
        if len(arguments) > len(names):
            raise ArgumentError(f"{takes}, but was given {len(arguments)} inputs")
        rest = names[len(arguments) :]
        for name in named:
            if name not in rest:
                fault = "was given twice" if name in names else "is not an input"
                raise ArgumentError(f"{takes}, and {name} {fault}")
        if missing := [name for name in rest if name not in named]:
            raise ArgumentError(f"{takes}, but was not given {', '.join(missing)}")
        return (*arguments, *[named[name] for name in rest])

    def __repr__(self) -> str:
        inputs = ", ".join(
            f"{each.dtype}({', '.join(map(str, each.dimensions))}) {each.name}"
            for each in self.inputs
        )
        return (
            f"<tctune.{type(self).__name__} {self.name}({inputs}) -> ({', '.join(self.outputs)})>"
        )
