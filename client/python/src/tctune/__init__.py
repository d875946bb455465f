"""Tunes CUDA kernels for Tensor Comprehensions programs, and calls them on arrays.

matmul = tctune.define(source)
c = matmul(a, b)
matmul.tune(a, b, trials=50).save(folder)
c = tctune.load(folder)(a, b)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tctune.arguments import Parameter
from tctune.device_array import DeviceArray, to_device
from tctune.driver import use_stream
from tctune.errors import (
    ArgumentError,
    AuthenticationError,
    BackendError,
    BundleError,
    DriverError,
    Error,
    InfeasibleError,
    InputError,
    LimitError,
    NoGpuError,
    NotFoundError,
    PermissionDeniedError,
    ServiceError,
    TctuneWarning,
    TuningError,
    UnavailableError,
)
from tctune.kernel import Kernel, load
from tctune.plan import Launch, Tensor

if TYPE_CHECKING:
    from tctune.cache import CacheInfo, cache_info, clear_cache, set_cache_folder
    from tctune.debugging import Check, Finding
    from tctune.jobs import Job, Stage, get_job, list_jobs
    from tctune.program import Inspection, Program, define
    from tctune.results import Result, Results, Timing
    from tctune.service import stop_services

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "AuthenticationError",
    "BackendError",
    "BundleError",
    "CacheInfo",
    "Check",
    "DeviceArray",
    "DriverError",
    "Error",
    "Finding",
    "InfeasibleError",
    "InputError",
    "Inspection",
    "Job",
    "Kernel",
    "Launch",
    "LimitError",
    "NoGpuError",
    "NotFoundError",
    "Parameter",
    "PermissionDeniedError",
    "Program",
    "Result",
    "Results",
    "ServiceError",
    "Stage",
    "TctuneWarning",
    "Tensor",
    "Timing",
    "TuningError",
    "UnavailableError",
    "cache_info",
    "clear_cache",
    "define",
    "get_job",
    "list_jobs",
    "load",
    "set_cache_folder",
    "stop_services",
    "to_device",
    "use_stream",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # These need gRPC and Protobuf, which a program that only loads bundles never imports.
        if name in __all__:
            for module in ("cache", "debugging", "jobs", "program", "results", "service"):
                if found := getattr(import_module(f"tctune.{module}"), name, None):
                    globals()[name] = found
                    return found
        raise AttributeError(f"module 'tctune' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__
