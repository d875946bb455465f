"""A server and its workers as separate processes, with the real compiler and emulator."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

TCTUNE = os.environ["TCTUNE_BIN"]
PROGRAM = Path(__file__).parents[3] / "examples" / "matmul.tc"
ENVIRONMENT = {name: value for name, value in os.environ.items() if "TCTUNE" not in name}
TWO_GPUS = {
    **ENVIRONMENT,
    "LD_LIBRARY_PATH": str(Path(TCTUNE).parents[1] / "stand-in"),
    "TCTUNE_STAND_IN_GPU": "h100,a100",
}
PATIENCE = 600
TRIALS = 12
FOUR_STAGES = """def blur(float(N) X) -> (Y) {
  A(i) = X(i) + X((i + 1) % N)
  B(i) = A(i) + A((i + 1) % N)
  C(i) = B(i) + B((i + 1) % N)
  Y  +=! C(i)
}"""


def device_children(worker):
    """The processes in which a worker runs a trial."""
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) != worker.pid:
                continue
            if (stat.parent / "cmdline").read_text().split("\0")[1] in ("halide", "emulator"):
                yield int(stat.parent.name)


class Processes(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, *words, environment=ENVIRONMENT):
        process = subprocess.Popen(
            [TCTUNE, *map(str, words), "--json"], stdout=subprocess.PIPE, env=environment, text=True
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def listen(self, *words, **options):
        process = self.start(*words, "--listen", "127.0.0.1:0", **options)
        process.address = json.loads(process.stdout.readline())["address"]
        return process

    def ask(self, *words):
        line = [TCTUNE, *map(str, words), "--server", self.server.address, "--json"]
        return json.loads(subprocess.check_output(line, env=ENVIRONMENT, timeout=PATIENCE))

    def status(self, worker):
        return next(s for s in self.ask("workers")["workers"] if s["address"] == worker.address)

    def until(self, condition, pause=0.3):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(pause)

    def hold(self, worker):
        """Stops the child with the worker's trial, so that the trial cannot end."""
        children = list(device_children(worker))
        for child in children:
            handle = os.pidfd_open(child)
            signal.pidfd_send_signal(handle, signal.SIGSTOP)
            self.addCleanup(os.close, handle)
            self.addCleanup(self.end_child, handle)
        return children

    @staticmethod
    def end_child(handle):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, signal.SIGKILL)

    def test_a_job_finishes_while_one_worker_is_killed_and_another_frozen(self):
        workers = [self.listen("worker", "--device", "emulator", "--slots", 1) for _ in range(3)]
        killed, frozen, survivor = workers
        self.server = self.listen(
            *("serve", "--db", self.folder / "tctune.db", "--workers-timeout", "5s"),
            *("--workers", ",".join(worker.address for worker in workers)),
        )
        self.until(lambda: all(self.status(w)["state"] == "WORKER_STATE_UP" for w in workers))
        client = self.start(
            *("tune", PROGRAM, "--size", "M=32,K=16,N=32", "--trials", TRIALS),
            *("--server", self.server.address),
        )

        def is_busy(worker):
            return any(task["kind"] == "trial" for task in self.status(worker)["tasks"])

        held = {}

        def hold_both():
            for worker in (killed, frozen):
                held[worker] = held.get(worker) or self.hold(worker)
            return all(held.values())

        self.until(hold_both, pause=0.02)
        for _ in range(2):  # a trial may have been between its two children the first time
            self.until(lambda: self.hold(killed) and is_busy(killed))
            self.until(lambda: self.hold(frozen) and is_busy(frozen))
        frozen.send_signal(signal.SIGSTOP)
        killed.kill()

        job = json.loads(client.communicate(timeout=PATIENCE)[0])
        self.assertEqual(job["state"], "JOB_STATE_SUCCEEDED")
        self.assertEqual(job["trials_run"], TRIALS)
        self.assertEqual(job["outcomes"]["ok"], TRIALS)
        self.assertEqual(job["best"]["check"]["coverage"], "COVERAGE_FULL")
        for lost in (killed, frozen):
            self.assertEqual(self.status(lost)["state"], "WORKER_STATE_DOWN")
            self.assertGreaterEqual(int(self.status(lost)["lost_tasks"]), 1)

        frozen.send_signal(signal.SIGCONT)
        self.until(lambda: self.status(frozen)["state"] == "WORKER_STATE_UP")
        for process in (frozen, survivor, self.server):
            process.terminate()
            self.assertEqual(process.wait(PATIENCE), 0)

    def test_a_job_of_many_stages_spreads_over_workers_and_outlives_its_server(self):
        program = self.folder / "blur.tc"
        program.write_text(FOUR_STAGES)
        workers = [self.listen("worker", "--device", "emulator", "--slots", 1) for _ in range(2)]
        serve = ("serve", "--db", self.folder / "tctune.db")
        serve += ("--workers", ",".join(worker.address for worker in workers))
        self.server = self.listen(*serve)
        self.until(lambda: all(self.status(w)["state"] == "WORKER_STATE_UP" for w in workers))
        self.start(
            *("tune", program, "--size", "N=4096", "--trials", TRIALS),
            *("--options", '{"fusion": 0}', "--server", self.server.address),
        )
        self.until(lambda: any(job["trials_run"] >= 3 for job in self.ask("jobs")["jobs"]))
        self.server.kill()
        self.server.wait(PATIENCE)
        self.server = self.listen(*serve)

        job = self.ask("watch", 1)
        self.assertEqual(job["state"], "JOB_STATE_SUCCEEDED")
        self.assertEqual(job["outcomes"]["ok"], TRIALS)
        self.assertEqual(job["best"]["check"]["coverage"], "COVERAGE_FULL")
        self.assertEqual([stage["positions"] for stage in job["stages"]], [[0, 1, 2], [3]])
        text = subprocess.check_output(
            [TCTUNE, "watch", "1", "--server", self.server.address], env=ENVIRONMENT, text=True
        )
        self.assertRegex(text, r"stage +stores +lines +runs +trials +default +best +share\n")
        first = job["stages"][0]
        self.assertRegex(text, rf"{first['key'][:8]} +A +2 +3 +{first['trials_run']} +[0-9.]+ us")
        whole = TRIALS - sum(stage["trials_run"] for stage in job["stages"])
        self.assertIn(f"The whole program had {whole} trials.", text)

    def test_a_server_with_no_gpu_measures_on_the_gpu_that_a_worker_was_given(self):
        absent = self.start("worker", "--listen", "127.0.0.1:0", "--gpu", 2, environment=TWO_GPUS)
        self.assertEqual(absent.wait(PATIENCE), 2)
        worker = self.listen("worker", "--gpu", 1, environment=TWO_GPUS)
        self.server = self.listen(
            *("serve", "--db", self.folder / "tctune.db", "--workers-timeout", "5m"),
            *("--workers", worker.address),
        )
        job = self.ask("tune", PROGRAM, "--size", "M=32,K=16,N=32", "--trials", 3)
        self.assertEqual(job["device"]["target"]["name"], "a100")
        self.assertEqual(job["best"]["timing"]["kind"], "TIMING_KIND_MEASURED")
        self.assertEqual(self.status(worker)["trials"], "3")


if __name__ == "__main__":
    unittest.main()
