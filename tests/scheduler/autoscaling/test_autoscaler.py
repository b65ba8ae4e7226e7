"""The leader's steps towards a target, through the real state machine and scheduler."""

import pytest

from steppe_fsm import commands
from steppe_model.api.deployments import SteerDeploymentRequest
from steppe_model.api.jobs import ScaleJobRequest
from steppe_model.base import MINUTE, SECOND
from steppe_model.spec.job import UpdatePolicy
from steppe_scheduler.autoscaling.autoscaler import ROLLING
from steppe_scheduler.autoscaling.load import MAX_SAMPLED
from steppe_scheduler.autoscaling.rules import AT_MAX, UNKNOWN, UNPLACED
from tests.support.autoscaling import ElasticWorld, elastic_job

HOUR_S = 3600


def warm(*args, **settings):
    return ElasticWorld(elastic_job(*args, **settings)).warm_up()


def test_it_grows_to_the_count_that_meets_the_target_and_says_why():
    world = warm(2)
    world.follow(15, cpu=180)
    assert world.steps == []
    world.follow(5, cpu=180)
    assert (world.steps, len(world.live())) == ([(2, 4)], 4)
    assert world.events[0].message == "CPU use is 90% of what is reserved; the target is 50%"
    world.follow(HOUR_S, cpu=180)
    assert len(world.events) == 1
    world.check()


def test_a_sudden_rise_is_met_in_one_step():
    world = warm(2)
    world.follow(60, cpu=0)
    world.follow(600, cpu=300)
    assert world.steps == [(2, 6)]


def test_it_shrinks_after_five_cooldowns_to_what_their_peak_needed():
    world = warm(8)
    world.follow(100, cpu=10)
    world.follow(5, cpu=240)
    world.follow(195, cpu=10)
    assert world.steps == []
    world.follow(5, cpu=10)
    assert (world.steps, len(world.live())) == ([(8, 5)], 5)
    assert "stayed at or below 30% of what is reserved" in world.events[0].message


def test_a_step_at_most_doubles_or_halves_the_count_and_stops_at_the_bounds():
    world = warm(2, min=2, max=30)
    world.follow(600, cpu=100_000)
    assert (world.steps, world.reasons) == ([(2, 6), (6, 12), (12, 24), (24, 30)], [AT_MAX])
    world.follow(HOUR_S, cpu=0)
    assert world.steps[4:] == [(30, 15), (15, 7), (7, 3), (3, 2)]


@pytest.mark.parametrize("percent", [45, 50, 55])
def test_use_within_a_tenth_of_the_target_changes_nothing(percent):
    world = warm(10)
    world.follow(600, cpu=10 * percent)
    assert not world.events


def test_one_high_reading_is_no_reason_to_grow():
    world = warm(2)
    for _ in range(5):
        world.follow(30, cpu=100)
        world.follow(5, cpu=5000)
    assert not world.events


def test_of_two_targets_the_one_that_needs_more_decides():
    world = warm(2, target_memory=80)
    world.follow(HOUR_S, cpu=10, memory=300)
    assert world.steps == [(2, 4)]
    assert world.events[0].message.startswith("Memory use is 151%")


def test_what_an_instance_uses_as_it_starts_is_not_load():
    world = ElasticWorld(elastic_job(2))
    world.follow(60, cpu=1000)
    world.follow(120, cpu=100)
    assert not world.events


def test_a_new_leader_keeps_the_cooldown():
    world = warm(2, cooldown=10 * MINUTE)
    world.follow(20, cpu=10_000)
    world.elect()
    world.follow(595, cpu=10_000)
    assert world.steps == [(2, 6)]
    world.follow(5, cpu=10_000)
    assert world.steps == [(2, 6), (6, 12)]


def test_a_new_leader_watches_afresh_before_it_scales_down():
    world = warm(4)
    world.follow(290, cpu=0)
    world.elect()
    world.follow(300, cpu=0)
    assert world.steps == []
    world.follow(5, cpu=0)
    assert world.steps == [(4, 2)]


def test_a_count_set_by_hand_starts_a_cooldown():
    world = warm(2, cooldown=5 * MINUTE)
    world.apply(commands.ScaleJob(ScaleJobRequest(id="web", group="app", count=3)))
    world.follow(295, cpu=300)
    assert world.steps == [(2, 3)]
    world.follow(5, cpu=300)
    assert world.steps == [(2, 3), (3, 6)]


