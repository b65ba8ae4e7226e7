"""What a backlog costs, and what it may not take. Entries, runs and checks are counted."""

import pytest

from steppe_model.base import SECOND
from steppe_model.spec.job import ReschedulePolicy
from steppe_model.spec.task import Constraint
from steppe_scheduler import budget
from steppe_scheduler.admission import turns
from steppe_scheduler.admission.notes import queue_notes
from steppe_scheduler.admission.order import Rank
from steppe_scheduler.admission.waiting import BlockedGroup, Feasibility
from steppe_scheduler.blocked.evals import BlockedEvals
from steppe_scheduler.scheduler import Scheduler
from tests.scheduler.building import (
    cluster,
    commit,
    configure,
    set_eligible,
    sized,
    start,
    with_ports,
)
from tests.support.records import make_group, make_job, make_task

JOBS = 100


def pinned(n, operator):
    constraints = (Constraint("${node.unique.name}", operator, f"elsewhere{n}"),)
    return sized(f"j{n}", 1000, type="batch", constraints=constraints)


BACKLOGS = {
    "alike": lambda n: sized(f"j{n}", 1000, type="batch"),
    "sizes": lambda n: sized(f"j{n}", 1000 - n, memory_mb=100 + n, type="batch"),
    "too large": lambda n: sized(f"j{n}", 1001 + n, type="batch"),
    "pinned": lambda n: pinned(n, "="),
    "patterns": lambda n: pinned(n, "regexp"),
    "one port": lambda n: with_ports(f"j{n}", 80, type="batch"),
}


def full_cluster(backlog):
    world = cluster("dc1", cpu=4100)
    holder = make_group(task=make_task(cpu=100), network=with_ports("", 80).groups[0].network)
    world.run(make_job("holder", "batch", group=holder))
    world.run(sized("running", 1000, 4, type="batch"))
    for number in range(JOBS):
        world.run(BACKLOGS[backlog](number))
    assert len(world.state.allocs) == 5
    return world


def cost(world, event):
    """Log entries and runs of the scheduler, beyond the event's own entry."""
    event()
    index, runs = world.state.index, world.runs
    world.settle()
    return world.state.index - index, world.runs - runs


def elect(world):
    world.scheduler = Scheduler(world.state)
    world.blocked_evals = BlockedEvals(world.state, world.scheduler)


def placed(world):
    return [each.job_id for each in world.state.allocs.values() if each.job_id.startswith("j")]


@pytest.fixture
def checks(monkeypatch):
    """Of one group against one node."""
    made = []
    for owner, name in ((Feasibility, "allows"), (BlockedGroup, "obstacle")):
        check = getattr(owner, name)

        def counting(*arguments, check=check):
            made.append(check)
            return check(*arguments)

        monkeypatch.setattr(owner, name, counting)
    return made


@pytest.mark.parametrize("backlog", BACKLOGS)
def test_a_task_that_ends_costs_what_its_room_can_hold(backlog, checks):
    world = full_cluster(backlog)
    fits = int(backlog in ("alike", "sizes"))
    checks.clear()
    assert cost(world, lambda: world.report(world.live("running")[0], "complete")) == (fits, fits)
    assert placed(world) == ["j0"][:fits]
    assert len(checks) <= 4
    assert cost(world, lambda: elect(world)) == (0, 0)


def test_a_node_that_joins_or_becomes_eligible_costs_what_it_can_hold():
    world = full_cluster("alike")
    assert cost(world, lambda: world.add_node("new", cpu=3000)) == (3, 3)
    set_eligible(world, "n0", False)
    for each in world.live("running"):
        assert cost(world, lambda each=each: world.report(each, "complete")) == (0, 0)
    assert cost(world, lambda: set_eligible(world, "n0", True)) == (4, 4)
    assert cost(world, lambda: world.add_node("new", cpu=5000)) == (2, 2)
    assert placed(world) == [f"j{n}" for n in range(9)]


def test_a_new_leader_places_what_came_free_and_touches_nothing_else():
    world = full_cluster("alike")
    world.run(sized("j-urgent", 1000, type="batch", priority=51))
    for each in world.live("running")[:2]:
        world.report(each, "complete")
    assert cost(world, lambda: elect(world)) == (2, 2)
    assert placed(world) == ["j-urgent", "j0"]


def test_a_change_of_settings_costs_what_it_makes_room_for():
    world = full_cluster("alike")
    world.run(sized("j-urgent", 1000, type="batch", priority=90))
    assert cost(world, lambda: configure(world, algorithm="spread")) == (0, 0)
    assert cost(world, lambda: configure(world, preempt_batch=True)) == (2, 2)  # and its victim
    assert placed(world) == ["j-urgent"]


def test_a_retry_that_finds_nothing_writes_nothing():
    world = full_cluster("alike")
    (blocked,) = world.state.open_evals(("default", "j0"))
    before = world.state.index
    assert world.evaluate(blocked).failures
    assert world.state.index == before


