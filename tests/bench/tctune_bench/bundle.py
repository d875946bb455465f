"""A bundle's folder and manifest."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

from .cli import Json

_NAMED_BYTES = {"bool": 1}


def element_bytes(dtype: str) -> int:
    return _NAMED_BYTES.get(dtype) or int("".join(filter(str.isdigit, dtype))) // 8


def tensor_bytes(tensor: Json) -> int:
    elements: int = math.prod(tensor["shape"])
    return elements * element_bytes(tensor["dtype"])


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Json

    @classmethod
    def read(cls, folder: Path) -> "Bundle":
        return cls(folder, json.loads((folder / "manifest.json").read_text()))

    @classmethod
    def write(cls, folder: Path, manifest: Json, ptx: str) -> "Bundle":
        """Writes a bundle that has only PTX."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "manifest.json").write_text(json.dumps(manifest, indent=2))
        (folder / "kernel.ptx").write_text(ptx)
        return cls(folder, manifest)

    @property
    def ptx(self) -> str:
        return (self.folder / "kernel.ptx").read_text()

    @property
    def cubin(self) -> Path:
        return self.folder / "kernel.cubin"

    @property
    def launches(self) -> list[Json]:
        return list(self.manifest["launches"])

    def tensors(self, *roles: str) -> list[Json]:
        return [tensor for tensor in self.manifest["tensors"] if tensor["role"] in roles]

    @property
    def schedules(self) -> list[str]:
        """Each stage's schedule, such as "tiled". Empty for a bundle that tctune did not make."""
        options = self.manifest.get("options", {})
        stages = options.get("stages") or [options]
        names = (stage.get("schedule", options.get("schedule")) for stage in stages)
        return [name.removeprefix("SCHEDULE_").lower() for name in names if name]
