"""A restore, from the switch to the snapshot until scheduling resumes.

Nodes went on working after the snapshot was saved. Their allocations are taken into the restored
state first, from the state that it replaces or from the nodes themselves. Then each job is settled,
and returns to the snapshot's version as it would to any other.
"""

from itertools import chain

from msgspec.structs import replace

from steppe_fsm import arguments
from steppe_fsm.commands import SettleRestore, StopJob
from steppe_fsm.handlers import (
    batch,
    drains,
    gates,
    handovers,
    jobs,
    restore_merge,
    results,
    versions,
)
from steppe_fsm.handlers.evaluations import trigger
from steppe_fsm.store.state import CLUSTER_KEY, Restore, State
from steppe_fsm.store.transaction import Transaction
from steppe_model.base import JobKey, Timestamp
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation

SUPERSEDED = "alloc was replaced after the snapshot was saved"


def last_change(state: State) -> Timestamp:
    """The latest time that its rows show. A snapshot of it was saved no earlier."""
    times = chain(
        (each.submit_time for each in state.jobs.values()),
        (each.modify_time for each in state.allocs.values()),
        (each.modify_time for each in state.evals.values()),
        (each.modify_time for each in state.variables.values()),
        (each.status_time for each in state.nodes.values()),
        (each.token.create_time for each in state.tokens.values()),
    )
    return max(times, default=0)


def begin(present: State, restored: State, index: int) -> Transaction:
    """Makes `restored` ready to replace `present` at `index`."""
    saved_at = last_change(restored)
    # A snapshot that was saved during a restore has that one's work still to do.
    restore = restored.cluster.restore or Restore(0, restored.index, saved_at)
    restored.index = index
    restored.clusters.write(
        CLUSTER_KEY, replace(restored.cluster, restore=replace(restore, index=index))
    )
    tx = Transaction(restored, index, max(saved_at, last_change(present)), b"restore")
    _keep_keys_and_revocations(tx, present)
    results.carry_over(tx, present)
    _note_collected_jobs(tx, present)
    carried = restore_merge.carry_over(tx, present)
    knows_all = bool(carried) and carried.issuperset(restored.nodes)
    _set_listening(tx, bool(restored.jobs) and not knows_all)
    return tx


def _keep_keys_and_revocations(tx: Transaction, present: State) -> None:
    """A write on its way may be sealed with a present key, and a revocation is never undone."""
    for name in ("keys", "revocations"):
        for key, row in present.tables[name].items():
            if key not in tx.state.tables[name]:
                tx.put(tx.state.tables[name], row)


def _note_collected_jobs(tx: Transaction, present: State) -> None:
    """Such a row is all that is left of a job that waits in the snapshot, and has run since."""
    state = tx.state
    if present.cluster.id == state.cluster.id and state.level >= 2:
        for key, stored in state.jobs.items():
            collected = present.collected_jobs.get(key)
            if collected and stored.job.runs_to_completion and needs_settling(state, stored):
                tx.put(state.collected_jobs, collected)


def _set_listening(tx: Transaction, listening: bool) -> None:
    cluster = tx.state.cluster
    if cluster.restore and cluster.restore.listening != listening:
        restore = replace(cluster.restore, listening=listening)
        tx.put(tx.state.clusters, replace(cluster, restore=restore))


def needs_settling(state: State, stored: StoredJob) -> bool:
    """False for most of what had ended before the snapshot."""
    restore = state.cluster.restore
    if restore is None:
        return False
    if stored.job.periodic or state.indexes.open_evals.get(stored.key):
        return True
    own = state.job_allocs(stored.key)
    return any(each.live or each.modify_index > restore.snapshot_index for each in own)


def settle(tx: Transaction, command: SettleRestore) -> None:
    state, restore = tx.state, tx.state.cluster.restore
    if restore is None or restore.index != command.restore_index:
        return
    _set_listening(tx, False)
    for key in command.job_keys:
        if key in state.jobs:
            _settle_job(tx, key, restore, command.launched_until)
    if command.is_last:
        tx.put(state.clusters, replace(state.cluster, restore=None))
        handovers.settle_all(tx)
        drains.settle(tx, [], list(state.indexes.draining))


def _settle_job(tx: Transaction, key: JobKey, restore: Restore, launched_until: Timestamp) -> None:
    state, stored = tx.state, tx.state.jobs[key]
    if stored.job.periodic and stored.last_launch < launched_until:
        # A launch that has been collected leaves no trace, so any of these may have run.
        stored = replace(stored, last_launch=launched_until, modify_index=tx.index)
        tx.put(state.jobs, stored)
    own = state.job_allocs(key)
    later = [each for each in own if each.create_index > restore.snapshot_index]
    was_collected = key in state.collected_jobs and not any(each.live for each in own)
    gates.forget_result(tx, key)
    if later:
        _put_in_order(tx, stored, later)
        _stop_superseded(tx, later)
        _stop_scaled_away(tx, stored, later, restore)
    elif was_collected or _ended_without_result(stored, own, restore):
        jobs.stop(tx, StopJob(arguments.StopJob(stored.job.id, stored.job.namespace)))
        return
    kept = [state.versions[*key, each] for each in state.indexes.revisions.members(key)]
    if any(each.revision > stored.revision for each in kept):
        again = replace(
            stored,
            version=max(each.version for each in kept) + 1,
            revision=tx.index,
            modify_index=tx.index,
            submit_time=tx.now,
            stable=False,
        )
        versions.submit(tx, again)
        return
    _renew_deadlines(tx, key)
    if any(each.modify_index > restore.snapshot_index for each in own):
        trigger(tx, key, "restore")


