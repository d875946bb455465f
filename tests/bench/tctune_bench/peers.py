"""Tunes a Triton kernel by the estimate, and gives its figures on the same scale as ours."""

import importlib.util
import random
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from . import arrays
from .bundle import Bundle
from .cli import CommandError, Json, Tctune
from .disassembly import disassemble
from .figures import Figures, Scale, gather_figures
from .peer_configurations import Configuration, configurations


@dataclass(frozen=True)
class Peer:
    note: str  # the winning tile, or why there are no figures
    figures: Figures | None = None
    tried: dict[str, float | str] | None = None  # each tile's estimate, or why it has none


def find_peer(tctune: Tctune, scale: Scale, folder: Path) -> Peer | None:
    """None if the workload has no peer."""
    candidates = configurations(scale.case)
    if not candidates:
        return None
    if importlib.util.find_spec("triton") is None:
        return Peer("Triton is not installed")
    try:
        return _tune(tctune, scale, candidates, folder)
    except Exception as error:  # Triton's errors share no base class.
        return Peer(f"failed: {type(error).__name__}: {error}")


def _tune(tctune: Tctune, scale: Scale, candidates: list[Configuration], folder: Path) -> Peer:
    from .triton_kernels import version

    tried: dict[str, float | str] = {}
    runnable = []
    for candidate in candidates:
        bundle = _compile(candidate, scale.program, scale.target, folder / f"triton-{candidate}")
        # Its best tiles would be missing, and the best of the others would flatter ours.
        if "wgmma" in bundle.ptx:
            return Peer(f"Triton {version()} emits wgmma here, which the emulator does not run")
        try:
            profile = tctune.profile(bundle.folder)
        except CommandError as error:
            tried[str(candidate)] = str(error)
            continue
        tried[str(candidate)] = profile["timing"]["median_us"]
        runnable.append((candidate, bundle, profile))
    if not runnable:
        return Peer(f"no tile ran: {tried[str(candidates[0])]}", tried=tried)
    winner, bundle, profile = min(runnable, key=lambda entry: entry[2]["timing"]["median_us"])
    _check_values(tctune, scale, winner.shrunk())
    kernels = disassemble(scale.nvdisasm, _own_cubin(bundle.folder)) if scale.nvdisasm else None
    return Peer(
        f"Triton {version()}, {winner}, the best of {len(runnable)} tiles",
        gather_figures(scale, bundle, profile, kernels),
        tried,
    )


def _own_cubin(folder: Path) -> Path:
    """What Triton's own assembler made. It is no part of the bundle."""
    return folder / "triton.cubin"


def _compile(configuration: Configuration, program: Json, target: Json, folder: Path) -> Bundle:
    from .triton_kernels import compile_kernel

    tensors = [
        {**tensor, "role": role, "alignment": 16}
        for role in ("input", "output")
        for tensor in program[f"{role}s"]
    ]
    capability = target["compute_capability"]
    kernel = compile_kernel(configuration, [tensor["dtype"] for tensor in tensors], capability)
    ptx = kernel.asm["ptx"]
    # Triton appends pointers to scratch memory, which these kernels do not use.
    unused = len(re.findall(r"^\s*\.param\s", ptx, re.MULTILINE)) - len(tensors)
    launch = {
        "kernel": configuration.kernel,
        "grid": [configuration.blocks, 1, 1],
        "block": [32 * configuration.warps, 1, 1],
        "dynamic_shared_bytes": kernel.metadata.shared,
        "args": [{"tensor": tensor["name"]} for tensor in tensors] + [{"int64": 0}] * unused,
    }
    manifest = {
        "format": 1,
        "name": configuration.kernel,
        "arch": re.findall(r"^\.target\s+(\w+)", ptx, re.MULTILINE)[0],
        "tensors": tensors,
        "launches": [launch],
    }
    bundle = Bundle.write(folder, manifest, ptx)
    _own_cubin(folder).write_bytes(kernel.asm["cubin"])
    return bundle


def _check_values(tctune: Tctune, scale: Scale, small: Configuration) -> None:
    """Raises ValueError unless the kernel agrees with the reference."""
    program = tctune.inspect(replace(scale.case, sizes=small.sizes))
    with tempfile.TemporaryDirectory(prefix="tctune-bench-") as name:
        folder = Path(name)
        generator = random.Random(0)
        inputs = {tensor["name"]: folder / f"{tensor['name']}.npy" for tensor in program["inputs"]}
        for tensor in program["inputs"]:
            arrays.write_random(inputs[tensor["name"]], tensor, generator)
        bundle = _compile(small, program, scale.target, folder / "bundle")
        tctune.run_bundle(bundle.folder, inputs, folder / "peer")
        tctune.run_reference(scale.case.program, inputs, folder / "reference")
        for tensor in program["outputs"]:
            file = f"{tensor['name']}.npy"
            error = arrays.relative_error(
                arrays.read_values(folder / "peer" / file),
                arrays.read_values(folder / "reference" / file),
            )
            if error > arrays.TOLERANCES[tensor["dtype"]]:
                raise ValueError(f"{small} differs from the reference by {error:.1e}")
