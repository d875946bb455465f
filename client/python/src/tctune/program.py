"""A TC program, which the service compiles and tunes for whatever sizes it meets."""

import functools
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from tctune import cache, dlpack, driver, gradients, jobs, libraries, messages, remote_run, v1
from tctune.arguments import Parameter, Placement, Types, place
from tctune.bundle import StrPath
from tctune.debugging import Check, check_of, for_numpy
from tctune.dtypes import HostArray, name_of_type
from tctune.errors import ArgumentError, InputError, warn
from tctune.function import Function, Route
from tctune.host_route import HostRoute, to_host
from tctune.kernel import Kernel
from tctune.plan import Tensor
from tctune.remote import Access
from tctune.results import Result, Results
from tctune.service import Service
from tctune.targets import target_for
from tctune.text_file import read_text

Sizes = Mapping[str, int]
Target = str | Mapping[str, Any]

_DEVICES = ("auto", "cuda", "emulator")


@dataclass(frozen=True)
class Inspection:
    """What a program means at some sizes."""

    key: str
    """The problem's identity, which is blind to names, comments and spacing."""
    sizes: dict[str, int]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    flops: int
    min_bytes: int
    peak_bytes: int
    input_bytes: int
    total_bytes: int
    """Of inputs, outputs and temporaries together, with nothing fused."""


