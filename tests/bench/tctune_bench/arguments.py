"""The benchmark's flags."""

import argparse
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


@dataclass(frozen=True)
class Arguments:
    workloads: list[str]
    targets: list[str]
    trials: int
    sizes: str
    device: str
    peers: bool
    budget: int
    out: Path
    db: Path | None
    tctune: Path


def parse_arguments() -> Arguments:
    parser = argparse.ArgumentParser(
        prog="tests/bench/run.sh",
        description="Tunes the workloads and sets them beside their targets and peers.",
    )
    add = parser.add_argument
    add("--workloads", type=_names, default=[], help="workloads or classes, with commas (all)")
    add("--targets", type=_names, default=[], help="GPUs, with commas (this machine's, or a100)")
    add("--trials", type=_count, default=60, help="for each row; 0 is the default mapping (60)")
    add("--sizes", choices=("headline", "all", "check"), default="headline", help="(headline)")
    add("--device", choices=("auto", "cuda", "emulator"), default="auto", help="(auto)")
    add("--no-peers", dest="peers", action="store_false", help="leave out Triton or torch.compile")
    add("--budget", type=_count, default=480, help="seconds in all on a GPU; 0 is no limit (480)")
    add("--out", type=Path, default=ROOT / "build/bench", help="results and bundles (build/bench)")
    add("--db", type=Path, help="a database to keep and resume from (a temporary one)")
    add("--tctune", type=Path, default=_find_tctune(), help="the program (TCTUNE_BIN, or built)")
    parsed = parser.parse_args()
    if parsed.tctune is None or shutil.which(parsed.tctune.absolute()) is None:
        parser.error(f"there is no program {parsed.tctune or 'tctune'}; build it or give --tctune")
    parsed.tctune = parsed.tctune.absolute()
    return Arguments(**vars(parsed))


def _find_tctune() -> str | None:
    folders = [str(ROOT / "bin"), str(ROOT / "build/bin"), *os.get_exec_path()]
    return os.environ.get("TCTUNE_BIN") or shutil.which("tctune", path=os.pathsep.join(folders))


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(text.replace(",", " ").split()))


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of 0 or more")
    return int(text)
