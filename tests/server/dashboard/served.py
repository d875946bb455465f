"""Runs the built tctune in a folder, and speaks HTTP to it."""

import contextlib
import http.client
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

PATIENCE = 600
ROOT = Path(__file__).parents[3]
PROGRAM = Path(os.environ["TCTUNE_BIN"])
DOUBLE = "def twice(float(N) X) -> (Y) {\n  Y(i) = 2 * X(i)  # <b>doubled</b>\n}\n"
MATMUL = (ROOT / "examples/matmul.tc").read_text()
# It goes on until it is cancelled.
LONG_JOB = {
    "problem": {"source": MATMUL, "sizes": {"M": 32, "K": 16, "N": 32}},
    "device": "DEVICE_KIND_EMULATOR",
    "trials": 9000,
}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)


class Folder(contextlib.ExitStack):
    """A scratch folder, and the processes that were started in it."""

    def __init__(self):
        super().__init__()
        self.path = Path(self.enter_context(tempfile.TemporaryDirectory()))
        unwanted = ("TCTUNE_", "BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(unwanted)
        } | {"TCTUNE_DB": "tctune.db"}

    def run(self, *words):
        return subprocess.run(
            [PROGRAM, *words],
            cwd=self.path,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def output(self, *words):
        done = self.run(*words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self, *words, **environment):
        process = subprocess.Popen(
            [PROGRAM, *words],
            cwd=self.path,
            env=self.environment | environment,
            stdout=subprocess.PIPE,
            stderr=self.enter_context((self.path / "log").open("a")),
            text=True,
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def log(self):
        return (self.path / "log").read_text()

    def serve(self, *flags):
        process = self.start("serve", "--listen", "0", "--json", *flags)
        line = process.stdout.readline()
        assert line, self.log()
        return Server(self, process, json.loads(line)["http_address"])

    def dashboard(self, *flags, **environment):
        process = self.start("dashboard", "--http", "0", "--json", *flags, **environment)
        line = process.stdout.readline()
        assert line, self.log()
        return Server(self, process, urlsplit(json.loads(line)["url"]).netloc)


class Server:
    def __init__(self, folder, process, address):
        self.folder = folder
        self.process = process
        self.address = address

    def open(self, path, body=None, headers=None, method=None, token=None):
        """A body makes it a POST. A path with no slash in front is in the API."""
        connection = http.client.HTTPConnection(self.address, timeout=PATIENCE)
        self.folder.callback(connection.close)
        sent = {} if body is None else {"Content-Type": "application/json"}
        if token:
            sent["Authorization"] = f"Bearer {token}"
        connection.request(
            method or ("GET" if body is None else "POST"),
            path if path.startswith("/") else f"/api/v1/{path}",
            json.dumps(body) if isinstance(body, dict) else body,
            {name: value for name, value in (sent | (headers or {})).items() if value is not None},
        )
        response = connection.getresponse()
        response.hang_up = lambda: (response.close(), connection.close())
        return response

    def fetch(self, *arguments, **options):
        response = self.open(*arguments, **options)
        response.body = response.read()
        response.hang_up()
        return response

    def ask(self, *arguments, **options):
        response = self.fetch(*arguments, **options)
        assert response.status == 200, response.body
        return json.loads(response.body)

    def error(self, *arguments, **options):
        response = self.fetch(*arguments, **options)
        error = json.loads(response.body)["error"]
        assert error["code"] == response.status
        return f"{error['code']} {error['status']}: {error['message']}"

    def watch(self, job, query=""):
        return [
            json.loads(line) for line in self.fetch(f"jobs/{job}/watch{query}").body.splitlines()
        ]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.folder.log()
