"""A world whose leader follows scaling targets, on figures that the test gives."""

from steppe_model.base import MINUTE, SECOND
from steppe_model.node_protocol.calls import MeasuredTask
from steppe_model.spec.job import Scaling
from steppe_model.state.node import LEVEL_ATTRIBUTE
from steppe_scheduler.autoscaling.autoscaler import Autoscaler
from tests.support.records import make_group, make_job, make_task
from tests.support.world import World

ROUND_S = 5
MEGABYTE = 1 << 20


def elastic_job(count=2, script="one", group=None, id="web", **scaling):
    """An instance reserves 100 MHz and 100 MB, so its use is also a percentage."""
    scaling = {"min": 1, "max": 20, "target_cpu": 50} | scaling
    fields = {"task": make_task(script=script), "scaling": Scaling(**scaling)} | (group or {})
    return make_job(id, group=make_group(count=count, **fields))


class ElasticWorld(World):
    def __init__(self, job=None, seed=0, cpu=100_000):
        super().__init__(seed)
        self.autoscaler = Autoscaler()
        self.is_healthy = True  # what nodes report of new allocations
        self.add_node("node", cpu=cpu, memory_mb=100_000, attributes={LEVEL_ATTRIBUTE: "2"})
        self.submit(job or elastic_job())
        self.run_nodes()
        assert self.job().stable

    @property
    def count(self):
        return self.job().job.groups[0].count

    @property
    def events(self):
        """Oldest first."""
        return self.job().scaling_events[::-1]

    @property
    def steps(self):
        return [(it.previous_count, it.count) for it in self.events if not it.event_only]

    @property
    def reasons(self):
        return [each.message for each in self.events if each.event_only]

    def elect(self):
        self.autoscaler = Autoscaler()

    def follow(self, seconds, cpu, memory=0, each_memory=1, is_measured=lambda allocation: True):
        """The running instances share `cpu` MHz and `memory` MB evenly."""
        for _ in range(int(seconds / ROUND_S)):
            keys = self.autoscaler.jobs(self.state)
            surveys = [self.autoscaler.survey(self.state, key, self.rng) for key in keys]
            self.advance(ROUND_S)
            for survey in surveys:
                running = sum(each.client_status == "running" for each in self.live())
                figures = {
                    (each.id, "main"): MeasuredTask(
                        each.id,
                        "main",
                        cpu / running,
                        int((each_memory + memory / running) * MEGABYTE),
                        self.now - ROUND_S * SECOND - each.task_states["main"].started_at,
                    )
                    for each in filter(is_measured, survey.allocations)
                }
                for step in self.autoscaler.steps(self.state, survey, figures, self.now):
                    self.apply(step)
            self._run_new_instances()

    def warm_up(self):
        self.advance(MINUTE / SECOND)
        return self

    def _run_new_instances(self):
        self.settle()
        for each in self.allocs():
            if each.live and each.client_status == "pending":
                self.report(each, "running", self.is_healthy)
            elif not each.live and not each.ended:
                self.report(each, "complete")
