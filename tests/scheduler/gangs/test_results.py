"""A gang has succeeded once all members of one attempt have, and then never runs again."""

import pytest
from msgspec.structs import replace

from steppe_fsm import commands
from steppe_model.api.nodes import DrainRequest
from steppe_model.spec.job import Dependency, EphemeralDisk, GroupProgress
from steppe_model.state.node import Drain
from tests.scheduler.building import commit
from tests.support.gangs import (
    NO_RESCHEDULE,
    NO_RESTART,
    attempts,
    gang,
    gang_group,
    let_exit,
    members,
    run_members,
    running,
    slots,
    succeed,
)
from tests.support.records import make_group, make_job

ONE_TRY = {"restart": NO_RESTART, "reschedule": NO_RESCHEDULE}
KEY = "default", "train"


def collect_and_evaluate(world):
    world.advance(1)
    world.apply(commands.Collect("allocs", tuple(world.state.allocs), world.now))
    world.run(replace(world.job("train").job, priority=60))
    world.advance(600)
    world.check()


def test_a_member_that_has_succeeded_is_no_failure():
    world, first = running(gang(3))
    succeed(world, first[0])
    world.advance(600)
    assert (len(members(world)), world.job("train").result) == (2, "")
    succeed(world, *first[1:])
    assert world.job("train").result == "succeeded"
    collect_and_evaluate(world)
    assert (attempts(world), world.job("train").result) == (1, "succeeded")


def test_the_successes_of_two_attempts_do_not_add_up():
    world, first = running(gang(2, restart=NO_RESTART))
    succeed(world, first[0])
    world.report(first[1], "failed")
    world.advance(5)
    second = run_members(world)
    assert len(second) == 2
    succeed(world, second[1])
    world.report(second[0], "failed")
    succeed(world, first[0])  # as a node that reconnects says again
    world.advance(600)
    assert (attempts(world), world.job("train").result) == (2, "failed")


def test_a_gang_that_has_failed_for_good_stays_so_through_collection():
    world, first = running(gang(3, restart=NO_RESTART))
    world.report(first[1], "failed")
    let_exit(world)
    world.advance(5)
    world.report(run_members(world)[1], "failed")
    let_exit(world)
    world.advance(1)
    world.apply(commands.Collect("allocs", tuple(world.state.allocs), world.now))
    assert [each.gang_attempt for each in world.allocs("train")] == [2, 2, 2]
    world.run(world.job("train").job)
    assert (attempts(world), world.job("train").result) == (2, "failed")


@pytest.mark.parametrize("later_attempts", [1, 2])
def test_a_late_success_of_all_members_ends_the_later_attempts(later_attempts):
    world, first = running(gang(2), nodes=3)
    succeed(world, first[0])
    world.silence(first[1].node_id)
    world.settle()
    if later_attempts == 2:
        world.stop_alloc(members(world)[0])
        world.settle()
    assert len(members(world)) == 2
    world.register(first[1].node_id)
    succeed(world, first[1])
    assert not members(world)
    let_exit(world)
    world.settle()
    assert world.job("train").result == "succeeded"
    collect_and_evaluate(world)
    assert [each.id for each in world.allocs("train")] == [each.id for each in first]
    assert world.job("train").result == "succeeded"


def test_a_late_success_of_one_member_changes_nothing():
    world, first = running(gang(2), nodes=3)
    world.silence(first[1].node_id)
    let_exit(world)
    world.settle()
    world.register(first[1].node_id)
    succeed(world, first[1])
    world.settle()
    assert [each.gang_attempt for each in members(world)] == [2, 2]


def test_a_success_between_a_plan_and_its_commit_refuses_the_plan():
    world, first = running(gang(2))
    (eval_id,) = world.stop_alloc(first[0]).eval_ids
    (plan,) = world.scheduler.plan(world.state.evals[eval_id], world.now, 1)
    succeed(world, *first)
    assert commit(world, plan) == "the work has finished"
    world.settle()
    assert (attempts(world), world.job("train").result) == (1, "succeeded")


@pytest.mark.parametrize("has_succeeded", [True, False])
@pytest.mark.parametrize("new_code", [None, gang(2, script="mended", **ONE_TRY)])
def test_a_retry_runs_all_of_a_failed_gang_and_none_of_a_finished_one(has_succeeded, new_code):
    world, first = running(gang(2, **ONE_TRY))
    succeed(world, first[0])
    if has_succeeded:
        succeed(world, first[1])
    else:
        world.report(first[1], "failed")
    world.settle()
    world.apply(commands.RetryJob(KEY, new_code))
    world.settle()
    assert len(members(world)) == (0 if has_succeeded else 2)
    succeed(world, *run_members(world))
    assert world.job("train").result == "succeeded"


def test_a_job_that_is_stopped_and_run_starts_over():
    world, first = running(gang(2))
    succeed(world, *first)
    world.stop_job("train")
    world.run(gang(2))
    assert (len(members(world)), world.job("train").result) == (2, "")


def test_the_attempts_of_a_purged_job_do_not_speak_for_its_successor():
    world, first = running(gang(2))
    world.stop_alloc(first[0])
    world.settle()
    world.stop_job("train", purge=True)
    world.run(gang(2))
    let_exit(world)
    succeed(world, *run_members(world))
    world.settle()
    assert world.job("train").result == "succeeded"


def test_a_drain_waits_for_the_data_of_a_member_that_may_have_to_run_again():
    world, first = running(gang(2, ephemeral_disk=EphemeralDisk(sticky=True, migrate=True)))
    succeed(world, first[0])
    world.apply(commands.SetDrain(DrainRequest(first[0].node_id, Drain(0))))
    assert world.state.nodes[first[0].node_id].drain
    succeed(world, first[1])
    assert not world.state.nodes[first[0].node_id].drain


def test_sticky_disks_are_released_only_by_the_success_of_all():
    world, first = running(gang(2, ephemeral_disk=EphemeralDisk(sticky=True)))
    succeed(world, first[0])
    world.run(replace(world.job("train").job, priority=60))
    assert not any(each.disk_released for each in world.allocs("train"))
    succeed(world, first[1])
    assert all(each.disk_released for each in world.allocs("train"))


@pytest.mark.parametrize("succeeds", [True, False])
def test_a_gang_is_one_step_of_a_pipeline(succeeds):
    groups = (
        make_group("prepare"),
        gang_group(2, depends_on=(Dependency("prepare"),), **ONE_TRY),
        make_group("publish", depends_on=(Dependency("app"),)),
        gang_group(2, "tidy", depends_on=(Dependency("app", "failed"),)),
    )
    world = slots(3)
    world.run(make_job("train", "batch", groups=groups))
    held = GroupProgress(held=2, reason='It waits until "prepare" has succeeded.')
    assert world.state.summaries[KEY].progress["app"] == held
    succeed(world, *run_members(world))
    world.settle()
    first, second = run_members(world)
    succeed(world, first)
    world.settle()
    assert [each.id for each in members(world)] == [second.id]
    if succeeds:
        succeed(world, second)
    else:
        world.report(second, "failed")
    world.settle()
    assert [each.group for each in members(world)] == (["publish"] if succeeds else ["tidy"] * 2)
    succeed(world, *run_members(world))
    world.settle()
    assert world.job("train").result == ("succeeded" if succeeds else "failed")
