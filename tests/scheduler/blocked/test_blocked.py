import pytest

from steppe_model.spec.task import Constraint
from steppe_scheduler.admission import waiting
from steppe_scheduler.blocked import matching
from steppe_scheduler.blocked.evals import BlockedEvals
from tests.scheduler.building import (
    BALANCED,
    DISTINCT_HOSTS,
    blocked,
    change_node,
    cluster,
    commit,
    configure,
    set_eligible,
    sized,
    start,
    with_ports,
)
from tests.support.records import make_group, make_job, make_task

SSD = (Constraint("${meta.disk}", "=", "ssd"),)


def awake(world, id="web"):
    return world.next_blocked() == blocked(world, id)


def planned(world, job):
    """The job's plan, made as a worker makes it but not committed."""
    slices = start(world, job)
    world.blocked_evals.begin(job.key)
    plan = next(slices)
    world.blocked_evals.planned(world.state.evals[plan.eval_id], plan.outcome, world.now)
    return plan


def finish(world, id):
    world.report(world.live(id)[0], "complete")


def test_a_class_is_eligible_if_any_waiting_group_fits_it():
    world = cluster("dc1", "dc1", cpu=10)
    for disk in ("ssd", "tape"):
        world.add_node(disk, cpu=10, meta={"disk": disk})
    tape = (Constraint("${meta.disk}", "=", "tape"),)
    world.run(
        make_job(groups=(make_group("a", constraints=SSD), make_group("b", constraints=tape)))
    )
    classes = {id: node.computed_class for id, node in world.state.nodes.items()}
    blockage = blocked(world).blockage
    assert blockage.class_eligibility == {
        classes["n0"]: False,
        classes["ssd"]: True,
        classes["tape"]: True,
    }
    assert not blockage.escaped


@pytest.mark.parametrize("level", ["job", "group", "task"])
@pytest.mark.parametrize("target", ["${node.unique.name}", "${attr.unique.hostname}"])
def test_a_constraint_on_something_unique_escapes_classes(level, target):
    at = {level: (Constraint(target, "=", "chosen"),)}
    task = make_task(constraints=at.get("task", ()))
    group = make_group(task=task, constraints=at.get("group", ()))
    world = cluster("dc1")
    world.run(make_job(group=group, constraints=at.get("job", ())))
    assert blocked(world).blockage.escaped
    world.add_node("twin")
    assert not awake(world)
    world.add_node("chosen")
    assert awake(world)


def test_only_a_node_that_could_run_it_wakes_it():
    world = cluster("dc1")
    world.run(make_job(constraints=SSD, datacenters=("dc1",)))
    world.add_node("twin")
    world.add_node("tiny", cpu=10, meta={"disk": "ssd"})
    world.add_node("far", datacenter="dc2", meta={"disk": "ssd"})
    world.register("n0")
    set_eligible(world, "n0", False)
    change_node(world, "n0", meta={"disk": "ssd"})
    assert not awake(world)
    set_eligible(world, "n0", True)
    assert awake(world)


def test_only_enough_freed_room_wakes_it():
    world = cluster("dc1")
    world.run(sized("batch", 1000, 4, type="batch"))
    world.run(sized("web", 2000))
    world.report(world.live("batch")[0], "running")
    finish(world, "batch")
    assert not awake(world)
    finish(world, "batch")
    assert awake(world)


def test_only_the_port_it_wants_wakes_it():
    world = cluster("dc1")
    world.run(with_ports("other", 81, type="batch"))
    world.run(with_ports("holder", 80, type="batch"))
    world.run(with_ports("web", 80))
    finish(world, "other")
    assert not awake(world)
    finish(world, "holder")
    assert awake(world)


@pytest.mark.parametrize("constraints", [DISTINCT_HOSTS, BALANCED])
def test_room_where_its_own_limits_forbid_it_does_not_wake_it(constraints):
    world = cluster("dc1")
    world.run(make_job("batch", "batch"))
    world.run(make_job(count=2, constraints=constraints, datacenters=("dc1", "dc2")))
    finish(world, "batch")
    assert not awake(world)
    world.add_node("n1", datacenter="dc2")
    assert awake(world)


