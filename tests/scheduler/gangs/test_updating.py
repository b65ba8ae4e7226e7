"""A new version replaces a gang whole, or all its members take it in place."""

import pytest

from steppe_fsm import arguments, commands
from steppe_model.spec.task import Constraint
from steppe_model.state.placement import GroupWork
from tests.scheduler.building import blocked, sized
from tests.support.gangs import (
    SLOT,
    attempts,
    gang,
    let_exit,
    members,
    run_members,
    running,
    succeed,
)


def ids(allocations):
    return [each.id for each in allocations]


@pytest.mark.parametrize("type", ["batch", "service"])
@pytest.mark.parametrize(
    ("count", "script", "work"),
    [
        (3, "new", GroupWork(destructive=3)),
        (4, "exec sleep 600", GroupWork(destructive=4)),
        (2, "exec sleep 600", GroupWork(destructive=2, stop=1)),
    ],
)
def test_one_entry_stops_the_old_members_and_places_the_new(type, count, script, work):
    world, first = running(gang(3, type=type), nodes=4)
    job = gang(count, type=type, script=script)
    assert world.dry_run(job)[-1].outcome.work == {"app": work}
    world.run(job)
    second = members(world)
    assert [each.gang_attempt for each in second] == [2] * count
    assert {world.state.allocs[each].desire_index for each in ids(first)} == {
        second[0].create_index
    }
    world.check()


def test_a_smaller_gang_has_the_room_of_all_the_old_members():
    world, _ = running(gang(4, cpu=SLOT // 4, type="service"), nodes=1)
    world.run(gang(1, type="service"))
    assert [each.grant.cpu for each in members(world)] == [SLOT]


def test_a_version_that_does_not_fit_stops_nothing_until_it_does():
    world, first = running(gang(2, type="service"), nodes=3)
    world.run(sized("other", SLOT))
    assert world.dry_run(gang(3, type="service"))[-1].outcome.work == {"app": GroupWork(ignore=2)}
    world.run(gang(3, type="service"))
    assert ids(members(world)) == ids(first)
    assert blocked(world, "train").failures["app"].members_fitting == 2
    world.stop_job("other")
    world.settle()
    assert [each.gang_attempt for each in members(world)] == [2, 2, 2]


def test_a_change_in_place_keeps_every_member_and_a_success_so_far():
    world, first = running(gang(3))
    succeed(world, first[0])
    world.run(gang(3, priority=70))
    assert ids(members(world)) == ids(first[1:])
    assert {each.job_version for each in world.allocs("train")} == {1}
    succeed(world, *first[1:])
    assert (attempts(world), world.job("train").result) == (1, "succeeded")


def test_a_constraint_that_rules_out_one_member_replaces_all():
    world, first = running(gang(2), nodes=3)
    world.run(gang(2, constraints=(Constraint("${node.unique.id}", "!=", first[1].node_id),)))
    assert [each.gang_attempt for each in members(world)] == [2, 2]


@pytest.mark.parametrize("has_finished", [True, False])
def test_scaling_to_nothing_and_back(has_finished):
    world, first = running(gang(2))
    if has_finished:
        succeed(world, *first)
    world.run(gang(0))
    assert not members(world)
    let_exit(world)
    world.run(gang(2))
    outcome = len(members(world)), world.job("train").result
    assert outcome == ((0, "succeeded") if has_finished else (2, ""))


def test_a_group_becomes_a_gang_and_ceases_to_be_one():
    plain = sized("train", SLOT, count=3)
    world, _ = running(plain)
    world.run(gang(3, type="service"))
    assert [each.gang_attempt for each in members(world)] == [1, 1, 1]
    world.run_nodes()
    assert world.state.latest_deployment(plain.key).status == "successful"
    world.run(plain)
    world.run_nodes()
    assert [(each.index, each.gang_id) for each in members(world)] == [(0, ""), (1, ""), (2, "")]


def test_after_a_failed_rollout_the_old_gang_restarts_at_its_own_size():
    world, first = running(gang(2, type="service"))
    world.run(gang(3, type="service", script="new"))
    deployment = world.state.latest_deployment(("default", "train"))
    world.apply(commands.SteerDeployment(arguments.SteerDeployment(deployment.id, "fail")))
    world.report(first[0], "failed")
    world.advance(15)
    assert [(each.job_version, each.gang_attempt) for each in run_members(world)] == [(0, 2)] * 2
