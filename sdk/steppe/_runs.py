"""A submitted command. `AsyncRun` has each method once, and `Run` drives them without a loop."""

import os
import time
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, suppress
from datetime import timedelta
from pathlib import Path

from steppe_model.api import allocations, jobs
from steppe_model.api.common import GetRequest, Page, Read
from steppe_model.api.method import Api
from steppe_model.base import SECOND
from steppe_model.errors import NotFoundError
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation
from steppe_wire.allocation_results import AllocationResult, last_attempts, result_of
from steppe_wire.pages import await_whole
from steppe_wire.results import OUTPUTS_TIMEOUT_S, fetch_outputs
from steppe_wire.synchronous import iterate_sync, run_sync
from steppe_wire.waiting import JobFailedError

Timeout = float | timedelta | None

_PAUSE_S = 0.1  # between two lists of the allocations; longer if a list takes long
_IDLE_PAUSE_S = 1.0  # while the job has none that runs
_MAX_WAIT_S = 10.0
_MAX_NAMED = 10  # failures, in a message


class AsyncRun:
    """The job that `AsyncClient.submit` has made. It works while that client is open."""

    def __init__(self, api: Api, namespace: str, job_id: str) -> None:
        self._api, self._namespace = api, namespace
        self.job_id = job_id

    async def as_completed(self, timeout: Timeout = None) -> AsyncGenerator[AllocationResult, None]:
        """Each index once, when it has succeeded or has failed for the last time.

        Raises JobFailedError at the end only if the job was stopped or skipped.
        """
        given: dict[int, AllocationResult] = {}
        async with aclosing(self._views(_Deadline(self.job_id, timeout))) as views:
            async for stored, attempts in views:
                for each in attempts:
                    if each.index not in given and _is_final(stored, each):
                        given[each.index] = result_of(each, stored.job)
                        yield given[each.index]
        if stored.result not in ("succeeded", "failed"):
            raise _failure(stored, _results(stored, attempts))

    async def results(self, timeout: Timeout = None) -> list[AllocationResult]:
        """Waits for the job's end. By index; JobFailedError unless all have succeeded."""
        stored, attempts = await self._end(_Deadline(self.job_id, timeout))
        found = _results(stored, attempts)
        if stored.result != "succeeded":
            raise _failure(stored, found)
        return found

    async def outputs(
        self, directory: str | os.PathLike[str], timeout: Timeout = None
    ) -> dict[int, Path]:
        """Waits for the job's end, and fetches the files of each index, failed or not.

        Returns the folders of those that have any. NotFoundError if some cannot be had.
        """
        deadline = _Deadline(self.job_id, timeout)
        with suppress(NotFoundError):  # its outputs outlive the job
            await self._end(deadline)
        fetched = await fetch_outputs(
            self._api,
            Path(directory),
            namespace=self._namespace,
            job_id=self.job_id,
            timeout_s=OUTPUTS_TIMEOUT_S if timeout is None else deadline.left_s(),
        )
        for each in fetched:
            if each.problem:
                raise NotFoundError(
                    f"The outputs of index {each.result.index} are missing: {each.problem}."
                )
        return {each.result.index: each.folder for each in fetched if each.files}

    async def retry(self) -> None:
        """Starts again what has failed or was skipped. What has succeeded stands."""
        await self._api.call(jobs.RETRY, jobs.RetryJobRequest(self.job_id, self._namespace))

    async def stop(self) -> None:
        """Stops what runs and what waits. The job cannot be retried afterwards."""
        await self._api.call(jobs.STOP, jobs.StopJobRequest(self.job_id, self._namespace))

    async def _end(self, deadline: "_Deadline") -> tuple[StoredJob, list[Allocation]]:
        async for view in self._views(deadline):
            last = view
        return last

    async def _views(
        self, deadline: "_Deadline"
    ) -> AsyncGenerator[tuple[StoredJob, list[Allocation]], None]:
        """The job and the last attempt at each index, again after changes, until it has ended."""
        pause = Read()
        while True:
            # The job comes first, so that its result is never newer than the allocations.
            job = await self._api.call(jobs.GET, GetRequest(self.job_id, self._namespace, pause))
            began = time.monotonic()
            listed = await await_whole(self._api, allocations.LIST, self._listing(Page(), Read()))
            pause_s = max(_PAUSE_S, 3 * (time.monotonic() - began))
            attempts = last_attempts(job.job, listed.allocations)
            yield job.job, attempts
            is_busy = any(each.client_status in ("pending", "running") for each in attempts)
            if job.job.result and not is_busy:
                return
            deadline.check()
            if is_busy:
                change = deadline.read(listed.index, _MAX_WAIT_S)
                await self._api.call(allocations.LIST, self._listing(Page(limit=1), change))
            pause = deadline.read(job.index, pause_s if is_busy else max(pause_s, _IDLE_PAUSE_S))

    def _listing(self, page: Page, read: Read) -> allocations.ListAllocationsRequest:
        return allocations.ListAllocationsRequest(
            self._namespace, self.job_id, page=page, read=read
        )


