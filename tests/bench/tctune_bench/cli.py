"""Calls the tctune command, and reads its JSON."""

import json
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .suite import Case

Json = dict[str, Any]

_NOTHING_STORED = 3
_SECONDS_TO_STOP = 5


class CommandError(Exception):
    """A program that the benchmark calls has failed."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Tctune:
    """The command, bound to a database, a device and a target."""

    program: Path
    database: Path
    device: str = "auto"
    target: str = ""

    def doctor(self) -> Json:
        return self._call("doctor", "--db", self.database)

    def inspect(self, case: Case) -> Json:
        return self._call("inspect", case.program, "--size", case.size_text)

    def profile(self, bundle: Path) -> Json:
        return self._call("profile", bundle, "--target", self.target, "--device", self.device)

    def run_bundle(self, bundle: Path, inputs: Mapping[str, Path], out: Path) -> None:
        self._run(bundle, inputs, out, "--target", self.target, "--device", self.device)

    def run_reference(self, program: Path, inputs: Mapping[str, Path], out: Path) -> None:
        self._run(program, inputs, out, "--device", "cpu", "--db", self.database)

    def write_default(self, case: Case, out: Path, timeout: float | None = None) -> None:
        self._call("compile", *self._problem(case), "--out", out, timeout=timeout)

    def write_best(
        self,
        case: Case,
        out: Path,
        trials: int,
        seconds: float | None = None,
        timeout: float | None = None,
    ) -> tuple[Json, int]:
        """Tunes until the database holds `trials` of the case. Gives the best and their number."""
        words = [*self._problem(case), "--device", self.device, "--out", out]
        stored = self._stored_trials(case)
        if stored >= trials:
            try:
                return self._call("fetch", *words, timeout=timeout)["result"], stored
            except CommandError as error:
                if error.status != _NOTHING_STORED:
                    raise
                stored = 0  # They were another version's, or none was right.
        words += ["--trials", str(trials - stored)]
        if seconds is not None:
            words += ["--time", f"{max(round(seconds), 1)}s"]
        job = self._call("tune", *words, timeout=timeout)
        return job["best"], stored + job["trials_run"]

    def _stored_trials(self, case: Case) -> int:
        if not self.database.exists():
            return 0
        wanted = (self.inspect(case)["key"], self.target, f"DEVICE_KIND_{self.device.upper()}")
        jobs = self._call("jobs", "--db", self.database, "--limit", "100000")["jobs"]
        return sum(
            job["trials_run"]
            for job in jobs
            if (job["key"], job["request"]["target"], job["request"]["device"]) == wanted
        )

    def _problem(self, case: Case) -> list[str | Path]:
        size = case.size_text
        return [case.program, "--size", size, "--target", self.target, "--db", self.database]

    def _run(self, what: Path, inputs: Mapping[str, Path], out: Path, *flags: str | Path) -> None:
        words = [word for name, file in inputs.items() for word in ("--input", f"{name}={file}")]
        self._call("run", what, *words, "--out", out, *flags)

    def _call(self, command: str, *words: str | Path, timeout: float | None = None) -> Json:
        with subprocess.Popen(
            [self.program, command, *words, "--json"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                output, errors = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                _stop(process)
                raise CommandError(f"tctune {command} ran past the time budget") from None
        if process.returncode != 0:
            reason = " ".join(errors.strip().splitlines()[-2:]) or f"status {process.returncode}"
            raise CommandError(f"tctune {command} failed: {reason}", process.returncode)
        document: Json = json.loads(output)
        return document


def _stop(process: subprocess.Popen[str]) -> None:
    process.terminate()  # A search then stores its trials and stops its children.
    try:
        process.communicate(timeout=_SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        process.kill()