@pytest.mark.parametrize("constraints", [DISTINCT_HOSTS, BALANCED])
def test_a_job_too_large_to_count_is_woken_by_any_room_and_comes_to_rest(constraints, monkeypatch):
    monkeypatch.setattr(waiting, "MAX_COUNTED", 0)
    world = cluster("dc1")
    world.run(make_job("batch", "batch"))
    world.run(make_job(count=2, constraints=constraints, datacenters=("dc1", "dc2")))
    finish(world, "batch")
    assert awake(world)
    world.settle()
    assert (len(world.live()), awake(world)) == (1, False)


def test_a_value_freed_on_a_full_node_wakes_it_for_another_node():
    world = cluster("dc1", "dc1")
    once = (Constraint("${node.datacenter}", "distinct_property"),)
    world.run(make_job(count=2, constraints=once))
    change_node(world, "n0", datacenter="dc2", drivers={})
    world.settle()
    assert len(world.live()) == 2


def test_a_replacement_is_woken_counting_the_room_it_frees():
    world = cluster("dc1")
    world.run(sized("batch", 1000, type="batch"))
    world.run(sized("web", 2500))
    world.run_nodes()
    world.run(sized("web", 3500))
    finish(world, "batch")
    assert awake(world)


def test_lowering_a_neighbours_priority_wakes_a_job_that_may_preempt():
    world = cluster("dc1")
    configure(world, preempt_service=True)
    world.run(sized("hog", 4000))
    world.run(sized("web", 1000))
    world.run(sized("hog", 4000, priority=10))
    assert len(world.live()) == 1


@pytest.mark.parametrize(("cpu", "helps"), [(4000, True), (10, False)])
def test_a_change_between_planning_and_blocking_is_not_missed(cpu, helps):
    world = cluster()
    plan = planned(world, make_job())
    world.add_node("late", cpu=cpu)
    commit(world, plan)
    assert awake(world) is helps


def test_a_leader_that_began_after_the_snapshot_takes_no_chances():
    world = cluster()
    plan = next(start(world, make_job()))
    world.add_node("late")
    world.blocked_evals = BlockedEvals(world.state, world.scheduler)
    commit(world, plan)
    assert awake(world)


def test_a_new_leader_watches_what_was_already_blocked():
    world = cluster()
    world.run(make_job())
    world.blocked_evals = BlockedEvals(world.state, world.scheduler)
    world.add_node("n0")
    assert awake(world)


@pytest.mark.parametrize("blocks_first", [True, False])
def test_a_reservation_that_comes_to_nothing_wakes_those_it_blocked(blocks_first):
    world = cluster("dc1")
    rival = next(start(world, sized("rival", 4000)))
    plan = planned(world, sized("web", 4000))
    if blocks_first:
        commit(world, plan)
    world.scheduler.release(rival)
    world.blocked_evals.refused(rival)
    if not blocks_first:
        commit(world, plan)
    assert awake(world)


@pytest.mark.parametrize("order", [1, -1])
def test_a_reservation_that_becomes_a_victim_wakes_a_job_that_may_preempt(order):
    world = cluster("dc1")
    configure(world, preempt_service=True)
    plans = [planned(world, job) for job in (sized("low", 4000, priority=10), sized("web", 4000))]
    for plan in plans[::order]:
        commit(world, plan)
        world.next_blocked()
    world.settle()
    assert (len(world.live()), len(world.live("low"))) == (1, 0)


def test_past_the_limit_of_checks_it_runs_the_scheduler_rather_than_miss(monkeypatch):
    monkeypatch.setattr(matching, "MAX_CHECKS", 1)
    world = cluster("dc1", "dc1", "dc1")
    world.run(with_ports("holder", 80, count=3))
    world.run(with_ports("web", 80))
    world.blocked_evals = BlockedEvals(world.state, world.scheduler)
    assert awake(world)
    before = world.state.index
    world.settle()
    assert (awake(world), world.state.index) == (False, before)
