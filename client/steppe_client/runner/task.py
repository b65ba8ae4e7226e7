"""A task's transitions: a phase and an event in, the next phase out. The table is at the end."""

import signal
from collections.abc import Callable
from typing import Any

from steppe_client.runner import events, instructions, lifecycle, withdrawal
from steppe_client.runner.events import Event, Exit, Poll
from steppe_client.runner.state import TaskPhase, TaskRunState
from steppe_client.task_events import TaskEventType
from steppe_model.base import MILLISECOND, SECOND, Duration
from steppe_model.durations import duration_text
from steppe_model.ids import new_id
from steppe_model.spec import restarts
from steppe_model.spec.drivers import driver_spec
from steppe_model.state.health import STABLE_RUN


def transition(task: TaskRunState, event: Event) -> bool:
    """Returns whether the phase has changed."""
    step = TRANSITIONS.get((task.phase, type(event)))
    if step is None:
        assert isinstance(event, Poll), f"{event} cannot happen to a task that is {task.phase}"
        return False
    phase = step(task, event)
    if phase == task.phase:
        return False
    task.phase, task.since, task.asked = phase, task.node.now, False
    return True


def kill_timeout(task: TaskRunState) -> Duration:
    wanted = task.spec.kill_timeout
    return min(wanted, task.node.config.max_kill_timeout or wanted)


def _may_finish(task: TaskRunState) -> bool:
    return restarts.may_finish(task.alloc.record.job.job, task.spec)


def kill_signal(task: TaskRunState) -> str:
    return (task.spec.kill_signal or driver_spec(task.spec.driver).kill_signal).upper()


def _may_start(task: TaskRunState) -> bool:
    alloc = task.alloc
    if not alloc.record.prepared or not task.node.confirmed or alloc.has_ended_before:
        return False
    ending = alloc.is_leaving or lifecycle.reason_to_end(alloc.group, alloc.states)
    if ending and lifecycle.phase(task.spec) != "poststop":
        return False
    if alloc.unlisted:
        return False  # the servers may have replaced it long ago
    if alloc.record.alloc.gang_id and not alloc.record.gang:
        return False  # its variables are not known
    tasks = alloc.tasks.values()
    if any(each.record.rewind for each in tasks):
        return False
    if lifecycle.phase(task.spec) == "poststop":
        others = (each for each in tasks if lifecycle.phase(each.spec) != "poststop")
        return all(each.phase == "dead" for each in others)  # a failed start may leave a process
    return lifecycle.may_start(alloc.group, alloc.states, alloc.tasks_up, task.spec)


# Starting


def _await_turn(task: TaskRunState, _: Poll) -> TaskPhase:
    record = task.record
    record.rewind = False  # of a start that came to nothing; no run is left to wait for
    if record.stop:
        task.note("Killed", f"{record.stop}. The task was not running")
        _end(task)
        return _after_run(task)
    if not task.alloc.is_due(record.start_at) or not _may_start(task):
        return "waiting"
    if not record.attempts.since:
        record.attempts = restarts.Attempts(since=task.node.now)
    if not record.state.started_at and not record.state.restarts:
        task.note("Task Setup", "Building Task Directory")
    task.node.emit(instructions.PrepareTask(task.alloc.id, task.name, record.spent_run_id))
    return "preparing"


def _cancel_if_stopped(task: TaskRunState, _: Poll) -> TaskPhase:
    if task.record.stop and not task.asked:
        task.asked = True
        task.node.emit(instructions.CancelStart(task.alloc.id, task.name))
    return task.phase


def _prepared(task: TaskRunState, _: events.TaskPrepared) -> TaskPhase:
    task.record.spent_run_id = ""
    if not task.runs_with_gang:
        return _choose_run(task)
    task.explain("")
    task.alloc.changed()
    return "ready"


def _await_gang(task: TaskRunState, _: Poll) -> TaskPhase:
    """It has no run's id meanwhile, so that a reboot during the wait costs nothing."""
    if task.record.stop:
        return "waiting"
    return _choose_run(task) if task.alloc.record.gang_started_at else "ready"


def _choose_run(task: TaskRunState) -> TaskPhase:
    record = task.record
    record.run_id, record.run_instance = new_id(task.node.rng), task.node.instance
    record.restart = ""
    task.mark = task.alloc.changed()
    return "committing"


