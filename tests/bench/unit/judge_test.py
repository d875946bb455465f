"""Each class's target is met at its limit, and missed just past it."""

import unittest
from dataclasses import replace
from typing import Any

from tctune_bench.arguments import ROOT
from tctune_bench.figures import Figures, Launch
from tctune_bench.judge import judge, verdict
from tctune_bench.main_loop import MainLoop
from tctune_bench.roofline import roofline_microseconds
from tctune_bench.suite import load_cases

LAUNCH = Launch("k", 1000, 100, 80, 32, 0, "", uses_tensor_cores=False)
GOOD = Figures(100, 80, 100, [LAUNCH], ["tiled"], 1.1, {"X": 1.05}, 4, 4, None)


def outcome(name: str, size: int = 0, **changes: Any) -> str:
    case = load_cases(ROOT / "examples", [name], "all")[size]
    return verdict(judge(case, replace(GOOD, **changes)))


def loop(arithmetic: int, is_weighted: bool = True) -> MainLoop:
    return MainLoop(arithmetic, 1000, "step", is_weighted, {})


class JudgeTest(unittest.TestCase):
    def test_each_shortfall_of_a_stream_is_a_miss(self) -> None:
        self.assertEqual(outcome("softmax"), "meets")
        shortfalls: dict[str, Any] = {
            "time_us": 100.1,
            "traffic": {"X": 1, "Y": 1.051},
            "wide_loads": 3,
            "wavefront_ratio": 1.101,
            "launches": [LAUNCH, LAUNCH],
        }
        for field, value in shortfalls.items():
            with self.subTest(field):
                self.assertEqual(outcome("softmax", **{field: value}), "misses")
        self.assertEqual(outcome("softmax", launches=[replace(LAUNCH, spill_bytes=4)]), "misses")

    def test_windows_and_gathers(self) -> None:
        self.assertEqual(outcome("stencil", traffic={"X": 1.6}, roofline_us=60), "meets")
        self.assertEqual(outcome("stencil", traffic={"X": 1.61}), "misses")
        self.assertEqual(outcome("stencil", roofline_us=59), "misses")
        self.assertEqual(outcome("embedding_bag", traffic={"X": 1.1}, roofline_us=1), "meets")
        self.assertEqual(outcome("embedding_bag", traffic={"X": 1.11}), "misses")

    def test_main_loops(self) -> None:
        least = {"matmul": 910, "conv2d": 800, "min_plus": 870}
        least |= {"matmul_half": 500, "linear_relu": 400}
        for name, arithmetic in least.items():
            with self.subTest(name):
                self.assertEqual(outcome(name, main_loop=loop(arithmetic)), "meets")
                self.assertEqual(outcome(name, main_loop=loop(arithmetic - 1)), "misses")

    def test_a_figure_that_could_not_be_had_is_no_pass(self) -> None:
        self.assertEqual(outcome("matmul"), "unknown")
        self.assertEqual(outcome("matmul", main_loop=loop(990, is_weighted=False)), "unknown")
        self.assertEqual(outcome("matmul", wavefront_ratio=2), "misses")

    def test_small_programs_are_allowed_their_launches(self) -> None:
        self.assertEqual(outcome("three_layers", roofline_us=1, time_us=6), "meets")
        self.assertEqual(outcome("three_layers", roofline_us=1, time_us=6.1), "misses")

    def test_attention_is_judged_by_launch(self) -> None:
        product = replace(LAUNCH, uses_tensor_cores=True)
        slow = replace(LAUNCH, time_us=161)
        self.assertEqual(outcome("attention", launches=[product, LAUNCH, product]), "meets")
        self.assertEqual(outcome("attention", launches=[product, LAUNCH, LAUNCH]), "misses")
        self.assertEqual(outcome("attention", launches=[product, slow, product]), "misses")

    def test_other_sizes_keep_their_tiles_and_fill_the_gpu(self) -> None:
        self.assertEqual(outcome("matmul", 1, launches=[replace(LAUNCH, blocks=80)]), "meets")
        self.assertEqual(outcome("matmul", 1, launches=[replace(LAUNCH, blocks=79)]), "misses")
        self.assertEqual(outcome("matmul", 1, schedules=["general"]), "misses")
        self.assertEqual(outcome("matmul_half", 1), "misses")

    def test_the_roofline_takes_the_rate_of_the_type(self) -> None:
        target = {"float32_lanes": 5, "tensor_lanes": 50, "multiprocessors": 10, "clock_mhz": 10}
        target["memory_gigabytes_per_second"] = 1
        for name, dtype, size, expected in (
            ("matmul", "float32", 1000, 100),
            ("matmul_half", "float16", 1000, 10),
            ("bias_gelu", "float16", 1000, 100),
            ("matmul", "float32", 200_000, 200),
        ):
            (case,) = load_cases(ROOT / "examples", [name], "headline")
            program = {"inputs": [{"dtype": dtype}], "flops": "100000", "min_bytes": str(size)}
            self.assertEqual(roofline_microseconds(case, program, target), expected)
