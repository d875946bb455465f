"""Gradients through the command line, the package and PyTorch's autograd."""

import os
import subprocess

import numpy
import pytest

import tctune
from support import AXPY, MATMUL, MOMENTS, ROOT, integers, run_command, run_script

torch = pytest.importorskip("torch")
functional = torch.nn.functional

STRIDED = """
def strided(float(N, C, H, W) X, float(F, C, 3, 3) Filter) -> (Y) {
  Y(n, f, h, w) +=! (y >= 0 && y < H && x >= 0 && x < W ? X(n, c, y, x) : 0.0) * Filter(f, c, i, j)
    where h in 0:(H + 1) / 2, w in 0:(W + 1) / 2, i in 0:3, j in 0:3,
          y = 2 * h + i - 1, x = 2 * w + j - 1
}"""

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*relies on its guard")


def example(name):
    return (ROOT / f"examples/{name}.tc").read_text()


def attention(q, k, v):
    return functional.scaled_dot_product_attention(q, k, v)


def random(*shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator).to(dtype).requires_grad_()


def command(*arguments, text=None):
    words = [os.environ["TCTUNE_BIN"], *map(str, arguments)]
    return subprocess.run(words, input=text, capture_output=True, text=True, check=False)


PEERS = {
    "matmul": (MATMUL, torch.matmul, [(5, 7), (7, 3)]),
    "softmax": (example("softmax"), lambda x: x.softmax(1), [(4, 9)]),
    "layer_norm": (
        example("layer_norm"),
        lambda x, gain, bias: functional.layer_norm(x, gain.shape, gain, bias),
        [(4, 9), (9,), (9,)],
    ),
    "conv2d": (
        example("conv2d"),
        lambda x, w: functional.conv2d(x, w, padding=1),
        [(2, 3, 6, 5), (4, 3, 3, 3)],
    ),
    "strided": (
        STRIDED,
        lambda x, w: functional.conv2d(x, w, stride=2, padding=1),
        [(2, 3, 6, 7), (4, 3, 3, 3)],
    ),
    "attention": (
        example("attention").replace("half", "float"),
        attention,
        [(2, 3, 8), (2, 5, 8), (2, 5, 8)],
    ),
}


@pytest.mark.parametrize("name", PEERS)
def test_autograd_agrees_with_pytorch(name):
    source, peer, shapes = PEERS[name]
    inputs = [random(*shape) * (1 + position) for position, shape in enumerate(shapes)]
    ours, theirs = tctune.define(source)(*inputs), peer(*inputs)
    weights = random(*theirs.shape).detach().flip(0)
    expected = torch.autograd.grad(theirs, inputs, weights)
    torch.testing.assert_close(
        torch.autograd.grad(ours, inputs, weights), expected, rtol=1e-4, atol=1e-4
    )


def test_a_gradient_in_half_precision_runs_as_a_kernel():
    inputs = [random(2, rows, 8, dtype=torch.float16) for rows in (3, 5, 5)]
    inputs[2] = inputs[2].flip(1)
    wide = [each.double() for each in inputs]
    weights = random(2, 3, 8, dtype=torch.float16).detach().flip(2)
    ours = tctune.define(example("attention"), backend="emulator")(*inputs)
    torch.testing.assert_close(
        torch.autograd.grad(ours, inputs, weights),
        torch.autograd.grad(attention(*wide), inputs, weights.double()),
        rtol=1e-2,
        atol=4e-3,
    )


@pytest.mark.parametrize("numerics", ["strict", "fast"])
def test_a_maximum_has_a_winner_wherever_a_kernel_could_contract(numerics):
    """The product is hoisted out of the reduction's loop, but is next to its sum elsewhere."""
    program = tctune.define(
        """def f(float(R, K) C, float(R) A, float(R) B) -> (Y, Z) {
          Y(r) max=! C(r, k) + A(r) * B(r)
          T(r) = A(r) * A(r)
          Z(r) min=! C(r, k) - T(r)
        }""",
        backend="emulator",
        numerics=numerics,
    )
    c = random(64, 12)
    y, z = program(c, random(64).detach(), random(65).detach()[1:])
    expected = torch.autograd.grad((c.amax(1) + 2 * c.amin(1)).sum(), c)
    torch.testing.assert_close(torch.autograd.grad((y + 2 * z).sum(), c), expected)


