"""Namespaces whose guarantees keep changing, and whose batch work competes for the same nodes."""

import asyncio

from msgspec.structs import replace

from steppe_model.api import jobs, namespaces
from steppe_model.state.cluster import Guarantee, Namespace

TEAMS = "red", "blue"


class Tenants:
    def __init__(self, workload):
        self.client, self.rng, self.maker = workload.client, workload.rng, workload.maker
        self.actions = {self.change_guarantee: 3, self.submit_for_teams: 12}

    async def begin(self):
        for name in ("default", *TEAMS):
            await self._guarantee(name)
        await self.submit_for_teams()

    async def change_guarantee(self):
        await self._guarantee(self.rng.choice(("default", *TEAMS)))

    async def submit_for_teams(self):
        """At one time, so that their plans are in flight together."""
        await asyncio.gather(*(self._submit(team) for team in TEAMS))

    async def _guarantee(self, name):
        choose = self.rng.choice
        guarantee = Guarantee(choose((0, 2000, 4000)), choose((0, 600, 1200)), choose((0, 1, 2)))
        request = namespaces.PutNamespaceRequest(Namespace(name, guarantee=guarantee))
        await self.client.call(namespaces.PUT, request)

    async def _submit(self, team):
        kind = self.rng.choice(("etl", "etl", "etl", "once"))
        job = replace(self.maker.new(kind), namespace=team, id=f"{team}-{kind}", name="")
        await self.client.call(jobs.REGISTER, jobs.SubmitJobRequest(job))