class Run:
    """The job that `Client.submit` has made. It works while that client is open."""

    def __init__(self, run: AsyncRun) -> None:
        self._run = run
        self.job_id = run.job_id

    def as_completed(self, timeout: Timeout = None) -> Generator[AllocationResult, None, None]:
        """Each index once, when it has succeeded or has failed for the last time.

        Raises JobFailedError at the end only if the job was stopped or skipped.
        """
        return iterate_sync(self._run.as_completed(timeout))

    def results(self, timeout: Timeout = None) -> list[AllocationResult]:
        """Waits for the job's end. By index; JobFailedError unless all have succeeded."""
        return run_sync(self._run.results(timeout))

    def outputs(
        self, directory: str | os.PathLike[str], timeout: Timeout = None
    ) -> dict[int, Path]:
        """Waits for the job's end, and fetches the files of each index, failed or not.

        Returns the folders of those that have any. NotFoundError if some cannot be had.
        """
        return run_sync(self._run.outputs(directory, timeout))

    def retry(self) -> None:
        """Starts again what has failed or was skipped. What has succeeded stands."""
        run_sync(self._run.retry())

    def stop(self) -> None:
        """Stops what runs and what waits. The job cannot be retried afterwards."""
        run_sync(self._run.stop())


class _Deadline:
    def __init__(self, job_id: str, timeout: Timeout) -> None:
        if isinstance(timeout, timedelta):
            timeout = timeout.total_seconds()
        self._job_id = job_id
        self._timeout_s = float("inf") if timeout is None else timeout
        self._began = time.monotonic()

    def left_s(self) -> float:
        return max(self._began + self._timeout_s - time.monotonic(), 0)

    def check(self) -> None:
        if not self.left_s():
            raise TimeoutError(
                f'Job "{self._job_id}" had not ended after {self._timeout_s:g} seconds.'
            )

    def read(self, index: int, wait_s: float) -> Read:
        return Read(index, max(int(min(wait_s, self.left_s()) * SECOND), 1))  # 0 would be minutes


def _is_final(stored: StoredJob, allocation: Allocation) -> bool:
    """What becomes of one that was lost or taken away is known only at the job's end."""
    if not allocation.ended:
        return False
    if allocation.gang_id:
        return bool(stored.result)  # another member may yet fail, and all would then run again
    if stored.result or allocation.succeeded:
        return True
    policy = stored.job.groups[0].reschedule
    has_attempt_left = policy is not None and len(allocation.reschedules) < policy.attempts
    has_failed = (allocation.client_status, allocation.desired_status) == ("failed", "run")
    return has_failed and not has_attempt_left and not allocation.force_reschedule


def _results(stored: StoredJob, attempts: list[Allocation]) -> list[AllocationResult]:
    found = (result_of(each, stored.job) for each in attempts if each.ended)
    return sorted(found, key=lambda each: each.index)


def _failure(stored: StoredJob, found: list[AllocationResult]) -> JobFailedError:
    failures = tuple(each for each in found if not each.succeeded)
    ending = "failed" if stored.result == "failed" else f"was {stored.result}"
    lines = [f'Job "{stored.job.id}" {ending}. {stored.gate_reason}'.rstrip()]
    lines += map(str, failures[:_MAX_NAMED])
    if len(failures) > _MAX_NAMED:
        lines.append(f"and {len(failures) - _MAX_NAMED:,} more")
    return JobFailedError("\n".join(lines), failures)
