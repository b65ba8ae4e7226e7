"""A task's counts of failures and of out-of-memory kills."""

from steppe_client.runner import events
from steppe_client.runner.events import Exit
from steppe_model.base import SECOND
from steppe_model.spec.task import RestartPolicy
from steppe_model.state.health import STABLE_RUN
from tests.client.runner.test_node_machine import ID, Node
from tests.support.records import make_task


def service():
    return Node(make_task(), type="service", restart=RestartPolicy(attempts=20, delay=SECOND))


def counts(node):
    state = node.report.task_states["main"]
    return state.restarts, state.failures, state.failure_streak, state.oom_kills


def wait(node, duration):
    node.now += duration
    node.tell(events.Poll())


def end_run(node, ending):
    node.tell(events.RunExited(ID, "main", ending))
    node.tell(events.RunDiscarded(ID, "main"))
    wait(node, 2 * SECOND)


def run(node, ending, lasting=SECOND):
    node.tell(events.RunStarted(ID, "main"))
    wait(node, lasting)
    end_run(node, ending)


def test_a_lasting_run_ends_the_streak_and_no_total():
    node = service()
    for _ in range(5):  # more than its events hold
        run(node, Exit(137, oom_killed=True))
    assert counts(node) == (5, 5, 5, 5)
    run(node, Exit(1), lasting=STABLE_RUN + SECOND)
    assert counts(node) == (6, 6, 1, 5)
    node.start_agent()
    node.hear()
    assert counts(node) == (6, 6, 1, 5)


def test_a_start_that_fails_is_a_failure():
    node = service()
    node.tell(events.StartFailed(ID, "main", "Driver Failure", "no such image"))
    assert counts(node) == (1, 1, 1, 0)


def test_a_planned_restart_or_stop_is_no_failure():
    node = service()
    node.tell(events.RunStarted(ID, "main"))
    node.tell(events.LifecycleRestartRequested(ID, "asked"))
    end_run(node, Exit(143))
    node.tell(events.RunStarted(ID, "main"))
    node.hear(desired_status="stop")
    end_run(node, Exit(143))
    assert counts(node) == (1, 0, 0, 0)
