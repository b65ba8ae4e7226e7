"""Rebalances mark allocations for a move to a named node; the scheduler then replaces them."""

from operator import attrgetter

from msgspec.structs import replace

from steppe_fsm.commands import AdvanceRebalance, MoveUpdate, StartRebalance, StopRebalance
from steppe_fsm.handlers import evaluations
from steppe_fsm.store.indexes import is_serving
from steppe_fsm.store.lookup import find
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.base import JobKey
from steppe_model.errors import ConflictError, OverloadedError
from steppe_model.spec.job import Group, MigratePolicy
from steppe_model.state.rebalance import Rebalance, RebalanceMove, RebalanceStatus

MAX_RUNNING = 64  # that operators began
KEPT_ENDED = 20  # likewise; of the automatic ones, each job keeps its last
AFTER_A_FAILURE = "an earlier move of its group failed"


def running(state: State) -> list[Rebalance]:
    """Oldest first."""
    found = [each for each in state.rebalances.values() if not each.ended]
    return sorted(found, key=attrgetter("create_index"))


def by_moving_job(state: State) -> dict[JobKey, Rebalance]:
    """A job is in at most one rebalance that has yet to move it."""
    return {move.job_key: each for each in running(state) for move in each.moves if not move.ended}


def last_automatic(state: State) -> dict[JobKey, Rebalance]:
    return {each.moves[0].job_key: each for each in state.rebalances.values() if each.automatic}


def is_deploying(state: State, key: JobKey) -> bool:
    latest = state.latest_deployment(key)
    return latest is not None and latest.active


def spare_moves(state: State, key: JobKey, group: Group) -> int:
    """How many more may begin. Whatever is not in service counts, a drain's moves among it."""
    serving = state.indexes.serving.get((key, group.name), 0)
    return (group.migrate or MigratePolicy()).max_parallel - max(group.count - serving, 0)


def start(tx: Transaction, command: StartRebalance) -> None:
    state, keys = tx.state, dict.fromkeys(move.job_key for move in command.moves)
    moving, automatic = by_moving_job(state), last_automatic(state)
    for key in keys:
        if other := moving.get(key):
            raise ConflictError(
                f'job "{key[1]}" is in rebalance {other.id} already; wait for that, or stop it'
            )
    by_operators = [each for each in running(state) if not each.automatic]
    if not command.job_revision and len(by_operators) >= MAX_RUNNING:
        raise OverloadedError(f"{MAX_RUNNING} rebalances are running already")
    failures = 0
    for last in filter(None, map(automatic.get, keys)):
        if last.job_revision == command.job_revision:
            failures = last.failures
        tx.delete(state.rebalances, last.id)
    rebalance = Rebalance(
        id=str(tx.index),
        compact=command.compact,
        moves=command.moves,
        automatic=bool(command.job_revision),
        job_revision=command.job_revision,
        failures=failures,
        create_time=tx.now,
        modify_time=tx.now,
        create_index=tx.index,
        modify_index=tx.index,
    )
    tx.put(state.rebalances, rebalance)


def stop(tx: Transaction, command: StopRebalance) -> None:
    """A move that has begun is finished, since to undo it would be one more."""
    rebalance = find(tx.state.rebalances, command.id, "rebalance")
    if rebalance.ended:
        raise ConflictError(f"rebalance {rebalance.id} has ended already")
    moves = [
        replace(each, status="canceled") if each.status == "pending" else each
        for each in rebalance.moves
    ]
    _store(tx, rebalance, moves)


def advance(tx: Transaction, command: AdvanceRebalance) -> None:
    """The leader decided on an earlier state, so what no longer applies is left out."""
    rebalance = tx.state.rebalances.get(command.id)
    if rebalance is None:
        return
    moves = list(rebalance.moves)
    for update in command.updates:
        move = moves[update.position]
        if move.ended:
            continue
        if update.status == "moving":
            if move.status != "pending" or not _mark(tx, move, update):
                break  # those after it were judged as if it had begun
            move = replace(move, alloc_id=update.alloc_id)
        moves[update.position] = replace(move, status=update.status, description=update.description)
        if update.status == "failed":
            moves = [_halted(each) if each.group_key == move.group_key else each for each in moves]
    _store(tx, rebalance, moves)


def _mark(tx: Transaction, move: RebalanceMove, update: MoveUpdate) -> bool:
    """Returns whether the move may still begin, and so has."""
    state, key = tx.state, move.job_key
    stored, allocation = state.jobs.get(key), state.allocs.get(update.alloc_id)
    target = state.nodes.get(move.to_node_id)
    if not (stored and allocation and target and target.schedulable and is_serving(allocation)):
        return False
    if not stored.revision == allocation.job_revision == update.job_revision:
        return False
    group = stored.job.group(move.group)
    if group is None or stored.stop or is_deploying(state, key):
        return False
    if spare_moves(state, key, group) <= 0:
        return False
    tx.update_alloc(allocation, migrate=True, move_to=target.id)
    evaluations.trigger(tx, key, "rebalance", node_id=allocation.node_id)
    return True


def _halted(move: RebalanceMove) -> RebalanceMove:
    if move.status != "pending":
        return move
    return replace(move, status="skipped", description=AFTER_A_FAILURE)


def _status_of(moves: list[RebalanceMove]) -> RebalanceStatus:
    statuses = {each.status for each in moves}
    if statuses & {"pending", "moving"}:
        return "running"
    if "canceled" in statuses:
        return "stopped"
    return "complete" if statuses == {"done"} else "incomplete"


def _store(tx: Transaction, rebalance: Rebalance, moves: list[RebalanceMove]) -> None:
    if tuple(moves) == rebalance.moves:
        return
    status, failures = _status_of(moves), rebalance.failures
    if rebalance.automatic and status != "running":
        has_moved = any(each.status == "done" for each in moves)
        failures = (0 if has_moved else failures) + (status == "incomplete")
    changed = replace(rebalance, moves=tuple(moves), status=status, failures=failures)
    tx.put(tx.state.rebalances, replace(changed, modify_time=tx.now, modify_index=tx.index))
    if changed.ended:
        _forget_old(tx)


def _forget_old(tx: Transaction) -> None:
    state = tx.state
    ended = [each for each in state.rebalances.values() if each.ended]
    ended.sort(key=attrgetter("modify_index", "create_index"))
    old = [each for each in ended if not each.automatic][:-KEPT_ENDED]
    old += [each for each in ended if each.automatic and each.moves[0].job_key not in state.jobs]
    for each in old:
        tx.delete(state.rebalances, each.id)
