"""The PyTorch form of each workload against the CPU reference. Needs PyTorch and NumPy."""

import importlib.util
import os
import tempfile
import unittest
from pathlib import Path

from tctune_bench.arguments import ROOT
from tctune_bench.cli import Tctune
from tctune_bench.suite import Case, load_cases

BUILD = Path(os.environ.get("TCTUNE_BUILD", ROOT / "build"))


@unittest.skipUnless(importlib.util.find_spec("torch"), "PyTorch is not installed")
class EquivalentsTest(unittest.TestCase):
    def test_every_workload(self) -> None:
        for case in load_cases(ROOT / "examples", [], "check"):
            with self.subTest(case.name), tempfile.TemporaryDirectory() as folder:
                self.check(case, Path(folder))

    def check(self, case: Case, folder: Path) -> None:
        import numpy
        import torch

        from tctune_bench.equivalents import EQUIVALENTS
        from tctune_bench.torch_values import as_tuple, check_values, random_inputs

        tctune = Tctune(BUILD / "bin/tctune", folder / "db")
        program = tctune.inspect(case)
        inputs = random_inputs(program["inputs"], "cpu")
        files = {tensor["name"]: folder / f"{tensor['name']}.npy" for tensor in program["inputs"]}
        for file, values in zip(files.values(), inputs, strict=True):
            numpy.save(file, (values.float() if values.dtype == torch.bfloat16 else values).numpy())
        tctune.run_reference(case.program, files, folder / "out")
        expected = [
            torch.from_numpy(numpy.load(folder / "out" / f"{tensor['name']}.npy")).to(
                getattr(torch, tensor["dtype"])
            )
            for tensor in program["outputs"]
        ]
        check_values(as_tuple(EQUIVALENTS[case.name](*inputs)), expected)
