"""Namespaces with guarantees, and their work, for the tests of preemption."""

from collections import Counter

from steppe_fsm import commands
from steppe_model.levels import LEVEL
from steppe_model.spec.task import Constraint, DeviceRequest, Resources
from steppe_model.state.cluster import Guarantee, Namespace
from steppe_model.state.node import LEVEL_ATTRIBUTE, DeviceGroup
from tests.support.records import make_group, make_job, make_task

NEWEST = {LEVEL_ATTRIBUTE: str(LEVEL)}  # the attributes of a node that can run a gang


def guarantee(world, namespace, **amounts):
    world.apply(commands.PutNamespace(Namespace(namespace, guarantee=Guarantee(**amounts))))


def gpus(count):
    return (DeviceGroup("nvidia", "gpu", "a100", tuple(f"g{n}" for n in range(count))),)


def work(
    name, cpu=1000, count=1, *, memory_mb=100, gpus=0, type="batch", priority=50, on="", **group
):
    """`name` is namespace/id, or an id in the default namespace."""
    namespace, _, id = name.rpartition("/")
    devices = (DeviceRequest("gpu", gpus),) if gpus else ()
    task = make_task(resources=Resources(cpu=cpu, memory_mb=memory_mb, devices=devices))
    return make_job(
        id,
        type,
        group=make_group(count=count, task=task, **group),
        namespace=namespace or "default",
        priority=priority,
        constraints=(Constraint("${node.unique.id}", "=", on),) if on else (),
    )


def run(world, *jobs):
    for job in jobs:
        world.run(job)
    world.run_nodes()


def running(world):
    return dict(Counter(each.job_id for each in world.state.allocs.values() if each.live))


def evicted(world):
    found = world.state.allocs.values()
    return dict(Counter(each.job_id for each in found if each.desired_status == "evict"))
