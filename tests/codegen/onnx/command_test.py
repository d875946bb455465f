"""The command's files, flags and errors."""

import json
import re

import numpy as np
import onnx
import pytest
from graphs import tctune
from onnx import TensorProto, helper, numpy_helper


def names(tensors):
    return [tensor["name"] for tensor in tensors]


def linear(graph):
    weights = graph.constant(graph.floats(6, 4), "fc.weight")
    bias = graph.constant(np.zeros(6, np.float32), "fc.bias")
    x = graph.input(graph.floats(3, 4), "x")
    graph.case("Gemm", x, weights, bias, transB=1, outputs=["y"], name="/fc/Gemm")


def test_a_layer_reads_as_one_would_write_it(graph):
    linear(graph)
    report = graph.check()
    assert graph.source().splitlines()[1:] == [
        "def net(",
        "  float(3, 4) x,",
        "  # Parameters, each in NAME.npy",
        "  float(6, 4) fc_weight,",
        "  float(6) fc_bias",
        ") -> (",
        "  float(3, 6) y",
        ") {",
        "  # Gemm /fc/Gemm",
        "  y_sum(m, n) +=! x(m, k) * fc_weight(n, k)",
        "  y(m, n) = y_sum(m, n) + fc_bias(n)",
        "}",
    ]
    assert json.loads((graph.out / "names.json").read_text()) == report
    assert [one["onnx_name"] for one in report["parameters"]] == ["fc.weight", "fc.bias"]
    weights = numpy_helper.to_array(graph.initializers[0])
    np.testing.assert_array_equal(np.load(graph.out / "fc_weight.npy"), weights, strict=True)


def test_any_name_is_mapped_to_a_safe_one(graph):
    awkward = [
        "../up",
        "/",
        "a.b",
        "a_b",
        "A_B",
        "7",
        "min",
        "float",
        "exp",
        "i",
        "größe\n}",
        "aux",
    ]
    total = graph.input(graph.floats(3), "input:0")
    for name in [*awkward, "w" * 300, "w" * 301]:
        total = graph.node("Add", total, graph.constant(graph.floats(3), name), name=name)
    graph.case("Exp", total, outputs=["y0"])
    report = graph.check()
    given = names(report["parameters"])
    assert all(re.fullmatch(r"[A-Za-z_]\w{0,130}", name, re.ASCII) for name in given)
    assert len({name.lower() for name in given}) == len(awkward) + 2
    assert given[3] == "a_b" and "aux" not in given
    assert (names(report["inputs"]), names(report["outputs"])) == (["input_0"], ["y0"])
    files = {"model.tc", "names.json", *(f"{name}.npy" for name in given)}
    assert {path.name for path in graph.out.iterdir()} == files


def test_outputs_may_be_inputs_constants_or_repeats(graph):
    x, weights = graph.floats(2, 3), graph.floats(4)
    graph.input(graph.floats(5), "unused")
    graph.input(x, "x")
    y = graph.node("Neg", "x", outputs=["y"])
    for name, expected in ((y, -x), ("x", x), (graph.constant(weights, "w"), weights), (y, -x)):
        graph.output(name, expected)
    graph.case("Identity", y, outputs=["same"], expected=-x)
    graph.case("Shape", "x", outputs=["size"], expected=np.array([2, 3]))
    report = graph.check()
    assert names(report["inputs"]) == ["unused", "x"]
    assert [one["onnx_name"] for one in report["outputs"]] == ["y", "x", "w", "y", "same", "size"]


def test_sizes_are_bound_and_shape_arithmetic_is_folded(graph):
    x = graph.input(graph.floats(2, 3, 8), "x", shape=["batch size", None, 8])
    shape = graph.node("Shape", x)
    rows = graph.node("Mul", *(graph.node("Gather", shape, [axis]) for axis in (0, 1)))
    half = graph.node("Div", graph.node("Slice", shape, [-1], [2**63 - 1]), [2])
    graph.case("Relu", graph.node("Reshape", x, graph.node("Concat", rows, [-1], half, axis=0)))
    assert "add --size batch_size=N,x_1=N" in graph.refusal()
    message = graph.refusal("--size", "batch=2,x_1=3")
    assert "--size batch: the inputs have only 'batch_size' and 'x_1'" in message
    report = graph.check("--size", "batch_size=2,x_1=3")
    assert (report["statements"], report["parameters"]) == (1, [])


