"""A quota over a simulated cluster's jobs, which operators keep changing."""

import asyncio
from collections import Counter

from steppe_model.api import namespaces, quotas
from steppe_model.state.cluster import Namespace
from steppe_model.state.quota import Quota, QuotaResources

NAME = "team"
OVER_QUOTA = "a placement takes a quota above its limit"


class QuotaOperator:
    def __init__(self, workload):
        self.workload, self.client, self.rng = workload, workload.client, workload.rng

    async def begin(self):
        await self.change_quota()
        await self._attach(NAME)
        self.workload.job_actions |= {
            self.change_quota: 2,
            self.submit_as_the_quota_falls: 4,
            self.detach_quota: 0.5,
        }

    async def change_quota(self):
        rng = self.rng
        await self._put(
            cpu=rng.choice((0, 0, 1500, 3000)),
            cores=rng.choice((0, 0, 1, -1)),
            memory_mb=rng.choice((0, 700, 1300, 2500)),
            devices=rng.choice(({}, {}, {"gpu": 1000}, {"gpu": 0})),
        )

    async def submit_as_the_quota_falls(self):
        """Within the time of a commit, so that the plan may be made just before."""
        await self._put()
        submitting = asyncio.create_task(self.workload.submit())
        await asyncio.sleep(self.workload.fleet.machines[0].drive.latency_s * self.rng.random())
        try:
            await self._put(memory_mb=self.rng.choice((300, 700, 1300)))
        finally:
            await submitting

    async def detach_quota(self):
        await self._attach("")
        await asyncio.sleep(self.rng.random())
        await self._attach(NAME)

    async def lift(self):
        """Nothing else happens with it, so only the quota can wake what waits."""
        await (self._put(memory_mb=10**6) if self.rng.random() < 0.5 else self._attach(""))

    async def _put(self, **limits):
        quota = Quota(NAME, resources=QuotaResources(**limits))
        await self.client.call(quotas.PUT, quotas.PutQuotaRequest(quota))

    async def _attach(self, quota):
        request = namespaces.PutNamespaceRequest(Namespace("default", quota=quota))
        await self.client.call(namespaces.PUT, request)


def use_of(state):
    """Summed from the allocations themselves. All are in one namespace."""
    use = Counter()
    for grant in (each.grant for each in state.allocs.values() if each.live):
        use.update(cpu=grant.cpu, memory_mb=grant.memory_mb)
        for task in grant.tasks.values():
            gpus = sum(len(it.ids) * it.thousandths for it in task.devices if it.type == "gpu")
            use.update(cores=len(task.cores), gpu=gpus)
    return use


def check_within_quota(state, before, after):
    """After an entry that placed something. Above a lowered limit, the use may only not rise."""
    if name := state.namespaces["default"].quota:
        given = state.quotas[name].resources
        limits = {
            it: getattr(given, it) for it in ("cpu", "cores", "memory_mb") if getattr(given, it)
        }
        limits |= given.devices
        for resource, most in limits.items():
            assert after[resource] <= max(most, before[resource]), f"{OVER_QUOTA}: {resource}"
