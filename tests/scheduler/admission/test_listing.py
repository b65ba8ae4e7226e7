"""The queue's rows: their order, what each waits behind, and the shares."""

import pytest
from msgspec.structs import replace

from steppe_fsm import commands
from steppe_fsm.handlers import versions
from steppe_model.base import HOUR, MINUTE
from steppe_model.spec.job import Dependency, Network, Port, Volume
from steppe_model.spec.task import Constraint
from steppe_model.state.cluster import Guarantee, Namespace
from steppe_model.state.node import HostVolume
from steppe_model.state.queue import QueuedGroup
from steppe_scheduler.admission.listing import Listing
from steppe_scheduler.admission.shares import namespace_shares
from steppe_scheduler.admission.snapshot import Planned
from tests.scheduler.admission.test_estimates import ATTRIBUTES, batch, on, world_with
from tests.support.gangs import let_exit, succeed
from tests.support.listing import answer_of, everyone, listed, run_to_limits, snapshot_of
from tests.support.quotas import limit
from tests.support.records import make_group, make_job, make_task
from tests.support.world import START

PORT = Network(ports=(Port("http", static=8080),))


def causes(world):
    return {id: (it.position, it.cause, it.behind_job_id) for id, it in listed(world).items()}


def with_team(world, *jobs, **settings):
    world.apply(commands.PutNamespace(Namespace("team", **settings)))
    for each in jobs:
        world.run(replace(each, namespace="team"))
    return world


def test_each_row_says_what_it_waits_behind():
    world = world_with(
        1,
        batch("running", 3000),
        batch("huge", 9000, priority=99),
        batch("head", priority=90),
        batch("first", 1000, 2 * HOUR),
        batch("second", 1000, 2 * HOUR),
        replace(batch("later"), depends_on=(Dependency("head"),)),
    )
    world.advance(60)
    assert causes(world) == {
        "huge": (1, "cannot_fit", ""),
        "head": (2, "running", ""),
        "first": (3, "reservation", "head"),
        "second": (4, "equal_job", "first"),
        "later": (0, "dependency", ""),
    }
    rows = listed(world)
    assert [id for id, each in rows.items() if each.reserved] == ["head"]
    assert rows["first"].reason == 'It waits behind the room kept for job "head".'
    assert (rows["first"].wait, rows["first"].behind_position) == (MINUTE, 2)
    assert rows["first"].groups == (
        QueuedGroup("app", 1, cpu=1000, memory_mb=100, max_run_duration=2 * HOUR),
    )
    assert '"head"' in rows["later"].reason


def test_a_job_for_other_nodes_is_not_said_to_wait_behind_the_head():
    world = world_with(
        2,
        batch("running", count=2),
        batch("here", priority=90, constraints=on("n0")),
        batch("there", constraints=on("n1")),
    )
    assert causes(world) == {"here": (1, "running", ""), "there": (2, "running", "")}


def test_the_rest_of_a_throttled_sweep_is_listed_outside_the_queue():
    (row,) = listed(world_with(1, batch("sweep", 100, count=10, max_running=3))).values()
    assert (row.position, row.cause, row.groups[0].count) == (0, "max_running", 7)


@pytest.mark.parametrize(
    ("job", "why"),
    [
        (batch("j", 3500), "no node has enough cpu, even with no batch work running"),
        (batch("j", 2000, count=2, gang=True), "cannot take all 2 members"),
        (batch("j", 100, network=PORT), "no node has its ports"),
        (
            batch("j", 100, constraints=(Constraint("${attr.kernel.name}", "=", "plan9"),)),
            "no node passes the rule constraint ${attr.kernel.name} = plan9",
        ),
        (batch("j", 100, volumes=(Volume("v", "data", per_alloc=True),)), "volume"),
    ],
)
def test_a_job_that_can_never_fit_is_told_why_and_given_no_time(job, why):
    world = world_with(0)
    world.add_node("n0", attributes=ATTRIBUTES, host_volumes={"data[1]": HostVolume()})
    world.run(make_job("service", group=make_group(task=make_task(cpu=1000), network=PORT)))
    world.run(job)
    (row,) = listed(world).values()
    assert (row.cause, row.estimated_start, row.waits_its_turn) == ("cannot_fit", 0, False)
    assert why in row.reason


def test_a_job_that_its_quota_holds_or_may_hold_is_given_no_time():
    world = world_with(2, batch("running", count=2))
    limit(world, "team", cpu=5000)
    for each in (batch("first", 3000), batch("second", 3000), batch("huge", count=2, gang=True)):
        world.run(replace(each, namespace="team"))
    rows = listed(world)
    assert [each.estimated_start for each in rows.values()] == [START + HOUR, 0, 0]
    assert rows["huge"].reason == 'It cannot fit: it asks for more than all of quota "q".'
    succeed(world, *world.live("running"))
    world.run_nodes()
    row = listed(world)["second"]
    assert (row.cause, row.estimated_start) == ("quota", 0)
    assert row.reason == 'It waits for room in quota "q".'


def test_services_are_not_listed_and_take_no_position():
    service = make_job("service", task=make_task(cpu=9000))
    world = world_with(1, batch("running"), service, batch("waiting"))
    assert causes(world) == {"waiting": (1, "running", "")}
    assert snapshot_of(world).length == 1


