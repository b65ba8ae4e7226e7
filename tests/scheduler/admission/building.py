"""Batch jobs in slots, on nodes of four slots each."""

from steppe_fsm import commands
from steppe_model.base import SECOND
from steppe_model.levels import LEVEL
from steppe_model.state.cluster import Namespace
from steppe_model.state.node import LEVEL_ATTRIBUTE
from tests.support.records import make_group, make_job, make_task
from tests.support.reports import succeed
from tests.support.world import World

SLOT = 1000  # MHz


def add_node(world, name, **facts):
    world.add_node(name, attributes={LEVEL_ATTRIBUTE: str(LEVEL)}, **facts)


def cluster(nodes=1, **weights):
    world = World()
    for number in range(nodes):
        add_node(world, f"n{number}")
    for name, weight in weights.items():
        world.apply(commands.PutNamespace(Namespace(name, weight=weight)))
    return world


def batch(id, slots=1, limit=0, count=1, gang=False, task=None, rules=(), **fields):
    group = make_group(
        count=count,
        task=task or make_task(cpu=slots * SLOT),
        max_run_duration=int(limit * SECOND),
        gang=gang,
        constraints=rules,
    )
    return make_job(id, fields.pop("type", "batch"), group=group, **fields)


def run(world, *jobs):
    for job in jobs:
        world.now += 1
        world.run(job)


def running(world):
    return {each.job_id for each in world.state.allocs.values() if each.live}


def finish(world, *ids, most=None):
    """Returns the jobs that start in their place, in order."""
    before = set(world.state.allocs)
    ending = [each for each in world.state.allocs.values() if each.live and each.job_id in ids]
    for each in ending[:most]:
        world.report(each, "running")
        succeed(world, each, settle=False)
    world.settle()
    return [each.job_id for each in world.state.allocs.values() if each.id not in before]


def reservations(world):
    queue = world.scheduler.queue
    list(queue.catching_up(world.now))
    return {each.entry.key[1]: each for each in queue.reservations(world.now)}
