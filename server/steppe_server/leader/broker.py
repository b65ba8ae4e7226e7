"""Hands admitted evaluations to workers, in order, and one per job at a time."""

import asyncio
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from steppe_fsm.handlers.evaluations import REQUESTED
from steppe_fsm.store.table import Change
from steppe_model.base import MILLISECOND, SECOND, JobKey, Timestamp
from steppe_model.state.evaluation import Evaluation
from steppe_scheduler.admission.admit import Admit, Hold, admit, cluster_hold
from steppe_scheduler.admission.order import Rank, joint_place, rank_of
from steppe_scheduler.admission.pending import PendingJobs
from steppe_scheduler.admission.turns import Turns
from steppe_scheduler.blocked.evals import BlockedEvals
from steppe_server.leader.timers import Timers
from steppe_server.pacing import Pacer, yield_to_loop
from steppe_server.state.store import Store

REDELIVERY_DELAYS = (SECOND, 20 * SECOND)  # after these, the evaluation fails
GATHERING = 100 * MILLISECOND  # nodes tend to come and go together
# A large job that keeps changing would otherwise have the leader reconcile it without a break.
REST_FACTOR = 3  # times the planning time of its last run
RESTS_S = 0.03, 1.0  # the shortest that is worth taking, and the longest


class Delivery(NamedTuple):
    """An evaluation that has one is handed out when it is due, even if it is blocked."""

    nacks: int = 0
    not_before: Timestamp = 0


