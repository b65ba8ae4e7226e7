"""An automatic revert takes back a release, and not the scaling that was done around it."""

import pytest

from steppe_fsm import commands
from steppe_fsm.handlers.scaling import KEPT_SCALING_EVENTS
from steppe_model.api.deployments import SteerDeploymentRequest
from steppe_model.api.jobs import RevertJobRequest, ScaleJobRequest
from steppe_model.base import DEFAULT_NAMESPACE
from steppe_model.spec.job import JobSource, Scaling, UpdatePolicy
from tests.support.records import make_group, make_job, make_task
from tests.support.world import World

POLICY = UpdatePolicy(canary=1, auto_revert=True)


def release(command, scaling=None, **counts):
    task = make_task(script=command)
    groups = (
        make_group(name, count, task, update=POLICY, scaling=scaling)
        for name, count in counts.items()
    )
    return make_job(groups=tuple(groups))


def rolling_out(good, bad, level=2):
    world = World(level=level)
    world.add_node("node")
    world.submit(good, source=JobSource("the good file"))
    world.run_nodes()
    assert world.job().stable
    if bad:
        world.run(bad)
    return world


def scale(world, group, count):
    world.apply(commands.ScaleJob(ScaleJobRequest(id="web", group=group, count=count)))
    world.settle()


def deployment(world):
    return world.state.latest_deployment((DEFAULT_NAMESPACE, "web"))


def fail(world):
    world.apply(commands.SteerDeployment(SteerDeploymentRequest(deployment(world).id, "fail")))
    world.settle()


def miss_the_deadline(world):
    world.advance(601)


@pytest.mark.parametrize("ending", [fail, miss_the_deadline])
def test_a_count_scaled_during_a_bad_canary_stays(ending):
    world = rolling_out(release("good", a=1, b=2), release("bad", a=1, b=2))
    scale(world, "a", 4)
    ending(world)
    assert world.job().job == release("good", a=4, b=2)
    assert world.job().source is None
    world.run_nodes()
    assert sorted(each.group for each in world.live()) == list("aaaabb")
    assert world.job().stable
    world.check()


def test_level_1_reverts_the_count_as_its_older_replicas_do():
    world = rolling_out(release("good", a=1), release("bad", a=1), level=1)
    scale(world, "a", 4)
    fail(world)
    assert world.job().job == release("good", a=1)


@pytest.mark.parametrize("command", ["bad", "good"])
def test_a_count_that_came_in_the_bad_file_goes_back_with_it(command):
    world = rolling_out(release("good", a=1), release(command, a=3))
    fail(world)
    assert world.job().job == release("good", a=1)
    assert world.job().source == JobSource("the good file")


def test_each_group_is_judged_apart():
    world = rolling_out(release("good", a=1, b=1, gone=2), release("bad", a=3, b=3, new=1))
    scale(world, "a", 0)
    scale(world, "new", 2)
    fail(world)
    assert world.job().job == release("good", a=0, b=1, gone=2)


def test_running_the_bad_file_again_with_another_count_is_scaling():
    world = rolling_out(release("good", a=1), release("bad", a=1))
    scale(world, "a", 2)
    world.run(release("bad", a=4))
    fail(world)
    assert world.job().job == release("good", a=4)


def test_scaling_just_before_the_bad_release_stays():
    world = rolling_out(release("good", a=1), None)
    scale(world, "a", 4)
    world.run(release("bad", a=1))
    fail(world)
    assert world.job().job == release("good", a=4)


def test_scaling_from_before_the_stable_version_does_not_return():
    world = rolling_out(release("good", a=1), None)
    scale(world, "a", 4)
    world.run_nodes()
    world.run(release("good", a=2))
    world.run_nodes()
    world.run(release("bad", a=2))
    fail(world)
    assert world.job().job == release("good", a=2)


@pytest.mark.parametrize(("scaled", "expected"), [(9, 3), (1, 2)])
def test_the_count_keeps_to_the_bounds_of_the_older_version(scaled, expected):
    world = rolling_out(release("good", Scaling(2, 3), a=2), release("bad", Scaling(0, 9), a=2))
    scale(world, "a", scaled)
    fail(world)
    assert world.job().job == release("good", Scaling(2, 3), a=expected)


def test_a_busy_group_does_not_push_out_the_scaling_of_another():
    world = rolling_out(release("good", a=1, b=1), release("bad", a=1, b=1))
    scale(world, "a", 4)
    for turn in range(KEPT_SCALING_EVENTS + 2):
        scale(world, "b", 2 + turn % 2)
    fail(world)
    assert world.job().job == release("good", a=4, b=3)


def test_scaling_a_bad_canary_to_nothing_does_not_make_it_stable():
    world = rolling_out(release("good", a=1), release("bad", a=1))
    scale(world, "a", 0)
    world.run_nodes()
    assert not world.job().stable
    scale(world, "a", 4)
    fail(world)
    assert world.job().job == release("good", a=4)


def test_a_revert_that_fails_in_its_turn_is_the_last():
    world = rolling_out(release("good", a=1), release("bad", a=1))
    scale(world, "a", 4)
    fail(world)
    reverted = world.job().version
    fail(world)
    assert "not rolling back" in deployment(world).status_description
    assert (world.job().version, world.job().job) == (reverted, release("good", a=4))


def test_a_revert_by_hand_gives_exactly_the_version_named():
    world = rolling_out(release("good", a=1), release("bad", a=1))
    scale(world, "a", 4)
    world.apply(commands.RevertJob(RevertJobRequest(id="web", version=0)))
    assert world.job().job == release("good", a=1)
