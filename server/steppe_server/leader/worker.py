"""Runs the scheduler for one evaluation at a time and commits what it plans."""

import structlog

from steppe_fsm.codec.plan_encoding import abridged
from steppe_fsm.commands import FailEvaluation
from steppe_fsm.handlers.plans import JOB_CHANGED
from steppe_model.base import MINUTE
from steppe_model.errors import ConflictError, OverloadedError, UnavailableError
from steppe_model.state.evaluation import Evaluation
from steppe_scheduler.admission.admit import Hold, admit
from steppe_scheduler.blocked.evals import BlockedEvals
from steppe_scheduler.blocked.retries import changes_nothing
from steppe_scheduler.scheduler import Scheduler
from steppe_server.leader.broker import Broker
from steppe_server.pacing import Pacer, Stopwatch
from steppe_server.state.store import Store

MAX_FRUITLESS_PLANS = 5
FOLLOW_UP = MINUTE, 6 * MINUTE

log = structlog.get_logger()


class Worker:
    def __init__(
        self,
        store: Store,
        broker: Broker,
        scheduler: Scheduler,
        blocked: BlockedEvals,
        pacer: Pacer,
        term: int,
    ) -> None:
        self._store = store
        self._broker = broker
        self._scheduler = scheduler
        self._blocked = blocked
        self._pacer = pacer
        self._term = term

    async def run(self) -> None:
        while True:
            evaluation = await self._broker.take()
            watch = Stopwatch()
            try:
                await self._evaluate(evaluation.id, watch)
            except UnavailableError:
                raise  # the leadership is over
            except Exception as error:  # it must cost this evaluation alone
                log.exception("an evaluation failed", eval=evaluation.id, job=evaluation.job_id)
                await self._give_back(evaluation, f"{type(error).__name__}: {error}")
            else:
                self._broker.ack(evaluation, watch.seconds)

    async def _give_back(self, evaluation: Evaluation, reason: str) -> None:
        store = self._store
        if not self._broker.has_deliveries_left(evaluation):
            retry_at = store.now() + store.rng.randrange(*FOLLOW_UP)
            failure = FailEvaluation(evaluation.id, reason[:1000], retry_at)
            try:
                await store.commit_as_leader(failure, self._term)
            except OverloadedError:
                log.warning("an evaluation's failure must wait for the log", eval=evaluation.id)
        self._broker.nack(evaluation)

    async def _evaluate(self, eval_id: str, watch: Stopwatch) -> None:
        fruitless = 0
        while (evaluation := self._store.state.evals.get(eval_id)) and not evaluation.ended:
            committed, refusal = await self._plan_and_commit(evaluation, watch)
            if not refusal or self._is_held(evaluation):
                return
            # An operator who keeps changing the job is no fault of the scheduler's.
            fruitless = 0 if committed or refusal == JOB_CHANGED else fruitless + 1
            if fruitless == MAX_FRUITLESS_PLANS:
                raise ConflictError(f"{fruitless} plans in a row were refused: {refusal}")

    def _is_held(self, evaluation: Evaluation) -> bool:
        """The job may have changed since the broker admitted it."""
        now = max(self._store.now(), evaluation.wait_until)
        return isinstance(admit(self._store.state, evaluation, now), Hold)

    async def _plan_and_commit(self, evaluation: Evaluation, watch: Stopwatch) -> tuple[int, str]:
        """Returns the number of slices that were applied whole, and why the next was not."""
        store, committed = self._store, 0
        # A delayed evaluation is due, even if the clock has stepped back since it was taken.
        now = max(store.now(), evaluation.wait_until)
        self._blocked.begin(evaluation.job_key)
        slices = self._scheduler.plan(evaluation, now, store.rng.getrandbits(64))
        while plan := await self._pacer.run(lambda: next(slices, None), watch):
            if plan.outcome:
                self._blocked.planned(evaluation, plan.outcome, store.now())
                self._broker.notify()
            if changes_nothing(plan, evaluation):
                continue
            refusal = "the plan was not committed"
            try:
                refusal = (await store.commit_as_leader(abridged(plan), self._term)).refusal
            finally:
                self._scheduler.release(plan)
                if refusal:
                    self._blocked.refused(plan)
                    self._broker.notify()
            if refusal:
                return committed, refusal
            committed += 1
        return committed, ""
