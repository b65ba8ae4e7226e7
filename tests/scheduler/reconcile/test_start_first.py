"""Replacements that are healthy before the old allocation stops: drains, moves and updates."""

from collections import Counter

import pytest
from msgspec.structs import replace

from steppe_fsm.codec.plan_encoding import abridged
from steppe_fsm.commands import SetDrain
from steppe_fsm.handlers import handovers
from steppe_model.api.nodes import DrainRequest
from steppe_model.base import SECOND
from steppe_model.spec.job import (
    DisconnectPolicy,
    EphemeralDisk,
    MigratePolicy,
    Network,
    Port,
    ReschedulePolicy,
    UpdatePolicy,
)
from steppe_model.spec.task import Constraint, Service
from steppe_model.state.allocation import ServiceEndpoint
from steppe_model.state.node import Drain
from tests.scheduler.reconcile.stage import (
    Upgraded,
    cluster,
    deploy,
    deployment,
    drain,
    end,
    evaluate,
    fresh,
    ids,
    judge,
    move,
    pending,
    planned,
    release,
    scale,
    scripts,
    set_eligible,
    steer,
)
from tests.support.invariants import check_handovers
from tests.support.quotas import limit
from tests.support.reports import tell
from tests.support.world import World

START_FIRST = UpdatePolicy(start_first=True)
STATIC = Network(ports=(Port("http", 8080),))
LISTED = {"network": Network(ports=(Port("http"),)), "services": (Service("web", "nomad", "http"),)}
PASSING, FAILING = (ServiceEndpoint("a", "web"),), (ServiceEndpoint("a", "web", passing=False),)


def on_n0(job, spare=True, world=None):
    world = world or Upgraded()
    world.add_node("n0")
    deploy(world, job)
    if spare:
        world.add_node("spare")
    return world


def draining(count=1, **group):
    """Returns the world, and the first allocation that is to move with its replacement."""
    world = on_n0(release(count=count, **group))
    drain(world, "n0", 600)
    (new,) = pending(world)
    return world, world.state.allocs[new.previous_id], new


def updating(count=1, update=START_FIRST, **group):
    world = cluster(2, Upgraded)
    deploy(world, release("v0", count, update=update, **group))
    world.run(release("v1", count, update=update, **group))
    new = pending(world)[0]
    return world, world.state.allocs[new.previous_id], new


def nodes(world):
    return sorted(each.node_id for each in world.live())


def blocked(world):
    return [each for each in world.state.evals.values() if each.status == "blocked"]


def report(world, allocation, healthy=True, services=PASSING):
    world.report(allocation, "running", healthy, services)
    world.settle()


# Drains


def test_a_service_of_one_runs_until_its_replacement_is_healthy():
    world, old, new = draining()
    report(world, new, healthy=None, services=())
    world.advance(60)
    assert ids(world.live()) == {old.id, new.id}
    assert world.state.summaries["default", "web"].groups["app"].running == 2
    judge(world, [new])
    assert ids(world.live()) == {new.id}
    assert (fresh(world, old).next_id, fresh(world, new).awaits_handover) == (new.id, False)
    end(world, old, "complete")
    assert world.state.nodes["n0"].last_drain.status == "complete"


def test_a_drain_has_max_parallel_extra_copies_and_is_never_short():
    world = on_n0(release(count=5, migrate=MigratePolicy(max_parallel=2)))
    drain(world, "n0")
    for extra in (2, 2, 2, 2, 1):
        assert (len(pending(world)), len(world.live())) == (extra, 5 + extra)
        judge(world, pending(world)[:1])
    assert nodes(world) == ["spare"] * 5


def test_proxies_get_time_to_discover_the_replacement():
    world, old, new = draining(count=2, **LISTED)
    report(world, new)
    world.advance(handovers.DISCOVERY_TIME / SECOND - 0.1)
    assert (fresh(world, old).live, pending(world)) == (True, [])
    world.advance(0.1)
    assert (fresh(world, old).live, len(pending(world))) == (False, 1)


