"""What a checked run finds."""

from dataclasses import dataclass

import numpy

from tctune import messages, v1
from tctune.dtypes import HostArray


@dataclass(frozen=True)
class Finding:
    """NaNs, infinities or a subscript out of range."""

    kind: str
    """One of "nan", "infinity", "out_of_range" and "unwritten"."""
    cause: str
    """One of "statement", "input", "constant" and "kernel"."""
    tensor: str
    index: tuple[int, ...]
    """The first element that is affected."""
    count: int
    line: int | None
    """That of the statement, if one is the cause."""
    message: str

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Check:
    """The verdict of a checked run. It is true if the run passed."""

    failure: Finding | None
    notes: tuple[Finding, ...]
    """The NaNs and infinities of the inputs, and those that are written on purpose."""

    @property
    def passed(self) -> bool:
        return self.failure is None

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n".join(map(str, (*self.notes, self.failure or "passed")))


def _finding_of(message: "v1.Finding") -> Finding:
    fields = messages.to_dict(message)
    return Finding(
        messages.word_of(fields["kind"], "FINDING_KIND_"),
        messages.word_of(fields["cause"], "FINDING_CAUSE_"),
        message.tensor,
        tuple(message.index),
        message.count,
        message.statement.line or None,
        message.message,
    )


def check_of(message: "v1.RunCheck") -> Check:
    failure = _finding_of(message.failure) if message.HasField("failure") else None
    return Check(failure, tuple(map(_finding_of, message.notes)))


def for_numpy(stored: HostArray, dtype: str) -> HostArray:
    """NumPy has no bfloat16, so float32 stands in for it."""
    if dtype != "bfloat16":
        return stored
    return numpy.asarray(stored.astype(numpy.uint32) << numpy.uint32(16)).view(numpy.float32)
