"""Hands evaluations to workers: by priority, then age, and one per job at a time."""

import asyncio
import heapq
from collections.abc import Iterable

from steppe_fsm.evaluations import REQUESTED
from steppe_model.base import MILLISECOND, SECOND, JobKey, Timestamp
from steppe_model.evaluation import Evaluation
from steppe_server.leader.alarms import Alarms
from steppe_server.store import Store

REDELIVERY_DELAYS = (SECOND, 20 * SECOND)  # after these, the evaluation fails
GATHERING = 100 * MILLISECOND  # nodes tend to come and go together
# A large job that keeps changing would otherwise have the leader reconcile it without a break.
REST_FACTOR = 3  # times the planning time of its last run
RESTS_S = 0.03, 1.0  # the shortest that is worth taking, and the longest


class Broker:
    """The queue holds jobs. Which of a job's evaluations is due is read from the state."""

    def __init__(self, store: Store, alarms: Alarms) -> None:
        self._store = store
        self._alarms = alarms
        self._heap: list[tuple[int, int, JobKey]] = []
        self._queued: dict[JobKey, tuple[int, int, JobKey]] = {}
        self._busy: set[JobKey] = set()
        self._resting: set[JobKey] = set()  # only what a user asks for is due meanwhile
        self._woken: set[str] = set()  # blocked evaluations that are worth another try
        self._holds: dict[str, tuple[int, Timestamp]] = {}  # nacks so far, and until when
        self._offered = asyncio.Semaphore(0)
        self._unpaused = asyncio.Event()

    @property
    def depth(self) -> int:
        return len(self._queued)

    def offer(self, key: JobKey) -> None:
        """Queue the job if it has an evaluation that is due, or set an alarm for when it will."""
        if key in self._busy:
            return
        due, next_time = self._due(key)
        self._alarms.set(("evals", key), next_time, lambda: self.offer(key))
        if due:
            rank = -max(each.priority for each in due), due[0].create_index, key
            if key not in self._queued or rank < self._queued[key]:
                self._queued[key] = rank
                heapq.heappush(self._heap, rank)
                self._offered.release()

    def wake(self, eval_ids: Iterable[str]) -> None:
        for eval_id in eval_ids:
            evaluation = self._store.state.evals.get(eval_id)
            if evaluation and not evaluation.ended:
                self._woken.add(eval_id)
                self.offer(evaluation.job_key)

    def gather(self, evaluation: Evaluation) -> None:
        """Let a node's evaluation wait a moment, so that other nodes' events can join it."""
        self._holds[evaluation.id] = 0, self._store.now() + GATHERING

    def forget(self, eval_id: str) -> None:
        self._woken.discard(eval_id)
        self._holds.pop(eval_id, None)

    def pause(self, paused: bool) -> None:
        (self._unpaused.clear if paused else self._unpaused.set)()

    def _due(self, key: JobKey) -> tuple[list[Evaluation], Timestamp]:
        now, due, later = self._store.now(), [], []
        for evaluation in self._store.state.open_evals(key):
            if key in self._resting and evaluation.triggered_by not in REQUESTED:
                continue
            if evaluation.status == "pending" or evaluation.id in self._woken:
                at = max(evaluation.wait_until, self._holds.get(evaluation.id, (0, 0))[1])
                due.append(evaluation) if at <= now else later.append(at)
        return due, min(later, default=0)

    async def take(self) -> Evaluation:
        """The caller must `ack` or `nack` what it takes."""
        while True:
            await self._offered.acquire()
            await self._unpaused.wait()
            rank = heapq.heappop(self._heap)
            key = rank[2]
            if self._queued.get(key) != rank:
                continue
            del self._queued[key]
            if due := self._due(key)[0]:
                # One run serves them all; its allocations should name the one that is watched.
                chosen = max(
                    due, key=lambda each: (each.triggered_by in REQUESTED, each.create_index)
                )
                self._woken.discard(chosen.id)
                self._busy.add(key)
                return chosen
            self.offer(key)

    def ack(self, evaluation: Evaluation, planning_s: float) -> None:
        key, (shortest, longest) = evaluation.job_key, RESTS_S
        self._holds.pop(evaluation.id, None)
        self._busy.discard(key)
        if key not in self._resting and (rest := REST_FACTOR * planning_s) >= shortest:
            self._resting.add(key)
            asyncio.get_running_loop().call_later(min(rest, longest), self._end_rest, key)
        self.offer(key)

    def _end_rest(self, key: JobKey) -> None:
        self._resting.remove(key)
        self.offer(key)

    def has_deliveries_left(self, evaluation: Evaluation) -> bool:
        return self._holds.get(evaluation.id, (0, 0))[0] < len(REDELIVERY_DELAYS)

    def nack(self, evaluation: Evaluation) -> None:
        current = self._store.state.evals.get(evaluation.id)
        if current and not current.ended:
            nacks = self._holds.get(evaluation.id, (0, 0))[0]
            delay = REDELIVERY_DELAYS[min(nacks, len(REDELIVERY_DELAYS) - 1)]
            self._holds[evaluation.id] = nacks + 1, self._store.now() + delay
            self._woken.add(evaluation.id)
        self._busy.discard(evaluation.job_key)
        self.offer(evaluation.job_key)