def test_a_term_reaches_the_maximum_that_it_won(fresh):
    program = tctune.define(
        """def f(float(R, K) C, float(R) A, float(R) B) -> (Wins) {
          S(r, k) = A(r) * B(r) + C(r, k)
          Top(r) max=! S(r, k)
          Wins(r, k) = S(r, k) >= Top(r)
        }"""
    )
    c, (a, b) = random(256, 5).detach(), random(2, 256).detach()
    kernel = program.tune(c, a, b, options={"fusion": 1}, trials=1, progress=False).kernel
    assert torch.equal(kernel(c, a, b, backend="emulator"), c == c.amax(1, keepdim=True))


def test_only_what_is_needed_is_differentiated():
    scaled = tctune.define("""
    def scaled(float(N) X, float(N) W) -> (Sign, Y) {
      Sign(i) = X(i) > 0
      Y(i) = X(i) * lgamma(W(i))
    }""")
    x, w = random(4), torch.arange(3.0, 7.0)
    scaled(x, w)[1].sum().backward()
    torch.testing.assert_close(x.grad, w.lgamma())
    with pytest.raises(tctune.InputError, match="4:21: error: cannot differentiate 'lgamma'"):
        scaled(x, w.requires_grad_())[1].sum().backward()


def test_unused_outputs_scalars_and_second_derivatives():
    x, alpha = random(3, 5), torch.tensor(2.0, requires_grad=True)
    (slope,) = torch.autograd.grad(tctune.define(MOMENTS)(x)[1].sum(), x, create_graph=True)
    (expected,) = torch.autograd.grad(x.var(1, correction=0).sum(), x, create_graph=True)
    torch.testing.assert_close(slope, expected)
    torch.testing.assert_close(*(torch.autograd.grad(g.pow(2).sum(), x) for g in (slope, expected)))
    tctune.define(AXPY)(alpha, x[0].detach(), x[1].detach()).sum().backward()
    torch.testing.assert_close(alpha.grad, x[0].sum())


def test_autograd_gives_the_sizes_where_a_range_needs_them():
    capped = tctune.define(
        "def capped(float(N) X, float(M) W) -> (Y) { Y(i) = X(min(i, 2)) * W(i) }"
    )
    with pytest.raises(tctune.InputError, match="give the sizes"):
        capped.grad()
    x = random(4)
    capped(x, torch.ones(5)).sum().backward()
    assert x.grad.tolist() == [1, 1, 3, 0]


def test_compiled_training_works_from_the_compilers_cache_too(tmp_path):
    script = f"""
    import torch, tctune
    from torch._dynamo.utils import counters
    matmul = tctune.define({MATMUL!r})
    step = torch.compile(lambda x, w: matmul(x, w), fullgraph=True)
    w = torch.ones(3, 2, requires_grad=True)
    step(torch.arange(6.0).reshape(2, 3), w).sum().backward()
    print(w.grad[:, 0].tolist(), counters["aot_autograd"]["autograd_cache_hit"])
    """
    for hits in (0, 1):
        assert (
            run_script(script, TORCHINDUCTOR_CACHE_DIR=str(tmp_path)) == f"[3.0, 5.0, 7.0] {hits}"
        )


