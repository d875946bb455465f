"""Searching, listing results, and which kernel a call then uses."""

import json
import os
import signal
import types
from xml.etree import ElementTree

import pytest
from numpy.testing import assert_array_equal

import tctune
from support import MATMUL, TWICE, finish, integers, run_command, serving, start_script, wait_until
from tctune import v1
from tctune.driver import Gpu
from tctune.targets import target_for

pytestmark = pytest.mark.usefixtures("fresh")

A, B = integers(16, 32), integers(32, 16)


def test_tune_top_and_save(tmp_path, capsys):
    matmul = tctune.define(MATMUL, target="a100")
    with pytest.raises(tctune.NotFoundError, match="nothing is stored"):
        matmul.top(A, B)
    best = matmul.tune(A, B, trials=4, seed=1, device="emulator")
    output, progress = capsys.readouterr()
    assert output == ""
    assert "Tuning matmul for a100: 100%" in progress
    assert f"4/4 trials, best {best.timing}" in progress
    assert (best.rank, best.timing.kind, best.checked) == (1, "estimated", "full")
    assert f"{best.launches[0].kernel}(" in best.source

    described = [types.SimpleNamespace(shape=each.shape, dtype="float32") for each in (A, B)]
    rows = matmul.top(*described, k=2)
    assert [row.rank for row in rows] == [1, 2]
    assert rows[0].timing == best.timing
    assert_array_equal(rows[1].kernel(A, B), A @ B)
    head, first, *rest = str(rows).splitlines()
    assert head.split()[:3] == ["rank", "estimated", "time"]
    assert "x".join(map(str, best.launches[0].block)) in first
    assert str(rows[:]) == str(rows)
    table = ElementTree.fromstring(rows._repr_html_())
    cells = [" ".join(cell.text or "" for cell in row).split() for row in table.iter("tr")]
    assert cells == [line.split() for line in (head, first, *rest)]

    tctune.stop_services()
    ours = best.save(tmp_path / "ours")
    (tmp_path / "matmul.tc").write_text(MATMUL)
    sizes = ("--size", "M=16,K=32,N=16", "--target", "a100")
    run_command("fetch", tmp_path / "matmul.tc", *sizes, "--out", tmp_path / "theirs")
    for name in ("kernel.cu", "kernel.ptx", "kernel.cubin"):
        assert (ours / name).read_bytes() == (tmp_path / "theirs" / name).read_bytes()
    theirs = json.loads((tmp_path / "theirs/manifest.json").read_text())
    theirs["problem"]["filename"] = ""
    assert json.loads((ours / "manifest.json").read_text()) == theirs


