"""The one timer: CUDA events around the replay of a graph, from a cold L2 cache."""

import statistics
from collections.abc import Callable, Mapping
from typing import TypeVar

import torch

_WARM_UP_CALLS = 3
_ROUNDS = 5
_MOST_SAMPLES_IN_A_ROUND = 20
_MICROSECONDS_IN_A_ROUND = 50_000
# Several times any L2. Writing it also keeps the GPU busy while the host queues the next graph.
_FLUSH_BYTES = 512 << 20

Result = TypeVar("Result")


class Timer:
    def __init__(self) -> None:
        self._flush = torch.empty(_FLUSH_BYTES, dtype=torch.uint8, device="cuda")
        self._stream = torch.cuda.Stream()

    def capture(self, work: Callable[[], Result]) -> tuple[Callable[[], None], Result]:
        """Gives a function that replays `work`, and the result that each replay fills again.

        `work` must use PyTorch's current stream.
        """
        torch.cuda.synchronize()
        # Libraries choose algorithms and allocate workspaces on first use, which a capture forbids.
        with torch.cuda.stream(self._stream):
            for _ in range(_WARM_UP_CALLS):
                work()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self._stream):
            result = work()
        return graph.replay, result

    def medians(self, replays: Mapping[str, Callable[[], None]]) -> dict[str, float]:
        """Microseconds. The contenders take turns, so that a drifting clock treats all alike."""
        counts = {}
        for name, replay in replays.items():
            affordable = int(_MICROSECONDS_IN_A_ROUND / max(min(self._sample(replay, 3)), 1))
            counts[name] = min(max(affordable, 2), _MOST_SAMPLES_IN_A_ROUND)
        samples: dict[str, list[float]] = {name: [] for name in replays}
        for _ in range(_ROUNDS):
            for name, replay in replays.items():
                samples[name] += self._sample(replay, counts[name])
        return {name: statistics.median(times) for name, times in samples.items()}

    def _sample(self, replay: Callable[[], None], count: int) -> list[float]:
        spans = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
        for start, end in spans:
            self._flush.zero_()
            start.record()
            replay()
            end.record()
        torch.cuda.synchronize()
        return [1e3 * start.elapsed_time(end) for start, end in spans]
