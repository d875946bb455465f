"""Launches a bundle on memory and streams that belong to someone else, such as PyTorch."""

import ctypes
from collections.abc import Mapping
from typing import Any

from .bundle import Bundle
from .cli import Json

_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8  # a CUfunction_attribute
_CONSTANTS: dict[str, Any] = {"int32": ctypes.c_int32, "int64": ctypes.c_int64}


class DriverError(Exception):
    """A call of the CUDA driver has failed."""


class Driver:
    """libcuda, with a context current on this thread. Arguments other than `int` need a C type."""

    def __init__(self, library: str = "libcuda.so.1") -> None:
        self._library = ctypes.CDLL(library)
        self.call("cuInit", 0)
        context = ctypes.c_void_p()
        self.call("cuCtxGetCurrent", ctypes.byref(context))
        if not context:
            device = ctypes.c_int()
            self.call("cuDeviceGet", ctypes.byref(device), 0)
            self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
            self.call("cuCtxSetCurrent", context)

    def call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._library, function)(*arguments):
            name = ctypes.c_char_p()
            self._library.cuGetErrorName(status, ctypes.byref(name))
            raise DriverError(f"{function} failed: {name.value.decode() if name.value else status}")


class Launcher:
    """A loaded bundle, bound to the address of each of its tensors, scratch included."""

    def __init__(self, driver: Driver, bundle: Bundle, addresses: Mapping[str, int]) -> None:
        for tensor in bundle.tensors("input", "output", "scratch"):
            if addresses[tensor["name"]] % tensor["alignment"] != 0:
                raise ValueError(f"{tensor['name']} is not aligned to {tensor['alignment']} bytes")
        self._driver = driver
        self._module = _load_module(driver, bundle)
        self._launches = [
            (launch, self._function(launch), [_argument(one, addresses) for one in launch["args"]])
            for launch in bundle.launches
        ]

    def launch(self, stream: int) -> None:
        """Queues every launch, and waits for none."""
        for launch, function, values in self._launches:
            pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            shape = [*launch["grid"], *launch["block"], launch["dynamic_shared_bytes"]]
            self._driver.call(
                "cuLaunchKernel", function, *shape, ctypes.c_void_p(stream), pointers, None
            )

    def _function(self, launch: Json) -> ctypes.c_void_p:
        function = ctypes.c_void_p()
        name = launch["kernel"].encode()
        self._driver.call("cuModuleGetFunction", ctypes.byref(function), self._module, name)
        if shared := launch["dynamic_shared_bytes"]:
            attribute = _MAX_DYNAMIC_SHARED_SIZE_BYTES
            self._driver.call("cuFuncSetAttribute", function, attribute, shared)
        return function


def _load_module(driver: Driver, bundle: Bundle) -> ctypes.c_void_p:
    """The cubin comes first, because an older driver refuses newer PTX."""
    module = ctypes.c_void_p()
    try:
        driver.call("cuModuleLoadData", ctypes.byref(module), bundle.cubin.read_bytes())
    except (DriverError, FileNotFoundError):
        driver.call("cuModuleLoadData", ctypes.byref(module), bundle.ptx.encode())
    return module


def _argument(argument: Json, addresses: Mapping[str, int]) -> Any:
    ((kind, value),) = argument.items()
    if kind == "tensor":
        return ctypes.c_uint64(addresses[value])
    return ctypes.c_float(float(value)) if kind == "float32" else _CONSTANTS[kind](int(value))
