"""The pure rules: restarts and health."""

from msgspec.structs import replace

from steppe_client.runner.health import Health, evaluate
from steppe_model.spec.job import UpdatePolicy
from steppe_model.spec.restarts import Attempts, GiveUp, Retry, after_failure, may_finish
from steppe_model.spec.task import RestartPolicy
from steppe_model.state.allocation import Allocation, TaskState
from tests.client.harness import hook
from tests.support.records import make_group, make_job, make_task

POLICY = RestartPolicy(attempts=2, interval=1000, delay=100)
GROUP = make_group(
    tasks=(make_task(), hook("init", "", "prestart"), hook("report", "", "poststop")),
    update=UpdatePolicy(min_healthy_time=10, healthy_deadline=100),
)
DEPLOYED = Allocation(deployment_id="d1")


def states(main="running", started_at=1, failed=False):
    return {
        "main": TaskState(main, failed, started_at=started_at),
        "init": TaskState("dead", started_at=1),
        "report": TaskState(),
    }


def test_restarts_are_counted_within_an_interval_and_jittered_by_a_quarter():
    assert after_failure(POLICY, Attempts(0, 1), 500, 1.0) == Retry(125, Attempts(0, 2))
    assert isinstance(after_failure(POLICY, Attempts(0, 2), 999, 0.0), GiveUp)
    assert after_failure(POLICY, Attempts(0, 2), 1000, 0.0) == Retry(100, Attempts(1000, 1))


def test_delay_mode_waits_out_the_interval_and_never_less_than_the_delay():
    policy = replace(POLICY, mode="delay")
    assert after_failure(policy, Attempts(0, 2), 400, 0.0) == Retry(600, Attempts(1000, 0))
    assert after_failure(policy, Attempts(0, 2), 990, 0.0).delay == 100


def test_only_batch_work_and_hooks_may_finish():
    service, batch = make_job(), make_job(type="batch")
    assert [may_finish(job, make_task()) for job in (service, batch)] == [False, True]
    assert may_finish(service, hook("init", "", "prestart"))
    assert not may_finish(batch, hook("proxy", "", "prestart", sidecar=True))


def test_health_takes_an_unbroken_stretch():
    health, again_at, _ = evaluate(Health(), DEPLOYED, GROUP, states(), True, 5)
    assert (health.verdict, again_at) == (None, 15)
    assert evaluate(health, DEPLOYED, GROUP, states(), True, 15).health.verdict is True
    assert evaluate(health, DEPLOYED, GROUP, states(started_at=12), True, 15).again_at == 22
    broken = evaluate(health, DEPLOYED, GROUP, states(), False, 9).health
    assert evaluate(broken, DEPLOYED, GROUP, states(), True, 15).again_at == 25
    assert evaluate(broken, DEPLOYED, GROUP, states(), True, 105).health.verdict is False


def test_health_is_final_until_the_deployment_changes():
    failed = evaluate(Health(), DEPLOYED, GROUP, states("dead", failed=True), True, 5).health
    assert evaluate(failed, DEPLOYED, GROUP, states(), True, 50).health.verdict is False
    next_one = evaluate(failed, Allocation(deployment_id="d2"), GROUP, states(), True, 500).health
    assert next_one == Health("d2", watched_since=500, good_since=500)


def test_health_check_modes():
    def verdict(mode, alloc=DEPLOYED):
        group = replace(GROUP, update=replace(GROUP.update, health_check=mode))
        health = evaluate(Health(), alloc, group, states(), False, 1).health
        return evaluate(health, alloc, group, states(), False, 200).health.verdict

    assert [verdict(mode) for mode in ("checks", "task_states", "manual")] == [False, True, None]
    assert verdict("checks", Allocation()) is None
