"""Keeps PyTorch in a process of its own, which a fault or a deadline can end."""

import contextlib
import gc
import multiprocessing
import os
import signal
import time
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

from .cli import CommandError

OURS, CUBLAS_CALL, EAGER, COMPILED, COPY = "tctune", "cuBLAS", "eager", "torch.compile", "copy"


@dataclass(frozen=True)
class Request:
    workload: str
    bundle: Path
    min_bytes: int
    with_compiled: bool


@dataclass(frozen=True)
class Standings:
    times_us: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)  # why a contender has no time


class Referee:
    """Deadlines are on the clock of time.monotonic(). Raises CommandError if it cannot start."""

    def __init__(self, deadline: float | None) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, other_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(other_end,))
        self._process.start()
        other_end.close()
        try:
            self.torch_version = str(self._receive(deadline))
        except BaseException:
            self.close()
            raise

    def hold(self, request: Request, deadline: float | None) -> Standings:
        """After standings with errors the GPU may be lost to the process, so close it."""
        standings = Standings()
        try:
            with contextlib.suppress(BrokenPipeError):  # Receiving reports it.
                self._pipe.send(request)
            while isinstance(message := self._receive(deadline), Standings):
                standings = message
        except CommandError as error:
            standings.errors.setdefault(COMPILED if standings.times_us else OURS, str(error))
        return standings

    def close(self) -> None:
        if self._process.pid is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _receive(self, deadline: float | None) -> object:
        if not self._pipe.poll(None if deadline is None else max(deadline - time.monotonic(), 0)):
            raise CommandError("ran past the time budget")
        try:
            message = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise CommandError("the PyTorch process died") from None
        if isinstance(message, CommandError):
            raise message
        return message


def _serve(pipe: Connection) -> None:
    os.setpgid(0, 0)  # so that torch.compile's workers end with it
    os.dup2(2, 1)  # Standard output is the report's.
    try:
        from .contest import Contest, prepare_torch

        pipe.send(prepare_torch())
        while True:
            for standings in Contest(pipe.recv()).run():
                pipe.send(standings)
            gc.collect()
            pipe.send(None)
    except EOFError:
        return
    except Exception as error:
        pipe.send(CommandError(f"PyTorch failed: {type(error).__name__}: {error}"))
