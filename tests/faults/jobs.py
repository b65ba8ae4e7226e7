"""The jobs that operators submit to a simulated cluster, drawn from its seed."""

import itertools

from msgspec.structs import replace

from steppe_model.base import SECOND
from steppe_model.spec.job import (
    DisconnectPolicy,
    EphemeralDisk,
    MigratePolicy,
    Network,
    Port,
    ReschedulePolicy,
    Scaling,
    Spread,
    UpdatePolicy,
)
from steppe_model.spec.job_affinity import NOT_WITH_JOB, WITH_JOB
from steppe_model.spec.movable import why_fixed
from steppe_model.spec.overlap import why_no_overlap
from steppe_model.spec.task import (
    Affinity,
    Constraint,
    DeviceRequest,
    Lifecycle,
    Resources,
    RestartPolicy,
    Service,
)
from steppe_model.spec.topology import SAME_PROPERTY
from tests.faults.nodes.templates import TEMPLATED
from tests.support.records import make_group, make_job, make_task

JOBS = {
    "web": "service",
    "api": "service",
    "db": "service",
    "pod": "service",  # has lifecycle tasks
    "cache": "service",
    "store": "service",
    "etl": "batch",
    "train": "batch",
    "once": "batch",  # forbids retries
    "logs": "system",
}
# Each is drawn as the job that it names, and then made a gang.
GANG_JOBS = {"ring": "etl", "resume": "train", "single": "once", "serve": "web", "shards": "store"}
# Likewise, and then given a service and a template.
TEMPLATED_JOBS = {"shop": "web", "mall": "api"}
ELASTIC = "elastic"  # is drawn as "web", and then given a scaling target
STATIC_PORTS = {"db": 5432, "logs": 5140}
STICKY = EphemeralDisk(sticky=True)
MIGRATING = EphemeralDisk(sticky=True, migrate=True, migrate_timeout=6 * SECOND)
DISKS = {"cache": STICKY, "logs": STICKY, "store": MIGRATING, "train": MIGRATING}
MAX_COUNT = 4
DRIVER = "exec"  # which a namespace allows by default
BRIEF = {"min_healthy_time": SECOND // 10, "healthy_deadline": 5 * SECOND}
DEVICES = (  # asked for in turn
    (DeviceRequest("gpu"),),
    (DeviceRequest("gpu", fraction=0.6),),
    (DeviceRequest("gpu", memory_mb=4096),),
    (DeviceRequest("gpu", fraction=0.3), DeviceRequest("licence", 2)),
)
HELPERS = {
    "init": Lifecycle("prestart"),
    "proxy": Lifecycle("prestart", sidecar=True),
    "warm": Lifecycle("poststart"),
    "shipper": Lifecycle("poststart", sidecar=True),
    "tidy": Lifecycle("poststop"),
    "peer": None,
}


def launcher(name, **kind):
    """A parameterized or periodic job."""
    return make_job(name, "batch", task=make_task(driver=DRIVER), **kind)


class JobMaker:
    def __init__(self, rng, in_bulk):
        """`in_bulk`: large groups, which a new version replaces all at once."""
        self.rng, self.in_bulk = rng, in_bulk
        self.related = ()  # the jobs that name each other
        self.rebalanced = ()  # those that prefer places and each other, and may be kept balanced
        self._serials = itertools.count()
        self._devices = itertools.cycle(DEVICES)

    def count(self, name):
        if self.in_bulk:
            return MAX_COUNT
        return 1 if name in STATIC_PORTS else self.rng.randint(1, 2 if name in DISKS else MAX_COUNT)

    def new(self, name, may_be_unhealthy=True):
        """Its tasks differ from those of every earlier job."""
        if name in GANG_JOBS:
            return self._as_gang(name, self.new(GANG_JOBS[name], may_be_unhealthy))
        if name in TEMPLATED_JOBS:
            return self._templated(name, self.new(TEMPLATED_JOBS[name], may_be_unhealthy))
        if name == ELASTIC:
            return self._with_target(self.new("web", may_be_unhealthy))
        rng, kind = self.rng, JOBS[name]
        ports = (Port("http"), *([Port("own", STATIC_PORTS[name])] if name in STATIC_PORTS else []))
        group = {"network": Network(ports=ports), "tasks": self._tasks(name)}
        group["ephemeral_disk"] = DISKS.get(name, EphemeralDisk())
        attempts = 0 if name == "once" else rng.choice((0, 2))
        group["restart"] = RestartPolicy(attempts, delay=SECOND // 2)
        if kind != "system":
            group["count"] = self.count(name)
            group["reschedule"] = ReschedulePolicy(
                delay=5 * SECOND, delay_function="constant", unlimited=name != "once"
            )
        if self.in_bulk:  # so that allocations change nodes, and take the room that others leave
            favourite = f"node{rng.randrange(3)}"
            group["affinities"] = (Affinity("${node.unique.name}", "=", favourite, 100),)
        if kind != "batch":
            group["update"] = self._update(may_have_canary=kind == "service" and name not in DISKS)
        unhealthy = may_be_unhealthy and kind == "service" and rng.random() < 0.1
        if unhealthy or (kind == "service" and rng.random() < 0.25):
            group["services"] = (Service(name, "nomad", "http"),)
            group["shutdown_delay"] = rng.choice((0, SECOND))
        if kind == "service":
            group["migrate"] = MigratePolicy(**BRIEF)
            if rng.random() < 0.4:
                rule = rng.choice(("best_score", "keep_original", "keep_replacement"))
                group["disconnect"] = DisconnectPolicy(6 * SECOND, rng.random() < 0.8, rule)
        meta = {"unhealthy": "yes"} if unhealthy else {}
        job = make_job(name, kind, group=make_group(**group), priority=self._priority(), meta=meta)
        if self.rebalanced and kind == "service":
            return self._with_preferences(job)
        return self._with_rule(job) if self.related else job

    def _with_preferences(self, job):
        (group,), rng = job.groups, self.rng
        other = rng.choice([each for each in self.rebalanced if each != job.id])
        affinities = (
            Affinity("${node.unique.name}", "=", f"node{rng.randrange(5)}", rng.choice((-50, 50))),
            Affinity("", rng.choice((WITH_JOB, NOT_WITH_JOB)), other, 100),
        )
        migrate = replace(group.migrate, max_parallel=rng.choice((1, 1, 2)))
        if not why_fixed(group) and rng.random() < 0.6:
            migrate = replace(migrate, rebalance=True, rebalance_delay=SECOND)
        group = replace(
            group,
            migrate=migrate,
            affinities=tuple(each for each in affinities if rng.random() < 0.5),
            spreads=(Spread("${node.unique.name}"),) if rng.random() < 0.2 else (),
        )
        return replace(job, groups=(group,))

    def _with_rule(self, job):
        other = self.rng.choice([each for each in self.related if each != job.id])
        operator = self.rng.choice((WITH_JOB, NOT_WITH_JOB, NOT_WITH_JOB, None))
        return replace(job, constraints=(Constraint("", operator, other),) if operator else ())

    def _as_gang(self, name, job):
        (group,), rng = job.groups, self.rng
        disconnect = rng.choice(
            (None, None, None, DisconnectPolicy(6 * SECOND, replace=False)),
        )
        group = replace(
            group,
            gang=True,
            count=rng.randint(2, MAX_COUNT - 1),
            gang_start_timeout=rng.choice((3, 30, 30)) * SECOND,
            disconnect=disconnect,
            update=group.update and replace(self._update(may_have_canary=False), max_parallel=1),
            constraints=rng.choice(((), (), (), (Constraint("${node.unique.id}", SAME_PROPERTY),))),
        )
        return replace(job, id=name, name=name, groups=(group,))

    def _templated(self, name, job):
        (group,), rng = job.groups, self.rng
        start_first = not why_no_overlap(job, group) and rng.random() < 0.5
        group = replace(
            group,
            services=(Service(name, "nomad", "http"),),
            shutdown_delay=rng.choice((0, SECOND // 10, SECOND // 10)),
            update=replace(group.update, max_parallel=rng.choice((1, 2)), start_first=start_first),
        )
        return replace(job, id=name, name=name, groups=(group,), meta=job.meta | {TEMPLATED: "yes"})

    def _with_target(self, job):
        most, cooldown = MAX_COUNT + self.rng.choice((0, 5)), self.rng.choice((5, 5, 30)) * SECOND
        scaling = Scaling(1, most, target_cpu=50, cooldown=cooldown)
        groups = (replace(job.groups[0], scaling=scaling),)
        return replace(job, id=ELASTIC, name=ELASTIC, groups=groups)

    def changed_in_place(self, job):
        if self.related and self.rng.random() < 0.5:
            return self._with_rule(job)
        if self.rng.random() < 0.5 or job.runs_on_every_node:
            return replace(job, priority=self._priority())
        return replace(job, groups=(replace(job.groups[0], count=self.count(job.id)),))

    def _priority(self):
        return self.rng.choice((30, 50, 70))

    def _update(self, may_have_canary):
        rng = self.rng
        if self.in_bulk:
            return UpdatePolicy(max_parallel=0, **BRIEF)
        canary = rng.choice((0, 0, 1)) if may_have_canary else 0
        return UpdatePolicy(
            max_parallel=rng.choice((1, 2)) if canary else rng.choice((0, 1, 2)),
            canary=canary,
            auto_promote=bool(canary),
            auto_revert=rng.random() < 0.5,
            progress_deadline=15 * SECOND,
            **BRIEF,
        )

    def _tasks(self, name):
        rng = self.rng
        resources = rng.choice(
            (
                Resources(cpu=rng.choice((100, 700)), memory_mb=rng.choice((100, 400, 600))),
                Resources(cpu=100, memory_mb=rng.choice((400, 600))),
                Resources(cpu=0, cores=1, memory_mb=100),
                Resources(memory_mb=100, devices=next(self._devices)),
            )
        )
        helpers = []
        if name == "pod":
            helpers = rng.sample(list(HELPERS), rng.randint(2, 4))
        elif name == "etl" and rng.random() < 0.3:
            helpers = rng.sample(("init", "proxy", "peer"), 2)
        main = make_task(
            driver=DRIVER,
            resources=resources,
            env={"serial": str(next(self._serials))},
            leader=bool(helpers) and rng.random() < 0.5,
            kill_timeout=rng.choice((1, 3)) * SECOND,
            shutdown_delay=rng.choice((0, 0, 0, SECOND)),
        )
        small = {"driver": DRIVER, "cpu": 20, "memory_mb": 20, "kill_timeout": SECOND}
        return main, *(make_task(each, lifecycle=HELPERS[each], **small) for each in helpers)