@pytest.mark.parametrize("ending", ["npy", "pb"])
def test_an_input_that_sets_a_shape_is_bound(graph, ending):
    shape = np.array([3, 2])
    graph.case("Reshape", graph.floats(6), graph.node("Abs", graph.input(shape, "new.shape")))
    assert "must be a constant; add --bind new.shape=FILE" in graph.refusal()
    path = graph.folder / f"shape.{ending}"

    def save(array):
        if ending == "npy":
            np.save(path, array)
        else:
            onnx.save_tensor(numpy_helper.from_array(array), path)

    save(shape.astype(np.int32))
    assert re.search("int32.*int64|int64.*int32", graph.refusal("--bind", f"new.shape={path}"))
    save(np.array([6]))
    assert "its dimension 0 is 2" in graph.refusal("--bind", f"new.shape={path}")
    assert "no input 'shape'" in graph.refusal("--bind", f"shape={path}")
    save(shape)
    assert names(graph.check("--bind", f"new_shape={path}")["inputs"]) == ["in1"]


def test_everything_unsupported_is_in_one_error(graph):
    x = graph.node("NonZero", graph.floats(3), name="first")
    x = graph.node("NonZero", x)
    x = graph.node("Pad", x, [0, 0], mode="mirror")
    x = graph.node("Relu", x, leak=0.5)
    x = graph.node("Cast", x, to=TensorProto.FLOAT8E5M2)
    x = graph.node("BatchNormalization", x, x, x, x, x, training_mode=1)
    inner = helper.make_graph([helper.make_node("Det", [x], ["d"])], "", [], [])
    x = graph.node("Loop", "", "", x, body=inner)
    graph.case("Relu", x, domain="local")
    graph.case("Add", graph.floats(2), graph.floats(3))
    graph.case("Gather", graph.floats(2), [2])
    message = graph.refusal()
    for line in (
        "NonZero: the operator is not supported (node 'first' and 1 more)",
        "Pad: the attribute mode = mirror is not supported",
        "Relu: the attribute leak is not supported",
        "Cast: in the attribute to, the type float8e5m2 is not supported",
        "BatchNormalization: the attribute training_mode = 1 is not supported",
        "Loop: the operator is not supported",
        "Det: the operator is not supported",
        "local.Relu: the operator is not supported",
        "Add: the shapes [2] and [3] do not broadcast together",
        "Gather: the index 2 is out of range",
    ):
        assert line in message


def test_an_unknown_opset_is_refused(graph):
    graph.opset = 99
    linear(graph)
    assert "opset 99: only opsets 1 to" in graph.refusal()


def test_a_function_that_calls_itself_is_refused(graph):
    body = [helper.make_node("F", ["x"], ["y"], domain="local")]
    graph.functions = [helper.make_function("local", "F", ["x"], ["y"], body, [])]
    graph.case("F", graph.floats(2), domain="local")
    assert "call themselves" in graph.refusal()


OPERATORS = """\
# def Unused is only a comment.
def Smooth(float(R, C) X) -> (Y, Total) {{
  Y(r, c) +=! {gain} * X(r, c + t + 1) where t in -1:{width} - 1, c in 0:C - {width} + 1
  Total +=! Y(r, c)
}}
# Braces between definitions, as in {this}, belong to neither.
def Lookup(float(N) T, int64(L) I) -> (Y) { Y(l) = T(I(l)) }
"""


def test_custom_operators_are_inlined(graph):
    x = graph.floats(5, 3)
    turned = graph.node("Transpose", x)
    smooth, total = graph.node("Smooth", turned, gain=-0.5, width=2, domain="local", outputs=2)
    expected = -0.5 * (x.T[:, 1:] + x.T[:, :-1])
    graph.case("Relu", smooth, expected=np.maximum(expected, 0))
    graph.output(total, expected.sum())
    # The definition clamps into its own input, not into the tensor that this is a part of.
    part = graph.node("Slice", np.arange(9, dtype=np.float32), [2], [5])
    graph.case("Lookup", part, np.array([-1, 7]), domain="local", expected=np.array([2, 4], "f"))
    path = graph.folder / "operators.tc"
    path.write_text(OPERATORS.replace("{gain}", "0.5"))
    assert "local.Smooth: the attribute gain is not used" in graph.refusal("--operators", path)
    path.write_text(OPERATORS.replace("T(I(l))", "T(I(l), l)"))
    assert "operators.tc:7:" in graph.refusal("--operators", path)
    path.write_text(OPERATORS.replace("int64(L)", "int32(L)"))
    assert re.search("local.Lookup: .*int32", graph.refusal("--operators", path))
    path.write_text(OPERATORS.replace("\n", "\r\n"), encoding="utf-16")
    graph.check("--operators", path)