def test_an_instance_with_no_figures_prevents_a_step_down_and_the_reason_is_given_once():
    world = warm(4)
    world.follow(HOUR_S, cpu=0, is_measured=lambda each: each.index > 0)
    assert (world.steps, world.reasons) == ([], [UNKNOWN])
    world.follow(305, cpu=0)
    assert world.steps == [(4, 2)]


def test_it_grows_only_by_what_the_measured_instances_prove():
    world = warm(4)
    world.follow(600, cpu=600, is_measured=lambda each: each.index < 2)
    assert world.steps == [(4, 6)]


def test_it_does_not_grow_further_while_instances_wait_for_room():
    world = ElasticWorld(elastic_job(2), cpu=300).warm_up()
    world.follow(600, cpu=1000)
    assert (world.steps, world.reasons, len(world.live())) == ([(2, 6)], [UNPLACED], 3)
    world.follow(HOUR_S, cpu=10)
    assert (world.count, len(world.live())) == (1, 1)
    assert not world.open_evals()


def test_a_large_group_is_judged_by_a_sample():
    world = warm(100, max=200)
    (key,) = world.autoscaler.jobs(world.state)
    assert len(world.autoscaler.survey(world.state, key, world.rng).allocations) == MAX_SAMPLED
    world.follow(20, cpu=7490)
    assert world.steps == [(100, 150)]


def test_a_block_that_is_not_enabled_and_a_stopped_job_are_left_alone():
    world = warm(2, enabled=False)
    world.follow(600, cpu=1000)
    assert not world.events
    world.submit(elastic_job(2))
    assert world.autoscaler.jobs(world.state) == [("default", "web")]
    world.stop_job()
    assert world.autoscaler.jobs(world.state) == []


def with_a_canary(**policy):
    group = {"update": UpdatePolicy(canary=1, **policy)}
    world = warm(4, group=group)
    world.submit(elastic_job(4, "two", group))
    world.run_nodes()
    return world, world.state.latest_deployment(("default", "web"))


def steer(world, deployment, action):
    world.apply(commands.SteerDeployment(SteerDeploymentRequest(deployment.id, action)))
    world.run_nodes()


def test_it_does_not_scale_down_until_a_deployment_is_over():
    world, deployment = with_a_canary()
    world.follow(HOUR_S, cpu=0)
    assert (world.steps, world.reasons) == ([], [ROLLING])
    steer(world, deployment, "promote")
    world.follow(400, cpu=0)
    assert world.steps == [(4, 2)]


def test_a_step_up_beside_a_canary_adds_the_old_version_and_keeps_the_deployment():
    world, deployment = with_a_canary()
    world.follow(20, cpu=370)  # the canary takes a fifth
    assert world.steps == [(4, 6)]
    versions = sorted(world.state.version_of(each).version for each in world.live())
    assert versions == [0] * 6 + [1]
    steer(world, deployment, "promote")
    ended = world.state.deployments[deployment.id]
    assert (ended.status, ended.groups["app"].desired_total) == ("successful", 6)
    assert [world.state.version_of(each).version for each in world.live()] == [1] * 6


def test_a_step_up_does_not_resume_a_rollout_that_has_failed():
    world, deployment = with_a_canary()
    steer(world, deployment, "fail")
    world.follow(20, cpu=300)
    assert [world.state.version_of(each).version for each in world.live()] == [0] * 6
    assert world.state.latest_deployment(("default", "web")).status == "failed"


def test_an_automatic_revert_keeps_the_count():
    world, deployment = with_a_canary(auto_revert=True)
    world.follow(20, cpu=370)
    steer(world, deployment, "fail")
    assert world.job().job == elastic_job(6, group={"update": world.job().job.groups[0].update})
    assert len(world.live()) == 6


def test_the_memory_of_a_replacement_that_starts_first_is_not_load():
    group = {"update": UpdatePolicy(start_first=True, min_healthy_time=200 * SECOND)}
    settings = {"group": group, "target_cpu": 0, "target_memory": 70}
    world = warm(2, **settings)
    world.is_healthy = None
    world.submit(elastic_job(2, "two", **settings))
    world.follow(180, cpu=0, each_memory=65)
    assert len(world.live()) == 3
    assert not world.events
