"""Sends the runs of one `map`, with no thread for each."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import grpc

from convd import _cancellation as cancellation
from convd import _copies as copies
from convd import _run_chunks as chunks
from convd._connection import LARGE_BYTES
from convd._errors import Error
from convd._grouper import Grouper
from convd._local import MOST_GROUPED_RUNS, Link, LocalRun
from convd._run_messages import RunManyRequest, RunManyResponse, RunOutcome, RunResponse
from convd._runner import Runner
from convd._tensors import Array, total_bytes

Deliver = Callable[[RunResponse | BaseException], object]


@dataclass(eq=False, slots=True)
class _Job:
    inputs: dict[str, Array]
    size: int
    deadline: float | None
    deliver: Deliver
    tried_locally: bool = False


class Sender:
    """On one host, runs stream through the local connection, and its thread delivers the results.

    All else goes by gRPC, with one RunMany for each group of runs. A run that must be retried, or
    whose model was lost, becomes a call of its own.

    One thread cannot copy images as fast as a GPU takes them. So where the inputs last, a few runs
    are held until `flush`, and several threads then copy them.

    One thread submits. Leaving the `with` block cancels the runs in flight.
    """

    def __init__(self, runner: Runner, window: int, *, inputs_last: bool, may_wait: bool) -> None:
        """
        Args:
            window: The most runs that will be in flight.
            inputs_last: The arrays stay as they are, so gRPC may read them with no copy.
            may_wait: `submit` may wait for the server, as it must not on an event loop. With both
                of these, the caller must `flush` before it waits for a result.
        """
        self._runner = runner
        self._connection = runner.connection
        self._inputs_last = inputs_last
        self._may_wait = may_wait
        self._grouper = Grouper(self._send, window)
        self._workers = self._grouper.workers
        self._local_runs: dict[_Job, tuple[Link, LocalRun]] = {}
        self._held: list[tuple[_Job, Link, LocalRun]] = []  # All of one link.

    def __enter__(self) -> "Sender":
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.stop()
        self._cancel_local_runs()

    def submit(self, inputs: dict[str, Array], deadline: float | None, deliver: Deliver) -> None:
        """`deliver` is called once, on any thread, unless the sender is stopped first."""
        job = _Job(inputs, total_bytes(inputs), deadline, deliver)
        # Workers would copy side by side, but lose more than that in waiting for the GIL.
        if not self._start_locally(job, self._may_wait, self._may_wait and self._inputs_last):
            if not self._inputs_last:
                job.inputs = copies.snapshot(inputs)
            self._grouper.put(job, job.size)

    def flush(self) -> None:
        """Starts the runs that are held."""
        held, self._held = self._held, []
        if not held:
            return
        jobs, links, runs = zip(*held, strict=True)
        try:
            links[0].start_group(runs)
        except Exception as error:
            for job in jobs:
                job.deliver(error)
        if self._workers.stopped:
            self._cancel_local_runs()

    def _start_locally(self, job: _Job, may_wait: bool, may_hold: bool = False) -> bool:
        link = self._connection.link(job.deadline) if may_wait else self._connection.open_link()
        if not link or job.tried_locally:
            return False
        patience = cancellation.left(job.deadline) if may_wait else 0
        finish = functools.partial(self._finish_locally, job)
        run = link.stage(self._runner.model, job.inputs, finish, patience, may_hold)
        job.tried_locally = may_wait or run is not None
        if not run:
            return False
        job.inputs = run.inputs
        self._local_runs[job] = link, run
        if run.uncopied:
            self._hold(job, link, run)
            return True
        link.start(run)
        if self._workers.stopped:
            self._cancel_local_runs()
        return True

    def _hold(self, job: _Job, link: Link, run: LocalRun) -> None:
        if self._held and self._held[0][1] is not link:
            self.flush()
        self._held.append((job, link, run))
        if len(self._held) == MOST_GROUPED_RUNS:
            self.flush()

    def _finish_locally(self, job: _Job, outcome: RunOutcome) -> None:
        self._local_runs.pop(job, None)
        if type(outcome) is RunResponse:
            job.deliver(outcome)
        elif not self._settle(job, outcome):
            self._grouper.put(job, job.size)

    def _cancel_local_runs(self) -> None:
        for link, run in self._local_runs.copy().values():
            link.cancel(run)

    def _settle(self, job: _Job, outcome: RunOutcome) -> bool:
        """Delivers the outcome, unless the run is to be sent again."""
        result: RunResponse | Error | None
        try:
            result = self._runner.settle(outcome)
        except Error as error:
            result = error
        if result:
            job.deliver(result)
        return result is not None

    def _send(self, jobs: list[_Job]) -> None:
        try:
            jobs = [job for job in jobs if not self._start_locally(job, may_wait=True)]
            small = [job for job in jobs if job.size < chunks.SMALLEST_BYTES]
            for job, outcome in zip(small, self._run_together(small), strict=False):
                if self._settle(job, outcome):
                    jobs.remove(job)
        except BaseException as error:
            for job in jobs:
                job.deliver(error)
            return
        for job in jobs:
            try:
                job.deliver(self._runner.run_by_grpc(job.inputs, job.deadline))
            except BaseException as error:
                job.deliver(error)

    def _run_together(self, jobs: list[_Job]) -> list[RunOutcome]:
        """The outcome of each job, or none at all if they are to go one by one."""
        if len(jobs) < 2:
            return []
        request = RunManyRequest(self._runner.model, (job.inputs for job in jobs))
        size, deadline = sum(job.size for job in jobs), jobs[0].deadline
        call = self._connection.call if size < LARGE_BYTES else self._connection.call_on_own_lane
        try:
            return call("RunMany", request, RunManyResponse, deadline).outcomes
        except Error as error:
            # The message may pass a limit that none of its runs does.
            if error.code != grpc.StatusCode.RESOURCE_EXHAUSTED:
                raise
        return []
