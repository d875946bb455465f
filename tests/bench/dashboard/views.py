"""Times each view of the dashboard in Chromium, on a large database beside a small one.

A time runs from the start of a navigation in a new tab, with nothing cached, to the frame in which
the view is complete: nothing is loading, and every plot in the window is drawn. The exit status is
1 if a median on the large database is over a second.
"""

import argparse
import contextlib
import os
import statistics
import sys
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[2] / "dashboard"))
from browsing import Folder, Visitor, chromium, fill
from screenshots import result_views

TARGET_MS = 1000
# Tall enough to hold the plots, which are drawn only once they are in the window.
WINDOW = {"width": 1360, "height": 2000}

WATCH = """window.usable = new Promise(done => {
  const ready = () =>
    document.querySelector("main h1") && !document.querySelector("[aria-busy]") &&
    [...document.querySelectorAll("canvas:not([data-drawn])")]
      .every(canvas => canvas.getBoundingClientRect().top > innerHeight);
  // A timer that is set in a frame's callback runs once that frame has been laid out and painted.
  const look = () =>
    ready() ? setTimeout(() => done(performance.now())) : requestAnimationFrame(look);
  requestAnimationFrame(look);
});"""


def views_of(server: Any, job: dict[str, str], trials: int) -> dict[str, str]:
    views: dict[str, str] = result_views(server, job)
    last_page = (server.ask("library")["total"] + 49) // 50
    return views | {
        "library, searched": "/?search=M%3D64+h100",
        "library, last page by gain": f"/?order=gain&page={last_page}",
        "problem, K = all": f"{views['problem']}&k={trials}",
        "problem, K = all, last page": f"{views['problem']}&k={trials}&page={trials}",
    }


def time_view(browser: Any, server: Any, path: str) -> float:
    with contextlib.closing(Visitor(browser, server, WINDOW)) as visitor:
        visitor.page.add_init_script(WATCH)
        visitor.page.goto(path, wait_until="commit")
        milliseconds: float = visitor.page.evaluate("window.usable")
        faults = visitor.faults + visitor.page.locator(".state.failed").all_inner_texts()
        if faults:
            sys.exit(f"{path} failed: {faults}")
        return milliseconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=10_000)
    parser.add_argument("--trials", type=int, default=5000, help="of the one long job")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", default="", help="the views whose names hold this text")
    arguments = parser.parse_args()

    with contextlib.ExitStack() as stack:
        sites = []
        for problems, trials in [(12, 50), (arguments.problems, arguments.trials)]:
            folder = stack.enter_context(Folder())
            job = fill(folder, problems, trials)
            server = folder.serve()
            sites.append((server, views_of(server, job, trials)))
        browser = stack.enter_context(chromium())
        time_view(browser, sites[0][0], "/")  # the browser's own start is no part of any view

        print(
            f"Medians of {arguments.repeats} in ms, at a load average of {os.getloadavg()[0]:.1f}"
        )
        large = f"{arguments.problems:,} problems, {arguments.trials:,} trials"
        print(f"| View | 12 problems, 50 trials | {large} | Its slowest |\n|---|---|---|---|")
        worst = 0.0
        for name in sorted(name for name in sites[0][1] if arguments.only in name):
            rounds = [
                [time_view(browser, server, views[name]) for server, views in sites]
                for _ in range(arguments.repeats)
            ]
            on_small, on_large = zip(*rounds, strict=True)
            figures = [statistics.median(on_small), statistics.median(on_large), max(on_large)]
            print(f"| {name} |", " ".join(f"{each:.0f} |" for each in figures), flush=True)
            worst = max(worst, figures[1])
    return int(worst > TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
