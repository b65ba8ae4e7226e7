"""Runs one check at its interval."""

import asyncio
import time
from collections.abc import Callable

from steppe_client.context import CheckTarget
from steppe_client.hooks.checks.probes import Outcome, probe
from steppe_client.hooks.checks.status import StatusTracker
from steppe_model.base import SECOND
from steppe_model.node_protocol.calls import CheckResult, CheckStatus

MIN_EXTRA_PAUSE = SECOND // 4


async def watch(target: CheckTarget, publish: Callable[[CheckResult], None]) -> None:
    """Publish the initial result and each later one, until cancelled."""
    check = target.check
    tracker = StatusTracker(check, target.restart)
    started = time.monotonic_ns()
    publish(_result(target, tracker.status, None))
    has_passed, due = False, started
    while True:
        early = None if has_passed else await _pass_before(target, started, due)
        if early is None:
            await asyncio.sleep((due - time.monotonic_ns()) / SECOND)
        tried = time.monotonic_ns()
        outcome = early or await probe(target)
        has_passed = has_passed or outcome.grade == "passing"
        must_restart = tracker.record(outcome.grade, tried - started)
        publish(_result(target, tracker.status, outcome))
        if must_restart:
            target.control.restart(f'healthcheck: check "{check.name}" unhealthy', failure=True)
            started = time.monotonic_ns()
        due = tried + check.interval


async def _pass_before(target: CheckTarget, started: int, due: int) -> Outcome | None:
    """Extra tries, ever further apart, so that a new instance is found as soon as it is ready.

    Their failures do not count.
    """
    while True:
        now = time.monotonic_ns()
        pause = max(MIN_EXTRA_PAUSE, (now - started) // 4)
        if now + pause >= due:
            return None
        await asyncio.sleep(pause / SECOND)
        outcome = await probe(target)
        if outcome.grade == "passing":
            return outcome


def _result(target: CheckTarget, status: CheckStatus, outcome: Outcome | None) -> CheckResult:
    return CheckResult(
        id=target.id,
        name=target.check.name,
        service=target.service,
        task=target.task,
        status=status,
        status_code=outcome.status_code if outcome else 0,
        output=outcome.output if outcome else "waiting for the first result",
        readiness=target.check.on_update == "ignore",
        time=time.time_ns(),
    )
