"""Measures the groups that have a scaling target, and proposes their steps."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress

import structlog
from msgspec.structs import replace

from steppe_fsm.commands import Autoscale
from steppe_model.base import Duration
from steppe_model.errors import ConflictError, NotFoundError, OverloadedError
from steppe_model.node_protocol.calls import MeasuredTask
from steppe_scheduler.autoscaling.autoscaler import Autoscaler, Survey, is_repeated
from steppe_scheduler.autoscaling.load import Figures
from steppe_server.access.namespace_rules import refusal_of
from steppe_server.pacing import TimeLimiter
from steppe_server.state.store import Store

STEPS_AT_ONCE = 32
NOT_ACCEPTING = "Not scaling: job registration is switched off in the scheduler configuration"

# Takes allocation ids by node, and answers no sooner than the interval.
MeasureTasks = Callable[[Mapping[str, Sequence[str]], Duration], Awaitable[list[MeasuredTask]]]

log = structlog.get_logger()


class AutoscalingDuty:
    def __init__(self, store: Store, meter: MeasureTasks, interval: Duration, term: int) -> None:
        self._store = store
        self._meter = meter
        self._interval = interval
        self._term = term
        self._autoscaler = Autoscaler()
        self._turns = TimeLimiter()
        self._has_work = asyncio.Event()

    def observe(self) -> None:
        if self._store.state.indexes.scaling.autoscaled:
            self._has_work.set()

    async def run(self) -> None:
        while True:
            if surveys := await self._survey():
                await self._act(surveys, await self._measure(surveys))
            else:
                self._has_work.clear()
                self.observe()
                await self._has_work.wait()

    async def _survey(self) -> list[Survey]:
        store, surveys = self._store, []
        for key in self._autoscaler.jobs(store.state):
            await self._turns.enter()
            if survey := self._autoscaler.survey(store.state, key, store.rng):
                surveys.append(survey)
        return surveys

    async def _measure(self, surveys: list[Survey]) -> Figures:
        by_node = defaultdict(list)
        for survey in surveys:
            await self._turns.enter()
            for allocation in survey.allocations:
                by_node[allocation.node_id].append(allocation.id)
        measured = await self._meter(by_node, self._interval)
        return {(each.alloc_id, each.task): each for each in measured}

    async def _act(self, surveys: list[Survey], figures: Figures) -> None:
        store, steps = self._store, []
        for survey in surveys:
            await self._turns.enter()
            steps += self._autoscaler.steps(store.state, survey, figures, store.now())
        for start in range(0, len(steps), STEPS_AT_ONCE):
            await asyncio.gather(*map(self._propose, steps[start : start + STEPS_AT_ONCE]))

    async def _propose(self, step: Autoscale) -> None:
        if refusal := await self._refusal(step):
            step = replace(step, count=step.previous_count, message=refusal)
        stored = self._store.state.jobs.get(step.job_key)
        if stored is None or is_repeated(stored, step):
            return
        # The job has changed meanwhile, or the log is full. The next round decides afresh.
        with suppress(ConflictError, NotFoundError, OverloadedError):
            await self._store.commit_as_leader(step, self._term)
            log.info(
                "autoscaling",
                namespace=step.job_key[0],
                job=step.job_key[1],
                group=step.group,
                previous_count=step.previous_count,
                count=step.count,
                reason=step.message,
            )

    async def _refusal(self, step: Autoscale) -> str:
        """The leader may not do what `job scale` would be refused."""
        state = self._store.state
        stored, namespace = state.jobs.get(step.job_key), state.namespaces.get(step.job_key[0])
        group = stored.job.group(step.group) if stored else None
        if step.count == step.previous_count or group is None or namespace is None:
            return ""
        if state.scheduler_config.reject_job_registration:
            return NOT_ACCEPTING
        if step.count > step.previous_count and (refusal := await refusal_of(namespace, (group,))):
            return f"Not scaling up: {refusal.splitlines()[0]}"
        return ""
