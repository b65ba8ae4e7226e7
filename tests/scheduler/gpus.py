"""Nodes with GPUs, and jobs that ask for them."""

from collections import Counter

from steppe_model.spec.task import DeviceRequest, Resources
from steppe_model.state.node import LEVEL_ATTRIBUTE, DeviceGroup
from tests.support.records import make_job, make_task

LICENCES = DeviceGroup(type="matlab", ids=("matlab",), count=5000)


def cards(*ids, memory="16 GiB", model="T4"):
    return DeviceGroup("nvidia", "gpu", model, ids, {"memory": memory} if memory else {})


def add_node(world, name, *devices, **facts):
    world.add_node(name, devices=devices, attributes={LEVEL_ATTRIBUTE: "2"}, **facts)


def gpu(**fields):
    return DeviceRequest("gpu", **fields)


def task_with(*requests, name="main", cpu=100):
    return make_task(name, resources=Resources(cpu=cpu, memory_mb=100, devices=requests))


def asking(id, *requests, cpu=100, type="batch", **fields):
    return make_job(id, type, task=task_with(*requests, cpu=cpu), **fields)


def held(world, id):
    """The thousandths that the job holds, by instance."""
    found = Counter()
    for task in (task for each in world.live(id) for task in each.grant.tasks.values()):
        for device in task.devices:
            found.update(dict.fromkeys(device.ids, device.thousandths))
    return found
