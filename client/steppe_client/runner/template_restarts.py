"""A restart that a template causes waits for its turn in the group, and is then judged.

The hook holds the new files back until the task's next start, whatever brings that about.
`steppe_fsm/handlers/template_restarts.py` gives out the turns.
"""

from msgspec.structs import replace

from steppe_client.runner import events, health, lifecycle
from steppe_client.runner.health import Health
from steppe_client.runner.state import AllocationState, TaskRunState
from steppe_model.spec.job import UpdatePolicy
from steppe_model.state.allocation import RestartStage, TemplateRestart

REASON = "Template with change_mode restart re-rendered"
WAITING = "A template has changed; the restart waits for its turn in the group"


def policy_of(alloc: AllocationState) -> UpdatePolicy | None:
    """None where tasks restart at once."""
    record, policy = alloc.record, alloc.group.update
    if alloc.node.level < 2 or record.job.job.runs_to_completion or record.alloc.gang_id:
        return None
    return policy if policy and policy.max_parallel else None


def takes_turns(task: TaskRunState) -> bool:
    return lifecycle.is_long_running(task.spec) and policy_of(task.alloc) is not None


def stage_of(alloc: AllocationState) -> RestartStage:
    restart = alloc.record.template_restart
    return restart.stage if restart else ""


def take_templates(alloc: AllocationState, event: events.TemplatesHeld) -> None:
    task, restart = alloc.tasks[event.task], alloc.record.template_restart
    task.has_held_files = bool(event.digest)
    if event.digest == task.record.held_templates:
        return
    task.record.held_templates = event.digest
    alloc.changed()
    if event.digest:
        task.record.start_at = 0  # the new values may be what it lacked
        if restart and restart.stage == "waiting":
            alloc.record.template_restart = replace(restart, changes=restart.changes + 1)
    elif task.phase == "preparing":  # they have been written for this start
        _begin_trial(alloc)
    elif stage_of(alloc) == "waiting":
        task.note("Template", "The templates no longer call for a restart")


def note_halt(alloc: AllocationState, halted_by: str) -> None:
    """Before the record takes what the servers have sent."""
    if halted_by == alloc.record.alloc.restart_halted_by or stage_of(alloc) != "waiting":
        return
    halted = f"The restart is halted, since allocation {halted_by[:8]} failed with new values"
    for task in _outdated(alloc):
        task.note("Template", halted if halted_by else "The restart is no longer halted")


def advance(alloc: AllocationState) -> None:
    record = alloc.record
    if record.job.job.runs_to_completion or alloc.checks_pass is None:
        return
    if any(task.phase == "recovering" for task in alloc.tasks.values()):
        return
    if record.out_of_service != _is_out_of_service(alloc):
        record.out_of_service = not record.out_of_service
        alloc.changed()
    if alloc.is_leaving or not record.prepared:
        return
    outdated, policy = _outdated(alloc), policy_of(alloc)
    running = [task for task in outdated if task.has_held_files and task.name in alloc.tasks_up]
    if policy is None:
        _restart(running)
        _set(alloc, None)
        return
    if running and _may_restart(alloc):
        _begin_trial(alloc)
        _restart(running)
    if stage_of(alloc) in ("restarting", "failed"):
        _judge(alloc, policy)
    if not outdated and stage_of(alloc) == "waiting":
        _set(alloc, None)
    elif running and not stage_of(alloc):
        _set(alloc, TemplateRestart("waiting", asked_at=alloc.node.now))
        for task in running:
            task.note("Template", WAITING)


def _outdated(alloc: AllocationState) -> list[TaskRunState]:
    records = ((task, task.record) for task in alloc.tasks.values())
    return [task for task, it in records if it.held_templates and it.state.state != "dead"]


def _restart(tasks: list[TaskRunState]) -> None:
    for task in tasks:
        task.restart(REASON)


def _set(alloc: AllocationState, restart: TemplateRestart | None) -> None:
    if restart != alloc.record.template_restart:
        alloc.record.template_restart = restart
        alloc.changed()


def _tasks_are_up(alloc: AllocationState) -> bool:
    lasting = {task.name for task in alloc.group.tasks if lifecycle.is_long_running(task)}
    done = {name for name, state in alloc.states.items() if state.state == "dead"}
    return lasting <= alloc.tasks_up | done


def _is_well(alloc: AllocationState) -> bool:
    policy = alloc.group.update
    ignores_checks = policy is not None and policy.health_check == "task_states"
    return _tasks_are_up(alloc) and (bool(alloc.checks_pass) or ignores_checks)


def _is_out_of_service(alloc: AllocationState) -> bool:
    record = alloc.record
    is_unproven = record.health.verdict is None and health.policy_for(record.alloc, alloc.group)
    return bool(is_unproven) or not _is_well(alloc)


def _serves_nobody(alloc: AllocationState) -> bool:
    main = (task.name for task in alloc.group.tasks if lifecycle.phase(task) == "main")
    if all(alloc.states[name].state != "running" for name in main):
        return True
    is_hidden = bool(alloc.endpoints) and not any(each.passing for each in alloc.endpoints)
    return is_hidden and not alloc.checks_pass


def _may_restart(alloc: AllocationState) -> bool:
    """One that is well keeps to its trial, or values that change often would starve the others."""
    restart = alloc.record.template_restart
    if _serves_nobody(alloc):
        return True
    if restart is None:
        return False
    has_turn = 0 < restart.asked_at == alloc.record.alloc.restart_turn
    if restart.stage == "waiting":
        return has_turn
    return (has_turn or restart.stage == "failed") and not _is_well(alloc)


def _begin_trial(alloc: AllocationState) -> None:
    """One that has failed keeps the others halted until it is healthy."""
    alloc.record.restart_health = Health()
    if stage_of(alloc) != "failed":
        restart = alloc.record.template_restart or TemplateRestart()
        _set(alloc, replace(restart, stage="restarting"))


def _judge(alloc: AllocationState, policy: UpdatePolicy) -> None:
    record, now = alloc.record, alloc.node.now
    restart, before = record.template_restart, record.restart_health
    assert restart is not None
    stopping = [task.record for task in alloc.tasks.values() if task.must_end]
    if any(each.state.state == "running" and not each.restart_is_failure for each in stopping):
        return  # the time that the old run takes to stop does not count
    has_failed = restart.stage == "failed"  # it has no deadline then, and may yet recover
    watched = replace(before, watched_since=now if has_failed else before.watched_since or now)
    if policy.health_check == "manual":  # there is no deployment on which to set its health
        policy = replace(policy, health_check="checks")
    result = health.judge(watched, policy, alloc.group, alloc.states, _is_well(alloc), now)
    record.restart_health = replace(result.health, verdict=None)
    if result.health.good_since != before.good_since or not before.watched_since:
        alloc.changed()
    if result.health.verdict:
        record.restart_health = Health()
        _set(alloc, None)
    elif result.health.verdict is False and not has_failed:
        _set(alloc, replace(restart, stage="failed", reason=result.reason))
        alloc.note("Alloc Unhealthy", f"{result.reason}, after a template changed")
    alloc.wake_by(result.again_at)
