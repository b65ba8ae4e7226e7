"""Which moves a plan has, and what it leaves."""

import pytest
from msgspec.structs import replace

from steppe_fsm import commands
from steppe_model.base import HOUR
from steppe_model.spec import movable as fixed
from steppe_model.spec.job import (
    EphemeralDisk,
    MigratePolicy,
    Network,
    Port,
    Spread,
    SpreadTarget,
    Volume,
)
from steppe_model.spec.task import Affinity, Constraint
from steppe_model.state.cluster import Namespace
from steppe_model.state.node import DriverHealth, HostVolume
from steppe_model.state.quota import Quota, QuotaResources
from steppe_scheduler.rebalance import balancing, compacting, movable, projection, targets
from tests.scheduler.rebalance.building import (
    RACK,
    bunched,
    cluster,
    racks,
    reasons,
    routes,
    run_on,
    service,
)
from tests.support.rebalancing import plan, planner_for
from tests.support.records import make_group, make_job, make_task


def test_copies_that_share_a_node_go_to_the_nodes_that_have_returned():
    found = plan(bunched())
    assert routes(found.moves) == [("web.app[2]", "a", "b"), ("web.app[1]", "a", "c")]
    assert {each.reason for each in found.moves} == {"parts it from other copies"}
    assert (found.unmoved, found.partial) == ((), False)


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_what_the_scheduler_has_just_spread_stays(count):
    world = cluster()
    run_on(world, service(count=count), *"abc")
    assert plan(world).moves == ()


def test_a_spread_outranks_keeping_copies_apart():
    world = racks(a="r1", b="r1", c="r1", d="r1", e="r2")
    run_on(world, service(count=4, spreads=(Spread(RACK),)), *"abcd")
    moves = plan(world).moves
    assert [each.to_node_id for each in moves] == ["e", "e"]
    assert moves[0].reason == "restores its spread over ${meta.rack}"


def test_a_spread_with_targets_gets_its_shares():
    world = racks(a="r1", b="r2")
    spread = Spread(RACK, targets=(SpreadTarget("r1", 70), SpreadTarget("r2", 30)))
    run_on(world, service(count=10, spreads=(spread,)), "a")
    assert len(plan(world).moves) == 3


def test_an_affinity_is_restored():
    world = racks(a="r1", b="r2", c="r3")
    run_on(world, service(count=1, affinities=(Affinity(RACK, "=", "r3", 50),)), "a")
    (move,) = plan(world).moves
    assert (move.to_node_id, move.reason) == ("c", "meets its affinities better")


def test_constraints_on_facts_and_on_topology_hold():
    world = racks(a="r1", b="r2", c="r3", d="r3", e="r4")
    constraints = Constraint(RACK, "distinct_property"), Constraint(RACK, "!=", "r4")
    likes = Affinity(RACK, "=", "r3", 50), Affinity(RACK, "=", "r4", 100)
    run_on(world, service(count=2, constraints=constraints, affinities=likes), "a", "b")
    assert [each.to_node_id for each in plan(world).moves] == ["c"]


def test_a_static_port_that_is_taken_rules_a_node_out():
    world = racks(a="r1", b="r2", c="r2")
    port = Network(ports=(Port("http", 80),))
    run_on(world, service("other", 1, network=port), "b")
    run_on(world, service(count=1, network=port, affinities=(Affinity(RACK, "=", "r2"),)), "a")
    assert [each.to_node_id for each in plan(world).moves] == ["c"]


NEVER = {
    movable.BATCH: make_job(type="batch", count=3),
    movable.SYSTEM: make_job(type="system"),
    fixed.GANG: service(gang=True),
    fixed.STICKY: service(ephemeral_disk=EphemeralDisk(sticky=True)),
    fixed.VOLUME: service(volumes=(Volume("data", "data"),)),
    fixed.NO_MIGRATION: service(migrate=MigratePolicy(max_parallel=0)),
    fixed.HOST_PATH: service(
        task=make_task(driver="docker", config={"image": "db", "volumes": ["/srv/db:/data"]})
    ),
}
MOVING = (
    service(ephemeral_disk=EphemeralDisk(sticky=True, migrate=True)),
    service(volumes=(Volume("data", "data", read_only=True),)),
    service(task=make_task(driver="docker", config={"image": "db", "volumes": ["/etc/x:/x:ro"]})),
)


def equipped(job):
    drivers = dict.fromkeys(("raw_exec", "docker"), DriverHealth())
    world = cluster(host_volumes={"data": HostVolume("/srv")}, drivers=drivers)
    run_on(world, job, "a")
    return world


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("reason", NEVER)
def test_what_never_moves_is_named_with_its_reason(reason, compact):
    world = equipped(NEVER[reason])
    run_on(world, make_job("pin", "batch"), "b")
    found = plan(world, "web", compact=compact)
    assert (found.moves, reasons(found)) == ((), {"web": reason})


@pytest.mark.parametrize("job", MOVING)
def test_data_that_follows_or_is_only_read_does_not_hold_a_group(job):
    assert len(plan(equipped(job)).moves) == 2


