"""Gangs, and a cluster whose nodes each have one slot for a member."""

from steppe_fsm import commands
from steppe_model.spec.job import ReschedulePolicy
from steppe_model.spec.task import Affinity, Constraint, RestartPolicy
from steppe_model.state.allocation import AllocationReport, TaskState
from steppe_model.state.node import LEVEL_ATTRIBUTE
from tests.support.records import make_group, make_job, make_task
from tests.support.world import World

SLOT = 4000  # MHz
SAME_RACK = (Constraint("${meta.rack}", "same_property"),)
RATHER_SAME_RACK = (Affinity("${meta.rack}", "same_property"),)
NO_RESTART = RestartPolicy(attempts=0)
NO_RESCHEDULE = ReschedulePolicy(unlimited=False)


def add_node(world, name, rack="", **facts):
    if rack:
        facts["meta"] = {"rack": rack}
    return world.add_node(name, attributes={LEVEL_ATTRIBUTE: "2"}, **facts)


def slots(number, **facts):
    """Nodes n0, n1 and so on."""
    world = World()
    for each in range(number):
        add_node(world, f"n{each}", **facts)
    return world


def racks(**sizes):
    """With a=2: nodes a0 and a1 in rack a."""
    world = World()
    for rack, size in sizes.items():
        for each in range(size):
            add_node(world, f"{rack}{each}", rack)
    return world


def gang_group(count, name="app", cpu=SLOT, script="exec sleep 600", **fields):
    return make_group(name, count, make_task(cpu=cpu, script=script), gang=True, **fields)


def gang(count, id="train", type="batch", priority=50, **fields):
    return make_job(id, type, group=gang_group(count, **fields), priority=priority)


def members(world, id="train"):
    return sorted(world.live(id), key=lambda each: each.index)


def run_members(world, id="train"):
    for each in members(world, id):
        world.report(each, "running")
    return members(world, id)


def succeed(world, *allocations):
    for each in allocations:
        done = TaskState("dead", started_at=world.now, finished_at=world.now)
        report = AllocationReport(each.id, "complete", task_states={"main": done}, succeeded=True)
        world.apply(commands.ReportAllocations(each.node_id, (report,)))


def let_exit(world, id="train"):
    """Those that were told to stop do so, on the nodes that are in reach."""
    for each in world.allocs(id):
        is_ready = world.state.nodes[each.node_id].status == "ready"
        if each.desired_status != "run" and not each.ended and is_ready:
            world.report(each, "complete")


def running(job, nodes=None):
    """A cluster that runs the job, by default with no slot to spare, and the members."""
    world = slots(nodes or job.groups[0].count)
    world.run(job)
    world.run_nodes()
    return world, members(world, job.id)


def report_ready(world, id="train"):
    for each in members(world, id):
        report = AllocationReport(each.id, gang_ready=True)
        world.apply(commands.ReportAllocations(each.node_id, (report,)))


def attempts(world, id="train"):
    return max(each.gang_attempt for each in world.allocs(id))