def test_external_data_stays_in_the_folder(graph):
    graph.path = graph.folder / "inner/net.onnx"
    graph.path.parent.mkdir()
    linear(graph)
    graph.save(save_as_external_data=True, location="net.data", size_threshold=0)
    model, data = onnx.load(graph.path, load_external_data=False), graph.path.with_suffix(".data")
    outside = graph.folder / "outside.data"
    outside.write_bytes(data.read_bytes())
    (graph.path.parent / "link").symlink_to(outside)
    (graph.path.parent / "short").write_bytes(data.read_bytes()[:50])
    for location, cause in (
        ("../outside.data", "outside the model's folder"),
        (str(outside), "outside the model's folder"),
        ("link", "outside the model's folder"),
        ("absent", "must be beside the model"),
        ("short", "which has only 50"),
        ("net.data", None),
    ):
        model.graph.initializer[0].external_data[0].value = location
        graph.path.write_bytes(model.SerializeToString())
        assert cause is None or cause in graph.refusal()
    graph.check()


def test_damaged_files_are_named(graph):
    linear(graph)
    whole = graph.save().read_bytes()
    graph.initializers[0].raw_data = b"1234"
    short_tensor = graph.save().read_bytes()
    for contents, cause in (
        (b"", "it is empty"),
        (whole[: len(whole) // 2], "damaged or truncated"),
        (b"PK\3\4", "zip archive"),
        (short_tensor, "'fc.weight': float32[6, 4] needs 96 bytes, and it has 4"),
    ):
        graph.path.write_bytes(contents)
        message = graph.refusal()
        assert "net.onnx: " in message and cause in message


def test_a_second_import_replaces_the_first(graph):
    linear(graph)
    graph.imported()
    (graph.out / "x.npy").write_text("the user's")
    graph.nodes[0].input.pop()
    graph.save()
    graph.imported()
    left = {path.name for path in graph.out.iterdir()}
    assert left == {"model.tc", "names.json", "fc_weight.npy", "x.npy"}


def convolution(graph, groups=1, **attributes):
    weights = graph.floats(64, 64 // groups, 3, 3)
    image = graph.floats(8, 64, 28, 28)
    graph.case("Conv", image, weights, graph.floats(64), group=groups, **attributes)


def heads(graph, order):
    split = graph.node("Reshape", graph.floats(4, 256, 512), [4, 256, 8, 64])
    return graph.node("Transpose", split, perm=order)


CONTRACTIONS = {
    "padded": lambda graph: convolution(graph, pads=[1, 1, 1, 1]),
    "strided": lambda graph: convolution(graph, pads=[1, 1, 1, 1], strides=[2, 2]),
    "grouped": lambda graph: convolution(graph, groups=2, pads=[1, 1, 1, 1]),
    "gemm": lambda graph: graph.case(
        "Gemm", graph.node("Flatten", graph.floats(256, 8, 8, 8)), graph.floats(256, 512), transB=1
    ),
    "scores": lambda graph: graph.case(
        "MatMul", heads(graph, [0, 2, 1, 3]), heads(graph, [0, 2, 3, 1])
    ),
    "mix": lambda graph: graph.case(
        "MatMul", graph.floats(4, 8, 256, 256), heads(graph, [0, 2, 1, 3])
    ),
}


@pytest.mark.parametrize("name", CONTRACTIONS)
def test_contractions_are_tiled(graph, name):
    CONTRACTIONS[name](graph)
    graph.imported()
    words = ["--db", graph.folder / "tctune.db", "--target", "h100", "--dump"]
    assert "shared float32 operand" in tctune("inspect", graph.out / "model.tc", *words).stdout


def test_a_weak_check_names_the_models_own_tensor(graph):
    # The logarithm is NaN whatever its stage is given.
    source = "def Never(float(R, C) X) -> (Y) { Y(r, c) = log(-1 - fabs(X(r, c))) }"
    (graph.folder / "never.tc").write_text(source)
    scores = graph.node("MatMul", graph.floats(4, 8), graph.floats(8, 8))
    graph.case("Relu", graph.node("Never", scores, outputs=["hopeless"], domain="local"))
    graph.imported("--operators", graph.folder / "never.tc")
    words = ["--device", "emulator", "--db", graph.folder / "tctune.db", "--trials", 1]
    words += ["--options", '{"fusion": 0}', "--out", graph.folder / "bundle"]
    warning = "the check of 'hopeless' in stages[1] is weak"
    assert warning in tctune("tune", graph.out / "model.tc", *words).stderr
    assert warning in (graph.folder / "bundle/manifest.json").read_text()