def test_a_job_in_a_deployment_stays():
    world = bunched()
    world.run(service(memory_mb=200))
    found = plan(world)
    assert (found.moves, reasons(found)) == ((), {"web": movable.DEPLOYING})


def test_a_group_that_lacks_an_allocation_stays():
    world = bunched()
    world.report(world.live()[0], "failed")
    assert reasons(plan(world)) == {"web": movable.UNSETTLED}


def test_a_move_preempts_nothing():
    world = cluster("ab")
    run_on(world, replace(service("low", 1, 7950), priority=10), "b")
    run_on(world, replace(service(), priority=90), "a")
    found = plan(world)
    assert (found.moves, reasons(found)) == ((), {"web": targets.NO_ROOM})


def test_a_move_takes_no_room_that_the_queue_has_reserved():
    world = bunched(names="ab")
    short = make_group(task=make_task(memory_mb=4000), max_run_duration=HOUR)
    run_on(world, make_job("short", "batch", group=short), "b")
    assert len(plan(world).moves) == 1
    world.run(make_job("wide", "batch", task=make_task(memory_mb=8000)))
    found = plan(world, "web")
    assert (found.moves, reasons(found)) == ((), {"web": targets.NO_ROOM})


@pytest.mark.parametrize(("limit", "moves"), [(399, 0), (400, 2)])
def test_a_move_needs_room_in_the_quota_for_its_replacement(limit, moves):
    world = bunched()
    world.apply(commands.PutQuota(Quota("team", resources=QuotaResources(memory_mb=limit))))
    world.apply(commands.PutNamespace(Namespace("default", quota="team")))
    found = plan(world)
    assert len(found.moves) == moves
    assert reasons(found) == ({} if moves else {"web": targets.NO_QUOTA})


def test_a_move_may_use_the_room_that_a_later_job_leaves():
    world = racks(a="r1", b="r2", c="r3")
    run_on(world, service("first", 1, 5000, affinities=(Affinity(RACK, "=", "r2"),)), "a")
    run_on(world, service("second", 1, 5000, affinities=(Affinity(RACK, "=", "r3"),)), "b")
    assert routes(plan(world).moves) == [("second.app[0]", "b", "c"), ("first.app[0]", "a", "b")]


def test_a_plan_that_reaches_the_limit_says_so(monkeypatch):
    monkeypatch.setattr(balancing, "MAX_MOVES", 1)
    found = plan(bunched())
    assert (len(found.moves), found.partial) == (1, True)


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("after", range(0, 40, 3))
def test_nodes_and_jobs_may_go_between_two_slices(monkeypatch, after, compact):
    monkeypatch.setattr(projection, "MAX_WORK", 1)
    world = bunched(service(count=6), "abcde")
    for name in "bcd":
        run_on(world, service(name, 1), name)
    planner = planner_for(world, compact=compact)
    for _ in range(after):
        assert planner.step()
        if planner.plan().moves[2:]:
            break
    world.apply(commands.PurgeNode("b"))
    world.stop_job("c", purge=True)
    world.run_nodes()
    known = len(planner.plan().moves)
    while planner.step():
        pass
    assert "b" not in {each.to_node_id for each in planner.plan().moves[known:] if not compact}
    assert not planner.plan().partial
    world.check()


def test_compacting_empties_the_least_used_nodes():
    world = cluster("abcd")
    for name, memory_mb in zip("abcd", (1000, 5000, 2000, 6000), strict=True):
        run_on(world, service(name, 1, memory_mb), name)
    run_on(world, make_job("logs", "system"), *"abcd")
    moves = plan(world, compact=True).moves
    assert routes(moves) == [("a.app[0]", "a", "d"), ("c.app[0]", "c", "b")]
    assert moves[0].reason == "empties a"


def test_compacting_moves_nothing_off_a_node_that_would_stay_in_use():
    world = cluster("ab")
    run_on(world, make_job("pin", "batch", task=make_task(memory_mb=5000)), "b")
    run_on(world, service("big", 1, 2000), "a")
    run_on(world, service("next", 1, 1500), "a")
    found = plan(world, compact=True)
    assert (found.moves, reasons(found)["next"]) == ((), targets.NO_ROOM)


def test_compacting_leaves_a_group_on_two_nodes():
    world = cluster("abcd")
    run_on(world, service(count=4), *"abcd")
    found = plan(world, compact=True)
    assert len({each.from_node_id for each in found.moves}) == 2
    assert reasons(found) == {"web": compacting.NO_PLACE}


@pytest.mark.parametrize(
    "group", [{"migrate": MigratePolicy(rebalance=True)}, {"spreads": (Spread(RACK),)}]
)
def test_compacting_undoes_no_kept_balance_and_no_spread(group):
    world = racks(a="r1", b="r2", c="r3", d="r4")
    run_on(world, service(count=4, **group), *"abcd")
    assert plan(world, compact=True).moves == ()