def _start_once_saved(task: TaskRunState, _: Poll) -> TaskPhase:
    """An agent that comes back must know of every run, or it would start a second."""
    alloc, record = task.alloc, task.record
    if record.stop:
        record.run_id = ""
        return "waiting"
    if alloc.saved_version < task.mark:
        if alloc.tried_version < task.mark:
            return "committing"
        record.run_id = ""
        _cannot_start(task, "Driver Failure", f"cannot write the node's state: {alloc.save_error}")
        return _after_run(task)
    if not _may_start(task):  # what it follows has gone down while its hooks ran
        return "committing"
    task.node.emit(instructions.StartRun(alloc.id, task.name, record.run_id))
    return "starting"


def _did_not_start(task: TaskRunState, event: events.StartFailed) -> TaskPhase:
    if not task.record.stop:
        _cannot_start(task, event.kind, event.error, event.recoverable)
    return _after_run(task)


def _start_failed(task: TaskRunState, event: events.StartFailed) -> TaskPhase:
    """A start that was cancelled, or that got no answer, may have happened all the same."""
    record = task.record
    if record.stop:
        return "recovering"
    if event.recoverable and _may_finish(task):  # it may even have done its work by now
        task.start_failure = event
        return "recovering"
    record.spent_run_id, record.run_id = record.run_id, ""
    _cannot_start(task, event.kind, event.error, event.recoverable)
    return _discard(task)


def _cannot_start(
    task: TaskRunState, kind: TaskEventType, error: str, recoverable: bool = True
) -> None:
    task.explain(f"cannot start: {error}")
    task.note(kind, error)
    _after_failure(task, recoverable)


def _started(task: TaskRunState, event: events.RunStarted) -> TaskPhase:
    record = task.record
    _note_start(task, event.address)
    if record.signalled_at:
        return "signalled"
    return "signalling" if record.interrupted else "running"


def _note_start(task: TaskRunState, address: str) -> None:
    record, task.start_failure = task.record, None
    if record.state.state != "running":
        if not record.state.failed:
            record.problem = ""
        record.address = address
        first = record.state.first_started_at or record.state.started_at or task.node.now
        task.change(state="running", started_at=task.node.now, first_started_at=first)
        task.note("Started", "Task started by client")


# Recovering


def _look_for_run(task: TaskRunState, _: Poll) -> TaskPhase:
    if not task.asked:
        task.asked = True
        task.node.emit(instructions.RecoverRun(task.alloc.id, task.name, task.record.run_id))
    if task.found_failure and not _awaits_siblings(task):
        failure, task.found_failure = task.found_failure, None
        return _exited(task, failure)
    return "recovering"


def _found_ended(task: TaskRunState, event: events.RunExited) -> TaskPhase:
    """A reboot that took a sidecar must not undo a success that came before it."""
    has_finished = event.exit.successful and _may_finish(task)
    if has_finished or not task.alloc.record.job.job.runs_to_completion:
        return _exited(task, event)
    task.found_failure = event
    return "recovering"


def _awaits_siblings(task: TaskRunState) -> bool:
    tasks = task.alloc.tasks.values()
    return any(each.phase == "recovering" and not each.found_failure for each in tasks)


def _run_missing(task: TaskRunState, _: events.RunMissing) -> TaskPhase:
    """Only on the same boot does a driver's ignorance prove that a run never started."""
    record = task.record
    same_boot = record.run_instance in ("", task.node.instance)  # format 1 did not store it
    if record.state.state != "running" and same_boot:
        record.run_id = ""
        task.alloc.changed()
        failure, task.start_failure = task.start_failure, None
        return _did_not_start(task, failure) if failure else "waiting"
    gone = Exit(code=1, message="the task was gone when the agent came back")
    return _found_ended(task, events.RunExited(task.alloc.id, task.name, gone))


# Stopping


def _withdraw_if_asked(task: TaskRunState, _: Poll) -> TaskPhase:
    if not task.must_end:
        return "running"
    task.mark = task.alloc.announce() if withdrawal.must_announce(task) else 0
    return "withdrawing"


def _delay_once_withdrawn(task: TaskRunState, _: Poll) -> TaskPhase:
    if not task.alloc.is_announced(task.mark):
        return "withdrawing"
    task.since = task.node.now
    if (delay := withdrawal.delay_left(task)) and not task.alloc.skips_delays:
        task.note("Waiting for shutdown delay", f"{delay / SECOND:g}s")
    return "delaying"