def test_a_job_and_its_trace_tell_of_each_stage(tmp_path):
    layers = "".join(
        f"{new}(i, j) +=! {old}(i, k) * W(k, j)\n" for old, new in ("XH", "HI", "IJ", "JY")
    )
    chain = tctune.define(f"def chain(float(N, N) X, float(N, N) W) -> (Y) {{\n{layers}}}")
    square = integers(16, 16)
    job = chain.start_tuning(square, square, trials=4, options={"fusion": 1}, device="emulator")
    job.wait(progress=False)
    (stage,) = job.stages
    assert (stage.tensors, stage.lines, stage.positions) == (("H",), (2,), (0, 1, 2, 3))
    assert 0 < stage.trials_run < job.trials_run
    assert min(stage.best_us, stage.default_us) > 0
    assert (stage.share, stage.reused) == (pytest.approx(1), False)

    run_command("watch", job.id, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {event["name"] for event in events if event["ph"] == "C"} == {
        "best so far, estimated",
        f"best so far for {stage.key[:8]}: H (line 2), estimated",
    }


def test_a_call_takes_the_best_else_the_nearest_else_the_default(monkeypatch):
    blocks = []
    launch = tctune.launcher._launch_kernel
    spy = lambda *arguments: blocks.append(arguments[4]) or launch(*arguments)  # noqa: E731
    monkeypatch.setattr("tctune.launcher._launch_kernel", spy)
    twice = tctune.define(TWICE)

    def call(count):
        x = tctune.to_device(integers(count))
        assert_array_equal(twice(x).numpy(), 2 * integers(count))
        return twice.kernel(x).origin, blocks[-1]

    origin, block = call(4096)
    assert origin == "default"
    assert block != 32
    best = twice.tune(integers(4096), trials=1, options={"block": [32]}, progress=False)
    assert best.timing.kind == "measured"
    assert call(4096) == ("stored", 32)
    assert call(4000) == ("transferred", 32)
    assert_array_equal(twice(integers(4000), backend="emulator"), 2 * integers(4000))
    assert len(run_command("jobs")["jobs"]) == 1


@pytest.mark.parametrize("remote", [False, True])
def test_ctrl_c_cancels_the_job_and_keeps_its_trials(tmp_path, remote):
    def job():
        return (run_command("jobs")["jobs"] or [{}])[0]

    with serving(tmp_path / "tctune.db") as address:
        script = start_script(f"""
            import signal, tctune
            signal.signal(signal.SIGINT, signal.default_int_handler)
            matmul = tctune.define({MATMUL!r}, server={address if remote else None!r})
            sizes = dict(M=32, K=32, N=32)
            try:
                matmul.tune(sizes=sizes, trials=10000)
            except KeyboardInterrupt:
                print(matmul.top(sizes=sizes)[0].rank, flush=True)
                input()
        """)
        try:
            wait_until(lambda: "best" in job())
            os.killpg(script.pid, signal.SIGINT)  # as a terminal does
            assert script.stdout.readline() == "1\n"
            assert job()["state"] == "JOB_STATE_CANCELLED"
            script.stdin.write("\n")
            finish(script)
        finally:
            script.kill()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trials": 0}, "trials"),
        ({"trials": 2.5}, "trials cannot be 2.5"),
        ({"seed": -1}, "seed cannot be -1"),
        ({"strategy": "anneal"}, "strategy must be one of"),
        ({"device": "cpu"}, "device must be one of"),
        ({"target": "h900"}, "unknown target"),
        ({"options": {"blok": [32]}}, "bad options.*blok"),
        ({"options": "[1]"}, "bad options"),
        ({"trails": 5}, "trails is not an input"),
        ({"sizes": {"M": 1}}, "either the inputs or sizes"),
    ],
)
def test_bad_settings_start_no_job(settings, message):
    with pytest.raises(tctune.InputError, match=message):
        tctune.define(MATMUL).tune(A, B, **settings)
    assert run_command("jobs")["jobs"] == []


def test_a_search_with_no_right_trial(monkeypatch):
    monkeypatch.setenv("TCTUNE_STAND_IN_VERSION", "12000")  # too old for any kernel's PTX
    with pytest.raises(tctune.TuningError, match="driver"):
        tctune.define(TWICE).tune(sizes={"N": 64}, trials=1, progress=False)


def test_the_target_of_a_gpu_that_the_server_lacks():
    server = v1.DescribeServerResponse()
    for name, capability, count, shared in [
        ("h100", 90, 132, 227),
        ("h200", 90, 132, 227),
        ("rtx4090", 89, 128, 99),
        ("l4", 89, 58, 99),
    ]:
        server.targets.add(
            name=name,
            compute_capability=capability,
            multiprocessors=count,
            shared_bytes_per_block=shared,
        )
    assert target_for(Gpu("NVIDIA H200", 90, 132, 227), server) == "h200"
    assert target_for(Gpu("NVIDIA GeForce RTX 4090", 89, 128, 99), server) == "rtx4090"
    newer = Gpu("NVIDIA GeForce RTX 5090", 120, 170, 99)
    with pytest.warns(tctune.TctuneWarning, match="does not know NVIDIA GeForce RTX 5090"):
        assert target_for(newer, server) == "rtx4090"
    server.gpu.target.CopyFrom(
        v1.Target(name="rtx5090", model=newer.model, compute_capability=120, multiprocessors=170)
    )
    assert target_for(newer, server) == "rtx5090"
    with pytest.raises(tctune.InfeasibleError, match="sm_70"):
        target_for(Gpu("Tesla V100", 70, 80, 96), server)
