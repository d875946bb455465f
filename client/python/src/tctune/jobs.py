"""Searches as jobs of the service: starting, finding, following and cancelling them."""

import contextlib
import time
import uuid
from collections.abc import Callable, Generator
from datetime import UTC, datetime
from typing import Any, NamedTuple, Unpack

from tctune import cache, messages, v1
from tctune.bundle import StrPath
from tctune.errors import (
    Error,
    InputError,
    LimitError,
    ServiceError,
    TuningError,
    UnavailableError,
    warn,
)
from tctune.remote import Access
from tctune.results import Result
from tctune.retrying import is_out_of_watches, say
from tctune.service import Service

_FINAL_STATES = ("succeeded", "failed", "cancelled")
_STATES = ("queued", "running", *_FINAL_STATES, "abandoned")
_STATE_WORDS = {getattr(v1, f"JOB_STATE_{word.upper()}"): word for word in _STATES}
_POLL_SECONDS = 2
_LARGEST_PAGE = 500


class Stage(NamedTuple):
    """A distinct stage of a program that is tuned stage by stage."""

    key: str
    """That of the problem that is this stage alone. Empty if there is none."""
    tensors: tuple[str, ...]
    """Those that its first occurrence stores."""
    lines: tuple[int, ...]
    positions: tuple[int, ...]
    """Where it occurs among the `stages` of the best options."""
    trials_run: int
    default_us: float
    """The time of one occurrence under its default mapping, or 0 if that is not known."""
    best_us: float
    """The same in the best mapping, or 0 if it is no part of that."""
    share: float
    """What all its occurrences take of the best time, from 0 to 1."""
    reused: bool
    """Whether another job found its mapping."""


def _stage_of(stage: "v1.JobStage") -> Stage:
    return Stage(
        stage.key,
        tuple(stage.tensors),
        tuple(stage.lines),
        tuple(stage.positions),
        stage.trials_run,
        stage.default_us,
        stage.best_us,
        stage.share,
        stage.reused,
    )


class Job:
    """A search, as it stood when the service last told of it."""

    id: str
    name: str
    """That of the TC definition."""
    sizes: dict[str, int]
    target: str
    state: str
    """"queued", "running", "succeeded", "failed", "cancelled" or "abandoned"."""
    wait_reason: str
    """Why it is queued."""
    error: str
    """Why it failed."""
    user: str
    """Who started it. Empty on a server with no tokens."""
    users: tuple[str, ...]
    """All who still want it."""
    request_id: str
    joined: bool
    """Whether the request found the same search unfinished, and so started nothing."""
    trials_run: int
    outcomes: dict[str, int]
    progress: float
    """From 0 to 1."""
    stages: tuple[Stage, ...]
    """Empty unless the program is tuned stage by stage."""
    created: datetime

    def __init__(self, job: "v1.Job", service: Service) -> None:
        self._service = service
        self._take(job)

    @property
    def done(self) -> bool:
        """Whether its state is final."""
        return self.state in _FINAL_STATES

    @property
    def best(self) -> Result | None:
        """The best result so far."""
        job = self._message()
        if job.HasField("best") and not job.request.problem.source:  # a listing leaves it out
            job = self.refresh()._message()
        if not job.HasField("best"):
            return None
        return Result(job.best, self._service, job.request.problem)

    def refresh(self) -> "Job":
        """Brings it up to date, and returns it."""
        return self._refresh(reconnect=False)

    def watch(self) -> Generator["Job", None, None]:
        """Yields a snapshot now and at each change, until the job ends. It outlasts restarts."""
        for job in self._steps(say):
            yield Job(job, self._service)

    def wait(self, progress: bool = True) -> Result:
        """Follows it to its end, and gives the best result. Ctrl-C leaves it running.

        Raises TuningError if it ends with no result.
        """
        from tctune.progress import Progress  # its bar is slow to import

        try:
            with (
                contextlib.closing(Progress(self._message(), progress)) as bar,
                contextlib.closing(self._steps(bar.note)) as steps,
            ):
                for job in steps:
                    bar.update(job)
        except UnavailableError as error:
            if self._service.remote:
                error.add_note(f"The job is kept: tctune.get_job({self.id!r}) finds it again.")
            raise
        finally:
            cache.forget_choices()
        if self.state == "failed":
            raise TuningError(self.error)
        if self.state == "abandoned":
            raise TuningError(
                f"the process that ran job {self.id} is gone; `tctune serve` resumes it"
            )
        if (best := self.best) is None:
            raise TuningError(f"job {self.id} was cancelled before it had a result")
        warn(self._message().best.check.warning)
        best._fetch(reconnect=True)  # so that it can be saved once the service has gone
        return best

    def cancel(self) -> "Job":
        """Stops it as `tctune cancel` does, keeping its trials, and returns it."""
        return self._cancel("")

    def withdraw(self) -> "Job":
        """Takes back only this request, so that the job goes on if others have asked for it."""
        if not self.request_id:
            raise InputError(f"you made no request for job {self.id}")
        return self._cancel(self.request_id)

    def to_dict(self) -> dict[str, Any]:
        """Everything about it, as `tctune watch --json` prints it."""
        return messages.to_dict(self._message())

    def __repr__(self) -> str:
        state = f"{self.state} ({self.wait_reason})" if self.wait_reason else self.state
        return f"<Job {self.id}: {self.name} for {self.target}, {state}, {self.trials_run} trials>"

    def _take(self, job: "v1.Job") -> "Job":
        self._serialized = job.SerializeToString()  # so that it can be pickled
        self.id = job.job
        self.name = job.name
        self.sizes = dict(sorted(job.request.problem.sizes.items()))
        self.target = job.device.target.name
        self.state = _STATE_WORDS.get(job.state, "unknown")
        self.wait_reason = job.wait_reason
        self.error = job.error
        self.user = job.user
        self.users = tuple(job.users)
        self.request_id = job.request_id
        self.joined = job.joined
        self.trials_run = job.trials_run
        self.outcomes = dict(job.outcomes)
        self.progress = job.progress
        self.stages = tuple(map(_stage_of, job.stages))
        self.created = datetime.fromtimestamp(job.create_time.ToMicroseconds() / 1e6, UTC)
        return self

    def _message(self) -> "v1.Job":
        return v1.Job.FromString(self._serialized)

    def _refresh(self, *, reconnect: bool) -> "Job":
        request = v1.GetJobRequest(job=self.id, request_id=self.request_id)
        return self._take(self._service.call("GetJob", request, v1.Job, reconnect=reconnect))

    def _cancel(self, request_id: str) -> "Job":
        request = v1.CancelJobRequest(job=self.id, request_id=request_id)
        cache.forget_choices()
        return self._take(self._service.call("CancelJob", request, v1.Job))

    def _steps(self, notify: Callable[[str], None]) -> "Generator[v1.Job, None, None]":
        """One watch, over as many streams as it takes."""
        request = v1.WatchJobRequest(job=self.id, request_id=self.request_id)
        retrier, polls = self._service.retrier(reconnect=True), False
        retrier.notify = notify
        while True:
            try:
                stream = self._service.stream("WatchJob", request, v1.WatchJobResponse)
                with contextlib.closing(stream):
                    for step in stream:
                        if self._take(step.job).state != "abandoned":
                            retrier.note_success()
                        yield step.job
                if self.done or not retrier.await_server(
                    f"job {self.id} waits for a server to resume it"
                ):
                    break
            except ServiceError as error:
                if not (isinstance(error, LimitError) and is_out_of_watches(error)):
                    retrier.wait_out(error)
                    continue
                if not polls:
                    notify(f"polling the job: {error}")
                polls = True
                yield self._refresh(reconnect=True)._message()
                if self.done:
                    break
                time.sleep(_POLL_SECONDS)
        cache.forget_choices()