def _interrupt_after_delay(task: TaskRunState, _: Poll) -> TaskPhase:
    alloc, record = task.alloc, task.record
    if not (alloc.is_due(withdrawal.delay_ends_at(task)) or alloc.skips_delays):
        return "delaying"
    if record.stop:
        timeout = kill_timeout(task)
        if alloc.record.stop_by:
            timeout = min(timeout, max(alloc.record.stop_by - task.node.now, 0))
        waiting = f"Waiting {duration_text(timeout - timeout % MILLISECOND)} before force killing"
        task.note("Killing", f"{record.stop}. Sent {kill_signal(task)}. {waiting}")
    record.interrupted = True
    task.mark = alloc.changed()
    return "signalling"


def _signal_once_saved(task: TaskRunState, _: Poll) -> TaskPhase:
    """Or an agent that comes back could take an exit on this signal for a success."""
    alloc = task.alloc
    if task.asked or alloc.tried_version < task.mark:
        return "signalling"
    if alloc.saved_version < task.mark and _may_finish(task):
        task.note("Killing", f"Killed at once, since the disk refuses writes: {alloc.save_error}")
        return _kill(task)
    task.asked = True
    task.node.emit(instructions.SignalRun(alloc.id, task.name))
    return "signalling"


def _signalled(task: TaskRunState, _: events.RunSignalled) -> TaskPhase:
    task.record.signalled_at = task.node.now
    task.alloc.changed()
    return "signalled"


def _kill_after_timeout(task: TaskRunState, _: Poll) -> TaskPhase:
    alloc = task.alloc
    if not (alloc.is_due(task.record.signalled_at + kill_timeout(task)) or alloc.is_out_of_time):
        return "signalled"
    return _kill(task)


def _kill(task: TaskRunState) -> TaskPhase:
    task.node.emit(instructions.KillRun(task.alloc.id, task.name))
    return "killing"


# Ending


def _exited(task: TaskRunState, event: events.RunExited) -> TaskPhase:
    record, ending = task.record, event.exit
    _note_start(task, "")  # a recovered run may have started and ended unseen
    interrupted = ending.interrupted
    if interrupted is None:
        unsent = task.phase == "signalling" and not task.asked
        interrupted = record.interrupted and not unsent
    record.spent_run_id, record.run_id = record.run_id, ""
    record.interrupted, record.signalled_at = False, 0
    _add_usage(task, ending)
    if ending.oom_killed:
        task.change(oom_kills=record.state.oom_kills + 1)
    if task.node.now - record.state.started_at >= STABLE_RUN:
        task.change(failure_streak=0)
    message = _describe(ending)
    details = {"exit_code": ending.code, "signal": ending.signal}
    task.note("Terminated", message, oom_killed=ending.oom_killed, **details)
    reason, record.restart = record.restart, ""
    rewind, record.rewind = record.rewind, False
    if _may_finish(task) and ending.successful and not interrupted and not rewind:
        record.succeeded = True
        _end(task)
    elif record.stop:
        forced = task.phase == "killing"
        how = "Task did not exit in time, and was sent SIGKILL"
        task.note("Killed", how if forced else "Task successfully killed")
        _end(task)
    elif rewind or (reason and not record.restart_is_failure):
        _restart_in(task, 0)
        if rewind:
            task.change(started_at=0)
    else:
        # The disk was too full to store why. A SIGKILL may also be an operator's.
        if interrupted and not reason and ending.signal != signal.SIGKILL:
            reason = "it was being stopped when the agent left"
        task.explain(f"failed: {reason or message}")
        _after_failure(task, recoverable=True)
    task.mark = task.alloc.changed()
    return "exited"


def _add_usage(task: TaskRunState, ending: Exit) -> None:
    """One run that was not measured leaves the total unknown."""
    state, cpu_time, peak = task.record.state, ending.cpu_time, ending.peak_memory
    if state.started_at != state.first_started_at:
        cpu_time = None if cpu_time is None or state.cpu_time is None else cpu_time + state.cpu_time
        peak = None if peak is None or state.peak_memory is None else max(peak, state.peak_memory)
    task.change(cpu_time=cpu_time, peak_memory=peak)


