"""The benchmark with no GPU: one row of estimates and counts for each case."""

from dataclasses import dataclass, field
from pathlib import Path

from .bundle import Bundle
from .cli import CommandError, Json, Tctune
from .disassembly import disassemble
from .figures import Figures, Scale, gather_figures
from .judge import Check, judge, verdict
from .peers import Peer, find_peer
from .roofline import roofline_microseconds
from .suite import Case


@dataclass
class EstimatedRow:
    case: Case
    target: str
    verdict: str = "failed"
    error: str = ""
    trials: int = 0
    default_over_best: float | None = None
    coverage: str = "not checked"
    options: Json = field(default_factory=dict)
    figures: Figures | None = None
    checks: list[Check] = field(default_factory=list)
    peer: Peer | None = None


@dataclass(frozen=True)
class Estimator:
    tctune: Tctune
    target: Json
    trials: int
    nvdisasm: Path | None
    with_peers: bool
    bundles: Path

    def row(self, case: Case) -> EstimatedRow:
        """A failure becomes the row's `error`, so that the other rows still run."""
        row = EstimatedRow(case, self.target["name"])
        folder = self.bundles / row.target / case.folder_name
        try:
            program = self.tctune.inspect(case)
            roofline = roofline_microseconds(case, program, self.target)
            scale = Scale(case, program, self.target, roofline, self.nvdisasm)
            bundle = self._make_bundle(row, folder / "tctune")
            kernels = disassemble(self.nvdisasm, bundle.cubin) if self.nvdisasm else None
            row.figures = gather_figures(scale, bundle, self.tctune.profile(bundle.folder), kernels)
        except CommandError as error:
            row.error = str(error)
            return row
        row.options = bundle.manifest["options"]
        row.checks = judge(case, row.figures)
        row.verdict = verdict(row.checks)
        if self.with_peers:
            row.peer = find_peer(self.tctune, scale, folder)
        return row

    def _make_bundle(self, row: EstimatedRow, folder: Path) -> Bundle:
        if self.trials == 0:
            self.tctune.write_default(row.case, folder)
        else:
            best, row.trials = self.tctune.write_best(row.case, folder, self.trials)
            row.default_over_best = best["gain"] or None
            row.coverage = best["check"]["coverage"].removeprefix("COVERAGE_").lower()
        return Bundle.read(folder)
