"""Networks go from PyTorch to a bundle, and match ONNX Runtime on the emulator."""

import numpy
import pytest
import torch
from walk import Walk


def assert_close(got, wanted):
    """Within float32's rounding through a few layers, at the scale of the largest element."""
    scale = numpy.abs(wanted).max()
    assert scale > 0
    numpy.testing.assert_allclose(got, wanted, rtol=0, atol=2e-5 * scale, strict=True)


@pytest.mark.parametrize(("name", "most_launches"), [("mlp", 4), ("cnn", 12), ("transformer", 8)])
def test_a_tuned_bundle_matches_onnx_runtime(name, most_launches, tmp_path):
    walk = Walk(name, tmp_path)
    tuned = walk.tune(trials=12)
    assert {outcome for outcome, count in tuned["outcomes"].items() if int(count)} == {"ok"}
    assert tuned["best"]["check"]["coverage"] == "COVERAGE_FULL"
    assert tuned["best"]["check"]["warning"] == ""
    assert len(tuned["best"]["launches"]) <= most_launches
    assert_close(walk.run("bundle")["y"], walk.onnx_runtime())


@pytest.mark.parametrize(
    ("name", "torchscript", "batch"),
    [
        ("mlp", True, None),
        ("cnn", True, 1),
        ("transformer", True, 3),
        ("encoder_layer", True, None),
        ("transformer", False, 1),
    ],
)
def test_other_exports_match_too(name, torchscript, batch, tmp_path):
    walk = Walk(name, tmp_path, torchscript=torchscript, batch=batch)
    walk.output_of("compile", "model/model.tc", "--out", "bundle")
    assert_close(walk.run("bundle")["y"], walk.onnx_runtime())


@pytest.mark.parametrize("name", ["mlp", "cnn", "transformer"])
def test_the_gradient_of_an_imported_model_matches_autograd(name, tmp_path):
    walk = Walk(name, tmp_path, torchscript=True)
    y = walk.network(walk.x.requires_grad_())
    d_y = torch.randn_like(y)
    y.backward(d_y)
    numpy.save(tmp_path / "d_y.npy", d_y.numpy())
    (tmp_path / "grad.tc").write_text(walk.output_of("grad", "model/model.tc"))
    walk.output_of("compile", "grad.tc", "--out", "bundle")
    gradients = walk.run("bundle", "--input", "d_y=d_y.npy")

    assert_close(gradients["d_x"], walk.x.grad.numpy())
    # The exporter renames the parameters that it transposes, or folds a batch norm into.
    originals = dict(walk.network.named_parameters())
    kept = [entry for entry in walk.imported["parameters"] if entry["onnx_name"] in originals]
    assert kept
    for entry in kept:
        assert_close(gradients[f"d_{entry['name']}"], originals[entry["onnx_name"]].grad.numpy())
