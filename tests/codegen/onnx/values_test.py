"""What ONNX's own suites leave out: awkward values, newer opsets, and views of views."""

import itertools

import numpy as np
import pytest
from graphs import tctune
from onnx import TensorProto, helper, numpy_helper

BOTH = ("cpu", "emulator")
ODD = np.array([np.nan, np.inf, -np.inf, 0, -2.5, -0.5, 0.5, 1.5, 2.5, 200, -200], np.float32)


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def both_ways(graph, operator, *arrays, expected, **attributes):
    """On inputs, which the program computes with, and on constants, which the importer folds."""
    graph.case(operator, *arrays, expected=expected, **attributes)
    constants = [graph.node("Constant", value=numpy_helper.from_array(one)) for one in arrays]
    graph.case(operator, *constants, expected=expected, **attributes)


def test_integers_divide_as_in_onnx(graph):
    for dtype in (np.int8, np.int64):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        a = np.array([[7], [-7], [6], [-6], [0], [low + 1], [high]], dtype)
        b = np.array([2, -2, 3, -3, 1, -1, low, high], dtype)
        both_ways(graph, "Div", a, b, expected=(a - np.fmod(a, b)) // b)
        both_ways(graph, "Mod", a, b, expected=np.mod(a, b))
        both_ways(graph, "Mod", a, b, fmod=1, expected=np.fmod(a, b))
    base = np.array([3, -3, -1, -1, 1, 0, 2, -1], np.int64)
    exponent = np.array([39, 39, 1001, 1000, -5, 0, -1, -3], np.int64)
    both_ways(
        graph, "Pow", base, exponent, expected=np.array([3**39, -(3**39), -1, 1, 1, 1, 0, -1])
    )
    both_ways(graph, "ReduceMean", np.array([-7, 0], np.int32), expected=np.array([-3], np.int32))
    graph.check(devices=BOTH)


def test_nan_and_infinity_survive(graph):
    other, wide = ODD[::-1].copy(), ODD.astype(np.float64)
    both_ways(graph, "Max", ODD, other, expected=np.maximum(ODD, other))
    both_ways(graph, "Min", ODD, other, expected=np.minimum(ODD, other))
    both_ways(graph, "Round", ODD, expected=np.round(ODD))
    graph.case("Relu", ODD, expected=np.maximum(ODD, 0))
    graph.case("Sign", ODD, expected=np.sign(ODD))
    graph.case("Clip", ODD, np.float32(-1), np.float32(2), expected=np.clip(ODD, -1, 2))
    graph.case("Clip", ODD, np.float32(3), np.float32(2), expected=np.clip(ODD, 3, 2))
    graph.case("Softplus", ODD, expected=np.logaddexp(ODD, 0))
    graph.case("Sigmoid", ODD, expected=(1 / (1 + np.exp(-wide))).astype(np.float32))
    graph.case("Cast", ODD, to=TensorProto.BOOL, expected=ODD != 0)
    rows = np.array([[1, np.nan, 3], [-np.inf] * 3, [900, 1000, -np.inf], [np.inf, 0, 1]], "f")
    graph.case("ReduceMax", rows, [1], keepdims=0, expected=rows.max(1))
    graph.case("ReduceMin", rows, [1], keepdims=0, expected=rows.min(1))
    graph.case("ArgMax", rows, axis=1, keepdims=0, expected=rows.argmax(1))
    graph.case("ReduceLogSumExp", rows, [1], keepdims=0, expected=np.logaddexp.reduce(rows, 1))
    graph.case("LogSoftmax", rows[2], expected=np.array([-100, 0, -np.inf], np.float32))
    for special in (np.float32(-np.inf), np.float32(np.nan), np.float32(1e-45)):
        graph.case(
            "Where", ODD > 0, ODD, graph.constant(special), expected=np.where(ODD > 0, ODD, special)
        )
    graph.check(devices=BOTH, atol=0)


def test_constants_keep_every_digit(graph):
    for dtype, values in (
        (np.int64, [2**63 - 1, -(2**63), 2**40 + 1, -(2**31), 2**31]),
        (np.uint64, [2**64 - 1, 2**63]),
        (np.uint32, [2**32 - 1]),
        (np.int32, [-(2**31)]),
        (np.float64, [0.1, 1e300, 2.0**53 - 1, 5e-324]),
        (np.float16, [0.1]),
    ):
        for value in values:
            number = graph.constant(dtype(value))
            graph.case("Add", np.zeros(2, dtype), number, expected=np.full(2, value, dtype))
    graph.check(devices=BOTH, rtol=0, atol=0)


def test_doubles_are_computed_as_doubles(graph):
    x = graph.floats(7, dtype=np.float64)
    inner = np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)
    graph.case("Gelu", x, approximate="tanh", expected=0.5 * x * (1 + np.tanh(inner)))
    graph.case("ReduceMean", x, keepdims=0, expected=x.mean())
    graph.check(rtol=1e-13, atol=0)