@pytest.mark.parametrize(("passes_after", "stops_after"), [(20, 23), (None, 300)])
def test_one_that_cannot_be_discovered_yet_is_waited_for(passes_after, stops_after):
    world, old, new = draining(migrate=MigratePolicy(health_check="task_states"), **LISTED)
    report(world, old)
    report(world, new, services=FAILING)
    if passes_after:
        world.advance(passes_after)
        report(world, new)
    world.advance(stops_after - (passes_after or 0) - 1)
    assert fresh(world, old).live
    world.advance(1)
    assert ids(world.live()) == {new.id}


@pytest.mark.parametrize("begin", [draining, updating])
def test_one_that_was_healthy_and_then_fails_its_checks_for_good_never_takes_over(begin):
    world, old, new = begin(**LISTED)
    report(world, old)
    report(world, new)
    tell(world, new, "running", services=FAILING, out_of_service=True)
    world.advance(300)
    assert ids(world.live()) == {old.id}
    assert (fresh(world, new).desired_description, fresh(world, new).healthy) == (
        handovers.FAILED,
        False,
    )
    assert begin is draining or deployment(world).status == "running"
    world.advance(30)
    assert [each.previous_id for each in pending(world)] == [old.id]


@pytest.mark.parametrize(
    "group",
    [
        {"migrate": MigratePolicy(stop_first=True)},
        {"ephemeral_disk": EphemeralDisk(sticky=True)},
        {"ephemeral_disk": EphemeralDisk(migrate=True)},
        {"disconnect": DisconnectPolicy(60 * SECOND, replace=False)},
        {"gang": True},
    ],
    ids=str,
)
def test_some_groups_never_have_two_copies(group):
    _, old, new = draining(**group)
    assert (old.live, new.awaits_handover) == (False, False)


def test_a_cluster_at_level_1_stops_first():
    world = on_n0(release(count=1), world=World(level=1))
    drain(world, "n0")
    assert nodes(world) == ["spare"]


def test_a_drain_asks_nothing_new_of_the_nodes():
    world = on_n0(release(count=1), world=World())
    drain(world, "n0")
    assert nodes(world) == ["n0", "spare"]


def test_with_no_room_it_serves_on_and_moves_when_room_comes():
    world = on_n0(release(count=2), spare=False)
    drain(world, "n0", 600)
    world.advance(500)
    assert nodes(world) == ["n0", "n0"]
    assert [each.failures["app"].unplaced for each in blocked(world)] == [1]
    world.add_node("spare")
    world.run_nodes()
    assert nodes(world) == ["spare", "spare"]


def with_full_quota(count, spare=True):
    world = on_n0(release(count=count), spare)
    limit(world, "default", memory_mb=sum(each.grant.memory_mb for each in world.live()))
    drain(world, "n0")
    return world


def test_under_a_full_quota_they_move_one_by_one_rather_than_all_at_the_deadline():
    world = with_full_quota(3)
    for moved in (1, 2, 3):
        assert nodes(world) == ["n0"] * (3 - moved) + ["spare"] * moved
        judge(world, pending(world))


def test_under_a_full_quota_none_stops_until_its_replacement_has_a_node():
    world = with_full_quota(3, spare=False)
    world.advance(600)
    assert nodes(world) == ["n0"] * 3
    world.add_node("spare")
    world.run_nodes()
    assert nodes(world) == ["spare"] * 3


def test_under_a_full_quota_the_only_instance_serves_on_until_it_is_raised():
    world = with_full_quota(1)
    world.advance(600)
    assert nodes(world) == ["n0"]
    limit(world, memory_mb=10_000)
    world.settle()
    assert nodes(world) == ["n0", "spare"]


@pytest.mark.parametrize("spare", [True, False])
@pytest.mark.parametrize("how", ["deadline", "force"])
def test_the_end_of_its_time_stops_what_waits(how, spare):
    world = on_n0(release(count=2), spare)
    drain(world, "n0", 600)
    first = pending(world)
    world.advance(600) if how == "deadline" else drain(world, "n0", -1)
    assert nodes(world) == ["spare"] * 2 * spare
    assert ids(first) <= ids(world.live())
    assert not any(each.awaits_handover for each in world.allocs())


