"""Checked runs and intermediates."""

import numpy
import pytest
import torch

import tctune

SOURCE = """def f(float(N) X, int32(M) Ids) -> (Y) {
  T(i) = X(i) - 1
  T(i) = sqrt(T(i))
  Short(m) = bfloat16(T(Ids(m)))
  Y +=! float(Short(m))
}"""

pytestmark = pytest.mark.filterwarnings("ignore::tctune.TctuneWarning")


def arrays(x, ids):
    return numpy.array(x, numpy.float32), numpy.array(ids, numpy.int32)


@pytest.mark.parametrize("backend", [None, "emulator", "cuda"])
def test_check_names_the_first_statement_at_fault(backend):
    program = tctune.define(SOURCE)
    assert program.check(*arrays([5, 1, 10], [2, 0]), backend=backend)

    verdict = program.check(*arrays([5, 0, 10], [2, 3]), backend=backend)
    assert not verdict
    failure = verdict.failure
    assert (failure.kind, failure.cause, failure.line) == ("nan", "statement", 3)
    assert (failure.tensor, failure.index, failure.count) == ("T", (1,), 1)
    assert "sqrt(-1) gives NaN" in str(verdict)

    failure = program.check(*arrays([5, 1, 10], [2, 3]), backend=backend).failure
    assert (failure.kind, failure.line, failure.index) == ("out_of_range", 4, (1,))


def test_intermediates_hold_every_version():
    x = torch.tensor([5.0, 1.0, 10.0], requires_grad=True)
    tensors = tctune.define(SOURCE).intermediates(x, Ids=torch.tensor([2, 0], dtype=torch.int32))
    assert {name: array.tolist() for name, array in tensors.items()} == {
        "T.1": [4, 0, 9],
        "T": [2, 0, 3],
        "Short": [3, 2],
        "Y": 5,
    }