def start_job(service: Service, request: "v1.StartJobRequest") -> Job:
    """Gives `request` an id if it has none, so that a retry starts nothing new."""
    request.request_id = request.request_id or uuid.uuid4().hex
    started = service.call("StartJob", request, v1.Job, reconnect=True)
    warn(started.device.notice)
    return Job(started, service)


def run_job(service: Service, request: "v1.StartJobRequest", progress: bool) -> Result:
    """Starts a job and waits for it. An interrupt withdraws the request."""
    job = None
    try:
        job = start_job(service, request)
        if job.joined and progress:
            say(
                f"joined job {job.id}: {job.user or 'another client'} had asked for the same search"
            )
        return job.wait(progress)
    except Error:
        raise  # a job outlives a broken connection, as it does for the command line
    except BaseException:
        with contextlib.suppress(Error):
            # The same request again is the one way to learn of a job that it may have started.
            (job or Job(service.call("StartJob", request, v1.Job), service)).withdraw()
        raise


def get_job(
    job: str,
    *,
    server: str | int | None = None,
    db: StrPath | None = None,
    **access: Unpack[Access],
) -> Job:
    """The job with this id. Raises NotFoundError if there is none. The keywords are `define`'s."""
    service = Service.choose(server, db, access)
    return Job(service.call("GetJob", messages.make(v1.GetJobRequest, job=job), v1.Job), service)


def list_jobs(
    *,
    state: str | None = None,
    user: str | None = None,
    limit: int | None = 50,
    server: str | int | None = None,
    db: StrPath | None = None,
    **access: Unpack[Access],
) -> list[Job]:
    """Jobs, newest first: those in `state`, and that `user` asked for. With no `limit`, all."""
    service = Service.choose(server, db, access)
    chosen = None if state is None else messages.choose("state", state, "JOB_STATE_", _STATES)
    request = messages.make(v1.ListJobsRequest, state=chosen, user=user)
    if limit is not None and (not isinstance(limit, int) or limit < 1):
        raise InputError(f"limit must be a positive whole number or None, not {limit!r}")
    found: list[Job] = []
    while True:
        request.page_size = min(limit - len(found), _LARGEST_PAGE) if limit else _LARGEST_PAGE
        page = service.call("ListJobs", request, v1.ListJobsResponse)
        found += (Job(job, service) for job in page.jobs)
        if not page.next_page_token or len(found) == limit:
            return found
        request.page_token = page.next_page_token
