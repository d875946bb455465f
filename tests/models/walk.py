"""The commands of docs/models.md, on one network in a folder of its own."""

import json
import os
import subprocess
from pathlib import Path

import networks
import numpy
import onnxruntime

BUILD = Path(os.environ.get("TCTUNE_BUILD", Path(__file__).resolve().parents[2] / "build"))


class Walk:
    def __init__(self, name, folder, *, batch=None, torchscript=False):
        """With `batch`, the export leaves that dimension open and the import binds it."""
        self.folder = folder
        self.network, self.x = networks.make(name)
        networks.export(
            self.network,
            self.x,
            folder / "model.onnx",
            torchscript=torchscript,
            dynamic_batch=batch is not None,
        )
        sizes = []
        if batch is not None:
            self.x = self.x.new_empty(batch, *self.x.shape[1:]).normal_()
            sizes = ["--size", f"batch={batch}"]
        numpy.save(folder / "x.npy", self.x.numpy())
        self.imported = self.tctune("import-onnx", "model.onnx", "--out", "model", *sizes)

    def output_of(self, *arguments):
        environment = {key: text for key, text in os.environ.items() if "TCTUNE_" not in key}
        if "TCTUNE_NVRTC" in os.environ:
            environment["TCTUNE_NVRTC"] = os.environ["TCTUNE_NVRTC"]
        finished = subprocess.run(
            [BUILD / "bin/tctune", *map(str, arguments)],
            cwd=self.folder,
            env=environment | {"TCTUNE_DB": str(self.folder / "tctune.db")},
            capture_output=True,
            text=True,
            check=False,
        )
        assert finished.returncode == 0, finished.stderr
        return finished.stdout

    def tctune(self, *arguments):
        return json.loads(self.output_of(*arguments, "--json"))

    def tune(self, trials):
        flags = ["--trials", trials, "--seed", 1, "--device", "emulator", "--out", "bundle"]
        return self.tctune("tune", "model/model.tc", *flags)

    def run(self, program, *flags):
        """The outputs of a bundle or a program on the emulator, by name."""
        inputs = ["--inputs", "model", "--input", "x=x.npy"]
        self.output_of("run", program, *inputs, "--device", "emulator", "--out", "out", *flags)
        return {path.stem: numpy.load(path) for path in (self.folder / "out").glob("*.npy")}

    def onnx_runtime(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(self.folder / "model.onnx", options)
        return session.run(["y"], {"x": self.x.numpy()})[0]
