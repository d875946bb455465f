"""Builds ONNX models node by node, and takes them through the command line."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

BUILD = Path(os.environ.get("TCTUNE_BUILD", Path(__file__).parents[3] / "build"))


def tctune(*words, status=0):
    environment = {name: text for name, text in os.environ.items() if name != "TCTUNE_SERVER"}
    done = subprocess.run(
        [BUILD / "bin/tctune", *map(str, words)],
        capture_output=True,
        text=True,
        errors="replace",
        env=environment,
        check=False,
    )
    assert done.returncode == status, done.stderr
    return done


class Graph:
    """An operand is a name, an array for a new input, or a list for a constant of int64."""

    def __init__(self, folder, opset=21):
        self.folder, self.opset = folder, opset
        self.path, self.out = folder / "net.onnx", folder / "net"
        self.nodes, self.initializers, self.declared, self.functions = [], [], [], []
        self.inputs, self.outputs = {}, []
        self.random = np.random.default_rng(1)

    def floats(self, *shape, dtype=np.float32):
        return self.random.standard_normal(shape).astype(dtype)

    def input(self, array, name=None, shape=None):
        name = name or f"in{len(self.inputs)}"
        self.inputs[name] = array
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.declared.append(helper.make_tensor_value_info(name, code, shape or array.shape))
        return name

    def constant(self, array, name=None):
        name = name or f"constant{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def operand(self, value):
        if isinstance(value, list):
            return self.constant(np.array(value, np.int64))
        return value if isinstance(value, str) else self.input(np.asarray(value))

    def node(self, operator, *operands, outputs=None, **attributes):
        names = outputs or 1
        if isinstance(names, int):
            names = [f"{operator}_{len(self.nodes)}_{number}" for number in range(names)]
        inputs = [self.operand(value) for value in operands]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names if len(names) > 1 else names[0]

    def output(self, names, expected=None):
        """With no `expected`, ONNX Runtime says what is right."""
        self.outputs += [(name, expected) for name in np.atleast_1d(names).tolist()]

    def case(self, operator, *operands, expected=None, **attributes):
        self.output(self.node(operator, *operands, **attributes), expected)

    def save(self, **options):
        outputs = [helper.make_empty_tensor_value_info(name) for name, _ in self.outputs]
        graph = helper.make_graph(self.nodes, "net", self.declared, outputs, self.initializers)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("local", 1)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=10, functions=self.functions
        )
        onnx.save(model, self.path, **options)
        return self.path

    def imported(self, *flags):
        if not self.path.exists():
            self.save()
        done = tctune("import-onnx", self.path, "--out", self.out, "--json", *flags)
        return json.loads(done.stdout)

    def refusal(self, *flags):
        if not self.path.exists():
            self.save()
        done = tctune("import-onnx", self.path, "--out", self.out, *flags, status=2)
        assert not self.out.exists()
        return done.stderr

    def expectations(self):
        asked = [name for name, expected in self.outputs if expected is None]
        answers = {}
        if asked:
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.intra_op_num_threads = 1
            options.log_severity_level = 3
            session = onnxruntime.InferenceSession(self.path, options)
            answers = dict(zip(asked, session.run(asked, self.inputs), strict=True))
        return [answers[name] if given is None else given for name, given in self.outputs]

    def check(self, *flags, devices=("cpu",), rtol=1e-4, atol=1e-5, options=None):
        report = self.imported(*flags)
        expectations = self.expectations()
        words = ["--db", self.folder / "tctune.db", "--out", self.folder / "results"]
        (self.folder / "data").mkdir(exist_ok=True)
        for tensor in report["inputs"]:
            np.save(self.folder / "data" / tensor["name"], self.inputs[tensor["onnx_name"]])
        words += ["--inputs", self.folder / "data"] if report["inputs"] else []
        words += ["--inputs", self.out] if report["parameters"] else []
        words += ["--options", options] if options else []
        for device in devices:
            tctune("run", self.out / "model.tc", "--device", device, *words)
            for tensor, expected in zip(report["outputs"], expectations, strict=True):
                found = np.load(self.folder / "results" / f"{tensor['name']}.npy")
                label = f"{tensor['onnx_name']} on {device}"
                if found.dtype.kind == "f":
                    np.testing.assert_allclose(
                        found, expected, rtol, atol, err_msg=label, strict=True
                    )
                else:
                    np.testing.assert_array_equal(found, expected, label, strict=True)
        return report

    def source(self):
        return (self.out / "model.tc").read_text()
