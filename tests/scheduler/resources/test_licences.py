"""A node's amount of devices sums licences and GPUs, and nothing may take one for the other."""

from steppe_fsm import commands
from steppe_model.base import HOUR
from steppe_model.spec.task import DeviceRequest
from steppe_model.state.cluster import Namespace
from steppe_scheduler.admission.fair_share import share_of
from tests.scheduler.admission.building import finish, run, running
from tests.scheduler.gpus import LICENCES, add_node, asking, cards, gpu, task_with
from tests.scheduler.sharing import evicted, guarantee
from tests.support.gangs import RATHER_SAME_RACK, SAME_RACK, members
from tests.support.records import make_group, make_job
from tests.support.world import World

UNITS = DeviceRequest("matlab", 50)


def cluster(gpus=4):
    world = World()
    add_node(world, "n", cards(*"abcdefgh"[:gpus]), LICENCES)
    for name in "ab":
        world.apply(commands.PutNamespace(Namespace(name)))
    return world


def test_licences_are_no_gpus_in_a_namespaces_share_or_in_the_order():
    world = cluster()
    run(world, asking("held", UNITS, cpu=1000, namespace="a"))
    assert share_of(world.state, "a", world.now).held == 0.25  # of the CPU

    world = cluster()
    run(world, asking("filler", cpu=4000))
    run(world, asking("large", cpu=3000, namespace="b"))
    run(world, asking("licensed", UNITS, cpu=2000, namespace="a"))
    queue = world.scheduler.queue
    list(queue.catching_up(world.now))
    queue.heads.keeping.clear()  # or the first to come would keep its turn
    assert [each.key[1] for each in queue.in_order(world.now)] == ["licensed", "large"]


def test_licences_neither_use_a_guarantee_of_gpus_nor_are_evicted_for_one():
    world = cluster(gpus=2)
    guarantee(world, "a", gpus=1)
    run(world, asking("own", UNITS, namespace="a"), asking("borrower", gpu(count=2)))
    run(world, asking("licensed", UNITS), asking("owner", gpu(), UNITS, namespace="a"))
    assert evicted(world) == {"borrower": 1}


def test_free_licences_do_not_let_single_gpus_starve_a_job_that_needs_all():
    world = cluster()

    def timed(id, request):
        return make_job(
            id, "batch", group=make_group(task=task_with(request), max_run_duration=HOUR)
        )

    run(world, *(timed(f"early{n}", gpu()) for n in range(4)), timed("wide", gpu(count=4)))
    for number in range(4):
        world.advance(60)
        run(world, timed(f"late{number}", gpu()))
        finish(world, f"early{number}")
    assert running(world) == {"wide"}


def racks(**gpus):
    """Each rack has two nodes with so many GPUs. The more GPUs, the less CPU."""
    world = World()
    for rack, number in gpus.items():
        for name in (f"{rack}0", f"{rack}1"):
            devices = cards(*"abcdefgh"[:number]), LICENCES
            add_node(world, name, *devices, meta={"rack": rack}, cpu=1000 * (9 - number))
    return world


def racks_of(world, count, **rules):
    group = make_group(count=count, task=task_with(gpu()), gang=True, **rules)
    evaluation = world.run(make_job("train", "batch", group=group))
    return {each.node_id[0] for each in members(world)}, evaluation.failures.get("app")


def test_a_gang_chooses_its_rack_by_the_free_gpus():
    for rules in ({"constraints": SAME_RACK}, {"affinities": RATHER_SAME_RACK}):
        assert racks_of(racks(a=1, b=4, c=2, d=1), 4, **rules)[0] == {"c"}
    assert len(racks_of(racks(a=1, b=1, c=2, d=2, e=1), 8, affinities=RATHER_SAME_RACK)[0]) == 2


def test_a_gang_with_too_few_gpus_says_so():
    _, failure = racks_of(racks(a=1), 3)
    assert (failure.members_fitting, failure.dimension_exhausted) == (2, {"devices": 2})
