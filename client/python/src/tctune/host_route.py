"""A call whose values pass through the host's memory, wherever its arrays are."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from tctune import device_array, dlpack, driver
from tctune.arguments import Destinations, Placement, number_for
from tctune.bundle import Bundle
from tctune.dlpack import Layout, View
from tctune.dtypes import DTYPES, HostArray
from tctune.gpu_route import GpuRoute
from tctune.libraries import OWN
from tctune.plan import Tensor

Compute = Callable[[list[HostArray]], list[HostArray]]
"""From inputs to outputs, all dense and of their types' `storage`."""


def to_host(tensor: Tensor, layout: Layout | None, view: View) -> HostArray:
    if layout is None:
        return number_for(tensor, view[1])
    dtype = DTYPES[tensor.dtype]
    _, address, owner = view
    if layout.device_type in dlpack.ON_GPU:
        begin, end = layout.span(dtype)
        owner = numpy.empty(end - begin, numpy.uint8)
        with driver.context_on(layout.device):
            driver.download(owner, address + begin, layout.library.stream(layout.device))
        address = owner.ctypes.data - begin
    values = dlpack.array_at(address, dtype, layout.shape, layout.strides, owner)
    return numpy.asarray(values, order="C")


class HostRoute:
    def __init__(
        self,
        compute: Compute,
        placement: Placement,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
    ) -> None:
        if placement.device is not None:
            driver.start()
        self._compute = compute
        self._placement = placement
        self._inputs = inputs
        self._outputs = outputs
        self._destinations = Destinations(placement, inputs, outputs)

    def __call__(self, views: Sequence[View], out: Any) -> Any:
        results, written = ([], []) if out is None else self._destinations.read(out, views)
        inputs = map(to_host, self._inputs, self._placement.layouts, views)
        outputs = self._compute(list(inputs))
        if out is None:
            results = list(map(self._make_result, self._outputs, outputs))
        for tensor, values, view in zip(self._outputs, outputs, written, strict=False):
            self._write(tensor, values, view[1])
        return results[0] if len(results) == 1 else tuple(results)

    def _make_result(self, tensor: Tensor, values: HostArray) -> Any:
        library, device, dtype = (
            self._placement.library,
            self._placement.device,
            DTYPES[tensor.dtype],
        )
        if device is None:
            return library.from_host(values, dtype)
        with driver.context_on(device):
            array, address = library.allocator(tensor.shape, dtype, device)()
        self._write(tensor, values, address)
        return library.adopt(array, dtype) if library.converts else array

    def _write(self, tensor: Tensor, values: HostArray, address: int) -> None:
        device = self._placement.device
        if device is None:
            dlpack.array_at(address, DTYPES[tensor.dtype], tensor.shape, None, None)[...] = values
            return
        with driver.context_on(device):
            driver.upload(address, values, self._placement.library.stream(device))


def compute_on_gpu(bundle: Bundle, device: int) -> Compute:
    """Copies the inputs to this machine's GPU, and the outputs back."""
    inputs = bundle.plan.with_role("input")
    layouts = tuple(
        Layout(OWN, dlpack.CUDA, device, DTYPES[tensor.dtype].code, tensor.shape, None)
        for tensor in inputs
    )
    types = tuple((tensor.dtype, tensor.shape) for tensor in inputs)
    route = GpuRoute(bundle, Placement(OWN, device, layouts, types), device)

    def upload(tensor: Tensor, values: HostArray) -> View:
        if tensor.dtype == "bool":
            values = numpy.asarray(values.view(numpy.uint8) != 0)  # kernels expect 0 or 1
        array = device_array.allocate(tensor.shape, DTYPES[tensor.dtype], values.nbytes, device)
        driver.upload(array.address, values, OWN.stream(device))
        return OWN.read(array)

    def compute(values: list[HostArray]) -> list[HostArray]:
        driver.start()
        with driver.context_on(device):
            results = route(list(map(upload, inputs, values)), None)
        return list(
            map(device_array.download, results if isinstance(results, tuple) else [results])
        )

    return compute
