"""Restarts that templates cause go through a group in turns, and halt if one fails.

A node reports that an allocation waits. Given a turn, it restarts the tasks and judges their
health. An allocation that has failed keeps that stage even after its end, which holds the halt.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from steppe_fsm.handlers import evaluations
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.base import SECOND, JobKey
from steppe_model.spec.job import Group, Job
from steppe_model.spec.task import TemplateWait
from steppe_model.state.allocation import Allocation, RestartStage, TemplateRestart

NODE_LAG = 30 * SECOND  # how much later than another a node may hear of the same change

Slot = int | str  # an instance's index, or its node in a system job


def holds_halt(job: Job, allocation: Allocation) -> bool:
    return allocation.restart_stage == "failed" and job.group(allocation.group) is not None


def settle(tx: Transaction, changed: Iterable[tuple[Allocation | None, Allocation]]) -> None:
    """Bring the stages in line with one job's changes."""
    for old, new in changed:
        allocation = tx.state.allocs.get(new.id)
        if allocation is None:
            continue
        if not allocation.present:
            _leave(tx, allocation)
        elif old is None:
            _join(tx, allocation)
        elif _lifts_halt(old, allocation) or _is_later_change(tx, old, allocation):
            _lift_halt(tx, allocation)


def _in_stage(state: State, key: JobKey, group: str, stage: RestartStage) -> list[Allocation]:
    """In no fixed order."""
    ids = state.indexes.template_restarts.get((key, group, stage), ())
    return [state.allocs[each] for each in ids]


def _join(tx: Transaction, new: Allocation) -> None:
    """It starts with the new values, so it is judged like one that has restarted."""
    state, stages = tx.state, tx.state.indexes.template_restarts
    if state.cluster.restore or new.template_restart:
        return
    if any((new.job_key, new.group, stage) in stages for stage in ("waiting", "failed")):
        tx.instruct_alloc(new, template_restart=TemplateRestart("restarting"))


def _leave(tx: Transaction, gone: Allocation) -> None:
    restart = gone.template_restart
    if restart is None:
        return
    may_halt = not _tried_new_version(gone)
    if may_halt and restart.stage == "failed" and not _has_proven_successor(tx.state, gone):
        for each in _other_failures(tx.state, gone):  # one is enough to hold the halt
            tx.update_alloc(each, template_restart=None)
    elif may_halt and restart.stage == "restarting" and gone.client_status == "failed":
        failed = replace(restart, stage="failed", reason=gone.client_description)
        tx.update_alloc(gone, template_restart=failed)
    elif gone.live:  # it is out of reach, and asks again when it is back
        tx.instruct_alloc(gone, template_restart=None, restart_turn=0, restart_halted_by="")
    else:
        tx.update_alloc(gone, template_restart=None, restart_halted_by="")


def _tried_new_version(gone: Allocation) -> bool:
    """The version may be at fault, and once that is withdrawn no successor lifts the halt."""
    return gone.canary or (gone.awaits_handover and bool(gone.deployment_id))


def _has_proven_successor(state: State, gone: Allocation) -> bool:
    """As a canary is, or a replacement that started before it stopped."""
    if state.version_of(gone).job.runs_on_every_node:
        return False
    return any(
        (each.group, each.index) == (gone.group, gone.index)
        and each.create_index > gone.create_index
        and _is_in_service(each)
        and not each.template_restart
        for each in state.job_allocs(gone.job_key)
    )


def _lifts_halt(old: Allocation, new: Allocation) -> bool:
    """Whether the values have changed again, or have worked in a start that followed the halt."""
    before, after = old.template_restart, new.template_restart
    if before is None or before == after:
        return False
    if old.has_restart_turn and before.stage != "failed":
        return False  # it began before the halt, so it says no more than the one that failed
    return new.restart_stage in ("", "waiting") and new.client_status == "running"


def _is_later_change(tx: Transaction, old: Allocation, new: Allocation) -> bool:
    """Whether it is the first to wait, and too late for the change that caused any failure."""
    state = tx.state
    if new.restart_stage != "waiting" or old.template_restart or not old.present:
        return False
    failed = _in_stage(state, new.job_key, new.group, "failed")
    group = state.version_of(new).job.group(new.group)
    if not failed or group is None:
        return False
    if any(each.restart_halted_by for each in _in_stage(state, new.job_key, new.group, "waiting")):
        return False
    templates = (template for task in group.tasks for template in task.templates)
    lag = max((each.splay + (each.wait or TemplateWait()).min for each in templates), default=0)
    return all(tx.now - each.modify_time > lag + NODE_LAG for each in failed)


