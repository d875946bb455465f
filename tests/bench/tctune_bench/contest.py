"""Checks and times our bundle and its rivals, on the same tensors."""

import math
from collections.abc import Callable, Iterator, Sequence

import torch

from .bundle import Bundle
from .equivalents import CUBLAS, EQUIVALENTS
from .launcher import Driver, Launcher
from .referee import COMPILED, COPY, CUBLAS_CALL, EAGER, OURS, Request, Standings
from .torch_timer import Timer
from .torch_values import as_tuple, check_values, poisoned, random_inputs

_DEVICE = "cuda"

Work = Callable[[], torch.Tensor | Sequence[torch.Tensor]]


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
        self._works: dict[str, Work] = {}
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

    def _enter(self, name: str, prepare: Callable[[], Work]) -> None:
        try:
            self._works[name] = prepare()
            replay, results = self._timer.capture(self._works[name])
            if name != COPY:
                self._check(replay, as_tuple(results))
            self._replays[name] = replay
        except Exception as error:  # One contender's failure leaves the others their times.
            self._errors[name] = f"{type(error).__name__}: {error}"

    def _check(self, replay: Callable[[], None], results: Sequence[torch.Tensor]) -> None:
        """Checks the very graph that is timed, so that work which missed the capture shows."""
        for result in results:
            result.fill_(math.nan)
        replay()
        check_values(results, self._expected)

    def _standings(self) -> Standings:
        times = self._timer.medians(self._replays)
        if self._request.workload in CUBLAS and EAGER in times:
            times[CUBLAS_CALL] = times[EAGER]
        return Standings(times, dict(self._errors))

    def _ours(self) -> Work:
        names = [tensor["name"] for tensor in self._bundle.tensors("input")]
        tensors = dict(zip(names, self._inputs, strict=True))
        for tensor in self._bundle.tensors("output", "scratch"):
            tensors[tensor["name"]] = poisoned(tensor, _DEVICE)
        addresses = {name: tensor.data_ptr() for name, tensor in tensors.items()}
        launcher = Launcher(Driver(), self._bundle, addresses)

        def work() -> list[torch.Tensor]:
            launcher.launch(torch.cuda.current_stream().cuda_stream)
            return [tensors[tensor["name"]] for tensor in self._bundle.tensors("output")]

        return work

    def _copy(self) -> Work:
        """Reads and writes as many bytes, together, as the program must move."""
        source = torch.randn(max(self._request.min_bytes // 8, 1), device=_DEVICE)
        destination = torch.empty_like(source)
        return lambda: destination.copy_(source)

    def _compiled(self) -> Work:
        torch.compiler.reset()
        # The timer makes the graph, as it does for every contender.
        mode = "max-autotune-no-cudagraphs"
        compiled = torch.compile(self._eager, mode=mode, dynamic=False, fullgraph=True)
        compiled(*self._inputs)  # It tunes on the default stream, as it would for a user.
        return lambda: compiled(*self._inputs)