def test_a_pair_gives_what_recomputing_does():
    norm = tctune.define(example("layer_norm"))
    values = {"X": integers(4, 6), "Gain": integers(6), "Bias": integers(6)}
    expected = norm.grad(["Gain", "X"])(**values, d_Y=integers(6, 4).T)
    forward, backward = norm.grad_pair(["Gain", "X"])
    assert (forward.outputs, backward.outputs) == (("Y", "Mean", "Variance"), ("d_X", "d_Gain"))
    _, mean, variance = forward(**values)
    arguments = (*values.values(), mean, variance, integers(6, 4).T)
    for actual, wanted in zip(backward(*arguments), expected, strict=True):
        numpy.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-5)
    sizes = {"R": 4, "C": 6}
    saving, recomputing = (
        backward.inspect(sizes=sizes),
        norm.grad(["X", "Gain"]).inspect(sizes=sizes),
    )
    assert saving.flops < recomputing.flops
    assert saving.input_bytes == recomputing.input_bytes + 2 * 4 * 4
    assert saving.input_bytes < saving.peak_bytes <= saving.total_bytes


@pytest.mark.parametrize(
    ("source", "shapes"),
    [
        (MATMUL, [(256, 128), (128, 192)]),
        (example("conv2d"), [(8, 32, 16, 16), (64, 32, 3, 3)]),
        (example("conv2d_half"), [(8, 18, 18, 32), (64, 3, 3, 32)]),
        (STRIDED, [(8, 32, 16, 16), (64, 32, 3, 3)]),
    ],
    ids=["matmul", "padded", "half", "strided"],
)
def test_contractions_get_the_tiled_schedule(source, shapes, fresh):
    program = tctune.define(source)
    dtype = getattr(torch, program.inputs[0].dtype)
    inputs = [torch.empty(shape, dtype=dtype, device="meta") for shape in shapes]
    for parameter in program.inputs:
        kernel = program.grad(parameter.name).kernel(*inputs, program(*inputs), target="h100")
        wanted = "TILED" if dtype == torch.float32 else "TENSOR_CORES"
        assert kernel.manifest["options"]["schedule"] == f"SCHEDULE_{wanted}", parameter.name


def test_a_tuned_gradient_runs_with_no_service_and_serves_autograd(tmp_path, fresh):
    matmul = tctune.define(MATMUL)
    a, b, d_c = integers(8, 16), integers(16, 4), integers(8, 4)
    matmul.grad().tune(a, b, d_c, trials=1, progress=False).save(tmp_path / "bundle")
    types = tuple(("float32", each.shape) for each in (a, b))
    assert matmul._backward_for(("A", "B"), types).kernel(a, b, d_c).origin == "stored"
    script = f"""
    import sys, numpy, tctune
    a, b, d_c = (numpy.array(each, "float32") for each in {[x.tolist() for x in (a, b, d_c)]})
    d_a, d_b = tctune.load({str(tmp_path / "bundle")!r})(a, b, d_c, backend="cuda")
    print((d_a == d_c @ b.T).all(), (d_b == a.T @ d_c).all(), "grpc" in sys.modules)
    """
    assert run_script(script, TCTUNE_BIN="", PATH="") == "True True False"


def test_the_command(tmp_path):
    path, out = ROOT / "examples/layer_norm.tc", tmp_path / "pair.tc"
    assert command("grad", path).stdout == tctune.define(path).grad().source
    answer = run_command("grad", path, "--wrt", "Bias, X", "--save", "--out", out)
    assert answer["source"] == out.read_text()
    assert (answer["forward_name"], answer["saved"]) == ("layer_norm_forward", ["Mean", "Variance"])
    assert [each["gradient"] for each in answer["input_gradients"]] == ["d_X", "d_Bias"]
    shown = command("inspect", out, "--def", answer["name"], "--size", "R=4,C=8").stdout
    assert ["memory", "of", "inputs", "352", "B"] in [line.split() for line in shown.splitlines()]

    for flags, cause in [
        (["--wrt", "x"], "did you mean 'X'?"),
        (["--wrt", ","], "--wrt takes the names"),
        (["--size", "R=4"], "missing a value for the size 'C'"),
    ]:
        refused = command("grad", path, *flags)
        assert (refused.returncode, refused.stdout) == (2, "")
        assert cause in refused.stderr
    assert "would replace the program" in command("grad", out, "--out", out).stderr
    assert out.read_text() == answer["source"]
