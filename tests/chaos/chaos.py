#!/usr/bin/env python3
"""Kills a server, its workers and its clients at random while they tune, and checks what is left.

The seed fixes the order of the victims, the pauses and the requests. It cannot fix what each
process is doing when its turn comes.
"""

import argparse
import collections
import contextlib
import json
import random
import re
import shutil
import sqlite3
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from processes import Family, Process, Violation, wait_until

PROGRAM = Path(__file__).resolve().parents[2] / "examples" / "column_sum.tc"
TRIALS = 6
RUNNING, SUCCEEDED = 2, 3  # of JobState
WRONG_RESULT, FAULT = 4, 5  # of Outcome
# A job fails when five servers in a row die under it, which is tested elsewhere.
MOST_CRASHES = 3


@dataclass
class Daemon:
    role: str
    words: list[str]
    process: Process | None = None


@dataclass
class Watch:
    """All who have watched one job's trials, each from where the one before was killed."""

    processes: list[Process] = field(default_factory=list)

    def trials(self) -> list[tuple[int, str]]:
        lines = [line for p in self.processes for line in p.output().split("\n")[:-1]]
        return [(int(line.partition(" ")[0]), line.partition(" ")[2]) for line in lines]


class Chaos:
    def __init__(self, options: argparse.Namespace, folder: Path, family: Family) -> None:
        self.options = options
        self.family = family
        self.turns = random.Random(options.seed)
        self.requests = random.Random(options.seed + 1)
        self.database = folder / "tctune.db"
        self.tctune = str(options.programs / "tctune")
        self.address = family.reserve_address()
        addresses = [family.reserve_address() for _ in range(options.workers)]
        device = ["--device", "emulator", "--target", "h100"]
        self.workers = [Daemon("worker", ["worker", "--listen", a, *device]) for a in addresses]
        self.server = Daemon("server", ["serve", "--listen", self.address])
        self.server.words += ["--db", str(self.database)]
        self.server.words += ["--workers", ",".join(addresses)] if addresses else []
        self.clients: list[tuple[Process, list[str]]] = []  # at work, with their commands
        self.ended_clients: list[Process] = []
        self.watches: dict[int, Watch] = collections.defaultdict(Watch)
        self.rows = 32
        self.events: collections.Counter[str] = collections.Counter()

    def query(self, sql: str, *parameters: object) -> list[Any]:
        # A connection that stayed open would spare a new server the recovery of the log.
        with contextlib.closing(
            sqlite3.connect(f"{self.database.as_uri()}?mode=ro", uri=True, timeout=60)
        ) as connection:
            return connection.execute(sql, parameters).fetchall()

    def count(self, rows: str) -> int:
        return int(self.query(f"SELECT count(*) FROM {rows}")[0][0])

    def start(self, daemon: Daemon) -> None:
        process = daemon.process = self.family.start(daemon.role, [self.tctune, *daemon.words])
        wait_until(lambda: process.output() or process.status() is not None, process.name)

    def start_client(self, words: list[str]) -> None:
        line = [self.tctune, *words, "--server", self.address, "--json"]
        self.clients.append((self.family.start(words[0], line), words))

    def next_request(self) -> list[str]:
        if self.requests.random() < 0.75:  # otherwise the last one again, which may join its job
            self.rows += 1
        size = f"R={self.rows},C=24"
        return ["tune", str(PROGRAM), "--size", size, "--trials", str(TRIALS), "--target", "h100"]

    def tend(self, new_requests: bool = True) -> None:
        """Sees that nothing has died by itself, and keeps the clients coming."""
        for daemon in [self.server, *self.workers]:
            if daemon.process and daemon.process.status() is not None:
                raise Violation(f"{daemon.process.name} ended:\n{daemon.process.errors()[-2000:]}")
        for client in [client for client in self.clients if client[0].status() is not None]:
            client[0].require_success()
            self.clients.remove(client)
            self.ended_clients.append(client[0])
        while new_requests and len(self.clients) < self.options.clients:
            self.start_client(self.next_request())
        for (job,) in self.query("SELECT id FROM jobs"):
            watch = self.watches[job]
            if not watch.processes or watch.processes[-1].killed:
                after = max((trial for trial, _ in watch.trials()), default=0)
                program = str(self.options.programs / "tctune-trial-watcher")
                words = [program, self.address, str(job), str(after)]
                watch.processes.append(self.family.start("trials", words))

    def await_tuning(self, trials: int) -> None:
        def is_tuning() -> bool:
            self.tend()
            return (
                self.count("trials") >= trials
                and self.count(f"jobs WHERE state = {RUNNING}") > 0
                and self.count(f"jobs WHERE ended = 0 AND crashes >= {MOST_CRASHES}") == 0
            )

        wait_until(is_tuning, "the jobs to go on")

    def connected(self) -> bool:
        """A command's first contact with a server is not retried, so none may be cut off."""
        self.tend(new_requests=False)
        watchers = [watch.processes[-1] for watch in self.watches.values()]
        return all(
            process.status() is not None
            or re.search(r"^(Job \d+|Connected)", process.errors(), re.M)
            for process in [*(client for client, _ in self.clients), *watchers]
        )

    def restart(self, daemon: Daemon, gently: bool) -> None:
        assert daemon.process
        if gently:
            daemon.process.terminate()
        elif not daemon.process.kill():
            raise Violation(f"{daemon.process.name} ended:\n{daemon.process.errors()[-2000:]}")
        wait_until(lambda: not self.family.living_orphans(), f"{daemon.process.name}'s children")
        self.start(daemon)

    def kill_client(self, choice: float) -> bool:
        watchers = [watch.processes[-1] for watch in self.watches.values()]
        living = [process for process, _ in self.clients]
        living += [process for process in watchers if process.status() is None]
        victim = living[int(choice * len(living))]
        if not victim.kill():
            return False
        for client in [client for client in self.clients if client[0] is victim]:
            self.clients.remove(client)
            self.ended_clients.append(victim)
            # Its user tries the command again, or else follows the job.
            job = re.search(r"^Job (\d+)", victim.errors(), re.M)
            self.start_client(["watch", job[1]] if job and choice * 100 % 1 < 0.5 else client[1])
        return True

    def strike(self, victim: str) -> None:
        # Some strikes come before the last one has been recovered from.
        progress = int(self.turns.random() < 0.7)
        pause, choice = self.turns.uniform(0, 0.4), self.turns.random()
        while True:
            self.await_tuning(self.count("trials") + progress)
            if victim in ("server", "drain"):
                wait_until(self.connected, "the clients to connect")
            time.sleep(pause)
            if self.count("jobs WHERE ended = 0") == 0:
                continue
            if victim == "worker":
                self.restart(self.workers[int(choice * len(self.workers))], gently=False)
            elif victim != "client":
                self.restart(self.server, gently=victim == "drain")
            elif not self.kill_client(choice):
                continue
            self.events[victim] += 1
            return

    def victims(self) -> list[str]:
        """As many of each kind as of any other, and now and then a SIGTERM besides."""
        kinds = ["server", "worker", "client"] if self.workers else ["server", "client"]
        victims = [kinds[kill % len(kinds)] for kill in range(self.options.kills)]
        victims += ["drain"] * (1 + self.options.kills // 20)
        self.turns.shuffle(victims)
        return victims

    def run(self) -> dict[str, int]:
        for daemon in [*self.workers, self.server]:
            self.start(daemon)
        for victim in self.victims():
            self.strike(victim)

        def all_done() -> bool:
            self.tend(new_requests=False)
            return not self.clients and self.count("jobs WHERE ended = 0") == 0

        wait_until(all_done, "every job to end")
        self.tend(new_requests=False)
        for process in [p for watch in self.watches.values() for p in watch.processes]:
            if not process.killed:
                process.require_success()
        for daemon in [self.server, *self.workers]:
            assert daemon.process
            daemon.process.terminate()
        wait_until(lambda: not self.family.living_orphans(), "the last children to end")
        return self.verify()

    def verify(self) -> dict[str, int]:
        require(self.query("PRAGMA integrity_check") == [("ok",)], "the database is damaged")
        require(not self.query("PRAGMA foreign_key_check"), "a row refers to a missing one")
        stored = {}
        for job, state, error in self.query("SELECT id, state, error FROM jobs"):
            require(state == SUCCEEDED, f"job {job} ended in state {state}: {error}")
            trials = stored[job] = self.query(
                "SELECT id, source_hash FROM trials WHERE job = ? AND NOT retimed ORDER BY id", job
            )
            require(len(trials) == TRIALS, f"job {job} ran {len(trials)} of its {TRIALS} trials")
            told = self.watches[job].trials()
            require(told == trials, f"job {job} has {trials}, but its watchers were told {told}")
        repeats = self.count(
            "(SELECT 1 FROM trials WHERE time_us GROUP BY job, source_hash HAVING count(*) > 1)"
        )
        require(repeats == 0, "a job timed one kernel twice")
        for client in self.ended_clients:
            if not client.killed:
                answer = json.loads(client.output())
                require(answer["trials_run"] == TRIALS, f"{client.name} was told {answer}")
                best = self.count(f"trials WHERE id = {int(answer['best']['trial'])} AND ranked")
                require(best == 1, f"the result that {client.name} was given is not stored")
        asked = sum(client.name.endswith("tune") for client in self.ended_clients)
        requests = self.count("job_requests")
        require(requests <= asked, f"{asked} commands left {requests} requests")
        is_dropped = "instr(record, CAST('killed two workers' AS BLOB))"
        blamed = self.count(
            f"trials WHERE outcome IN ({WRONG_RESULT}, {FAULT}) AND NOT {is_dropped}"
        )
        require(blamed == 0, f"{blamed} right kernels were found wrong or faulting")
        return {
            **{f"{kind}_kills": self.events[kind] for kind in ("server", "worker", "client")},
            "drains": self.events["drain"],
            "jobs": len(stored),
            "joined_requests": requests - len(stored),
            "acknowledged_trials": sum(len(watch.trials()) for watch in self.watches.values()),
            "trials_not_ok": self.count("trials WHERE time_us IS NULL"),
            "trials_that_killed_two_workers": self.count(f"trials WHERE {is_dropped}"),
            "orphans_that_ended_by_themselves": self.family.orphans_reaped,
        }


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Violation(otherwise)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, default=Path("build/bin"))
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int, default=3, help="with 0 the server runs the trials")
    parser.add_argument("--clients", type=int, default=3)
    options = parser.parse_args()

    folder = Path(tempfile.mkdtemp(prefix="tctune-chaos-"))
    family = Family(folder)
    try:
        print(json.dumps(Chaos(options, folder, family).run(), indent=2))
    except Violation as violation:
        print(f"{violation}\nThe database and all output are in {folder}", file=sys.stderr)
        return 1
    finally:
        family.clean_up()
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