@pytest.mark.parametrize("fault", ["unhealthy", "failed"])
def test_a_replacement_that_fails_is_tried_again_by_reschedule(fault):
    world, old, new = draining(count=2)
    staying = ids(world.live()) - {new.id}
    for delay in (30, 60):
        judge(world, [new], healthy=False) if fault == "unhealthy" else end(world, new)
        world.advance(delay - 1)
        assert ids(world.live()) == staying
        world.advance(1)
        (new,) = pending(world)
        assert new.previous_id == old.id
    world.run_nodes()
    assert nodes(world) == ["spare", "spare"]


@pytest.mark.parametrize("by", ["new drain", "force"])
def test_with_no_attempts_left_only_the_operator_has_it_tried_again(by):
    world, old, new = draining(reschedule=ReschedulePolicy(unlimited=False))
    judge(world, [new], healthy=False)
    world.advance(500)
    assert ids(world.live()) == {old.id}
    if by == "force":
        evaluate(world, force_reschedule=True)
    else:
        world.apply(SetDrain(DrainRequest("n0")))
        drain(world, "n0")
    (second,) = pending(world)
    judge(world, [second], healthy=False)
    assert ids(world.live()) == {old.id}


@pytest.mark.parametrize("loss", ["node", "drain", "operator"])
def test_a_replacement_that_is_taken_away_is_followed_at_once(loss):
    world, old, new = draining()
    world.report(new, "running")
    world.add_node("third")
    if loss == "drain":
        drain(world, "spare")
    else:
        world.silence("spare") if loss == "node" else world.stop_alloc(new)
    world.settle()
    (second,) = pending(world)
    assert (ids(world.live()), second.previous_id) == ({old.id, second.id}, old.id)


@pytest.mark.parametrize("loss", ["node", "failure", "operator"])
def test_the_replacement_takes_over_at_once_from_one_that_is_gone(loss):
    world, old, new = draining()
    if loss == "failure":
        end(world, old)
    else:
        world.silence("n0") if loss == "node" else world.stop_alloc(old)
    world.advance(100)
    assert ids(world.allocs()) == {old.id, new.id}
    assert (fresh(world, new).live, fresh(world, new).awaits_handover) == (True, False)


def test_one_that_stops_serving_while_it_waits_for_room_goes():
    world = on_n0(release(count=1), spare=False)
    drain(world, "n0")
    world.report(world.live()[0], "pending")
    world.settle()
    assert world.live() == []


@pytest.mark.parametrize("outcome", ["healthy", "unhealthy", "no room"])
def test_a_cancelled_drain_finishes_the_move_under_way_or_forgets_it(outcome):
    world = on_n0(release(count=2), spare=outcome != "no room")
    drain(world, "n0")
    world.apply(SetDrain(DrainRequest("n0")))
    judge(world, pending(world), healthy=outcome == "healthy")
    world.add_node("late")
    world.advance(7200)
    assert nodes(world) == ["n0", "spare" if outcome == "healthy" else "n0"]
    assert not blocked(world) and not any(each.migrate for each in world.live())


@pytest.mark.parametrize("how", ["scale", "stop"])
def test_both_go_when_their_slot_does(how):
    world, *_ = draining()
    scale(world, 0) if how == "scale" else world.stop_job()
    world.settle()
    assert world.live() == []


def test_scaling_up_keeps_the_replacement_and_completes():
    world, _, new = draining()
    scale(world, 2)
    world.run_nodes()
    assert nodes(world) == ["spare"] * 2 and new.id in ids(world.live())
    assert deployment(world).status == "successful"


