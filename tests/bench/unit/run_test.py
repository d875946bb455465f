"""The benchmark against the built program, and its launcher on the stand-in driver."""

import ctypes
import json
import os
import struct
import subprocess
import sys
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

from tctune_bench.arguments import ROOT
from tctune_bench.bundle import Bundle, tensor_bytes
from tctune_bench.cli import Tctune
from tctune_bench.launcher import Driver, Launcher
from tctune_bench.suite import load_cases

BUILD = Path(os.environ.get("TCTUNE_BUILD", ROOT / "build"))


class RunTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.tctune = Tctune(BUILD / "bin/tctune", self.folder / "db", "emulator", "h100")

    def benchmark(self, *flags: str) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", "tctune_bench", "--device=emulator", "--sizes=check"]
        places = [f"--tctune={self.tctune.program}", f"--db={self.tctune.database}"]
        words = [*command, *places, f"--out={self.folder}", *flags]
        return subprocess.run(words, capture_output=True, text=True, check=False)

    def test_a_second_run_adds_only_the_missing_trials(self) -> None:
        for asked, stored in ((1, 1), (2, 2), (1, 2)):
            done = self.benchmark("--workloads=axpy", f"--trials={asked}")
            self.assertEqual(done.returncode, 0, done.stderr)
            (row,) = json.loads((self.folder / "results.json").read_text())["rows"]
            self.assertEqual((row["trials"], row["coverage"]), (stored, "full"))
        self.assertIn("| axpy (stream) | N=1031 |", done.stdout)
        self.assertEqual(done.stdout, (self.folder / "results.md").read_text())

    def test_an_unknown_name_is_refused(self) -> None:
        for flag in ("--workloads=nothing", "--targets=nothing"):
            done = self.benchmark(flag)
            self.assertEqual(done.returncode, 2)
            self.assertIn("'nothing'", done.stderr)

    def test_the_launcher_runs_a_bundle_on_its_callers_memory_and_stream(self) -> None:
        (case,) = load_cases(ROOT / "examples", ["column_sum"], "check")
        rows, columns = 4096, 4
        self.tctune.write_default(replace(case, sizes={"R": rows, "C": columns}), self.folder / "b")
        bundle = Bundle.read(self.folder / "b")
        os.environ |= {"TCTUNE_STAND_IN_GPU": "h100", "CUDA_VISIBLE_DEVICES": "0"}
        driver = Driver(str(BUILD / "stand-in/libcuda.so.1"))
        memory = {}
        for tensor in bundle.tensors("input", "output", "scratch"):
            address = memory[tensor["name"]] = ctypes.c_uint64()
            size = ctypes.c_size_t(tensor_bytes(tensor))
            driver.call("cuMemAlloc_v2", ctypes.byref(address), size)
        values = struct.pack("4f", 1, 2, 3, 4) * rows
        driver.call("cuMemcpyHtoD_v2", memory["X"], values, ctypes.c_size_t(len(values)))
        driver.call("cuCtxSynchronize")  # The new stream would not wait for the copy.
        stream = ctypes.c_void_p()
        driver.call("cuStreamCreate", ctypes.byref(stream), 1)

        addresses = {name: address.value for name, address in memory.items()}
        Launcher(driver, bundle, addresses).launch(stream.value or 0)

        driver.call("cuStreamSynchronize", stream)
        sums = (ctypes.c_float * columns)()
        driver.call("cuMemcpyDtoH_v2", sums, memory["Sum"], ctypes.c_size_t(ctypes.sizeof(sums)))
        self.assertEqual(list(sums), [rows, 2 * rows, 3 * rows, 4 * rows])
        with self.assertRaisesRegex(ValueError, "X is not aligned"):
            Launcher(driver, bundle, addresses | {"X": addresses["X"] + 1})
