"""Saves a picture of every view, in both themes and both widths, to be looked at.

    ~/.cache/tctune/python/bin/python tests/dashboard/screenshots.py OUT [SCENE...]

The scenes are real, stages and fleet, with the emulator's estimates; stand-in, whose driver passes
them off as measurements; made-up, with invented times; empty; and guarded. With none named, all
are taken.
"""

import json
import sys
from pathlib import Path

from browsing import (
    LONG_JOB,
    MATMUL,
    NARROW,
    ROOT,
    WIDE,
    Folder,
    Visitor,
    chromium,
    fill,
    tune,
    use_stand_in,
)

TALLEST = 2400


def two_kernels(server, job):
    """The winner's trial, and an early one. Of made-up trials, only the first few have code."""
    winner = server.ask(f"jobs/{job['job']}")["best"]["trial"]
    table = server.ask(f"jobs/{job['job']}/table?page_size=20")
    trials = zip(table["trials"], table["times_us"], strict=True)
    return winner, next(trial for trial, time in trials if time and trial != winner)


def result_views(server, job):
    """The path of each view, by name, for a job that has ended."""
    key = job["key"]
    a, b = two_kernels(server, job)
    problem = f"/problems/{key}?target=h100&kind=estimated"
    views = {"library": "/", "problem": problem}
    views |= {f"problem-{tab}": f"{problem}&tab={tab}" for tab in ("options", "sizes", "failures")}
    for tab in ("source", "plan", "options", "check", "use"):
        views[f"kernel-{tab}"] = f"/problems/{key}/kernels/{a}?tab={tab}"
    return views | {
        "compare": f"/compare?a={key}:{b}&b={key}:{a}",
        "compare-problems": "/compare",
        "compare-kernels": f"/compare?a={key}:{a}",
        "jobs": "/jobs",
        "job": f"/jobs/{job['job']}",
        "workers": "/workers",
        "new": "/new",
    }


def mistype(page):
    page.get_by_label("Program").fill(MATMUL.replace("B(k, n)\n", "Weights(k, n)\n"))
    page.locator(".editor mark").wait_for()


def made_up_scene(folder):
    job = fill(folder, problems=60, trials=300)
    server = folder.serve()
    views = result_views(server, job)
    wanted = ("library", "problem-options", "problem-sizes", "problem-failures", "job")
    measured = f"/problems/{job['key']}?target=a100&kind=measured&k=14"
    return server, {name: views[name] for name in wanted} | {"problem-measured": measured}


def real_scene(folder):
    server = folder.serve()
    job = tune(server, MATMUL, {"M": 1024, "K": 1024, "N": 1024}, trials=24)
    return server, result_views(server, job) | {"new-error": ("/new", mistype)}


def stages_scene(folder):
    server = folder.serve()
    block = (ROOT / "tests/bench/search/block.tc").read_text()
    job = tune(server, block, {"S": 256, "D": 256, "F": 1024}, trials=14)
    views = result_views(server, job)
    wanted = ("problem", "problem-options", "kernel-plan", "kernel-options", "job")
    return server, {name: views[name] for name in wanted} | {"library": "/?stages=shown"}


def stand_in_scene(folder):
    """Noise makes ties, and a change of driver makes the first job's times stale."""
    use_stand_in(folder)
    folder.environment["TCTUNE_STAND_IN_NOISE"] = "0.08"
    sizes = {"M": 64, "K": 32, "N": 64}
    for seed, version in enumerate(["13080", "13090"]):
        folder.environment["TCTUNE_STAND_IN_VERSION"] = version
        server = folder.serve()
        job = tune(server, MATMUL, sizes, trials=6, seed=seed, device="DEVICE_KIND_CUDA")
    views = result_views(server, job)
    wanted = ("kernel-plan", "kernel-check", "compare", "job", "workers")
    return server, {name: views[name] for name in wanted} | {
        "problem": f"/problems/{job['key']}?k=20"
    }


def fleet_scene(folder):
    worker = folder.start("worker", "--listen", "0", "--device", "emulator", "--json")
    server = folder.serve("--workers", json.loads(worker.stdout.readline())["address"])
    server.ask("jobs", LONG_JOB | {"trials": 60})
    server.ask("jobs", LONG_JOB | {"target": "t4"})
    return server, {"job": "/jobs/1", "jobs": "/jobs", "workers": "/workers"}


def empty_scene(folder):
    return folder.serve(), {"library": "/", "jobs": "/jobs", "error": "/jobs/7"}


def guarded_scene(folder):
    folder.output("token", "create", "ci", "--role", "read", "--tokens", "tokens")
    return folder.serve("--tokens", "tokens"), {"sign-in": "/"}


def photograph(browser, server, views, out):
    for width, viewport in [("wide", WIDE), ("narrow", NARROW)]:
        visitor = Visitor(browser, server, viewport, reduced_motion="reduce")
        page = visitor.page
        for name, view in views.items():
            path, prepare = view if isinstance(view, tuple) else (view, None)
            page.set_viewport_size(viewport)
            visitor.open(path)
            if prepare:
                prepare(page)
            # A plot is drawn only once it is in the window.
            height = min(page.evaluate("document.documentElement.scrollHeight"), TALLEST)
            page.set_viewport_size(viewport | {"height": height})
            for theme in ("light", "dark"):
                page.emulate_media(color_scheme=theme)
                page.locator(f"html[data-theme={theme}]").wait_for()
                page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
                page.screenshot(path=out / f"{name}-{width}-{theme}.png")
        for fault in visitor.faults:
            print(fault, file=sys.stderr)
        visitor.close()


SCENES = {
    "real": real_scene,
    "stages": stages_scene,
    "stand-in": stand_in_scene,
    "fleet": fleet_scene,
    "made-up": made_up_scene,
    "empty": empty_scene,
    "guarded": guarded_scene,
}


def main(out, *names):
    with chromium() as browser:
        for name in names or SCENES:
            with Folder() as folder:
                photograph(browser, *SCENES[name](folder), Path(out, name))


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(SCENES):
        sys.exit(__doc__)
    main(*sys.argv[1:])
