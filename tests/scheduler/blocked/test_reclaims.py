"""A waiting job is woken when it becomes able to take back its guarantee, and not before."""

from steppe_model.base import HOUR
from tests.scheduler.building import cluster, commit, configure, start
from tests.scheduler.sharing import evicted, guarantee, run, running, work


def test_a_guarantee_that_is_set_or_raised_wakes_its_namespace():
    world = cluster("dc1")
    guarantee(world, "a")
    run(world, work("borrower", count=4), work("a/owner", count=3))
    for cpu in (1000, 3000):
        guarantee(world, "a", cpu=cpu)
        world.run_nodes()
        assert running(world)["owner"] == cpu // 1000


def test_a_guarantee_that_is_withdrawn_wakes_the_others():
    world = cluster("dc1")
    guarantee(world, "a", cpu=4000)
    guarantee(world, "b", cpu=4000)
    run(world, work("b/first", 4000), work("a/second", 4000))
    guarantee(world, "b")
    world.run_nodes()
    assert running(world) == {"second": 1}


def test_the_end_of_the_namespaces_own_work_on_another_node_wakes_it():
    world = cluster("dc1", "dc1")
    guarantee(world, "a", cpu=4000)
    run(world, work("a/early", 4000, on="n0"), work("borrower", 4000, on="n1"))
    run(world, work("a/late", 4000, on="n1"))
    assert evicted(world) == {}
    world.report(world.live("early", "a")[0], "complete")
    world.run_nodes()
    assert running(world) == {"late": 1}


def test_a_namespace_that_starts_to_borrow_on_another_node_wakes_the_owner():
    world = cluster("dc1", "dc1")
    guarantee(world, "a", cpu=4000)
    guarantee(world, "b", cpu=4000)
    run(world, work("b/first", 4000, on="n0"), work("a/owner", 4000, on="n0"))
    assert evicted(world) == {}
    run(world, work("b/second", 4000, on="n1"))
    assert running(world) == {"owner": 1, "second": 1}


def test_room_that_comes_free_beside_a_borrower_wakes_the_owner():
    world = cluster("dc1")
    guarantee(world, "a", cpu=4000)
    run(world, work("web", 2000, type="service"), work("borrower", 2000), work("a/owner", 3000))
    world.stop_job("web")
    world.run_nodes()
    assert running(world) == {"owner": 1}


def test_jobs_that_can_evict_nothing_are_not_tried_as_others_come_and_go():
    world = cluster("dc1", "dc1")
    configure(world, preempt_batch=True)
    guarantee(world, "a", cpu=1000)
    guarantee(world, "b", cpu=8000)
    run(world, work("b/steady", 4000, priority=10), work("b/stream", count=20, priority=10))
    run(world, work("a/within", 1000, on="n0"), work("high", 4000, priority=90, on="n0"))
    run(world, *(work(f"a/beyond{number}", 2000 + number, on="n0") for number in range(5)))
    before = world.runs
    for _ in range(10):
        world.report(world.live("stream", "b")[0], "complete")
        world.settle()
    assert (world.runs - before, evicted(world)) == (10, {})


def test_the_queue_outlives_a_plan_in_flight_whose_job_is_purged():
    world = cluster("dc1")
    run(world, work("waiting", 5000))
    plan = next(start(world, work("purged")))
    world.stop_job("purged", purge=True)
    world.settle()
    assert not world.state.indexes.revisions.get(("default", "purged"))
    assert commit(world, plan)


def reserving(**guaranteed):
    """Half of the node is idle for a job that needs all of it."""
    world = cluster("dc1")
    guarantee(world, "a", **guaranteed)
    guarantee(world, "b", cpu=2000)
    run(world, work("b/running", 2000, max_run_duration=HOUR), work("head", 4000, priority=90))
    return world


def test_only_what_is_within_a_guarantee_passes_another_namespaces_reservation():
    world = reserving(cpu=1000)
    run(world, work("a/owner", 500, count=4), work("other", 500))
    assert running(world) == {"running": 1, "owner": 2}


def test_a_job_behind_a_reservation_starts_once_it_is_guaranteed():
    world = reserving()
    run(world, work("a/owner"))
    assert running(world) == {"running": 1}
    guarantee(world, "a", cpu=1000)
    world.run_nodes()
    assert running(world) == {"running": 1, "owner": 1}


def test_a_guarantee_does_not_pass_the_namespaces_own_reservation():
    world = cluster("dc1")
    guarantee(world, "a", cpu=4000)
    run(world, work("a/running", 2000, max_run_duration=HOUR), work("a/head", 4000, priority=90))
    run(world, work("a/small"))
    assert running(world) == {"running": 1}


def test_the_reservation_of_a_victim_does_not_hold_up_the_owner():
    world = cluster("dc1")
    guarantee(world, "a", cpu=4000)
    run(world, work("borrower", 4000, priority=90), *(work(f"a/owner{n}") for n in range(4)))
    assert sorted(running(world)) == [f"owner{n}" for n in range(4)]
