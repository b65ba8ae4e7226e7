"""A job's failing checks and crash loops."""

import time
from collections.abc import Sequence

from steppe_cli.output.terminal import echo, heading
from steppe_cli.output.units import pluralize, short_id
from steppe_cli.views.task_problems import last_failure
from steppe_model.spec.defaults import default_check_name
from steppe_model.state.allocation import Allocation
from steppe_model.state.health import CrashLoop, FailingCheck, crash_loops, failing_checks
from steppe_nomad_json import Json


def _loop_text(loop: CrashLoop) -> str:
    cause = last_failure(loop.allocation.task_states[loop.task])
    return f"{loop.allocation.group}/{loop.task}: {cause or 'it keeps failing'}"


def _check_text(failing: FailingCheck) -> str:
    is_named = failing.check not in ("", default_check_name(failing.service))
    check = f'check "{failing.check}"' if is_named else "a check"
    return f'{failing.allocation.group}: {check} of service "{failing.service}"'


def loop_summary(loops: Sequence[CrashLoop], total: int) -> str:
    count = len({each.allocation.id for each in loops})
    return f"{count} of {total} in a crash loop: {_loop_text(loops[0])}"


def check_summary(failing: Sequence[FailingCheck], total: int) -> str:
    count = len({each.allocation.id for each in failing})
    return f"{count} of {total} failing checks: {_check_text(failing[0])}"


def name_allocations(affected: Sequence[Allocation], verbose: bool) -> str:
    first = f"allocation {short_id(affected[0].id, verbose)}"
    return first if len(affected) == 1 else f"{first} and {pluralize(len(affected) - 1, 'other')}"


def show_health(current: Sequence[Allocation], verbose: bool) -> None:
    """Prints nothing if all is well."""
    loops: dict[str, list[CrashLoop]] = {}
    for loop in crash_loops(current, time.time_ns()):
        loops.setdefault(_loop_text(loop), []).append(loop)
    if loops:
        heading("Crash Loops")
    for text, alike in loops.items():
        where = name_allocations([each.allocation for each in alike], verbose)
        echo(f"{text} ({alike[0].failures} failures in a row in {where})", "red")

    checks: dict[str, dict[str, Allocation]] = {}
    for failing in failing_checks(current):
        checks.setdefault(_check_text(failing), {})[failing.allocation.id] = failing.allocation
    if checks:
        heading("Failing Checks")
    for text, affected in checks.items():
        echo(f"{text} ({name_allocations(list(affected.values()), verbose)})", "red")
    if checks:
        echo("`steppe alloc checks ALLOC` shows what a check answered.")


def health_json(current: Sequence[Allocation]) -> Json:
    return {
        "CrashLoops": [
            {"AllocID": each.allocation.id, "Task": each.task, "Failures": each.failures}
            for each in crash_loops(current, time.time_ns())
        ],
        "FailingChecks": [
            {"AllocID": each.allocation.id, "Service": each.service, "Check": each.check}
            for each in failing_checks(current)
        ],
    }
