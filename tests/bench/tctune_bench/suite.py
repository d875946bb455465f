"""The workloads, and the sizes at which they are run."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Sizes = Mapping[str, int]


@dataclass(frozen=True)
class Case:
    """One workload at one size."""

    name: str
    kind: str  # the class in suite.json
    most_launches: int
    program: Path
    sizes: Sizes
    is_headline: bool

    @property
    def size_text(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.sizes.items())

    @property
    def folder_name(self) -> str:
        return "-".join([self.name, *map(str, self.sizes.values())])


def load_cases(examples: Path, wanted: Sequence[str], sizes: str) -> list[Case]:
    """`wanted` holds names of workloads or classes; `sizes` is headline, all or check."""
    suite = json.loads((examples / "suite.json").read_text())
    known = sorted({entry[field] for entry in suite for field in ("name", "class")})
    for word in wanted:
        if word not in known:
            raise ValueError(f"no workload or class is named '{word}'; try {', '.join(known)}")
    cases = []
    for entry in suite:
        name, kind, bench = entry["name"], entry["class"], entry["bench"]
        if wanted and name not in wanted and kind not in wanted:
            continue
        for row in {"headline": bench[:1], "all": bench, "check": [entry["check"]]}[sizes]:
            program = examples / f"{name}.tc"
            cases.append(
                Case(name, kind, entry["launches"], program, row["sizes"], row == bench[0])
            )
    return cases
