"""Makes the moves of rebalances, and begins those of jobs that ask to be kept balanced."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence

import structlog

from steppe_fsm.commands import AdvanceRebalance
from steppe_fsm.handlers import rebalances
from steppe_fsm.store.table import Change
from steppe_model.base import SECOND, Duration, JobKey
from steppe_model.errors import ConflictError, OverloadedError, UnavailableError
from steppe_model.spec.job import StoredJob
from steppe_model.state.rebalance import Rebalance
from steppe_scheduler.admission.admit import cluster_hold
from steppe_scheduler.rebalance import keeping, progress
from steppe_scheduler.rebalance.projection import Sliced
from steppe_scheduler.scheduler import Scheduler
from steppe_scheduler.slicing import Answer, parts
from steppe_server.pacing import Pacer, Stopwatch, yield_to_loop
from steppe_server.state.store import Store

LOOK_AGAIN_S = 5.0  # at moves that wait for room or time
LEAST_REST_S = 0.05
LOOK_AT_KEPT_JOBS = 10 * SECOND  # or sooner, if one has a shorter delay
MAX_AUTOMATIC = 16  # that run at once
# How many times as long as a round took the leader rests after it.
REST_AFTER_MOVING, REST_AFTER_KEEPING = 3, 20

log = structlog.get_logger()


class Rebalancer:
    def __init__(self, store: Store, scheduler: Scheduler, pacer: Pacer, term: int) -> None:
        self._store, self._scheduler, self._pacer, self._term = store, scheduler, pacer, term
        self._moving: set[JobKey] = set()
        self._kept: dict[JobKey, Duration] = {}  # each job's shortest delay
        self._has_news = asyncio.Event()
        self._has_new_kept_job = asyncio.Event()

    def observe(self, changes: Sequence[Change]) -> None:
        for table, key, old, new in changes:
            if table == "allocs":
                if self._moving and (new or old).job_key in self._moving:
                    self._has_news.set()
            elif table == "rebalances":
                self._has_news.set()
                if new and new.ended:
                    _log_end(new)
            elif table == "jobs" and not (old and new and old.revision == new.revision):
                self._note_job(key, new)

    def _note_job(self, key: JobKey, version: StoredJob | None) -> None:
        delays = keeping.kept_groups(version).values() if version else ()
        self._kept.pop(key, None)
        if delays:
            self._kept[key] = min(delays)
            self._has_new_kept_job.set()

    async def make_moves(self) -> None:
        while True:
            self._has_news.clear()
            self._moving = set(rebalances.by_moving_job(self._store.state))
            watch = Stopwatch()
            for each in rebalances.running(self._store.state):
                with _contained("a rebalance could not go on", rebalance=each.id):
                    await self._advance(each.id, watch)
            if self._moving:
                await asyncio.sleep(max(LEAST_REST_S, REST_AFTER_MOVING * watch.seconds))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LOOK_AGAIN_S if self._moving else None):
                    await self._has_news.wait()

    async def _advance(self, rebalance_id: str, watch: Stopwatch) -> None:
        store = self._store
        if rebalance := store.state.rebalances.get(rebalance_id):
            work = progress.next_updates(self._scheduler.queue, rebalance, store.now())
            if updates := await self._finish(work, watch):
                command = AdvanceRebalance(rebalance_id, tuple(updates))
                await store.commit_as_leader(command, self._term)

    async def keep_balanced(self) -> None:
        jobs = self._store.state.jobs
        for keys in parts(list(jobs)):
            for key in keys:
                self._note_job(key, jobs.get(key))
            await yield_to_loop()
        while True:
            self._has_new_kept_job.clear()
            if not self._kept:
                await self._has_new_kept_job.wait()
                continue
            await asyncio.sleep(min(LOOK_AT_KEPT_JOBS, *self._kept.values()) / SECOND)
            watch = Stopwatch()
            await self._look_at_kept_jobs(watch)
            await asyncio.sleep(REST_AFTER_KEEPING * watch.seconds)

    async def _look_at_kept_jobs(self, watch: Stopwatch) -> None:
        store, state = self._store, self._store.state
        latest = rebalances.last_automatic(state)
        room = MAX_AUTOMATIC - sum(not each.ended for each in latest.values())
        for key in list(self._kept):
            if room <= 0 or cluster_hold(state):
                return
            version, last = state.jobs.get(key), latest.get(key)
            if version is None or key in self._moving or (last and not last.ended):
                continue
            if not keeping.is_due(version, last, store.now()):
                continue
            with _contained("a job could not be kept balanced", namespace=key[0], job=key[1]):
                work = keeping.next_rebalance(self._scheduler.queue, version, last, store.now())
                if command := await self._finish(work, watch):
                    await store.commit_as_leader(command, self._term)
                    room -= 1
                    if key in self._kept:  # others go first in the next round
                        self._kept[key] = self._kept.pop(key)

    async def _finish(self, work: Sliced[Answer], watch: Stopwatch) -> Answer:
        while await self._pacer.run(work.step, watch):
            pass
        return work.answer


@contextlib.contextmanager
def _contained(message: str, **subject: str) -> Iterator[None]:
    """A fault must cost one rebalance a round, and not the leader's other duties."""
    try:
        yield
    except UnavailableError:
        raise  # the leadership is over
    except (ConflictError, OverloadedError) as error:
        log.warning(message, reason=str(error), **subject)
    except Exception:
        log.exception(message, **subject)


def _log_end(rebalance: Rebalance) -> None:
    done = sum(each.status == "done" for each in rebalance.moves)
    log.info("a rebalance ended", rebalance=rebalance.id, status=rebalance.status, moved=done)
    if keeping.has_given_up(rebalance):
        namespace, job_id = rebalance.moves[0].job_key
        log.warning("a job is no longer kept balanced", namespace=namespace, job=job_id)
