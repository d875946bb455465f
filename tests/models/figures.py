"""Prints figures for docs/models.md: figures.py TRIALS NETWORK... (with the Python of run.sh)."""

import json
import math
import resource
import sys
import tempfile
from pathlib import Path

import numpy
from walk import Walk


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def describe(result):
    return f"{len(result['launches'])} launches, {result['timing']['median_us']:.1f} µs estimated"


def figures(name, trials, folder):
    walk = Walk(name, folder)
    start = children_seconds()
    default = tuned = walk.tune(1)
    first_seconds = children_seconds() - start
    if trials > 1:
        tuned = walk.tune(trials)
    manifest = json.loads((folder / "bundle/manifest.json").read_text())
    scratch = [tensor for tensor in manifest["tensors"] if tensor["role"] == "scratch"]
    wanted = walk.onnx_runtime()
    return {
        "network": name,
        "ONNX nodes": walk.imported["nodes"],
        "TC statements": walk.imported["statements"],
        "default": describe(default["best"]),
        "CPU seconds of the first trial": round(first_seconds),
        "tuned": describe(tuned["best"]),
        # A job of few stages does not list them.
        "distinct stages": len(tuned["stages"] or manifest["options"].get("stages", [{}])),
        "kernels": len(manifest["resources"]),
        "scratch bytes": sum(4 * math.prod(tensor["shape"]) for tensor in scratch),
        "check": tuned["best"]["check"],
        "largest difference": f"{numpy.abs(walk.run('bundle')['y'] - wanted).max():.1e}",
        "largest output": f"{numpy.abs(wanted).max():.2f}",
    }


if __name__ == "__main__":
    for name in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as folder:
            row = figures(name, int(sys.argv[1]), Path(folder))
            print(json.dumps(row, ensure_ascii=False), flush=True)