def _ended_without_result(stored: StoredJob, own: list[Allocation], restore: Restore) -> bool:
    """Batch work that has been collected since. It must not run again, nor pass for a success."""
    if stored.stop or not stored.job.runs_to_completion or any(each.live for each in own):
        return False
    return any(
        each.client_description == restore_merge.GONE and each.modify_index > restore.snapshot_index
        for each in own
    )


def _renew_deadlines(tx: Transaction, key: JobKey) -> None:
    """The time since the snapshot is not the rollout's fault."""
    deployment = tx.state.latest_deployment(key)
    if deployment and deployment.active:
        groups = dict(deployment.groups)
        for name, rollout in groups.items():
            if rollout.require_progress_by:
                by = tx.now + rollout.progress_deadline
                groups[name] = replace(rollout, require_progress_by=by)
        tx.update_deployment(deployment, groups=groups)


def _instance_of(stored: StoredJob, allocation: Allocation) -> tuple[str, int, str]:
    node_id = allocation.node_id if stored.job.runs_on_every_node else ""
    return allocation.group, allocation.index, node_id


def _put_in_order(tx: Transaction, stored: StoredJob, later: list[Allocation]) -> None:
    """Nodes offer in any order, but the scheduler reads a place's history oldest first."""
    state, restore = tx.state, tx.state.cluster.restore
    assert restore is not None
    generations: dict[tuple[str, int, str], int] = {}
    ranked = []
    for each in _oldest_first(later):
        place = _instance_of(stored, each)
        generations[place] = generations.get(place, 0) + 1
        ranked.append((generations[place], each))
    for generation, each in sorted(ranked, key=lambda pair: pair[0]):
        state.allocs.write(each.id, None)  # moves it to the end, and is no change to anyone
        state.allocs.write(each.id, each)
        tx.update_alloc(
            restore_merge.within_job(state, each),
            create_index=min(restore.snapshot_index + generation, tx.index),
            next_id=each.next_id if each.next_id in state.allocs else "",
        )
    for _, each in ranked:
        previous = state.allocs.get(state.allocs[each.id].previous_id)
        if previous and not previous.next_id and previous.desired_status != "run":
            tx.update_alloc(previous, next_id=each.id)


def _stop_superseded(tx: Transaction, later: list[Allocation]) -> None:
    """A node that was cut off has not heard that its allocation was replaced."""
    state = tx.state
    for successor in (state.allocs[each.id] for each in later):
        for earlier in filter(None, map(state.allocs.get, successor.lineage)):
            if earlier.desired_status != "run" or batch.is_finished(state, earlier):
                continue
            if successor.awaits_handover and earlier.id == successor.previous_id:
                continue
            if successor.desired_status != "run" and _may_outlast_its_replacement(state, earlier):
                continue
            tx.instruct_alloc(
                earlier,
                desired_status="stop",
                desired_description=SUPERSEDED,
                next_id=earlier.next_id or successor.id,
            )


def _stop_scaled_away(
    tx: Transaction, stored: StoredJob, later: list[Allocation], restore: Restore
) -> None:
    """If others fill a group's latest count, what a silent node had in the snapshot is no more.

    Left to the scheduler, it could stay in place of the one that has the data.
    """
    state = tx.state
    if stored.job.type != "service":
        return
    live = [each for each in state.job_allocs(stored.key) if each.live and not each.canary]
    latest = max(map(state.version_of, [*later, *live]), key=lambda each: each.version)
    heard = {each.id for each in live if state.secrets[each.node_id].caught_up == restore.index}
    for group in latest.job.groups:
        own = [each for each in live if each.group == group.name]
        filled = {each.index for each in own if each.id in heard}
        if len(filled) >= group.count:
            for each in own:
                if each.index not in filled:
                    tx.instruct_alloc(each, desired_status="stop", desired_description=SUPERSEDED)


def _may_outlast_its_replacement(state: State, allocation: Allocation) -> bool:
    group = state.version_of(allocation).job.group(allocation.group)
    return bool(group and group.disconnect and group.disconnect.lost_after)


def _oldest_first(allocations: list[Allocation]) -> list[Allocation]:
    """By time, but after its previous allocation whatever the servers' clocks said."""
    left = {each.id: each for each in sorted(allocations, key=lambda each: each.create_time)}
    ordered: list[Allocation] = []
    for alloc_id in list(left):
        ancestry = []
        while found := left.pop(alloc_id, None):
            ancestry.append(found)
            alloc_id = found.previous_id
        ordered += reversed(ancestry)
    return ordered