def test_half_precision_is_summed_in_float(graph):
    a, b = graph.floats(5, 300, dtype=np.float16), graph.floats(300, 4, dtype=np.float16)
    graph.case("MatMul", a, b, expected=(a.astype("d") @ b.astype("d")).astype(np.float16))
    large = np.full((2, 100), 60000, np.float16)
    graph.case("ReduceMean", large, [1], keepdims=0, expected=large[:, 0])
    graph.case("LayerNormalization", a, graph.constant(a[0]), graph.constant(a[1]))
    graph.case("Softmax", a)
    narrow = graph.node("Cast", np.array([1.00390625, 1.01171875], "f"), to=TensorProto.BFLOAT16)
    graph.case("Cast", narrow, to=TensorProto.FLOAT, expected=np.array([1, 1.015625], "f"))
    graph.check(devices=BOTH, rtol=2e-3, atol=2e-3)


def test_gathers_count_from_the_end(graph):
    table = graph.node("Transpose", graph.floats(4, 6))
    for indices in ([-1, 0, -6, 5, 2], [[1, 2], [3, 4]], [-1, -2, -3], [3, 0, 1]):
        graph.case("Gather", table, indices)
        graph.case("Gather", table, np.array(indices, np.int32))
    graph.case("Gather", table, graph.constant(np.int64(-1)), axis=-1)
    graph.check(devices=BOTH)


def test_only_indices_that_depend_on_inputs_get_a_warning(graph):
    table = graph.input(graph.floats(6, 4), "table")
    graph.case("Gather", table, [3, 0, 1, 5])
    graph.case("Gather", table, [-1, 0, -6, 2])
    graph.case("Gather", graph.input(graph.floats(6, 4), "words"), np.array([3, 0, 1]))
    graph.check()
    warnings = tctune("inspect", graph.out / "model.tc").stderr
    assert "'words'" in warnings
    assert "'table'" not in warnings


def test_reductions_over_broadcasts_and_empty_tensors(graph):
    x = graph.input(graph.floats(3, 1))
    wide = graph.node("Expand", x, [3, 5])
    nothing = graph.node("Slice", wide, [2], [2], [1])
    for operator in ("ReduceSum", "ReduceProd", "ReduceMax", "ReduceL2"):
        graph.case(operator, wide, [1])
        graph.case(operator, nothing, [1])
    graph.case("Softmax", wide)
    graph.case("MatMul", wide, graph.node("Transpose", wide))
    graph.case("Concat", nothing, x, nothing, axis=1)
    graph.case("ReduceSum", wide, noop_with_empty_axes=1)
    graph.case("ReduceMax", np.array([[True, False], [False, False]]), [1])
    graph.check(devices=BOTH)


def test_chains_of_views(graph):
    random = graph.random

    def step(name, array):
        axis = int(random.integers(array.ndim))
        kind = random.integers(5)
        if kind == 0:
            order = random.permutation(array.ndim).tolist()
            return graph.node("Transpose", name, perm=order), array.transpose(order)
        if kind == 1 and array.size > 24:
            stride = int(random.choice([-2, -1, 2]))
            ends = [-1, -(2**63)] if stride < 0 else [0, 2**63 - 1]
            result = np.take(array, np.arange(array.shape[axis])[::stride], axis)
            return graph.node("Slice", name, ends[:1], ends[1:], [axis], [stride]), result
        if kind == 2 and array.size < 500:
            repeats = [2 if other == axis else 1 for other in range(array.ndim)]
            return graph.node("Tile", name, repeats), np.tile(array, repeats)
        shape, rest = [], array.size
        for _ in range(random.integers(4)):
            shape.append(int(random.choice([n for n in range(1, 13) if rest % n == 0])))
            rest //= shape[-1]
        return graph.node("Reshape", name, [*shape, -1]), array.reshape(*shape, -1)

    start = np.arange(360, dtype=np.int32).reshape(3, 4, 5, 6)
    first = graph.input(start)
    for _ in range(40):
        name, array = first, start
        for _ in range(random.integers(2, 9)):
            name, array = step(name, array)
        graph.output(name, array)
    graph.check()


def test_an_argmax_finds_a_peak_that_an_fma_would_move(graph):
    shift = graph.node("Mul", 9 * graph.floats(256, 1), graph.floats(256, 1))
    graph.case("ArgMax", graph.node("Add", shift, graph.floats(256, 5)), axis=1)
    graph.check(devices=("emulator",), options='{"fusion": 1}')