def test_a_new_version_waits_for_its_canary_while_a_drain_waits_for_room():
    update = UpdatePolicy(canary=1)
    world = on_n0(release(count=1, update=update), spare=False)
    drain(world, "n0")
    world.run(release("v1", 1, update=update))
    world.add_node("spare")
    world.run_nodes()
    assert (scripts(world), nodes(world)) == ({"v0": 1, "v1": 1}, ["spare", "spare"])


def test_a_replacement_may_take_the_place_in_a_rack_of_the_one_that_it_replaces():
    world = World()
    for rack in "ab":
        world.add_node(rack, meta={"rack": rack})
    deploy(world, release(count=2, constraints=(Constraint("${meta.rack}", "distinct_property"),)))
    drain(world, "a")
    world.add_node("b2", meta={"rack": "b"})
    world.settle()
    assert nodes(world) == ["a", "b"]
    world.add_node("a2", meta={"rack": "a"})
    world.settle()
    assert nodes(world) == ["a", "a2", "b"]


# Moves


def test_balancing_datacenters_starts_first():
    world = cluster(1, datacenter="dc1")
    deploy(world, release(count=4, constraints=(Constraint(operator="balance_datacenters"),)))
    world.add_node("other", datacenter="dc2")
    world.settle()
    assert Counter(nodes(world)) == {"n0": 4, "other": 2}
    judge(world, pending(world)[:1])
    assert Counter(nodes(world)) == {"n0": 3, "other": 2}
    world.run_nodes()
    assert (Counter(nodes(world)), len(world.allocs())) == ({"n0": 2, "other": 2}, 6)


@pytest.mark.parametrize("stop_first", [False, True])
def test_a_move_goes_to_the_node_that_it_names(stop_first):
    world = on_n0(release(count=2, migrate=MigratePolicy(stop_first=stop_first)))
    old = world.live()[0]
    move(world, old, "spare")
    world.settle()
    assert fresh(world, old).live is not stop_first
    world.run_nodes()
    assert (nodes(world), fresh(world, old).live) == (["n0", "spare"], False)


@pytest.mark.parametrize("kind", ["service", "batch"])
@pytest.mark.parametrize("target", ["full", "closed", "gone", "n0"])
def test_a_move_to_a_node_that_cannot_take_it_is_dropped(target, kind):
    world = on_n0(release(count=1, type=kind))
    world.add_node("full", memory_mb=1)
    set_eligible(world, world.add_node("closed"), False)
    (old,) = world.live()
    move(world, old, target)
    world.settle()
    assert [(it.id, it.live, it.migrate, it.move_to) for it in world.allocs()] == [
        (old.id, True, False, "")
    ]
    assert not blocked(world)


def test_a_move_whose_replacement_is_unhealthy_is_dropped():
    world = on_n0(release(count=1))
    (old,) = world.live()
    move(world, old, "spare")
    world.settle()
    judge(world, pending(world), healthy=False)
    world.advance(3600)
    assert [(it.id, it.migrate, it.move_to) for it in world.live()] == [(old.id, False, "")]


# Updates


def test_an_update_has_max_parallel_extra_copies_and_is_never_short():
    update = replace(START_FIRST, max_parallel=2)
    world = cluster(2, Upgraded)
    deploy(world, release("v0", 5, update=update))
    assert planned(world, release("v1", 5, update=update)) == {"destructive": 2}
    world.run(release("v1", 5, update=update))
    for extra in (2, 2, 2, 2, 1):
        assert (len(pending(world)), len(world.live())) == (extra, 5 + extra)
        judge(world, pending(world)[:1])
    assert (scripts(world), deployment(world).status) == ({"v1": 5}, "successful")


def test_a_deployment_is_over_only_after_the_last_handover():
    world, _, new = updating(**LISTED)
    report(world, new)
    assert deployment(world).status == "running"
    world.advance(3)
    assert (scripts(world), deployment(world).status) == ({"v1": 1}, "successful")


@pytest.mark.parametrize(
    "group", [{"network": STATIC}, {"constraints": (Constraint(operator="distinct_hosts"),)}]
)
def test_a_static_port_or_distinct_hosts_rules_out_only_the_same_node(group):
    _, old, new = updating(**group)
    assert old.live and new.node_id != old.node_id


