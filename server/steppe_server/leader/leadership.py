"""One term's duties. They are built from the state and end together."""

import asyncio
from collections.abc import Sequence

import structlog

from steppe_fsm.handlers.deadlines import may_have_deadline
from steppe_fsm.store.table import Change
from steppe_model.base import MINUTE, SECOND, JobKey
from steppe_model.errors import OverloadedError
from steppe_scheduler.blocked.evals import BlockedEvals
from steppe_scheduler.scheduler import Scheduler
from steppe_server.config import LeaderConfig
from steppe_server.leader.autoscaling import AutoscalingDuty, MeasureTasks
from steppe_server.leader.broker import Broker
from steppe_server.leader.deadlines import TIMED_TABLES, Deadlines
from steppe_server.leader.gc import collect_garbage, jobs_kept_for_retry
from steppe_server.leader.liveness import Liveness
from steppe_server.leader.rebalancer import Rebalancer
from steppe_server.leader.timers import Timers
from steppe_server.leader.worker import Worker
from steppe_server.metrics import Metrics
from steppe_server.pacing import Pacer, yield_to_loop
from steppe_server.state.store import Store

GC_INTERVALS = SECOND, 5 * MINUTE  # the shortest and the longest
OFFERED_AT_ONCE = 1000  # jobs

log = structlog.get_logger()


class Leadership:
    def __init__(
        self,
        store: Store,
        config: LeaderConfig,
        scheduler: Scheduler,
        pacer: Pacer,
        metrics: Metrics,
        meter: MeasureTasks,
        term: int,
    ) -> None:
        self._store = store
        self._config = config
        self._term = term
        self._metrics = metrics
        self._timers = Timers(store.now)
        self._blocked = BlockedEvals(store.state, scheduler)
        self._deadlines = Deadlines(store, self._timers, term)
        self.broker = Broker(store, self._timers, self._blocked, pacer)
        self.liveness = Liveness(store, config, term)
        self._rebalancer = Rebalancer(store, scheduler, pacer, term)
        self._worker = Worker(store, self.broker, scheduler, self._blocked, pacer, term)
        self._autoscaling = AutoscalingDuty(store, meter, config.autoscaling_interval, term)

    async def run(self) -> None:
        state = self._store.state
        for number, key in enumerate(sorted(state.indexes.open_evals), 1):
            self.broker.offer(key)
            if number % OFFERED_AT_ONCE == 0:
                await yield_to_loop()
        async with asyncio.TaskGroup() as duties:
            duties.create_task(self._deadlines.arm_all())
            duties.create_task(self._timers.run())
            duties.create_task(self.liveness.run())
            duties.create_task(self._rebalancer.make_moves())
            duties.create_task(self._rebalancer.keep_balanced())
            duties.create_task(self._collect_garbage_regularly())
            duties.create_task(self._autoscaling.run())
            for _ in range(self._config.workers):
                duties.create_task(self._worker.run())

    def observe(self, changes: Sequence[Change]) -> None:
        jobs: dict[JobKey, None] = {}
        for table, key, old, new in changes:
            if table == "allocs":
                if may_have_deadline(new) or may_have_deadline(old):
                    self._deadlines.arm(table, key, new)
            elif table in TIMED_TABLES:
                self._deadlines.arm(table, key, new)
                if table == "nodes":
                    self.liveness.observe(key, new)
            elif table == "evals":
                if old is None or new is None or old.status != new.status:
                    jobs[(new or old).job_key] = None
                if old is None and new.triggered_by == "node-update":
                    self.broker.gather(new)
                if new is None or new.ended:
                    self.broker.forget(key)
                if new and old and (old.status, new.status) == ("pending", "complete"):
                    waited = new.modify_time - max(new.create_time, new.wait_until)
                    self._metrics.scheduling.observe(max(waited, 0) / SECOND)
        for job_key in jobs:
            self.broker.offer(job_key)
        self._rebalancer.observe(changes)
        self._blocked.observe(changes)
        self.broker.observe(changes)
        self._autoscaling.observe()

    async def _collect_garbage_regularly(self) -> None:
        store, config = self._store, self._config
        ages = {
            "jobs": config.job_gc_threshold,
            "allocs": config.eval_gc_threshold,
            "evals": config.eval_gc_threshold,
            "deployments": config.deployment_gc_threshold,
            "nodes": config.node_gc_threshold,
        }
        shortest, longest = GC_INTERVALS
        while True:
            await asyncio.sleep(max(shortest, min(longest, *ages.values())) / SECOND)
            cutoffs = {table: store.now() - age for table, age in ages.items()}
            failed_cutoff = store.now() - config.failed_job_gc_threshold
            kept_jobs = await jobs_kept_for_retry(store.state, failed_cutoff)
            try:
                await collect_garbage(
                    store, cutoffs, lambda each: store.commit_as_leader(each, self._term), kept_jobs
                )
            except OverloadedError:
                log.warning("garbage collection must wait for the log")
