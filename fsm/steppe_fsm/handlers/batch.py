"""Batch work: what counts as a success, how long it stands, and what may not start twice."""

from collections.abc import Callable

from steppe_fsm.handlers import disks
from steppe_fsm.handlers.evaluations import trigger
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.spec.job import Group, Job, StoredJob
from steppe_model.spec.task import Task
from steppe_model.spec.updates import needs_replacement
from steppe_model.state.allocation import Allocation, AllocationReport, TaskState
from steppe_model.state.node import LEVEL_ATTRIBUTE, Node

ALREADY_DONE = "alloc not needed since an earlier one has finished its work"
MIGRATING = "alloc is being migrated"
ENDED_BY_NODE = "alloc was stopped by its node before it had finished"
NOT_RETRIED = "Stopped before it had finished; its reschedule block forbids a second start"
MAX_ANCESTORS = 100  # that a placement is checked against


def forbids_retries(job: Job, group: Group | None) -> bool:
    policy = group.reschedule if group else None
    if job.type != "batch" or policy is None:
        return False
    return not policy.enabled


def is_finished(state: State, allocation: Allocation) -> bool:
    """Whether it holds its place as a success."""
    succeeded = (allocation.desired_status, allocation.client_status) == ("run", "complete")
    return succeeded and state.version_of(allocation).job.runs_to_completion


def is_same_work(state: State, ran: StoredJob, version: StoredJob, group: str) -> bool:
    """Whether `version` asks for what `ran` did. Running a stopped job starts it over."""
    if ran.revision == version.revision:
        return True
    if ran.revision < last_start(state, version):
        return False
    return not needs_replacement(ran.job, version.job, group)


def kept_by_retry(ran: StoredJob, version: StoredJob, group: str) -> Callable[[int], bool]:
    """By index, whether a success of `ran` counts for `version`, which retries only the rest.

    It does unless its own parameters have changed, or those of the work that it followed from.
    """
    before = {each.name: each for each in ran.job.groups}
    now = {each.name: each for each in version.job.groups}
    if not 0 < version.retries_revision <= ran.revision:
        return lambda _: False
    found = [(group, True)]  # and whether only the same index matters
    seen = set(found)
    for name, by_index in found:
        if name not in before:
            return lambda _: False
        old, new = before[name], now[name]
        if not by_index and (old.count, old.each) != (new.count, new.each):
            return lambda _: False
        earlier = [(it.name, by_index and it.condition == "index") for it in new.depends_on]
        found += [each for each in earlier if each not in seen]
        seen.update(earlier)
    pairs = [(before[name], now[name]) for name, by_index in found if by_index]
    return lambda index: all(old.parameters(index) == new.parameters(index) for old, new in pairs)


def last_start(state: State, version: StoredJob) -> int:
    """The revision at which the job last started over."""
    stops = [each.revision for each in state.history(version.key) if each.stop]  # as at level 1
    return max(version.create_index, version.stopped_revision, *stops)


def carry_over(tx: Transaction, ended: Allocation, version: StoredJob) -> None:
    """Its result stands for the new version too, which its node need not hear."""
    moved = tx.update_alloc(ended, job_version=version.version, job_revision=version.revision)
    if moved.client_status == "complete" and not (moved.succeeded or is_finished(tx.state, moved)):
        tx.update_alloc(moved, client_status="failed", client_description=NOT_RETRIED)


def is_done_already(state: State, new: Allocation, version: StoredJob) -> bool:
    """Batch work may finish between a plan and its commit, and must then not run again."""
    previous = state.allocs.get(new.previous_id)
    if previous and previous.job_revision == new.job_revision and is_finished(state, previous):
        return True
    if state.level < 2 or not version.job.runs_to_completion:
        return False
    for _ in range(MAX_ANCESTORS):
        if previous is None:
            break
        if is_finished(state, previous) and not previous.next_id:
            return is_same_work(state, state.version_of(previous), version, new.group)
        previous = state.allocs.get(previous.previous_id)
    return False


def awaited_predecessor(state: State, new: Allocation) -> Allocation | None:
    """One whose same work is still stopping on another node, where it may yet succeed."""
    if not (new.predecessors and new.live and new.client_status == "pending"):
        return None
    version = state.version_of(new)
    if not version.job.runs_to_completion:
        return None
    for each in filter(None, map(state.allocs.get, new.predecessors)):
        if each.node_id == new.node_id or not is_stopping(each):
            continue
        if is_same_work(state, state.version_of(each), version, new.group):
            return each
    return None


