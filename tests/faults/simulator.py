"""One seed, one simulated life of a cluster: work under faults, then calm, then the checks."""

import asyncio
import collections
import contextlib
import math
import zlib
from typing import NamedTuple

from steppe_fsm.machine import Machine
from steppe_model.api import deployments, jobs
from steppe_model.base import SECOND
from steppe_model.errors import ConflictError, InvalidError, NotFoundError
from steppe_model.spec.job_affinity import all_rules
from tests.faults import checks, restoring
from tests.faults.control_plane import Client, Server
from tests.faults.customers import Customers
from tests.faults.jobs import ELASTIC, TEMPLATED_JOBS
from tests.faults.machines import Fleet, simulate
from tests.faults.nemesis import Nemesis
from tests.faults.nodes.host import Site, facts_of
from tests.faults.nodes.nemesis import NodeNemesis
from tests.faults.queues import Submitters
from tests.faults.quotas import QuotaOperator
from tests.faults.rebalancing import MOVED_JOBS, RebalanceOperator
from tests.faults.services import VariableOperator
from tests.faults.tenants import Tenants
from tests.faults.truth.observer import Truth
from tests.faults.virtual_loop import now
from tests.faults.workload import GANG_THEMES, MIXED, THEMES, Theme, Workload

SERVER_STORM_S, NODE_STORM_S = 10, 6
AFTER_RESTORE_S = 3
CALM_WITHIN_S = 300
ROOMY = 16  # a node's size
SERVER_SEED_EVERY = 10
SEEDS_IN_TESTS = 160
PIPELINES, GUARANTEES, GANGS, QUOTAS = "pipelines", "guarantees", "gangs", "quotas"
QUEUE, SERVICES, AFFINITY = "queue", "services", "affinity"
REBALANCE, AUTOSCALING = "rebalance", "autoscaling"
MODES = PIPELINES, GUARANTEES, GANGS, QUOTAS, QUEUE, SERVICES, AFFINITY, REBALANCE, AUTOSCALING
# Small enough that snapshots, trimming and the send window all come into play.
RAFT = {
    "batch_bytes": 8_000,
    "window_bytes": 20_000,
    "segment_bytes": 10_000,
    "snapshot_after_bytes": 25_000,
    "trailing_bytes": 2_000,
}
LONE_RAFT = {"heartbeat_s": 0.9, "election_timeout_s": 3.0}  # it has nobody to hear from


class Outcome(NamedTuple):
    trace: int  # the same whenever the seed is
    counts: collections.Counter


class SeedFailed(AssertionError):
    def __init__(self, seed, only, error):
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        command = f"python -m tests.faults.soak --replay {seed}" + (
            f" --only {only}" if only else ""
        )
        super().__init__(f"seed {seed}: {error!r}; replay it with `{command}`")


def is_about_servers(seed):
    """The others have one server with few faults, so that their time goes to the nodes."""
    return seed % SERVER_SEED_EVERY == 0


def run_seed(seed, only=None, story=None):
    """`only` names the one kind of fault to inject into the servers, and makes it about them.

    Or it is PIPELINES, which adds a pipeline to the seed's jobs, or GUARANTEES, which adds
    namespaces that take room from each other, or GANGS, which makes most jobs gangs, or QUOTAS,
    which puts the jobs under a quota, or QUEUE, which adds a backlog of batch work, or
    SERVICES, which drains services and changes a variable that their templates read, or AFFINITY,
    which has the jobs run with or away from each other, or REBALANCE, which moves services, or
    AUTOSCALING, which adds a service that follows a changing demand.
    """
    fault = None if only in MODES else only
    simulation = Simulation(seed, bool(fault) or is_about_servers(seed), story)
    simulation.has_pipeline = only == PIPELINES
    simulation.has_tenants = only == GUARANTEES
    simulation.has_gangs = only == GANGS
    simulation.has_quota = only == QUOTAS
    simulation.has_backlog = only == QUEUE
    simulation.has_templates = only == SERVICES
    simulation.has_affinity = only == AFFINITY
    simulation.has_moves = only == REBALANCE
    simulation.has_demand = only == AUTOSCALING
    try:
        return simulate(simulation.run(fault), simulation.is_expected)
    except Exception as error:
        raise SeedFailed(seed, only, error) from error


