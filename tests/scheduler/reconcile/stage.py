"""Short ways to set up and read a World in tests of rollouts."""

from collections import Counter

from msgspec.structs import asdict

from steppe_fsm import commands
from steppe_fsm.apply import settle
from steppe_fsm.handlers.evaluations import trigger
from steppe_fsm.store.transaction import Transaction
from steppe_model.api.deployments import SteerDeploymentRequest
from steppe_model.api.jobs import EvaluateJobRequest, ScaleJobRequest
from steppe_model.api.nodes import DrainRequest, EligibilityRequest
from steppe_model.base import SECOND
from steppe_model.levels import LEVEL
from steppe_model.spec.job import UpdatePolicy
from steppe_model.state.node import LEVEL_ATTRIBUTE, Drain
from tests.support.records import make_group, make_job, make_task
from tests.support.world import World

AT_ONCE = UpdatePolicy(max_parallel=0)


class Upgraded(World):
    """Its nodes know every setting of this release."""

    def add_node(self, name, **facts):
        return super().add_node(name, attributes={LEVEL_ATTRIBUTE: str(LEVEL)}, **facts)


def cluster(nodes=3, kind=World, **facts):
    world = kind()
    for number in range(nodes):
        world.add_node(f"n{number}", **facts)
    return world


def release(script="v0", count=3, type="service", job=None, **group):
    """A job "web" whose task is told apart by its script. `job` holds the job's own fields."""
    count = 1 if type in ("system", "sysbatch") else count
    group.setdefault("task", make_task(script=script))
    return make_job(type=type, group=make_group(count=count, **group), **(job or {}))


def deploy(world, job):
    world.submit(job)
    world.run_nodes()


def script(world, allocation):
    task = world.state.version_of(allocation).job.group(allocation.group).tasks[0]
    return task.config["args"][1]


def scripts(world, id="web"):
    """How many live allocations run each script."""
    return dict(Counter(script(world, each) for each in world.live(id)))


def ids(allocations):
    return {each.id for each in allocations}


def fresh(world, allocation):
    return world.state.allocs[allocation.id]


def pending(world, id="web"):
    return [each for each in world.live(id) if each.client_status == "pending"]


def judge(world, allocations, healthy=True):
    for each in allocations:
        world.report(each, "running", healthy)
    world.settle()


def end(world, allocation, status="failed"):
    world.report(allocation, status)
    world.settle()


def deployment(world, id="web"):
    return world.state.latest_deployment(("default", id))


def rollout(world, group="app"):
    return deployment(world).groups[group]


def steer(world, action, **fields):
    request = SteerDeploymentRequest(deployment(world).id, action, **fields)
    written = world.apply(commands.SteerDeployment(request)).written
    world.settle()
    return written


def scale(world, count, group="app"):
    world.apply(commands.ScaleJob(ScaleJobRequest("web", group=group, count=count)))
    world.settle()


def evaluate(world, id="web", **fields):
    world.apply(commands.EvaluateJob(EvaluateJobRequest(id, **fields)))
    world.settle()


def drain(world, node_id, seconds=3600, **fields):
    request = DrainRequest(node_id, Drain(seconds * SECOND, **fields))
    written = world.apply(commands.SetDrain(request)).written
    world.settle()
    return written


def move(world, allocation, node_id):
    """Set the marks of a rebalance, for any allocation and node."""
    world.state.index += 1
    tx = Transaction(world.state, world.state.index, world.now, b"move")
    tx.update_alloc(fresh(world, allocation), migrate=True, move_to=node_id)
    trigger(tx, allocation.job_key, "alloc-stop")
    settle(tx)
    world.observe(tx.changes)


def set_eligible(world, node_id, eligible=True):
    world.apply(commands.SetEligibility(EligibilityRequest(node_id, eligible)))
    world.settle()


def planned(world, job):
    """The work of a dry run over all groups, without zeroes and what is left alone."""
    total = Counter()
    for work in world.dry_run(job)[-1].outcome.work.values():
        total.update(asdict(work))
    return {kind: number for kind, number in total.items() if number and kind != "ignore"}
