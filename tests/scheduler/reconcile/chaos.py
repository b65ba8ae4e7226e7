"""Random versions of one job, and random things that happen to it."""

from contextlib import suppress
from random import Random

from msgspec.structs import replace

from steppe_fsm import commands
from steppe_model.api.deployments import SteerDeploymentRequest
from steppe_model.api.jobs import EvaluateJobRequest, ScaleJobRequest
from steppe_model.api.nodes import DrainRequest, EligibilityRequest
from steppe_model.base import MINUTE, SECOND
from steppe_model.errors import ConflictError, InvalidError
from steppe_model.spec.job import DisconnectPolicy, UpdatePolicy
from steppe_model.spec.task import Constraint
from steppe_model.state.node import Drain
from tests.scheduler.reconcile.stage import Upgraded, deployment, move
from tests.support.records import make_group, make_job, make_task
from tests.support.world import World

NODES = [f"n{number}" for number in range(5)]
RULES = ["best_score", "keep_original", "keep_replacement", "longest_running"]
BALANCED = Constraint(operator="balance_datacenters", value="true")
BLUE = Constraint("${meta.colour}", "=", "blue")


class Chaos:
    def __init__(self, seed):
        self.rng = Random(seed)
        self.type = ["service", "service", "service", "system", "batch", "sysbatch"][seed % 6]
        self.world = (Upgraded if self.type == "service" else World)(seed)
        for number, name in enumerate(NODES):
            self.world.add_node(name, datacenter=f"dc{number % 2}", meta={"colour": "blue"})
        self.job = self.random_job()
        self.world.submit(self.job)

    def random_job(self):
        names = self.rng.choice(["a", "a", "ab"])
        return make_job(type=self.type, groups=tuple(map(self._random_group, names)))

    def _random_group(self, name):
        choice, everywhere = self.rng.choice, self.type in ("system", "sysbatch")
        update = UpdatePolicy(
            max_parallel=choice([0, 1, 1, 2]),
            canary=choice([0, 0, 30, 100] if everywhere else [0, 0, 1, 2, 5]),
            auto_promote=choice([False, True]),
            auto_revert=choice([False, True]),
            progress_deadline=choice([0, 10 * MINUTE, 10 * MINUTE]),
        )
        patient = DisconnectPolicy(5 * MINUTE, choice([False, True, True]), choice(RULES))
        fenced = None if everywhere else DisconnectPolicy(stop_on_client_after=MINUTE)
        disconnect = choice([None, patient, patient, fenced])
        may_overlap = self.type == "service" and (
            not disconnect or (disconnect is patient and patient.replace)
        )
        if may_overlap and update.max_parallel and update.progress_deadline:
            update = replace(update, start_first=choice([False, True, True]))
        return make_group(
            name,
            choice([0, 1, 1, 1] if everywhere else [0, 1, 2, 3, 5]),
            make_task(script=choice(["v0", "v1", "v2"])),
            update=update if self.type in ("service", "system") else None,
            disconnect=disconnect,
            constraints=choice([(), (), (BLUE,), () if everywhere else (BALANCED,)]),
        )

    def step(self):
        events = {
            self.node_reports: 12,
            self.all_report: 3,
            self.time_passes: 3,
            self.new_version: 2,
            self.operator_steers: 2,
            self.node_falls_silent: 1,
            self.node_returns: 2,
            self.node_is_repainted: 1,
            self.node_is_drained: 1,
            self.operator_scales: 1,
            self.one_is_moved: 1,
            self.operator_stops_one: 1,
            self.operator_stops_job: 0.2,
        }
        (event,) = self.rng.choices(list(events), list(events.values()))
        with suppress(ConflictError, InvalidError):
            event()

    def _reachable(self):
        nodes = self.world.state.nodes
        present = (each for each in self.world.allocs() if not each.ended)
        return [each for each in present if nodes[each.node_id].status == "ready"]

    def node_reports(self):
        if found := self._reachable():
            status = self.rng.choice(["running"] * 6 + ["failed", "complete"])
            healthy = self.rng.choice([True] * 5 + [False, None]) if status == "running" else None
            self.world.report(self.rng.choice(found), status, healthy)

    def all_report(self):
        for each in self._reachable():
            self.world.report(each, "running" if each.live else "complete", True)

    def time_passes(self):
        self.world.advance(self.rng.choice([1, 30, 100, 700]))

    def new_version(self):
        self.job = self.random_job()
        self.world.submit(self.job)

    def operator_steers(self):
        if latest := deployment(self.world):
            action = self.rng.choice(["promote"] * 4 + ["pause", "resume", "resume", "fail"])
            self.world.apply(commands.SteerDeployment(SteerDeploymentRequest(latest.id, action)))

    def node_falls_silent(self):
        self.world.silence(self.rng.choice(NODES))

    def node_returns(self):
        node_id = self.rng.choice(NODES)
        self.world.register(node_id)
        self.world.apply(commands.SetEligibility(EligibilityRequest(node_id, True)))

    def node_is_repainted(self):
        node = self.world.state.nodes[self.rng.choice(NODES)]
        colour = self.rng.choice(["blue", "red"])
        self.world.register(node.id, replace(node.facts, meta={"colour": colour}))
        if not self.job.runs_on_every_node and ("default", "web") in self.world.state.jobs:
            # Only system jobs follow facts; the others see them at their next evaluation.
            self.world.apply(commands.EvaluateJob(EvaluateJobRequest("web")))

    def node_is_drained(self):
        drain = self.rng.choice([None, Drain(-1), Drain(90 * SECOND), Drain(0)])
        self.world.apply(commands.SetDrain(DrainRequest(self.rng.choice(NODES), drain, True)))

    def operator_scales(self):
        if ("default", "web") in self.world.state.jobs:
            request = ScaleJobRequest("web", group="a", count=self.rng.randrange(6))
            self.world.apply(commands.ScaleJob(request))

    def one_is_moved(self):
        live = [each for each in self.world.live() if not (each.migrate or each.awaits_handover)]
        if live and not self.job.runs_on_every_node:
            move(self.world, self.rng.choice(live), self.rng.choice(NODES))

    def operator_stops_one(self):
        if live := self.world.live():
            self.world.stop_alloc(self.rng.choice(live))

    def operator_stops_job(self):
        if ("default", "web") in self.world.state.jobs:
            self.world.stop_job(purge=self.rng.random() < 0.5)

    def heal(self):
        """Every node is up, blue and eligible, and all that runs is healthy."""
        for node in list(self.world.state.nodes.values()):
            self.world.register(node.id, replace(node.facts, meta={"colour": "blue"}))
            self.world.apply(commands.SetDrain(DrainRequest(node.id, mark_eligible=True)))
        self.world.run_nodes()