class Broker:
    """The queue holds jobs. Which of a job's evaluations is due is read from the state.

    Blocked evaluations are not queued. Each time a worker is free, one may be found that fits.
    """

    def __init__(self, store: Store, timers: Timers, blocked: BlockedEvals, pacer: Pacer) -> None:
        self._store = store
        self._timers = timers
        self._blocked = blocked
        self._pacer = pacer
        self._turns = Turns()
        self._queued = PendingJobs()
        self._busy: set[JobKey] = set()
        self._resting: set[JobKey] = set()  # only what a user asks for is due meanwhile
        self._deliveries: dict[str, Delivery] = {}
        self._held: dict[tuple[str, Hashable], set[JobKey]] = {}  # by the row that they wait on
        self._has_news = asyncio.Event()  # clear only while there is certainly nothing to take
        self._has_news.set()
        self._choosing = asyncio.Lock()  # so that news wakes one idle worker, not all

    @property
    def depth(self) -> int:
        return len(self._queued)

    def offer(self, key: JobKey) -> None:
        """Queue the job if it has an evaluation that is due, or set a timer for when it will."""
        if key in self._busy:
            return
        due, next_time = self._due(key)
        self._timers.set(("evals", key), next_time, lambda: self.offer(key))
        if due and self._queued.add(key, joint_place([verdict.place for _, verdict in due])):
            self.notify()

    def notify(self) -> None:
        """Something has changed, so a worker that found nothing to do should look again."""
        self._has_news.set()

    def gather(self, evaluation: Evaluation) -> None:
        """Let a node's evaluation wait a moment, so that other nodes' events can join it."""
        self._deliveries[evaluation.id] = Delivery(not_before=self._store.now() + GATHERING)

    def forget(self, eval_id: str) -> None:
        self._deliveries.pop(eval_id, None)

    def observe(self, changes: Sequence[Change]) -> None:
        if self._held:
            for change in changes:
                for key in sorted(self._held.pop((change.table, change.key), ())):
                    self.offer(key)
        self.notify()

    def _due(self, key: JobKey) -> tuple[list[tuple[Evaluation, Admit]], Timestamp]:
        """The job's admitted evaluations, and when to look at the others again."""
        state, now, due, later = self._store.state, self._store.now(), [], []
        for evaluation in state.open_evals(key):
            if key in self._resting and evaluation.triggered_by not in REQUESTED:
                continue
            delivery = self._deliveries.get(evaluation.id)
            if evaluation.status != "pending" and delivery is None:
                continue
            verdict = admit(state, evaluation, now)
            if isinstance(verdict, Hold):
                if verdict.until:
                    later.append(verdict.until)
                if verdict.row:
                    self._held.setdefault(verdict.row, set()).add(key)
            elif delivery and delivery.not_before > now:
                later.append(delivery.not_before)
            else:
                due.append((evaluation, verdict))
        return due, min(later, default=0)

    async def take(self) -> Evaluation:
        """The caller must `ack` or `nack` what it takes."""
        async with self._choosing:
            while True:
                await self._has_news.wait()
                if chosen := await self._pacer.run(self._choose):
                    return chosen
                if self._has_news.is_set():
                    await yield_to_loop()

    def _choose(self) -> Evaluation | None:
        state, now = self._store.state, self._store.now()
        pending, due = self._first_pending(now)  # usage decays, so ranks compare only at one time
        is_held = cluster_hold(state) is not None
        match = None if is_held else self._blocked.next(now, self._busy | self._resting)
        self._timers.set("queue", 0 if is_held else self._blocked.next_change, self.notify)
        if match and pending and pending.is_batch and self._blocked.is_reading:
            pending = None  # it would only keep a worker from the services
        if is_held or not (pending or match):
            self._turns = Turns()
            self._has_news.clear()
            return None
        blocked = match.evaluation if match else None
        rank = rank_of(state, blocked, now) if blocked else None
        if self._turns.pending_goes_first(pending, rank, is_searching=match is not None):
            return self._hand_out(due)
        return self._unblock(blocked) if blocked else None

    def _unblock(self, blocked: Evaluation) -> Evaluation | None:
        key = blocked.job_key
        if due := self._due(key)[0]:
            return self._hand_out([evaluation for evaluation, _ in due])
        if isinstance(admit(self._store.state, blocked, self._store.now()), Admit):
            return self._hand_out([blocked])
        self._blocked.set_aside(key)
        self._deliveries.setdefault(blocked.id, Delivery())
        self.offer(key)
        return None

    def _first_pending(self, now: Timestamp) -> tuple[Rank | None, list[Evaluation]]:
        while first := self._queued.first(self._store.state, now):
            rank, key = first
            if due := self._due(key)[0]:
                return rank, [evaluation for evaluation, _ in due]
            self._queued.discard(key)
            self.offer(key)
        return None, []

    def _hand_out(self, due: list[Evaluation]) -> Evaluation:
        # One run serves them all; its allocations should name the one that is watched.
        chosen = max(due, key=lambda each: (each.triggered_by in REQUESTED, each.create_index))
        self._queued.discard(chosen.job_key)
        self._busy.add(chosen.job_key)
        return chosen

    def ack(self, evaluation: Evaluation, planning_s: float) -> None:
        key, (shortest, longest) = evaluation.job_key, RESTS_S
        self._deliveries.pop(evaluation.id, None)
        if key not in self._resting and (rest := REST_FACTOR * planning_s) >= shortest:
            self._resting.add(key)
            asyncio.get_running_loop().call_later(min(rest, longest), self._end_rest, key)
        self._release(key)

    def _end_rest(self, key: JobKey) -> None:
        self._resting.remove(key)
        self.offer(key)
        self.notify()

    def _release(self, key: JobKey) -> None:
        self._blocked.end(key)
        self._busy.discard(key)
        self.offer(key)
        self.notify()

    def has_deliveries_left(self, evaluation: Evaluation) -> bool:
        return self._deliveries.get(evaluation.id, Delivery()).nacks < len(REDELIVERY_DELAYS)

    def nack(self, evaluation: Evaluation) -> None:
        current = self._store.state.evals.get(evaluation.id)
        if current and not current.ended:
            nacks = self._deliveries.get(evaluation.id, Delivery()).nacks
            delay = REDELIVERY_DELAYS[min(nacks, len(REDELIVERY_DELAYS) - 1)]
            self._deliveries[evaluation.id] = Delivery(nacks + 1, self._store.now() + delay)
        self._blocked.give_way(evaluation.job_key)  # the room does not wait for its redelivery
        self._release(evaluation.job_key)