def test_windows(graph):
    image = graph.input(graph.floats(2, 4, 7, 8))
    for stride, dilation, pads, ceil in itertools.product(
        (1, 3), (1, 2), ([0, 0, 0, 0], [1, 0, 2, 1]), (0, 1)
    ):
        window = {"strides": [stride, 2], "dilations": [dilation, 1], "pads": pads}
        pool = window | {"kernel_shape": [3, 2], "ceil_mode": ceil}
        graph.case("MaxPool", image, **pool)
        graph.case("AveragePool", image, count_include_pad=int(dilation == 1), **pool)
        groups = 1 + ceil * (3 if stride == 1 else 1)
        weights = graph.constant(graph.floats(4 * dilation, 4 // groups, 3, 2))
        graph.case("Conv", image, weights, graph.floats(4 * dilation), group=groups, **window)
    for padding in ("SAME_UPPER", "SAME_LOWER", "VALID"):
        graph.case("Conv", image, graph.floats(3, 4, 2, 3), auto_pad=padding, strides=[1, 2])
        graph.case(
            "ConvTranspose",
            image,
            graph.floats(4, 3, 3, 3),
            auto_pad=padding,
            strides=[2, 2],
            group=2,
        )
    graph.case("MaxPool", image, kernel_shape=[2, 3], pads=[1, 1, 0, 1], outputs=2)
    graph.case("LpPool", image, kernel_shape=[2, 3], p=3)
    graph.case("GlobalLpPool", image)
    graph.check()


def test_operators_of_newer_opsets(graph):
    graph.opset = 23
    x = graph.input(graph.floats(2, 6, 5))
    graph.case("Split", x, axis=2, num_outputs=3, outputs=3)
    for mode in ("constant", "reflect", "edge", "wrap"):
        graph.case("Pad", x, [2, 1, 3, 0], "", [-1, 1], mode=mode)
    graph.case("Pad", x, [0, -1, 2, 0, 1, -2], np.float32(7))
    graph.case("Gelu", x)
    graph.case("Mish", x)
    graph.case("GroupNormalization", x, graph.floats(6), graph.floats(6), num_groups=3)
    graph.case("RMSNormalization", x, graph.floats(6, 5), axis=1)
    graph.case("LpNormalization", x, p=1)
    graph.case("Einsum", x, graph.floats(5, 3), graph.floats(3, 6), equation="...ij,jk,ki->i...")
    graph.case("Einsum", x, graph.floats(2, 1, 5), equation="bij,bij->bi")
    graph.case("MatMul", graph.floats(6), x)
    graph.case("MatMul", graph.floats(3, 1, 4, 6), x)
    graph.case("Concat", *[x] * 70, axis=0)
    query, key, value = graph.floats(2, 4, 3, 8), graph.floats(2, 2, 5, 8), graph.floats(2, 2, 5, 6)
    graph.case("Attention", query, key, value, is_causal=1)
    graph.case("Attention", query, key, value, graph.floats(3, 5) > -1, scale=0.3)
    graph.case("Attention", query, key, value, graph.floats(3, 10), key, value, outputs=3)
    flat = graph.input(graph.floats(2, 5, 12))
    graph.case("Attention", flat, flat, flat, q_num_heads=3, kv_num_heads=3, softcap=2.0)
    for mode, geometry in itertools.product(
        ("nearest", "linear"), ("half_pixel", "asymmetric", "align_corners")
    ):
        options = {"mode": mode, "coordinate_transformation_mode": geometry}
        graph.case("Resize", query, "", "", [2, 4, 6, 5], **options)
    graph.check()


def test_operators_of_older_opsets(graph):
    graph.opset = 10
    x = graph.input(graph.floats(2, 3, 4, 4))
    graph.case("Softmax", x)
    graph.case("Hardmax", x, axis=2)
    graph.case("Clip", x, min=-0.5)
    graph.case("Pad", x, pads=[0, 0, 1, 0, 0, 0, 0, 2], value=1.5)
    graph.case("Resize", x, graph.constant(np.array([1, 1, 2, 0.6], np.float32)))
    graph.case("Split", x, axis=1, split=[1, 2], outputs=2)
    graph.check()


def test_functions_and_known_branches_are_inlined(graph):
    leak = helper.make_node("LeakyRelu", ["x"], ["leaked"])
    leak.attribute.append(helper.make_attribute_ref("alpha", 1, ref_attr_name="slope"))
    body = [leak, helper.make_node("Clip", ["leaked", "", "top"], ["y"])]
    opsets = [helper.make_opsetid("", graph.opset)]
    default = [helper.make_attribute("slope", 0.5)]
    negate = [helper.make_node("Neg", ["x"], ["y"])]
    graph.functions = [
        helper.make_function("local", "F", ["x", "top"], ["y"], body, opsets, None, default),
        helper.make_function("local", "F", ["x"], ["y"], negate, opsets, overload="other"),
    ]
    x = np.array([-4, 1, 3], np.float32)
    name = graph.input(x)
    graph.case("F", name, domain="local", expected=np.array([-2, 1, 3], "f"))
    graph.case(
        "F", name, np.float32(2), slope=0.25, domain="local", expected=np.array([-1, 1, 2], "f")
    )
    graph.case("F", name, domain="local", overload="other", expected=-x)

    def branch(operator):
        result = helper.make_empty_tensor_value_info("result")
        return helper.make_graph([helper.make_node(operator, [name], ["result"])], "", [], [result])

    is_short = graph.node("Less", graph.node("Size", name), graph.constant(np.int64(5)))
    graph.case(
        "If", is_short, then_branch=branch("Abs"), else_branch=branch("Det"), expected=abs(x)
    )
    graph.check()