class Program(Function):
    """What `define` returns.

    Its methods take the arguments of a call, of which they use only the shapes and types: anything
    with a `shape` and a `dtype` will do. They take `sizes` instead, too.
    """

    _backends = ("cpu", "cuda", "emulator", "remote")

    def __init__(self, problem: bytes, service: Service, target: str, backend: str | None) -> None:
        self._problem = problem
        self._service = service
        self._target = target
        self._inspections: dict[Types, Inspection] = {}
        self._backwards: dict[tuple[tuple[str, ...], Types], Program] = {}
        self._warned: set[str] = set()
        self._checked_backend(backend)
        request = v1.InspectRequest(problem=self._sized({}), signature_only=True)
        answer = service.call("Inspect", request, v1.InspectResponse)
        inputs = [
            Parameter(
                each.name,
                each.dtype,
                tuple(int(size) if size.isdigit() else size for size in each.dimensions),
            )
            for each in answer.signature.inputs
        ]
        super().__init__(answer.name, inputs, answer.signature.outputs, backend)
        cache.register(self)

    def inspect(self, /, *arguments: Any, sizes: Sizes | None = None, **named: Any) -> Inspection:
        """Checks the program, and gives its outputs' shapes and its costs."""
        return self._examine(arguments, named, sizes)[0]

    @property
    def source(self) -> str:
        """The text that holds the definition."""
        return v1.Problem.FromString(self._problem).source

    def grad(self, wrt: gradients.Inputs = None, *, sizes: Sizes | None = None) -> "Program":
        """The gradient: it takes the inputs and then d_OUT for each float output.

        It gives d_IN for each input that `wrt` names, or for every float one, in the signature's
        order. It serves all sizes, unless it is made for `sizes`.
        """
        return gradients.differentiate(self, wrt, sizes, save=False)[0]

    def grad_pair(
        self, wrt: gradients.Inputs = None, *, sizes: Sizes | None = None
    ) -> tuple["Program", "Program"]:
        """A forward program that also gives its intermediates, and a backward one that takes them.

        The backward one's inputs have the names of the forward one's inputs and outputs.
        """
        forward, backward = gradients.differentiate(self, wrt, sizes, save=True)
        return forward, backward

    def check(self, /, *arguments: Any, backend: str | None = None, **named: Any) -> Check:
        """Finds the first statement that makes a NaN or an infinity, or reads out of range."""
        answer, _ = self._run_in_service(arguments, named, backend, v1.RunRequest(check=True))
        return check_of(answer.check)

    def intermediates(
        self, /, *arguments: Any, backend: str | None = None, **named: Any
    ) -> dict[str, HostArray]:
        """What each statement computes. A tensor's earlier versions are NAME.1, NAME.2, ..."""
        extras = v1.RunRequest(intermediates=True)
        answer, tensors = self._run_in_service(arguments, named, backend, extras)
        return {
            each.name: for_numpy(tensors[each.name], each.dtype)
            for each in (*answer.intermediates, *answer.outputs)
        }

    def kernel(
        self,
        /,
        *arguments: Any,
        sizes: Sizes | None = None,
        target: Target | None = None,
        **named: Any,
    ) -> Kernel:
        """What a call on a GPU runs: the best stored kernel, else the nearest, else the default."""
        inspection, device = self._examine(arguments, named, sizes)
        return self._choose_kernel(inspection, self._target_for(device, target))

    def tune(
        self,
        /,
        *arguments: Any,
        sizes: Sizes | None = None,
        trials: int | None = None,
        seconds: float | None = None,
        seed: int = 0,
        strategy: str = "auto",
        options: messages.Options | None = None,
        keep: int | None = None,
        refresh: bool = False,
        target: Target | None = None,
        device: str = "auto",
        request_id: str | None = None,
        progress: bool = True,
        **named: Any,
    ) -> Result:
        """Searches for a faster GPU kernel, and gives the best that is stored afterwards.

        The keywords are the flags of `tctune tune`. Ctrl-C cancels the search, unless others have
        asked for it too, and keeps its trials.
        """
        request = self._job_request(
            arguments,
            named,
            sizes=sizes,
            target=target,
            device=device,
            strategy=strategy,
            options=options,
            trials=trials,
            seconds=seconds,
            seed=seed,
            keep=keep,
            refresh=refresh,
            request_id=request_id,
        )
        return jobs.run_job(self._service, request, progress)

    def start_tuning(
        self,
        /,
        *arguments: Any,
        sizes: Sizes | None = None,
        trials: int | None = None,
        seconds: float | None = None,
        seed: int = 0,
        strategy: str = "auto",
        options: messages.Options | None = None,
        keep: int | None = None,
        refresh: bool = False,
        target: Target | None = None,
        device: str = "auto",
        request_id: str | None = None,
        **named: Any,
    ) -> jobs.Job:
        """Starts the search of `tune`, and returns at once.

        On a server the job outlives this process. On a private service it ends with it.
        """
        request = self._job_request(
            arguments,
            named,
            sizes=sizes,
            target=target,
            device=device,
            strategy=strategy,
            options=options,
            trials=trials,
            seconds=seconds,
            seed=seed,
            keep=keep,
            refresh=refresh,
            request_id=request_id,
        )
        return jobs.start_job(self._service, request)

    def top(
        self,
        /,
        *arguments: Any,
        sizes: Sizes | None = None,
        k: int = 10,
        target: Target | None = None,
        device: str = "auto",
        **named: Any,
    ) -> Results:
        """The `k` best stored results. Raises NotFoundError if there is none."""
        inspection, gpu = self._examine(arguments, named, sizes)
        request = messages.make(
            v1.TopKRequest,
            problem=self._sized(inspection.sizes),
            target=self._target_for(gpu, target),
            device=messages.choose("device", device, "DEVICE_KIND_", _DEVICES),
            k=k,
        )
        results = Results()
        while True:
            page = self._service.call("TopK", request, v1.TopKResponse)
            results.extend(Result(each, self._service, request.problem) for each in page.results)
            if not page.next_page_token:
                return results
            request.page_token = page.next_page_token

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self._problem, self._service, self._target, self._backend)

    def _identity(self) -> str:
        return repr(self.__reduce__()[1])

    def _job_request(
        self,
        arguments: Sequence[Any],
        named: Mapping[str, Any],
        *,
        sizes: Sizes | None,
        target: Target | None,
        device: str,
        strategy: str,
        options: messages.Options | None,
        **fields: Any,
    ) -> "v1.StartJobRequest":
        inspection, gpu = self._examine(arguments, named, sizes)
        return messages.make(
            v1.StartJobRequest,
            problem=self._sized(inspection.sizes),
            target=self._target_for(gpu, target),
            device=messages.choose("device", device, "DEVICE_KIND_", _DEVICES),
            strategy=messages.choose(
                "strategy", strategy, "STRATEGY_", ("auto", "random", "genetic")
            ),
            options=messages.options_of(options),
            **fields,
        )

    def _outputs_for(self, types: Types) -> Sequence[Tensor]:
        return self._inspect_types(types).outputs

    def _backward_for(self, wrt: tuple[str, ...], types: Types) -> Function:
        if (wrt, types) not in self._backwards:
            sizes = self._inspect_types(types).sizes
            self._backwards[wrt, types] = gradients.for_autograd(self, wrt, sizes)
        return self._backwards[wrt, types]

    def _route(self, placement: Placement, backend: str | None) -> Route:
        inspection = self._inspect_types(placement.types)
        backend = backend or ("cpu" if placement.device is None else "cuda")
        device = placement.device
        if backend == "cuda":
            target = self._target_for(driver.current_device() if device is None else device)
            return self._choose_kernel(inspection, target)._route(placement, backend)
        header = self._run_request(inspection, backend, device)
        compute = functools.partial(remote_run.run, self._service, header)
        return HostRoute(compute, placement, inspection.inputs, inspection.outputs)

    def _run_request(
        self, inspection: Inspection, backend: str, device: int | None
    ) -> "v1.RunRequest":
        header = v1.RunRequest(problem=self._sized(inspection.sizes), device=v1.DEVICE_KIND_CPU)
        for tensor in inspection.inputs:
            header.inputs.add(name=tensor.name, dtype=tensor.dtype, shape=tensor.shape)
        if backend != "cpu":
            is_remote = backend == "remote"
            header.device = v1.DEVICE_KIND_CUDA if is_remote else v1.DEVICE_KIND_EMULATOR
            header.target = self._target_for(None if is_remote else device)
            kernel = self._choose_kernel(inspection, header.target)
            if kernel.origin == "transferred":  # the service finds the other two by itself
                header.options.CopyFrom(messages.options_of(kernel.manifest["options"]))
        return header

    def _run_in_service(
        self,
        arguments: Sequence[Any],
        named: Mapping[str, Any],
        backend: str | None,
        extras: "v1.RunRequest",
    ) -> tuple["v1.RunResponse", dict[str, HostArray]]:
        backend = self._checked_backend(backend) or self._backend or "cpu"
        # A model's parameters require gradients, which are of no concern here.
        arrays = [
            each.detach() if getattr(each, "requires_grad", False) else each
            for each in self._bind(arguments, named)
        ]
        views = list(map(libraries.read, arrays, self.inputs))
        placement = place(self.inputs, views)
        inspection = self._inspect_types(placement.types)
        header = self._run_request(
            inspection, "remote" if backend == "cuda" else backend, placement.device
        )
        header.MergeFrom(extras)
        values = list(map(to_host, inspection.inputs, placement.layouts, views))
        answer, tensors = remote_run.ask(self._service, header, values)
        self._warn_once(answer.warnings)
        return answer, tensors

    def _choose_kernel(self, inspection: Inspection, target: str) -> Kernel:
        answer = v1.FetchKernelResponse()

        def fetch(known: str) -> cache.Entry | None:
            request = v1.FetchKernelRequest(
                problem=self._sized(inspection.sizes),
                target=target,
                nearest=True,
                or_default=True,
                known_artifact=known,
            )
            answer.CopyFrom(self._service.call("FetchKernel", request, v1.FetchKernelResponse))
            artifact = answer.bundle.manifest.artifact
            if known and artifact == known:
                return None
            return cache.Entry(artifact, messages.code_of(answer.bundle))

        code = cache.get(inspection.key, target or self._server().default_target, fetch)
        self._warn_once(answer.warnings)
        origins = {v1.KERNEL_ORIGIN_STORED: "stored", v1.KERNEL_ORIGIN_TRANSFERRED: "transferred"}
        return Kernel(
            messages.bundle_of(answer.bundle, code), origins.get(answer.origin, "default")
        )

    def _server(self) -> "v1.DescribeServerResponse":
        return _describe_server(self._service)

    def _target_for(self, device: int | None, named: Target | None = None) -> str:
        """Empty leaves the choice to the service."""
        if target := _target_text(named) or self._target:
            return target
        return "" if device is None else target_for(driver.gpu_at(device), self._server())

    def _sized(self, sizes: Sizes) -> "v1.Problem":
        problem = v1.Problem.FromString(self._problem)
        problem.MergeFrom(messages.make(v1.Problem, sizes=sizes))
        return problem

    def _examine(
        self, arguments: Sequence[Any], named: Mapping[str, Any], sizes: Sizes | None
    ) -> tuple[Inspection, int | None]:
        """Also gives the GPU that the arrays are on."""
        if sizes is not None:
            if arguments or named:
                raise ArgumentError("give either the inputs or sizes, not both")
            return self._inspect(v1.InspectRequest(problem=self._sized(sizes))), None
        types, device = [], None
        for parameter, array in zip(self.inputs, self._bind(arguments, named), strict=True):
            if getattr(array, "shape", ()) and hasattr(array, "dtype"):
                types.append((name_of_type(array.dtype), tuple(map(int, array.shape))))
                device = _gpu_of(array) if device is None else device
            elif isinstance(array, int | float) or hasattr(array, "dtype"):
                types.append((parameter.dtype, ()))
            else:
                placement = place([parameter], [libraries.read(array, parameter)])
                types += placement.types
                device = placement.device if device is None else device
        return self._inspect_types(tuple(types)), device

    def _inspect_types(self, types: Types) -> Inspection:
        if types not in self._inspections:
            request = v1.InspectRequest(problem=self._sized({}))
            for parameter, (dtype, shape) in zip(self.inputs, types, strict=True):
                if dtype != parameter.dtype:
                    raise ArgumentError(f"{parameter} must be {parameter.dtype}, not {dtype}")
                if max(shape, default=0) >= 2**31:
                    raise ArgumentError(f"{parameter} has a dimension of 2^31 or more: {shape}")
                request.inputs.add(name=parameter.name, dtype=dtype, shape=shape)
            try:
                self._inspections[types] = self._inspect(request)
            except InputError as error:
                if str(error).startswith("the input "):
                    raise ArgumentError(*error.args) from None
                raise
        return self._inspections[types]

    def _inspect(self, request: "v1.InspectRequest") -> Inspection:
        answer = self._service.call("Inspect", request, v1.InspectResponse)
        self._warn_once(answer.warnings)
        inputs, outputs = (
            tuple(Tensor(each.name, role, each.dtype, tuple(each.shape)) for each in tensors)
            for role, tensors in (("input", answer.inputs), ("output", answer.outputs))
        )
        costs = (answer.flops, answer.min_bytes, answer.peak_bytes)
        memory = (answer.input_bytes, answer.total_bytes)
        sizes = dict(sorted(answer.sizes.items()))
        return Inspection(answer.key, sizes, inputs, outputs, *costs, *memory)

    def _warn_once(self, warnings: Sequence[str]) -> None:
        for warning in warnings:
            # What a gradient's text warns of, its program has warned of already.
            if warning not in self._warned and not warning.startswith(gradients.FILENAME):
                self._warned.add(warning)
                warn(warning.removeprefix("warning: "))


