"""Keeping each namespace's recent usage in step with its allocations."""

from steppe_fsm.store.fair_share import RecentUsage, amounts_of
from steppe_fsm.store.transaction import Transaction


def record(tx: Transaction, namespace: str) -> None:
    state = tx.state
    before = state.recent_usage.get(namespace) or RecentUsage(namespace)
    held = amounts_of(state.indexes.held.get(namespace))
    if held != before.held and namespace in state.namespaces:
        # An entry from a server whose clock is behind must not have a stretch counted twice.
        time = max(tx.now, before.time)
        tx.put(state.recent_usage, RecentUsage(namespace, time, held, before.mean_at(time)))


def forget(tx: Transaction, namespace: str) -> None:
    if namespace in tx.state.recent_usage:
        tx.delete(tx.state.recent_usage, namespace)