def _lift_halt(tx: Transaction, member: Allocation) -> None:
    """The others still wait for the replacement of one that failed, so its delay is cut short."""
    for each in _other_failures(tx.state, member):
        if each.client_status == "failed" and _awaits_reschedule(tx.state, each):
            tx.update_alloc(each, template_restart=None, force_reschedule=True)
            evaluations.trigger(tx, each.job_key, "alloc-failure", node_id=each.node_id)
        else:
            tx.update_alloc(each, template_restart=None)


def _other_failures(state: State, member: Allocation) -> list[Allocation]:
    """Those of the group's allocations that have failed and gone, and so can never recover."""
    failed = _in_stage(state, member.job_key, member.group, "failed")
    return sorted((it for it in failed if not it.present and it.id != member.id), key=_by_age)


def advance(tx: Transaction, key: JobKey) -> None:
    """Give out the turns that the job's groups have free."""
    state = tx.state
    stored = state.jobs.get(key)
    if stored is None or stored.stop or state.cluster.restore:
        return
    for group in stored.job.groups:
        if (key, group.name, "waiting") in state.indexes.template_restarts:
            _advance_group(tx, stored.job, group)


def _advance_group(tx: Transaction, job: Job, group: Group) -> None:
    state, key = tx.state, (job.namespace, job.id)
    asking = _in_stage(state, key, group.name, "waiting")
    waiting = [each for each in asking if not each.has_restart_turn]
    limit = group.update.max_parallel if group.update else 0
    failed = _in_stage(state, key, group.name, "failed") if limit else []
    halted_by = min(failed, key=_by_age).id if failed else ""
    uninformed = [each for each in waiting if bool(each.restart_halted_by) != bool(halted_by)]
    for each in sorted(uninformed, key=_by_age):
        tx.instruct_alloc(each, restart_halted_by=halted_by)
    if halted_by or not waiting:
        return
    holders = [each for each in asking if each.has_restart_turn]
    holders += _in_stage(state, key, group.name, "restarting")
    chosen = _next_turns(state, job, group, waiting, holders, limit) if limit else waiting
    for each in sorted(chosen, key=_by_age):
        tx.instruct_alloc(state.allocs[each.id], restart_turn=_asked_at(each))


def _next_turns(
    state: State,
    job: Job,
    group: Group,
    waiting: list[Allocation],
    holders: list[Allocation],
    limit: int,
) -> list[Allocation]:
    """Those that are out of service go first, since their restart takes nothing away."""
    free = limit - len(holders)
    if free <= 0 or _awaits_scheduler(state, job):
        return []
    queue = sorted(waiting, key=lambda each: (_asked_at(each), each.index, each.id))
    chosen = [each for each in queue if each.out_of_service][:free]
    out = _slots_out_of_service(state, job, group) | {_slot(job, each) for each in holders}
    spare = max(min(limit - len(out), free - len(chosen)), 0)
    return chosen + [each for each in queue if _is_in_service(each) and not each.migrate][:spare]


def _awaits_scheduler(state: State, job: Job) -> bool:
    """Its plan may take instances out of service, as for a deployment's next batch."""
    evaluations = state.open_evals((job.namespace, job.id))
    return any(each.status == "pending" and not each.wait_until for each in evaluations)


def _slots_out_of_service(state: State, job: Job, group: Group) -> set[Slot]:
    """Without those that nothing is about to fill, as for lack of room: they may stay empty."""
    expected: set[Slot] = set()
    serving: set[Slot] = set()
    for each in state.job_allocs((job.namespace, job.id)):
        if each.group != group.name:
            continue
        if _is_in_service(each):  # one that is to move serves until its replacement does
            serving.add(_slot(job, each))
        elif each.present or _awaits_replacement(state, job, group, each):
            expected.add(_slot(job, each))
    return expected - serving


def _awaits_replacement(state: State, job: Job, group: Group, gone: Allocation) -> bool:
    if gone.next_id or (gone.index >= group.count and not job.runs_on_every_node):
        return False
    is_stopping = gone.client_status in ("pending", "running")
    return is_stopping or _awaits_reschedule(state, gone)


def _awaits_reschedule(state: State, gone: Allocation) -> bool:
    followup = state.evals.get(gone.followup_eval_id)
    return followup is not None and followup.status == "pending" and not gone.next_id


def _is_in_service(allocation: Allocation) -> bool:
    is_running = allocation.live and allocation.client_status == "running"
    return is_running and not allocation.out_of_service


def _slot(job: Job, allocation: Allocation) -> Slot:
    return allocation.node_id if job.runs_on_every_node else allocation.index


def _asked_at(allocation: Allocation) -> int:
    assert allocation.template_restart is not None
    return allocation.template_restart.asked_at


def _by_age(allocation: Allocation) -> tuple[int, str]:
    return allocation.create_index, allocation.id
