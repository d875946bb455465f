"""Debian's Chromium and a real tctune, for the tests, the screenshots and the benchmark."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TCTUNE_BUILD", ROOT / "build")).resolve()
CHROMIUM = shutil.which(os.environ.get("TCTUNE_CHROMIUM", "chromium"))

os.environ["TCTUNE_BIN"] = str(BUILD / "bin/tctune")
sys.path.append(str(ROOT / "tests/server/dashboard"))
from served import LONG_JOB, MATMUL, PATIENCE, Folder, wait_until  # noqa: E402

__all__ = ["LONG_JOB", "MATMUL", "Folder", "wait_until"]

# A slow machine needs the time, and a shorter one makes a failing test quicker to mend.
TIMEOUT_MS = 1000 * float(os.environ.get("TCTUNE_PATIENCE", PATIENCE / 3))
WIDE = {"width": 1360, "height": 900}
NARROW = {"width": 380, "height": 760}
expect.set_options(timeout=TIMEOUT_MS)

# Four stages with no fusion, of which two are equal.
STAGES = """def block(float(M, N) X, float(N, N) V, float(N, N) W) -> (Y) {
  First(m, n)  +=! X(m, k) * V(k, n)
  Second(m, n) +=! First(m, k) * W(k, n)
  Peak(n)    max=! Second(m, n)
  Sum(m)       +=! Second(m, n) * Peak(n)
  Y(n)         +=! Second(m, n) * Sum(m)
}
"""


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        with contextlib.closing(browser):
            yield browser


def fill(folder, problems, trials):
    """Fills the folder's database with made-up results, and gives its long job's id and key."""
    command = [BUILD / "bin/tctune-fill", folder.path / "tctune.db"]
    command += ["--problems", str(problems), "--trials", str(trials)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def use_stand_in(folder):
    """What is started in the folder from now on finds a GPU."""
    paths = [str(BUILD / "stand-in"), os.environ.get("LD_LIBRARY_PATH")]
    folder.environment["LD_LIBRARY_PATH"] = ":".join(filter(None, paths))


def tune(server, source, sizes, trials, token=None, **fields):
    """Runs a job on the emulator to its end."""
    problem = {"source": source, "sizes": sizes}
    request = {"problem": problem, "trials": trials, "device": "DEVICE_KIND_EMULATOR", **fields}
    path = "jobs/" + server.ask("jobs", request, token=token)["job"]
    server.fetch(f"{path}/watch", token=token)
    return server.ask(path, token=token)


class Visitor:
    """A tab on a server's dashboard. It notes console errors and requests to other origins."""

    def __init__(self, browser, server, viewport=WIDE, **options):
        self.server = server
        self.origin = f"http://{server.address}"
        self.context = browser.new_context(base_url=self.origin, viewport=viewport, **options)
        self.context.set_default_timeout(TIMEOUT_MS)
        self.page = self.context.new_page()
        self.faults = []
        self.page.on("console", self.note_message)
        self.page.on("pageerror", lambda error: self.faults.append(f"uncaught: {error.stack}"))
        self.context.on("request", self.note_request)

    def note_message(self, message):
        if message.type == "error":
            self.faults.append(f"{message.text} at {message.location['url']}")

    def note_request(self, request):
        if not request.url.removeprefix("blob:").startswith(f"{self.origin}/"):
            self.faults.append(f"another origin: {request.url}")

    def forgive_failed_requests(self):
        """Chromium logs each request that fails, also where the page expects it to."""
        self.faults = [text for text in self.faults if "Failed to load resource" not in text]

    def settle(self):
        expect(self.page.locator("main:not([aria-busy]):not(:has([aria-busy]))")).to_be_visible()
        return self.page

    def open(self, path):
        self.page.goto(path)
        return self.settle()

    def column(self, table, label):
        """The text of each cell of a column, with plain spaces."""
        self.settle()
        cells = self.page.locator(f'table[aria-label="{table}"] td[data-label="{label}"]')
        return [" ".join(text.split()) for text in cells.all_inner_texts()]

    def close(self):
        self.context.close()