def test_a_namespace_that_has_had_less_is_listed_first_and_starts_first():
    world = world_with(1, *(batch(f"a{n}") for n in range(5)))
    world.advance(1800)
    with_team(world, *(batch(f"b{n}") for n in range(3)))
    order = list(listed(world))
    assert order[0] == "b0" == next(iter(run_to_limits(world)))
    assert sorted(order) == ["a1", "a2", "a3", "a4", "b0", "b1", "b2"]


def test_a_job_that_can_never_fit_costs_its_namespace_no_position():
    world = world_with(1, batch("running"), batch("first"), batch("second"))
    with_team(world, batch("huge", 40_000), batch("small"))
    rows = listed(world)
    assert [id for id in rows if id != "huge"] == ["small", "first", "second"]
    del rows["huge"]
    assert {id: each.estimated_start for id, each in rows.items()} == run_to_limits(world)


def test_a_job_that_waits_for_its_own_allocations_is_not_said_never_to_fit():
    apart = (Constraint("", "distinct_hosts", "true"),)
    world = world_with(2, batch("apart", 100, count=3, constraints=apart))
    (row,) = listed(world).values()
    assert (row.cause, row.waits_its_turn, row.estimated_start) == ("own_work", True, 0)
    assert row.reason == "It waits for its own allocations to end, under distinct_hosts."
    assert run_to_limits(world) == {"apart": START + HOUR}


@pytest.mark.parametrize("limit", [HOUR, 0])
def test_the_head_keeps_its_reservation_while_a_gang_in_its_way_restarts(limit):
    world = world_with(3, batch("first", count=2, gang=True, limit=limit))
    world.run(batch("second", count=3, gang=True))
    world.run(batch("later", limit=9 * HOUR))
    world.report(world.live("first")[0], "failed")
    world.settle()
    let_exit(world, "first")
    world.settle()
    assert not [each for each in world.state.allocs.values() if each.live]
    head = listed(world)["second"]
    assert (head.position, head.reserved) == (1, True)
    assert head.estimated_start == (limit and START + HOUR)


def test_the_wait_counts_from_joining_the_queue():
    world = world_with(1, batch("running"), batch("edited"))
    world.advance(600)
    world.run(batch("edited", 3000))
    assert listed(world)["edited"].wait == 10 * MINUTE

    world.silence("n0")
    world.advance(60)
    assert listed(world)["running"].wait == MINUTE


def test_a_reader_of_one_namespace_gets_true_positions_and_no_other_name():
    world = world_with(1, batch("running"), batch("secret", priority=90))
    with_team(world, batch("mine", 1000))
    (row,) = listed(world, lambda namespace: namespace == "team").values()
    assert (row.job_id, row.position, row.behind_position) == ("mine", 2, 1)
    assert row.reason == "It waits behind the room kept for a job of another namespace."
    assert "secret" not in repr(row)
    assert "default" not in repr(row)


def test_pages_keep_their_order_while_jobs_start_and_arrive():
    held = [replace(batch(f"h{n}"), depends_on=(Dependency("j6"),)) for n in range(2)]
    world = world_with(1, *(batch(f"j{n}") for n in range(7)), *held)
    snapshot, start, seen = snapshot_of(world), 0, []
    while not seen or start:
        rows, start = answer_of(Listing(snapshot, world.now, everyone).page(everyone, start, 3))
        seen += [(each.job_id, each.position) for each in rows]
        world.run(batch(f"urgent{start}", priority=90))
        world.stop_job("j5")
        world.settle()
    assert seen == [("j1", 1), ("j2", 2), ("j3", 3), ("j4", 4), ("j6", 6), ("h0", 0), ("h1", 0)]


@pytest.mark.parametrize(
    "job",
    [
        batch("new", 2000),
        batch("new", priority=99),
        batch("new", 1000, 10 * MINUTE, count=3),
        batch("new", 9000),
        batch("b", 2000, priority=95),
    ],
    ids=["last", "first", "in part", "never", "a new version"],
)
def test_a_plan_gives_the_place_that_the_job_then_has(job):
    world = world_with(1, batch("running", 3000), batch("a", priority=90), batch("b", 2000))
    version = versions.next_run(world.state, job, None, world.state.index + 1, world.now)
    snapshot = snapshot_of(world, Planned(version, world.dry_run(job)[-1].outcome))
    planned = answer_of(Listing(snapshot, world.now, everyone).job(job.key))
    world.run(job)
    row = listed(world)[job.id]
    assert planned.position == row.position > 0
    assert (planned.estimated_start, planned.groups) == (row.estimated_start, row.groups)
    assert planned.waits_its_turn == row.waits_its_turn == (planned.estimated_start > START)


def test_shares_give_weight_entitlement_holding_and_decayed_usage():
    world = world_with(1, batch("running", 1000, limit=0))
    kept = Guarantee(cpu=500)
    with_team(world, weight=3, guarantee=kept)
    world.advance(24 * 3600)
    default, team = namespace_shares(snapshot_of(world).queue, world.now)
    assert (default.entitled, default.held, default.cpu) == (1, 0.25, 1000)
    assert default.usage == pytest.approx(0.125, rel=0.01)
    assert (team.weight, team.entitled, team.held, team.guarantee) == (3, 0.75, 0, kept)
    world.run(replace(batch("waiting"), namespace="team"))
    default, team = namespace_shares(snapshot_of(world).queue, world.now)
    assert (default.entitled, team.entitled) == (0.25, 0.75)
