"""PyTorch's tensors, and functions as its custom ops. Imported only once PyTorch is in use."""

import hashlib
import re
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy
import torch

from tctune import dlpack
from tctune.arguments import Parameter, Types, number_for
from tctune.dlpack import View
from tctune.dtypes import DType, HostArray, Shape, name_of_type
from tctune.errors import ArgumentError
from tctune.libraries import TRACED, Allocator, Library, Reader

if TYPE_CHECKING:
    from tctune.function import Function

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_TRACED_VIEW: View = (TRACED, 0, None)
# Unlike __dlpack__, which takes twenty times as long, this orders no streams. It need not, because
# the kernel runs on PyTorch's current one.
_to_dlpack = torch.utils.dlpack.to_dlpack
_is_grad_enabled = torch.is_grad_enabled
_is_jit_tracing = torch._C._is_tracing
_count_dispatch_modes = torch._C._len_torch_dispatch_stack
_forward_ad = torch.autograd.forward_ad


class _Running(threading.local):
    op = False


_running = _Running()


def _public_stream(device: int) -> int:
    return int(torch.cuda.current_stream(device).cuda_stream)


class PyTorch(Library):
    name = "PyTorch"
    follows_graphs = True

    # Inductor's way to the handle, which makes no Stream object.
    stream = staticmethod(getattr(torch._C, "_cuda_getCurrentRawStream", _public_stream))

    def read(self, tensor: Any) -> View:
        if _forward_ad._current_level >= 0 and _forward_ad.unpack_dual(tensor).tangent is not None:
            raise ArgumentError("has a forward-mode tangent, and tctune has only reverse mode")
        if (tensor.requires_grad and _is_grad_enabled()) or tensor.is_meta:
            return _TRACED_VIEW
        # A tracer that saw no op would record the result as a constant.
        if (_is_jit_tracing() or _count_dispatch_modes()) and not _running.op:
            return _TRACED_VIEW
        if tensor.is_neg():
            tensor = tensor.resolve_neg()  # DLPack would lose the sign
        return dlpack.read(self, _to_dlpack(tensor))

    def shares_stream(self) -> bool:
        return True

    def device(self, index: int) -> Any:
        return torch.device("cuda", index)

    def allocator(self, shape: Shape, dtype: DType, device: int) -> Allocator:
        empty, element, place = torch.empty, getattr(torch, dtype.name), self.device(device)

        def allocate() -> tuple[Any, int]:
            tensor = empty(shape, dtype=element, device=place)
            return tensor, tensor.data_ptr()

        return allocate

    def from_host(self, stored: HostArray, dtype: DType) -> Any:
        # A copy, because a tensor over foreign memory cannot be resized.
        return torch.from_dlpack(dlpack.HostExport(stored, dtype)).clone()

    def prepare_to_write(self, array: Any, view: View) -> None:
        if array.is_neg():
            raise ArgumentError("is a negated view")
        if not array.is_inference():
            torch.autograd.graph.increment_version(array)


PYTORCH = PyTorch()


def reader_of(kind: type) -> Reader:
    # A subclass may have no memory, or may give it another meaning.
    return PYTORCH.read if kind in _PLAIN_TYPES else lambda _: _TRACED_VIEW


_registering = threading.Lock()
_registered: dict[str, Any] = {}


def _types_of(tensors: Sequence[Any]) -> Types:
    # A kernel is made for fixed sizes, so a symbolic one is pinned to its value.
    return tuple((name_of_type(each.dtype), tuple(map(int, each.shape))) for each in tensors)


