"""Writes the Markdown and JSON files, whole, after every row."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .cli import Json


@dataclasses.dataclass(frozen=True)
class Output:
    folder: Path
    settings: Json

    def write(self, rows: Sequence[Any], lines: list[str]) -> str:
        """`rows` are dataclasses. Returns the Markdown."""
        settings = ", ".join(f"{name} {value}" for name, value in self.settings.items())
        text = "\n".join(["# tctune benchmark", "", f"Run with {settings}.", "", *lines, ""])
        document = {"settings": self.settings, "rows": [dataclasses.asdict(row) for row in rows]}
        self._replace("results.json", json.dumps(document, indent=1, default=str) + "\n")
        self._replace("results.md", text)
        return text

    def _replace(self, name: str, text: str) -> None:
        """A run that is killed never leaves half a file."""
        partial = self.folder / f".{name}"
        partial.write_text(text, encoding="utf-8")
        partial.replace(self.folder / name)