def test_an_update_with_no_room_for_another_copy_fails_at_its_deadline():
    world = cluster(1, Upgraded)
    deploy(world, release("v0", 1, update=START_FIRST, network=STATIC))
    assert world.run(release("v1", 1, update=START_FIRST, network=STATIC)).failures
    world.advance(600)
    assert (scripts(world), deployment(world).status, blocked(world)) == ({"v0": 1}, "failed", [])


@pytest.mark.parametrize("auto_revert", [False, True])
def test_a_bad_release_stops_none_of_the_old(auto_revert):
    world, _, new = updating(3, replace(START_FIRST, auto_revert=auto_revert))
    old, failing = ids(world.live()) - {new.id}, deployment(world).id
    for _ in range(3):
        judge(world, pending(world), healthy=False)
        world.advance(190)
        assert len(world.live()) == 4
    world.advance(30)
    assert (ids(world.live()), world.state.deployments[failing].status) == (old, "failed")
    world.run_nodes()
    assert (ids(world.live()), world.job().version) == (old, 1 + auto_revert)


def test_a_pause_lets_the_replacement_finish_and_starts_no_other():
    world, _, new = updating(2)
    steer(world, "pause")
    judge(world, [new])
    assert scripts(world) == {"v0": 1, "v1": 1}
    steer(world, "resume")
    assert scripts(world) == {"v0": 1, "v1": 2}


def test_a_newer_version_takes_the_place_of_the_replacement():
    world, old, _ = updating()
    newer = release("v2", 1, update=START_FIRST)
    assert planned(world, newer) == {"stop": 1, "destructive": 1}
    world.run(newer)
    assert (scripts(world), fresh(world, old).next_id) == ({"v0": 1, "v2": 1}, pending(world)[0].id)


def test_after_promotion_the_rest_start_first():
    world, update = cluster(2, Upgraded), replace(START_FIRST, canary=1)
    deploy(world, release("v0", 2, update=update))
    deploy(world, release("v1", 2, update=update))
    steer(world, "promote")
    assert scripts(world) == {"v0": 1, "v1": 2}
    world.run_nodes()
    assert scripts(world) == {"v1": 2}


def test_the_version_that_drops_a_sticky_disk_stops_first():
    world = cluster(2, Upgraded)
    deploy(world, release("v0", 1, ephemeral_disk=EphemeralDisk(sticky=True)))
    world.run(release("v1", 1, update=START_FIRST))
    assert scripts(world) == {"v1": 1}


def test_a_plan_cannot_call_off_a_replacement_that_has_taken_over_meanwhile():
    world, _, new = updating(2)
    (eval_id,) = world.submit(release("v2", 2, update=START_FIRST)).eval_ids
    (plan,) = world.dry_run(world.job().job)
    plan = replace(plan, eval_id=eval_id, job_revision=world.job().revision)
    assert [each.alloc_id for each in plan.stops] == [new.id]
    world.report(new, "running", True)
    assert world.apply(abridged(plan)).refusal == "a replacement has taken over"
    assert scripts(world) == {"v0": 1, "v1": 1}
    check_handovers(world.state)


def test_a_plan_cannot_stop_a_canary_that_has_been_promoted_meanwhile():
    policy = UpdatePolicy(canary=1, auto_promote=True)
    world = cluster(2, Upgraded)
    deploy(world, release("v0", 1, update=policy))
    world.run(release("v1", 1, update=policy))
    (canary,) = pending(world)
    world.report(canary, "running")
    (eval_id,) = world.apply(SetDrain(DrainRequest(canary.node_id, Drain()))).written.eval_ids
    (plan,) = world.scheduler.plan(world.state.evals[eval_id], world.now, 0)
    assert canary.id in {each.alloc_id for each in plan.stops}
    world.report(canary, "running", True)
    assert world.apply(abridged(plan)).refusal == "the canaries have been promoted"
    assert fresh(world, canary).live
