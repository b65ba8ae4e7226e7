"""An operator who rebalances and compacts a simulated cluster."""

import asyncio
import contextlib
from collections import Counter

from steppe_fsm.handlers.rebalances import last_automatic, running
from steppe_model.api import nodes, rebalances
from steppe_model.api.common import DeleteRequest
from steppe_model.errors import ConflictError, OverloadedError
from steppe_model.state.node import Drain
from tests.faults import checks

MOVED_JOBS = "web", "api", "pod", "store", "cache", "etl"
ROUNDS = 4  # a move may fail, or the leader's own may come first
QUIET_S = 5  # well above the jobs' rebalance_delay
NEVER_ENDS = "rebalancing does not come to an end"
BUNCHED = "copies share a node though another is free"


class RebalanceOperator:
    def __init__(self, workload):
        self.site, self.client, self.rng = workload.site, workload.client, workload.rng
        self.workload = workload

    async def begin(self):
        """One large node takes most work at first. Jobs seldom change, as rollouts hold moves."""
        workload = self.workload
        workload.maker.rebalanced = workload.job_names
        self.site.add(8)
        workload.job_actions = {each: weight / 4 for each, weight in workload.job_actions.items()}
        workload.job_actions |= {self.rebalance: 10, self.add_node: 2, workload.drain: 1.5}

    async def add_node(self):
        self.site.add(self.rng.choice((2, 4)))

    async def rebalance(self):
        with contextlib.suppress(OverloadedError):
            rebalance_id = await self._start(compact=self.rng.random() < 0.3)
            if rebalance_id and self.rng.random() < 0.15:
                await asyncio.sleep(self.rng.random())
                await self.client.call(rebalances.STOP, DeleteRequest(rebalance_id))

    async def _start(self, compact):
        request = rebalances.PlanRebalanceRequest(compact=compact)
        if moves := (await self.client.call(rebalances.PLAN, request)).moves:
            request = rebalances.StartRebalanceRequest(moves, compact)
            return str((await self.client.call(rebalances.START, request)).index)
        return None

    async def _bunch(self, settled):
        """All nodes but one are drained, and then take work again."""
        others = [host.node_id for host in self.site.in_use[:-1]]
        for node_id in others:
            await self.client.call(nodes.ELIGIBILITY, nodes.EligibilityRequest(node_id, False))
        for node_id in others:
            await self.client.call(nodes.DRAIN, nodes.DrainRequest(node_id, Drain(0)))
        await settled()
        for node_id in others:
            await self.workload.reopen(node_id)

    async def check_moves_end(self, at_rest):
        """In a calm cluster with room: first the leader's moves, and then the operator's."""

        async def settled():
            for _ in range(10 * ROUNDS):
                index = (await at_rest(_still_moving)).rebalances.index
                await asyncio.sleep(QUIET_S)
                if (state := await at_rest(_still_moving)).rebalances.index == index:
                    return state
            raise AssertionError(NEVER_ENDS)

        async def repeat(compact):
            for _ in range(ROUNDS):
                with contextlib.suppress(ConflictError):
                    if not await self._start(compact):
                        return await settled()
                await settled()
            raise AssertionError(NEVER_ENDS)

        for _ in range(2):
            self.site.add(16)
        await settled()
        await self._bunch(settled)
        _check_apart(await settled(), only_kept=True)
        _check_apart(await repeat(compact=False), only_kept=False)
        _check_apart(await repeat(compact=True), only_kept=True)


def _still_moving(state):
    return "a rebalance is running" if running(state) else checks.shortfall(state)


def _check_apart(state, only_kept):
    """For the jobs that have no reason to share a node. No group outnumbers the roomy nodes."""
    named = {it.value for each in state.jobs.values() for it in each.job.groups[0].affinities}
    for stored in state.jobs.values():
        (group,), last = stored.job.groups, last_automatic(state).get(stored.key)
        if stored.job.type != "service" or stored.job.id in (*named, "cache") or group.affinities:
            continue
        if only_kept and (not group.migrate.rebalance or (last and last.status != "complete")):
            continue
        copies = Counter(each.node_id for each in state.job_allocs(stored.key) if each.live)
        assert max(copies.values(), default=0) <= 1, f"{BUNCHED}: {stored.job.id} {copies}"
