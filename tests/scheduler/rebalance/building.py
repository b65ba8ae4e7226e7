from steppe_fsm import commands
from steppe_model.api.nodes import EligibilityRequest
from steppe_model.state.node import LEVEL_ATTRIBUTE
from tests.support.records import make_group, make_job, make_task
from tests.support.world import World

RACK = "${meta.rack}"


def service(id="web", count=3, memory_mb=100, namespace="default", **group):
    task = group.pop("task", None) or make_task(memory_mb=memory_mb)
    return make_job(id, group=make_group(count=count, task=task, **group), namespace=namespace)


def set_eligible(world, node_id, eligible):
    world.apply(commands.SetEligibility.of(EligibilityRequest(node_id, eligible)))


def run_on(world, job, *node_ids):
    """As if the other nodes had been away when the job was placed."""
    away = [id for id, node in world.state.nodes.items() if id not in node_ids and node.eligible]
    for each in away:
        set_eligible(world, each, False)
    world.submit(job)
    world.run_nodes()
    for each in away:
        set_eligible(world, each, True)
    world.run_nodes()
    assert len(world.live(job.id, job.namespace)) >= job.groups[0].count


def add_node(world, name, **facts):
    world.add_node(name, attributes={LEVEL_ATTRIBUTE: "2"}, **facts)


def racks(**rack_of):
    world = World()
    for name, rack in rack_of.items():
        add_node(world, name, meta={"rack": rack})
    return world


def cluster(names="abc", **facts):
    world = World()
    for name in names:
        add_node(world, name, **facts)
    return world


def bunched(job=None, names="abc"):
    world = cluster(names)
    run_on(world, job or service(), "a")
    return world


def routes(moves):
    return [(each.name, each.from_node_id, each.to_node_id) for each in moves]


def reasons(plan):
    return {each.job_id: each.reason for each in plan.unmoved}
