"""What counts as a failing check, and as a crash loop."""

import pytest
from msgspec.structs import replace

from steppe_model.base import MINUTE, SECOND
from steppe_model.state.allocation import Allocation, RescheduleEvent, ServiceEndpoint, TaskState
from steppe_model.state.health import STABLE_RUN, crash_loops, failing_checks

NOW = 1000 * MINUTE


def allocation(streak, state="pending", failed=False, **fields):
    task = TaskState(state, failed, started_at=NOW, last_restart=NOW, failure_streak=streak)
    fields.setdefault("create_time", NOW - SECOND)
    return Allocation("a", task_states={"main": task}, **fields)


def in_a_row(alloc, now=NOW):
    return [each.failures for each in crash_loops([alloc], now)]


def replaced(*minutes_ago, delay=30 * SECOND):
    return tuple(RescheduleEvent(NOW - each * MINUTE, delay=delay) for each in minutes_ago)


def test_three_failures_in_a_row_are_a_loop_until_a_run_lasts():
    assert [in_a_row(allocation(streak)) for streak in (0, 2, 3)] == [[], [], [3]]
    assert in_a_row(allocation(3, "running"), NOW + STABLE_RUN - 1) == [3]
    assert in_a_row(allocation(3, "running"), NOW + STABLE_RUN) == []
    assert in_a_row(allocation(3, "pending"), NOW + 30 * MINUTE) == [3]


def test_a_task_that_succeeded_at_last_is_in_no_loop():
    assert in_a_row(allocation(3, "dead")) == []


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"client_status": "failed", "followup_eval_id": "e"}, [3]),
        ({"client_status": "failed"}, []),
        ({"client_status": "failed", "followup_eval_id": "e", "next_id": "b"}, []),
        ({"client_status": "failed", "followup_eval_id": "e", "desired_status": "stop"}, []),
        ({"client_status": "unknown"}, []),
        ({"desired_status": "stop"}, []),
    ],
)
def test_only_what_will_start_again_is_in_a_loop(fields, expected):
    assert in_a_row(allocation(3, "dead", failed=True, **fields)) == expected


def test_a_loop_goes_on_through_replacements():
    assert in_a_row(allocation(1, reschedules=replaced(2, 1, 0))) == [4]
    assert in_a_row(allocation(1, reschedules=replaced(61, 0, delay=60 * MINUTE))) == [3]


def test_earlier_failures_do_not_count_against_a_replacement_that_worked():
    history = replaced(2, 1, 0)
    assert in_a_row(allocation(0, "running", reschedules=history)) == []
    assert in_a_row(allocation(1, reschedules=history, create_time=NOW - STABLE_RUN)) == []
    assert in_a_row(allocation(1, reschedules=replaced(200, 100, 0))) == []


def test_only_a_present_allocation_fails_checks():
    services = (
        ServiceEndpoint(name="starting", passing=False),
        ServiceEndpoint(name="web", passing=False, failing_checks=("alive", "ready")),
    )
    alloc = Allocation("a", client_status="running", services=services)
    assert failing_checks([alloc]) == [(alloc, "web", "alive"), (alloc, "web", "ready")]
    for change in ({"desired_status": "stop"}, {"client_status": "unknown"}):
        assert not failing_checks([replace(alloc, **change)])