def is_stopping(allocation: Allocation) -> bool:
    """On a node that is in reach, and so will soon say how it has ended."""
    is_under_way = allocation.client_status in ("pending", "running")
    return is_under_way and allocation.desired_status != "run"


def has_succeeded(state: State, node: Node, old: Allocation, reported: AllocationReport) -> bool:
    """Whether the report is the first to say that the work ran to its own successful end."""
    if reported.client_status != "complete" or old.succeeded:
        return False
    job = state.version_of(old).job
    group = job.group(old.group)
    if group is None or not job.runs_to_completion:
        return False
    if reported.succeeded:
        return True
    if old.client_status in ("complete", "failed"):
        return False
    states = [reported.task_states.get(task.name, TaskState()) for task in _main_tasks(group)]
    is_old_node = LEVEL_ATTRIBUTE not in node.facts.attributes
    if is_old_node and old.desired_status == "run":
        return not any(map(_was_killed, states))
    # A newer node leaves `succeeded` out too, until it has heard that the level has risen.
    may_lack_the_flag = is_old_node or old.desired_status == "run"
    return may_lack_the_flag and all(map(_exited_by_itself, states))


def _main_tasks(group: Group) -> list[Task]:
    """The others are killed when these end."""
    leaders = [task for task in group.tasks if task.leader]
    return leaders or [task for task in group.tasks if task.lifecycle is None]


def _was_killed(task: TaskState) -> bool:
    return any(event.type in ("Killing", "Killed") for event in task.events)


def _exited_by_itself(task: TaskState) -> bool:
    exits = [event for event in task.events if event.type == "Terminated"]
    if task.failed or not exits or _was_killed(task):
        return False
    return not (exits[-1].exit_code or exits[-1].signal)


def settle_interruption(tx: Transaction, ended: Allocation) -> None:
    """It is `complete` without having succeeded."""
    state = tx.state
    if not state.version_of(ended).job.runs_to_completion:
        return
    if ended.desired_status == "run":
        ended = tx.instruct_alloc(
            ended, desired_status="stop", desired_description=ENDED_BY_NODE, migrate=True
        )
    was_taken_away = ended.migrate or ended.desired_status == "evict"
    if was_taken_away and ended.started and not ended.next_id and is_wanted(state, ended):
        job = state.jobs[ended.job_key].job
        if forbids_retries(job, job.group(ended.group)):
            tx.update_alloc(ended, client_status="failed", client_description=NOT_RETRIED)


def is_wanted(state: State, allocation: Allocation) -> bool:
    """Whether its job still asks for the work that it ran."""
    stored = state.jobs.get(allocation.job_key)
    if stored is None or stored.stop:
        return False
    return is_same_work(state, state.version_of(allocation), stored, allocation.group)


def settle_success(tx: Transaction, done: Allocation) -> None:
    if done.gang_id:
        return  # it counts only with those of the other members; see `gangs.py`
    if done.desired_status != "run" or done.next_id:
        done = _reinstate(tx, done)
    if done.desired_status == "run" and disks.disk_of(tx.state, done).follows:
        disks.release(tx, [done.id])


def _reinstate(tx: Transaction, done: Allocation) -> Allocation:
    """A success that comes after a stop or a loss ends its replacements, unless they differ."""
    state = tx.state
    replacements = _replacements(state, done)
    if not (is_wanted(state, done) and all(_is_redundant(state, each) for each in replacements)):
        return done
    for each in replacements:
        if each.desired_status == "run":
            tx.instruct_alloc(each, desired_status="stop", desired_description=ALREADY_DONE)
    if replacements:
        # Readers take an allocation with no next one for the result of its instance.
        tx.update_alloc(state.allocs[replacements[-1].id], next_id=done.id)
    trigger(tx, done.job_key, "reconnect", node_id=done.node_id)
    return tx.update_alloc(
        done, desired_status="run", desired_description="", migrate=False, next_id=""
    )


def _is_redundant(state: State, replacement: Allocation) -> bool:
    return not is_finished(state, replacement) and is_wanted(state, replacement)


def _replacements(state: State, allocation: Allocation) -> list[Allocation]:
    found: dict[str, Allocation] = {}
    following = state.allocs.get(allocation.next_id)
    while following and following.id not in found:
        found[following.id] = following
        following = state.allocs.get(following.next_id)
    return list(found.values())
