"""Chooses between estimating and measuring, and writes the results as rows finish."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from . import estimated_report, measured_report
from .arguments import ROOT, Arguments, parse_arguments
from .cli import CommandError, Json, Tctune
from .disassembly import find_nvdisasm
from .estimated import Estimator
from .measured import Measurer, most_telling_first
from .output import Output
from .suite import Case, load_cases


def main() -> int:
    arguments = parse_arguments()
    try:
        with tempfile.TemporaryDirectory(prefix="tctune-bench-") as folder:
            return run(arguments, arguments.db or Path(folder) / "tctune.db")
    except (CommandError, OSError, ValueError) as error:
        print(f"benchmark: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError) else 1
    except KeyboardInterrupt:
        print(f"benchmark: stopped; finished rows are in {arguments.out}", file=sys.stderr)
        return 130


def run(arguments: Arguments, database: Path) -> int:
    """Gives 1 if a row failed. A row that only misses its target is a result."""
    cases = load_cases(ROOT / "examples", arguments.workloads, arguments.sizes)
    tctune = Tctune(arguments.tctune, database)
    machine = tctune.doctor()
    gpu = _gpu_to_use(arguments, machine)
    versions = machine["versions"]
    settings = {
        "tctune": versions["tctune"],
        "NVRTC": versions["nvrtc"],
        "trials": arguments.trials,
    }
    if gpu:
        settings |= {"GPU": gpu["target"]["model"], "driver": gpu["driver_version"]}
        tctune = replace(tctune, device="cuda", target=gpu["target"]["name"])
        return _measure(arguments, tctune, cases, _output(arguments, settings))
    targets = [_find_target(machine, name) for name in arguments.targets or ["a100"]]
    tctune = replace(tctune, device="emulator")
    return _estimate(arguments, tctune, targets, cases, _output(arguments, settings))


def _output(arguments: Arguments, settings: Json) -> Output:
    arguments.out.mkdir(parents=True, exist_ok=True)
    return Output(arguments.out, settings)


def _gpu_to_use(arguments: Arguments, machine: Json) -> Json | None:
    gpu: Json | None = machine.get("gpu")
    fits = gpu is not None and arguments.targets in ([], [gpu["target"]["name"]])
    if arguments.device == "cuda" and not fits:
        reason = "--targets names another one" if gpu else machine["gpu_error"]
        raise ValueError(f"cannot measure on this machine's GPU: {reason}")
    return gpu if fits and arguments.device != "emulator" else None


def _find_target(machine: Json, name: str) -> Json:
    targets: dict[str, Json] = {target["name"]: target for target in machine["targets"]}
    if name not in targets:
        raise ValueError(f"no target is named '{name}'; try {', '.join(targets)}")
    return targets[name]


def _progress(target: str, case: Case, text: str) -> None:
    print(f"{target} {case.name} {case.size_text}: {text}", file=sys.stderr, flush=True)


def _estimate(
    arguments: Arguments, tctune: Tctune, targets: list[Json], cases: list[Case], output: Output
) -> int:
    rows = []
    for target in targets:
        estimator = Estimator(
            replace(tctune, target=target["name"]),
            target,
            arguments.trials,
            find_nvdisasm(),
            arguments.peers,
            output.folder / "bundles",
        )
        for case in cases:
            rows.append(estimator.row(case))
            _progress(target["name"], case, estimated_report.describe(rows[-1]))
            text = output.write(rows, estimated_report.render(rows))
    print(text, end="")
    return int(any(row.error for row in rows))


def _measure(arguments: Arguments, tctune: Tctune, cases: list[Case], output: Output) -> int:
    rows = []
    bundles = output.folder / "bundles"
    with Measurer(tctune, arguments.trials, arguments.budget, arguments.peers, bundles) as measurer:
        output.settings["PyTorch"] = measurer.torch_version()
        for case in most_telling_first(cases):
            rows.append(measurer.row(case))
            _progress(tctune.target, case, measured_report.describe(rows[-1]))
            text = output.write(rows, measured_report.render(rows))
    print(text, end="")
    return int(any(row.has_failed for row in rows))


if __name__ == "__main__":
    sys.exit(main())