class Simulation:
    def __init__(self, seed, about_servers, story):
        self.about_servers = about_servers
        self.storm_s = SERVER_STORM_S if self.about_servers else NODE_STORM_S
        self.truth = Truth(story)
        self.witness = checks.StateWitness(self.truth)
        raft = RAFT if self.about_servers else LONE_RAFT
        self.fleet = Fleet(seed, lambda: self.witness.watch(Machine()), Server, **raft)
        self.truth.results.disks = self.fleet.result_disks if about_servers else None
        self.rng = self.fleet.rng
        self.site = Site(self.fleet, self.truth)
        self.client = Client(self.fleet)
        self.was_emptied = self.was_rewound = False
        self.has_pipeline = self.has_tenants = self.has_gangs = self.has_quota = False
        self.has_backlog = self.has_templates = self.has_affinity = self.has_moves = False
        self.has_demand = False

    def is_expected(self, logged):
        """A registration may also arrive late, from a boot that has since been succeeded."""
        own = [host for host in self.site.hosts if host.node_id == logged.get("node")]
        has_cause = self.was_emptied or any(host.twins or host.boots > 2 for host in own)
        return has_cause and logged["event"].startswith("refused a node")

    async def run(self, only=None):
        fleet, rng = self.fleet, self.rng
        await fleet.found(rng.choice(("abc", "abc", "abc", "abcde")) if self.about_servers else "a")
        await self.client.log_in()
        self.choose_faults(only)
        theme = MIXED if self.about_servers else rng.choice(THEMES)
        if self.has_gangs:
            theme = rng.choice(GANG_THEMES)
        if self.has_backlog:
            theme = Theme(("etl", "once"))  # with no service, a whole node can come free
        if self.has_templates:
            theme = Theme(tuple(TEMPLATED_JOBS))
            self.storm_s *= 2  # a restart takes seconds
        if self.has_moves:
            theme = Theme(MOVED_JOBS)
            self.storm_s *= 2
        if self.has_demand:
            theme = Theme((ELASTIC, "api"))
        self.workload = workload = Workload(self.site, self.client, theme, self.witness.committed)
        try:
            if not self.about_servers:  # the slower a commit, the more is under way beside it
                fleet.machines[0].drive.latency_s = rng.choice((0.002, 0.05, 0.2, 0.2))
            if self.has_affinity:
                workload.maker.related = workload.job_names
            if self.has_moves:
                await RebalanceOperator(workload).begin()
            await workload.begin()
            if self.has_pipeline:
                await workload.begin_pipeline()
            if self.has_tenants:
                tenants = Tenants(workload)
                await tenants.begin()
                workload.job_actions |= tenants.actions
            if self.has_quota:
                await QuotaOperator(workload).begin()
            if self.has_backlog:
                submitters = Submitters(workload)
                await submitters.begin()
                workload.job_actions |= submitters.actions
            if self.has_templates:
                self.site.add(4)  # so that replacements find room
                workload.job_actions |= VariableOperator(workload).actions
            if self.has_demand:
                await Customers(self).come_and_go()
            await self.storm()
            self.site.is_stormy = False
            if self.has_templates:
                await VariableOperator(workload).change_variable(may_be_bad=False)
                await asyncio.sleep(2)  # until every node has heard
            if self.has_demand:
                await Customers(self).hold_the_count()
            if not self.has_moves:  # the leader's own moves place work at any time
                await self.check_nothing_was_forgotten()
            if self.has_backlog:
                await submitters.stop_the_wide_job()
            await self.check_every_job_converges()
            if self.has_templates:
                await self.at_rest(VariableOperator(workload).outdated)
            if self.has_moves:
                await RebalanceOperator(workload).check_moves_end(self.at_rest)
            if self.has_demand:
                await Customers(self).check_a_steady_demand_is_met()
            await self.check_acknowledged()
        finally:
            fleet.assert_no_server_failed()
        totals = {
            "acknowledged writes": len(self.client.acknowledged),
            "log entries": self.truth.ledger.entry,
            "allocations": len(self.truth.ledger.placed),
            "guarantees taken back": sum(
                it.alloc.reclaimed for it in self.truth.ledger.placed.values()
            ),
            "waits for a quota": len(self.witness.quota_waits),
            "handovers": self.truth.availability.handovers,
            "turns to restart": self.truth.availability.turns,
            "moves": self.truth.moves.begun,
            "runs": sum(map(len, self.truth.runs.values())),
            "leaders": len(fleet.leaders),
            "emptied clusters": int(self.was_emptied),
            "simulated seconds": int(now()),
        }
        counts = self.nemesis.counts + self.node_nemesis.counts + workload.counts
        counts += self.truth.demand.counts
        trace = zlib.crc32(str(fleet.switch.trace).encode(), self.witness.trace)
        return Outcome(trace, counts + collections.Counter(totals))

    def choose_faults(self, only):
        self.nemesis = nemesis = Nemesis(self.fleet)
        nemesis.faults |= {self.clock_jump: 2, self.power_loss_after_a_commit: 4}
        nemesis.faults[self.stall_the_leader] = 2
        if only:
            nemesis.faults = {{fault.__name__: fault for fault in nemesis.faults}[only]: 1}
        elif not self.about_servers:
            kinds = nemesis.crash, nemesis.power_loss, nemesis.slow_disk, self.clock_jump
            nemesis.faults = dict.fromkeys(kinds, 1)
        self.node_nemesis = NodeNemesis(self.site, lambda since: self.nemesis.is_quiet(since))
        self.node_nemesis.faults = self.favour_some(self.node_nemesis.faults)

    def favour_some(self, weights):
        """A seed that does few things often reaches states that an even mix would not."""
        return {each: weight * self.rng.choice((0.2, 1, 3)) for each, weight in weights.items()}

    async def storm(self):
        workload, rng = self.workload, self.rng
        actions = self.favour_some(workload.job_actions)
        actions |= {getattr(workload, name): 30 for name in workload.theme.actions}
        share = 1 if self.about_servers else 0.1
        writes = {each: share * weight for each, weight in workload.ledger_actions.items()}
        backup = rng.choice((None,) * 8 + ("current", "older"))
        *_, older = await asyncio.gather(
            self.nemesis.rage(self.storm_s, 1.0 if self.about_servers else 0.05),
            self.node_nemesis.rage(self.storm_s, 0.4 if self.about_servers else 1.0),
            workload.run(self.storm_s, actions | writes, 1.0 if self.about_servers else 0.6),
            self.save_meanwhile(is_wanted=backup == "older"),
        )
        if backup:
            await self.check_acknowledged()
            saved = older or await restoring.save(self.client)
            self.was_emptied, self.was_rewound = True, bool(older)
            self.nemesis.members = await restoring.empty_and_restore(
                self.site, self.client, self.witness, saved, bool(older)
            )
            await workload.run(AFTER_RESTORE_S, actions, 0.6)
            await self.undo_what_the_snapshot_caught_half_done()

    async def save_meanwhile(self, is_wanted):
        if is_wanted:
            await asyncio.sleep(self.storm_s * self.rng.random())
            return await restoring.save(self.client)
        return None

    async def undo_what_the_snapshot_caught_half_done(self):
        state = (await self.fleet.leader()).state.state
        for node in list(state.nodes.values()):
            if not node.eligible:
                with contextlib.suppress(NotFoundError):
                    await self.workload.reopen(node.id)
        for stored in list(state.jobs.values()):
            if stored.job.periodic and not stored.stop:
                await self.client.call(jobs.STOP, jobs.StopJobRequest(stored.job.id))
        for each in [each for each in state.deployments.values() if each.status == "paused"]:
            with contextlib.suppress(InvalidError, ConflictError):
                request = deployments.SteerDeploymentRequest(each.id, "resume")
                await self.client.call(deployments.STEER, request)

    async def power_loss_after_a_commit(self):
        await self.nemesis.power_loss_everywhere_upon(self.witness.committed)

    async def stall_the_leader(self):
        await self.nemesis.stall_the_leader_upon(self.witness.committed)

    async def clock_jump(self):
        self.nemesis.counts["clock jump"] += 1
        server = self.nemesis.victim()
        server.clock_error = self.rng.randint(-20 * SECOND, 20 * SECOND)
        await self.nemesis.a_while()
        server.clock_error = 0

    async def at_rest(self, problem=lambda state: None):
        deadline = now() + CALM_WITHIN_S
        while True:
            state = (await self.fleet.leader(self.nemesis.members)).state.state
            for node_id in checks.waited_for_in_vain(state, self.site):
                with contextlib.suppress(NotFoundError):
                    await self.workload.purge(node_id)
            why = checks.unrest(state, self.site) or problem(state)
            index = state.index
            await asyncio.sleep(0.5)
            if not why and state.index == index:
                return state
            assert now() < deadline, f"no convergence: {why or 'the log keeps growing'}"

    async def check_nothing_was_forgotten(self):
        """At rest, evaluating a job once more finds nothing to place."""
        state = await self.at_rest(_deployment_under_way)
        before = state.index
        for stored in list(state.jobs.values()):
            if not stored.job.launches_children and stored.status != "dead":
                request = jobs.EvaluateJobRequest(stored.job.id, namespace=stored.job.namespace)
                await self.client.call(jobs.EVALUATE, request)
        state = await self.at_rest()
        # A fault that has ended can still cost a node its heartbeat, which is a cause of its own.
        until = min((index for index in self.witness.silences if index > before), default=math.inf)
        late = [each.name for each in state.allocs.values() if before < each.create_index < until]
        assert not late, f"{late} waited for an evaluation that never came"

    async def check_every_job_converges(self):
        """With room for everything, and failed rollouts mended, each job gets what it asks for."""
        for host in self.site.in_use:
            host.change(facts_of(host.node_id, ROOMY))
        self.site.add(ROOMY)
        if self.has_quota:
            await self.at_rest(_deployment_under_way)
            await QuotaOperator(self.workload).lift()
        state = await self.at_rest(_deployment_under_way)
        self.workload.maker.related = ()
        for name in self.workload.job_names:
            stored = state.jobs.get(("default", name))
            if stored and not stored.stop and _needs_mending(state, stored):
                await self.workload.register(self.workload.maker.new(name, may_be_unhealthy=False))
        await self.at_rest(checks.shortfall)

    async def check_acknowledged(self):
        await self.workload.read()
        checks.check_acknowledged(await self.agreed_state(), self.client)
        if not self.was_rewound:  # they were checked before the servers were emptied
            checks.check_histories(self.witness, self.workload)

    async def agreed_state(self):
        members = self.nemesis.members
        for _ in range(200):
            for server in members:
                await server.ask(server.node.read_barrier())
            states = [server.state.state for server in members]
            if len({server.node.replica.applier.applied for server in members}) == 1:
                checks.check_replicas(states)
                return states[0]
        raise AssertionError("the replicas never reach the same entry")


def _deployment_under_way(state):
    active = [each.job_id for each in state.deployments.values() if each.active]
    return f"the deployments of {active} are not over" if active else None


def _needs_mending(state, stored):
    """A version that is unhealthy, or names other jobs, or whose rollout failed, may stay short."""
    update = stored.job.groups[0].update
    rolls = not stored.job.runs_to_completion and update.max_parallel
    # A stable version's too: a node that returns with an older one gets a rollout of its own.
    latest = state.latest_deployment(stored.key)
    failed = latest and (latest.job_revision, latest.status) == (stored.revision, "failed")
    if any(all_rules(stored.job)):
        return True
    return "unhealthy" in stored.job.meta or failed or (rolls and not stored.stable)
