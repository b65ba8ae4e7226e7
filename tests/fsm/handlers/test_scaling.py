"""The leader's steps, a caller's events, and what becomes of a count that a target moves."""

import pytest
from msgspec.structs import replace

from steppe_fsm import commands
from steppe_fsm.handlers.scaling import KEPT_SCALING_EVENTS
from steppe_model.api.jobs import RevertJobRequest, ScaleJobRequest
from steppe_model.errors import ConflictError, InvalidError, NotFoundError
from steppe_model.spec.job import JobSource
from tests.support.autoscaling import ElasticWorld, elastic_job
from tests.support.records import make_job
from tests.support.world import World


def step(world, count, **fields):
    stored = world.job()
    command = commands.Autoscale(stored.key, stored.revision, "app", world.count, count, "why")
    return replace(command, **fields)


def note(world, message="note", **fields):
    request = ScaleJobRequest(id="web", group="app", message=message, event_only=True, **fields)
    return world.apply(commands.ScaleJob.of(request)).written


@pytest.fixture
def world():
    return ElasticWorld(elastic_job(2, max=8))


def test_a_step_makes_an_event_and_an_evaluation_but_no_version_and_no_deployment(world):
    before, deployments, old = world.job(), dict(world.state.deployments), world.live()
    (eval_id,) = world.apply(step(world, 5)).written.eval_ids
    world.settle()
    after = world.job()
    assert (after.version, after.revision, after.stable) == (0, before.revision, True)
    assert after.modify_index > before.modify_index
    assert world.state.history(after.key)[0].job == after.job == elastic_job(5, max=8)
    (event,) = after.scaling_events
    assert (event.previous_count, event.count, event.eval_id) == (2, 5, eval_id)
    assert dict(world.state.deployments) == deployments
    assert world.live()[:2] == old
    assert len(world.live()) == 5
    world.check()


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"revision": 1}, ConflictError),
        ({"previous_count": 3}, ConflictError),
        ({"group": "other"}, ConflictError),
        ({"job_key": ("default", "other")}, NotFoundError),
        ({"count": 9}, InvalidError),
        ({"count": 0}, InvalidError),
    ],
)
def test_a_step_that_does_not_fit_the_job_changes_nothing(world, fields, error):
    before = world.job()
    with pytest.raises(error):
        world.apply(replace(step(world, 4), **fields))
    assert world.job() is before


def test_a_stopped_job_and_a_disabled_target_take_no_step(world):
    world.submit(elastic_job(2, enabled=False))
    with pytest.raises(ConflictError):
        world.apply(step(world, 4))
    world.submit(elastic_job(2))
    world.stop_job()
    with pytest.raises(ConflictError):
        world.apply(step(world, 4))


def test_the_cooldown_outlasts_any_number_of_later_events_and_a_new_version(world):
    world.apply(step(world, 4))
    for _ in range(2 * KEPT_SCALING_EVENTS):
        note(world)
    assert len(world.events) == KEPT_SCALING_EVENTS + 1
    world.submit(elastic_job(2, "two"))
    world.advance(59)
    with pytest.raises(ConflictError, match="cooldown"):
        world.apply(step(world, 5))
    world.advance(1)
    world.apply(step(world, 5))
    assert world.count == 5


def test_a_step_down_is_refused_if_a_deployment_has_begun_since_it_was_decided(world):
    world.run(elastic_job(2, "two"))
    with pytest.raises(ConflictError, match="deployment"):
        world.apply(step(world, 1))


def test_running_the_same_file_again_changes_nothing(world):
    world.apply(step(world, 5))
    world.submit(elastic_job(2, max=8))
    assert (world.job().version, world.count) == (0, 5)


def test_a_new_version_and_a_revert_keep_the_count_within_their_own_bounds(world):
    world.submit(elastic_job(1, "two", max=20), source=JobSource("two"))
    assert world.count == 2
    world.apply(step(world, 12))
    world.apply(commands.RevertJob(RevertJobRequest(id="web", version=0)))
    assert world.job().job == elastic_job(8, max=8)
    world.submit(elastic_job(10, min=10))
    assert world.count == 10


def test_the_file_decides_again_after_a_stop_or_without_a_target(world):
    world.apply(step(world, 5))
    world.submit(elastic_job(3, target_cpu=0))
    assert world.count == 3
    world.stop_job()
    world.submit(elastic_job(2))
    assert world.count == 2


def test_an_event_with_no_count_is_only_recorded(world):
    before = world.job()
    assert note(world, "no metrics", error=True, meta={"tries": [1, 2]}).eval_ids == ()
    (event,) = world.events
    assert (event.event_only, event.error, event.meta) == (True, True, {"tries": [1, 2]})
    assert (world.job().job, world.job().revision) == (before.job, before.revision)
    world.apply(step(world, 4))  # it has started no cooldown


def test_a_policy_keeps_its_id_until_the_job_is_purged():
    world = World()
    policies = world.state.indexes.scaling.policies
    world.submit(elastic_job(target_cpu=0))
    (first,) = policies
    world.submit(elastic_job(target_cpu=0, max=5))
    world.stop_job()
    assert list(policies) == [first]
    world.check()
    world.submit(make_job())
    assert not policies
    world.stop_job(purge=True)
    world.submit(elastic_job(target_cpu=0))
    assert list(policies) not in ([], [first])