@functools.cache
def _describe_server(service: Service) -> "v1.DescribeServerResponse":
    return service.call("DescribeServer", v1.DescribeServerRequest(), v1.DescribeServerResponse)


def _gpu_of(array: Any) -> int | None:
    try:
        device_type, device = array.__dlpack_device__()
    except (AttributeError, BufferError, TypeError, ValueError):
        return None  # it only describes an array
    return int(device) if device_type in dlpack.ON_GPU else None


def _target_text(target: Target | None) -> str:
    if isinstance(target, Mapping):
        return json.dumps(dict(target), sort_keys=True)
    if not isinstance(target, str | None):
        raise InputError(f"target must be a GPU's name or a mapping of its figures, not {target!r}")
    return target or ""


def define(
    source: str | os.PathLike[str],
    *,
    name: str | None = None,
    constants: Mapping[str, object] | None = None,
    numerics: str = "strict",
    target: Target | None = None,
    backend: str | None = None,
    server: str | int | None = None,
    db: StrPath | None = None,
    **access: Unpack[Access],
) -> Program:
    """Parses a TC program, given as text or as the Path of a file.

    `name` picks one of several definitions, and `constants` fills in its {placeholders}. `target`
    and `backend` are the defaults of its calls. `server` is the address of a `tctune serve`.
    Without it, the package starts a service of its own, on the database `db`. `Access` has the
    keywords for a server with TLS or tokens.
    """
    is_file = isinstance(source, os.PathLike)
    problem = messages.make(
        v1.Problem,
        source=read_text(source) if is_file else source,
        filename=os.fspath(source) if is_file else None,
        definition=name,
        constants={key: str(value) for key, value in (constants or {}).items()},
        numerics=messages.choose("numerics", numerics, "NUMERICS_", ("strict", "tf32", "fast")),
    )
    text = problem.SerializeToString(deterministic=True)
    return Program(text, Service.choose(server, db, access), _target_text(target), backend)
