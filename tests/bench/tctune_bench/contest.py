"""Checks and times our bundle and its rivals, on the same tensors."""

from collections.abc import Callable, Iterator

import torch

from .bundle import Bundle
from .equivalents import CUBLAS, EQUIVALENTS
from .launcher import Driver, Launcher
from .referee import COMPILED, COPY, CUBLAS_CALL, EAGER, OURS, Request, Standings
from .torch_timer import Timer
from .torch_values import as_tuple, check_values, poisoned, random_inputs

_DEVICE = "cuda"


def prepare_torch() -> str:
    """Sets the precision that tctune's strict mode has. Gives PyTorch's version."""
    if not torch.cuda.is_available():
        raise RuntimeError(f"PyTorch {torch.__version__} sees no GPU")
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return str(torch.__version__)


class Contest:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._timer = Timer()
        self._bundle = Bundle.read(request.bundle)
        self._inputs = random_inputs(self._bundle.tensors("input"), _DEVICE)
        self._eager = EQUIVALENTS[request.workload]
        self._expected = as_tuple(self._eager(*self._inputs))
        # A graph does not keep its tensors alive, but the function that was captured does.
        self._works: dict[str, Callable[[], object]] = {}
        self._replays: dict[str, Callable[[], None]] = {}
        self._errors: dict[str, str] = {}

    def run(self) -> Iterator[Standings]:
        """Reports before torch.compile too, since that may not finish in time."""
        self._enter(OURS, self._ours)
        self._enter(COPY, self._copy)
        self._enter(EAGER, lambda: lambda: self._eager(*self._inputs))
        yield self._standings()
        if self._request.with_compiled:
            self._enter(COMPILED, self._compiled)
            yield self._standings()

    def _enter(self, name: str, prepare: Callable[[], Callable[[], object]]) -> None:
        try:
            self._works[name] = prepare()
            self._replays[name] = self._timer.capture(self._works[name])
        except Exception as error:  # One contender's failure leaves the others their times.
            self._errors[name] = f"{type(error).__name__}: {error}"

    def _standings(self) -> Standings:
        times = self._timer.medians(self._replays)
        if self._request.workload in CUBLAS and EAGER in times:
            times[CUBLAS_CALL] = times[EAGER]
        return Standings(times, dict(self._errors))

    def _ours(self) -> Callable[[], object]:
        names = [tensor["name"] for tensor in self._bundle.tensors("input")]
        tensors = dict(zip(names, self._inputs, strict=True))
        for tensor in self._bundle.tensors("output", "scratch"):
            tensors[tensor["name"]] = poisoned(tensor, _DEVICE)
        addresses = {name: tensor.data_ptr() for name, tensor in tensors.items()}
        launcher = Launcher(Driver(), self._bundle, addresses)

        def work() -> object:
            launcher.launch(torch.cuda.current_stream().cuda_stream)
            return tensors

        work()
        outputs = [tensors[tensor["name"]] for tensor in self._bundle.tensors("output")]
        check_values(outputs, self._expected)
        return work

    def _copy(self) -> Callable[[], object]:
        """Reads and writes as many bytes, together, as the program must move."""
        source = torch.randn(max(self._request.min_bytes // 8, 1), device=_DEVICE)
        destination = torch.empty_like(source)
        return lambda: destination.copy_(source)

    def _compiled(self) -> Callable[[], object]:
        torch.compiler.reset()
        # The timer makes the graph, as it does for every contender.
        mode = "max-autotune-no-cudagraphs"
        compiled = torch.compile(self._eager, mode=mode, dynamic=False, fullgraph=True)
        check_values(as_tuple(compiled(*self._inputs)), self._expected)
        return lambda: compiled(*self._inputs)