def _describe(ending: Exit) -> str:
    message = "OOM Killed" if ending.oom_killed else ending.message
    parts = [f"Exit Code: {ending.code}"]
    if ending.signal:
        parts.append(f"Signal: {ending.signal}")
    if message:
        parts.append(f'Exit Message: "{message}"')
    return ", ".join(parts)


def _after_failure(task: TaskRunState, recoverable: bool) -> None:
    if task.has_outlived_the_work:
        _end(task)
        return
    node, record = task.node, task.record
    task.change(failures=record.state.failures + 1, failure_streak=record.state.failure_streak + 1)
    decision: restarts.Retry | restarts.GiveUp = restarts.GiveUp("Error was unrecoverable")
    if task.runs_with_gang:
        decision = restarts.GiveUp("A gang restarts only as a whole, in new allocations")
    elif recoverable:
        policy = task.restart_policy
        decision = restarts.after_failure(policy, record.attempts, node.now, node.rng.random())
    if isinstance(decision, restarts.Retry):
        record.attempts = decision.attempts
        _restart_in(task, decision.delay)
    else:
        task.note("Not Restarting", decision.reason, fails_task=True)
        task.change(failed=True)
        _end(task)


def _restart_in(task: TaskRunState, delay: Duration) -> None:
    now = task.node.now
    task.record.start_at = now + delay
    task.note("Restarting", f"Task restarting in {delay / SECOND:.3g}s")
    task.change(state="pending", restarts=task.record.state.restarts + 1, last_restart=now)


def _end(task: TaskRunState) -> None:
    task.record.rewind = False  # or its poststop siblings would wait for a run that never was
    task.change(state="dead", finished_at=task.node.now)


def _discard_once_saved(task: TaskRunState, _: Poll) -> TaskPhase:
    """Until the exit is on disk, the driver holds the only proof of it."""
    if task.alloc.saved_version >= task.mark:
        return _discard(task)
    return _after_run(task) if task.alloc.tried_version >= task.mark else "exited"


def _discard(task: TaskRunState) -> TaskPhase:
    task.node.emit(instructions.DiscardRun(task.alloc.id, task.name, task.record.spent_run_id))
    return "discarding"


def _discarded(task: TaskRunState, event: events.RunDiscarded) -> TaskPhase:
    if event.confirmed:  # otherwise the next start, or the allocation's clean-up, tries again
        task.record.spent_run_id = ""
    return _after_run(task)


def _after_run(task: TaskRunState) -> TaskPhase:
    if task.record.state.state != "dead":
        return "waiting"
    task.node.emit(instructions.EndTask(task.alloc.id, task.name))
    return "dead"


def _revive_if_restarted(task: TaskRunState, _: Poll) -> TaskPhase:
    return "dead" if task.record.state.state == "dead" else "waiting"


TRANSITIONS: dict[tuple[TaskPhase, type[Event]], Callable[[TaskRunState, Any], TaskPhase]] = {
    ("waiting", Poll): _await_turn,
    ("preparing", Poll): _cancel_if_stopped,
    ("preparing", events.TaskPrepared): _prepared,
    ("preparing", events.StartFailed): _did_not_start,
    ("ready", Poll): _await_gang,
    ("committing", Poll): _start_once_saved,
    ("starting", Poll): _cancel_if_stopped,
    ("starting", events.RunStarted): _started,
    ("starting", events.StartFailed): _start_failed,
    ("recovering", Poll): _look_for_run,
    ("recovering", events.RunStarted): _started,
    ("recovering", events.RunMissing): _run_missing,
    ("recovering", events.RunExited): _found_ended,
    ("running", Poll): _withdraw_if_asked,
    ("running", events.RunExited): _exited,
    ("withdrawing", Poll): _delay_once_withdrawn,
    ("withdrawing", events.RunExited): _exited,
    ("delaying", Poll): _interrupt_after_delay,
    ("delaying", events.RunExited): _exited,
    ("signalling", Poll): _signal_once_saved,
    ("signalling", events.RunSignalled): _signalled,
    ("signalling", events.RunExited): _exited,
    ("signalled", Poll): _kill_after_timeout,
    ("signalled", events.RunExited): _exited,
    ("killing", events.RunExited): _exited,
    ("exited", Poll): _discard_once_saved,
    ("discarding", events.RunDiscarded): _discarded,
    ("dead", Poll): _revive_if_restarted,
}