def test_a_busy_job_keeps_its_place_in_line_but_only_for_nodes_that_it_could_use():
    world = full_cluster("alike")
    world.run(sized("small", 100, type="batch"))
    world.report(world.live("running")[0], "complete")
    busy = {("default", "j0")}
    assert world.blocked_evals.next(world.now, busy) is None
    world.add_node("tiny", cpu=100)
    assert world.blocked_evals.next(world.now, busy).evaluation.job_id == "small"
    assert world.next_blocked().job_id == "j0"


def service_beside_a_backlog(delay_s, count=1):
    world = cluster("dc1", cpu=2000 * count)
    policy = ReschedulePolicy(delay=delay_s * SECOND, delay_function="constant")
    group = make_group(count=count, task=make_task(cpu=2000), reschedule=policy, update=None)
    world.run(make_job(group=group))
    world.run_nodes()
    for number in range(5):
        world.run(sized(f"j{number}", 1000, type="batch"))
    return world


@pytest.mark.parametrize("new_leader", [False, True])
@pytest.mark.parametrize("delay_s", [0, 30])
@pytest.mark.parametrize("status", ["failed", "complete"])
def test_a_failed_services_room_waits_for_its_replacement(status, delay_s, new_leader):
    world = service_beside_a_backlog(delay_s)
    world.report(world.live()[0], status)
    world.advance(delay_s / 2)
    if new_leader:
        elect(world)
    world.run(sized("j-late", 1000, type="batch"))
    world.advance(delay_s / 2)
    assert (len(world.live()), placed(world)) == (1, [])


def test_the_room_of_an_allocation_that_an_operator_stops_waits_too():
    world = service_beside_a_backlog(30)
    world.stop_alloc(world.live()[0])
    world.settle()
    assert (len(world.live()), placed(world)) == (1, [])


def test_room_freed_by_one_slice_of_an_update_waits_for_the_next(monkeypatch):
    monkeypatch.setattr(budget, "MAX_CHANGES", 1)
    world = service_beside_a_backlog(30, count=2)
    renamed = make_group("renamed", 2, make_task(cpu=2000), update=None)
    for plan in start(world, make_job(group=renamed)):
        assert not commit(world, plan)
        assert world.next_blocked() is None
    world.settle()
    assert ([each.group for each in world.live()], placed(world)) == (["renamed"] * 2, [])


@pytest.mark.parametrize("ending", ["stopped", "scaled in", "replaced elsewhere"])
def test_the_backlog_gets_the_room_once_no_replacement_needs_it(ending):
    world = service_beside_a_backlog(30)
    world.report(world.live()[0], "failed")
    world.advance(29)
    if ending == "stopped":
        world.stop_job()
    elif ending == "scaled in":
        world.submit(make_job(count=0))
    else:
        world.now += SECOND
        world.add_node("other", cpu=2000)
        (retry,) = world.state.open_evals(("default", "web"))
        world.evaluate(retry)
        assert world.live()[0].node_id == "other"
    world.settle()
    assert placed(world) == ["j0", "j1"]


def test_a_higher_priority_may_take_a_failed_services_room():
    world = service_beside_a_backlog(30)
    world.run(sized("j-urgent", 1000, type="batch", priority=51))
    world.report(world.live()[0], "failed")
    world.settle()
    assert placed(world) == ["j-urgent", "j0"]  # what is left would not hold the replacement


def test_a_job_is_told_what_it_waits_for_besides_nodes():
    def notes(id, lacks_nodes):
        world.scheduler.occupancy.refresh()
        job = world.job(id).job
        return queue_notes(world.scheduler.occupancy, job, world.now, lacks_nodes=lacks_nodes)

    world = service_beside_a_backlog(30)
    assert notes("web", False) == notes("j0", True) == []
    world.report(world.live()[0], "failed")
    world.now += 12 * SECOND
    assert notes("web", False) == ["Its evaluation has waited 12 s for the scheduler."]
    world.settle()
    assert notes("web", False) == ["A delayed evaluation is due in 18 s."]
    (kept,) = notes("j0", True)
    assert "kept to replace" in kept
    world.add_node("new")
    (turn,) = notes("j4", False)
    assert "waits for its turn" in turn


@pytest.mark.parametrize(("priority", "later"), [(50, [True, False] * 2), (49, [False] * 4)])
def test_a_long_row_of_blocked_evaluations_shares_the_workers_with_its_equals(priority, later):
    sharing, older = turns.Turns(), Rank(True, -50, 0.0, 0, 1)
    went = [
        sharing.pending_goes_first(Rank(True, -priority, 0.0, 0, 2), older, is_searching=True)
        for _ in range(turns.MAX_PASSED_OVER + 4)
    ]
    assert went == [False] * turns.MAX_PASSED_OVER + later
