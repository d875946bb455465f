"""Real PyTorch, on the CPU."""

import os

import numpy
import pytest

import tctune
from support import ADD, AXPY, MATMUL, MOMENTS, TOTAL, TWICE, bundles, integers, manual

torch = pytest.importorskip("torch")

A, B = torch.tensor(integers(5, 7)), torch.tensor(integers(7, 3))


@pytest.fixture(autouse=True, scope="module")
def private_compiler_cache(tmp_path_factory):
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(tmp_path_factory.mktemp("inductor"))


def assert_same(actual, expected):
    assert type(actual) is torch.Tensor
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_tensors_in_and_out(tmp_path):
    assert_same(tctune.define(MATMUL)(B.T, A.T.numpy()), B.T @ A.T)
    assert_same(tctune.define(TOTAL)(A), A.sum())
    x = torch.tensor(integers(4, 64))
    assert_same(tctune.load(bundles.two_steps(tmp_path))(x), bundles.expected(x))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "int64"])
def test_types_are_kept(dtype):
    x = torch.arange(10).to(getattr(torch, dtype))
    assert_same(tctune.define(ADD, constants={"type": dtype})(x, 3), x + 3)


def test_a_negated_view_keeps_its_sign():
    x = torch.complex(A[0], A[1]).conj().imag
    assert x.is_neg()
    assert_same(tctune.define(TWICE)(x), -2 * A[1])


def test_a_subclass_goes_through_the_op():
    class Tagged(torch.Tensor):
        pass

    z = tctune.define(AXPY)(numpy.float64(2), A[0].as_subclass(Tagged), A[1].numpy())
    assert type(z) is Tagged
    assert_same(z.as_subclass(torch.Tensor), 2 * A[0] + A[1])


def test_what_cannot_be_shared_is_named():
    with pytest.raises(tctune.ArgumentError, match="input 'X' cannot be shared through DLPack"):
        tctune.define(TWICE)(A[0].to_sparse())
    with pytest.raises(tctune.ArgumentError, match="must be float32, not complex64"):
        tctune.define(TWICE)(A[0].to(torch.complex64))
    freed = A[0].clone()
    freed.untyped_storage().resize_(0)  # as sharded training does between uses
    with pytest.raises(tctune.ArgumentError, match="input 'X' has no memory"):
        tctune.define(TWICE)(freed)
    with pytest.raises(tctune.ArgumentError, match="a dimension must be positive"):
        tctune.define(TWICE)(torch.empty(0))


def test_a_gradient_is_never_dropped_in_silence(tmp_path):
    axpy, x = tctune.define(AXPY), torch.nn.Parameter(A[0].clone())
    z = axpy(2, x, A[1])
    assert_same(z.detach(), 2 * A[0] + A[1])
    (z + x).sum().backward()
    assert_same(x.grad, torch.full((7,), 3.0))
    kernel = tctune.load(bundles.two_steps(tmp_path))
    with pytest.raises(tctune.ArgumentError, match="a compiled kernel, which has no gradient"):
        kernel(torch.ones(4, 64, requires_grad=True)).sum().backward()
    with torch.no_grad():
        assert not axpy(2, x, A[1]).requires_grad


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_tangent_is_never_dropped_in_silence():
    twice, forward = tctune.define(TWICE), torch.autograd.forward_ad
    with forward.dual_level():
        assert_same(twice(A[0]), 2 * A[0])
        for call in (twice, twice.torch_op()):
            with pytest.raises(tctune.ArgumentError, match="input 'X' has a forward-mode tangent"):
                call(forward.make_dual(A[0], A[1]))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tracers_record_the_call_and_not_its_result():
    from torch.fx.experimental.proxy_tensor import make_fx

    twice = tctune.define(TWICE)

    def model(x):
        return twice(x) + x

    model(A[0])  # a cached call must be seen too
    for traced in (torch.jit.trace(model, A[0], check_trace=False), make_fx(model)(A[0])):
        assert_same(traced(A[1]), 3 * A[1])


def test_vmap_takes_the_op():
    assert_same(torch.vmap(tctune.define(TWICE).torch_op())(A[:2]), 2 * A[:2])


def test_autograd_notices_that_out_was_written():
    saved = A[0].clone()
    product = (torch.ones(7, requires_grad=True) * saved).sum()
    tctune.define(TWICE)(A[1], out=saved)
    assert_same(saved, 2 * A[1])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_the_op_infers_shapes_and_passes_opcheck():
    moments = tctune.define(MOMENTS)
    op = moments.torch_op()
    assert op is tctune.define(MOMENTS).torch_op()
    assert op is not tctune.define(MOMENTS, numerics="fast").torch_op()
    huge = torch.empty(100_000, 50_000, device="meta")
    for outputs in (op(huge), moments(huge)):
        assert [(each.shape, each.is_meta) for each in outputs] == [((100_000,), True)] * 2
    assert moments.inspect(huge).sizes == {"C": 50_000, "R": 100_000}
    torch.library.opcheck(op, (A,), test_utils=("test_schema", "test_faketensor"))


@pytest.mark.parametrize("dynamic", [False, True])
def test_compile_takes_a_direct_call_as_one_node(dynamic):
    graphs = []
    matmul, axpy = tctune.define(MATMUL, constants={"fresh": dynamic}), tctune.define(AXPY)

    def backend(graph, _):
        graphs.append(graph.code)
        return graph

    @torch.compile(fullgraph=True, dynamic=dynamic, backend=backend)
    def model(a, b):
        c = matmul(a, B=b)
        return axpy(0.5, c[0], c[1]) + c.shape[0]

    for a in (A, A, A[:3]):
        c = a @ B
        assert_same(model(a, B), 0.5 * c[0] + c[1] + len(a))
    assert len(graphs) == 2
    assert all(code.count("torch.ops.tctune.") == 2 for code in graphs)


def test_compiled_code_tells_two_programs_apart():
    @torch.compile(fullgraph=True, backend="eager")
    def apply(program, x):
        return program(x)

    for factor in (2, 3):
        assert_same(apply(tctune.define(TWICE.replace("2", str(factor))), A[0]), factor * A[0])


def test_a_bundle_can_be_exported(tmp_path):
    kernel = tctune.load(bundles.two_steps(tmp_path))

    class Model(torch.nn.Module):
        def forward(self, x):
            return kernel(x) + 1

    x = torch.tensor(integers(4, 64))
    assert_same(torch.export.export(Model(), (x * 0,)).module()(x), bundles.expected(x) + 1)


def test_the_manual():
    """It uses Inductor, PyTorch's default compiler."""
    (block,) = manual("python")["PyTorch"]
    names = {"matmul": tctune.define(MATMUL)}
    exec(block, names)
    torch.testing.assert_close(names["y"], (names["x"] @ names["w"]).relu())