def _add_autograd(op: Any, name: str, function: "Function", backend: str | None) -> None:
    count = len(function.inputs)

    def compute(tensors: Sequence[Any], needed: Sequence[bool]) -> list[Any]:
        """From the inputs, and then the gradients of the float outputs."""
        wanted = [position for position in range(count) if needed[position]]
        wrt = tuple(function.inputs[position].name for position in wanted)
        found = op_of(function._backward_for(wrt, _types_of(tensors[:count])), backend)(*tensors)
        # A scalar input may be on the host while the others are on a GPU.
        pairs = zip(found if len(wrt) > 1 else [found], wanted, strict=True)
        return [gradient.to(tensors[position].device) for gradient, position in pairs]

    def infer(tensors: Sequence[Any], needed: Sequence[bool]) -> list[Any]:
        return [
            tensors[each].new_empty(tensors[each].shape) for each in range(count) if needed[each]
        ]

    # A graph from the compiler's cache can name only ops that exist before any backward pass has
    # run, which a gradient's own op does not.
    schema = "(Tensor[] tensors, bool[] needed) -> Tensor[]"
    traced = torch.library.custom_op(
        f"tctune::{name}_backward", compute, mutates_args=(), schema=schema
    )
    traced.register_fake(infer)

    # PyTorch passes these arguments by name.
    def remember(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.save_for_backward(*inputs)

    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        inputs, needed = ctx.saved_tensors, list(ctx.needs_input_grad)
        outputs = zip(gradients, function._outputs_for(_types_of(inputs)), strict=True)
        tensors = [*inputs, *(gradient for gradient, output in outputs if "float" in output.dtype)]
        found = iter((traced if _count_dispatch_modes() else compute)(tensors, needed))
        return tuple(next(found) if flag else None for flag in needed)

    op.register_autograd(backward, setup_context=remember)


def _define_op(name: str, function: "Function", backend: str | None) -> Any:
    def run(*tensors: Any) -> Any:
        plain = [
            each if type(each) in _PLAIN_TYPES else each.as_subclass(torch.Tensor)
            for each in tensors
        ]
        _running.op = True
        try:
            with torch.no_grad():
                return function(*plain, backend=backend)
        finally:
            _running.op = False

    def infer(*tensors: Any) -> Any:
        devices = [each.device for each in tensors if each.device.type != "cpu"]
        results = tuple(
            torch.empty(
                output.shape, dtype=getattr(torch, output.dtype), device=[*devices, "cpu"][0]
            )
            for output in function._outputs_for(_types_of(tensors))
        )
        return results[0] if len(results) == 1 else results

    # TC allows names that a schema reserves.
    inputs = ", ".join(f"Tensor input{position}" for position in range(len(function.inputs)))
    outputs = ", ".join(["Tensor"] * len(function.outputs))
    schema = f"({inputs}) -> " + (outputs if len(function.outputs) == 1 else f"({outputs})")
    op = torch.library.custom_op(f"tctune::{name}", run, mutates_args=(), schema=schema)
    op.register_fake(infer)
    _add_autograd(op, name, function, backend)
    return op


def _register(function: "Function", backend: str | None) -> str:
    digest = hashlib.sha256(f"{backend} {function._identity()}".encode()).hexdigest()
    name = (
        f"{re.sub('[^0-9A-Za-z]+', '_', function.name).lstrip('_0123456789') or 'op'}_{digest[:16]}"
    )
    with _registering:
        if name not in _registered:
            _registered[name] = _define_op(name, function, backend)
    return name


# torch.compile then runs it while tracing. torch.compiler.assume_constant_result does just this,
# but takes a second to import the compiler.
_register._dynamo_marked_constant = True  # type: ignore[attr-defined]


def op_of(function: "Function", backend: str | None) -> Any:
    return getattr(torch.ops.tctune, _register(function, backend)).default


def _as_tensor(parameter: Parameter, value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value
    if isinstance(value, numpy.generic):
        value = value.item()
    if not isinstance(value, int | float):
        return torch.from_dlpack(value)
    # number_for cannot be traced, but the check that PyTorch lacks can.
    if isinstance(value, float) and "float" not in parameter.dtype:
        raise ArgumentError(f"input '{parameter.name}' must be {parameter.dtype}, not a float")
    if not torch.compiler.is_dynamo_compiling():
        number_for(parameter, value)
    return torch.tensor(value, dtype=getattr(torch, parameter.dtype))


def call_op(function: "Function", arguments: Sequence[Any], backend: str | None) -> Any:
    pairs = zip(function.inputs, arguments, strict=True)
    return op_of(function, backend)(*[_as_tensor(parameter, value) for parameter, value in pairs])
