"""The namespaces' fair shares, as users see them."""

from steppe_fsm.store.totals import Totals
from steppe_model.base import Timestamp
from steppe_model.state.allocation import WHOLE_DEVICE
from steppe_model.state.queue import NamespaceShare
from steppe_scheduler.admission.fair_share import share_of
from steppe_scheduler.admission.queue import Queue


def namespace_shares(queue: Queue, now: Timestamp) -> list[NamespaceShare]:
    """By name. An idle namespace is entitled to what it would be, were it to submit a job."""
    state = queue.occupancy.state
    shares = {name: share_of(state, name, now) for name in sorted(state.namespaces)}
    active = shares.keys() & (state.indexes.held.keys() | queue.lines.entries_of.keys())
    weights = sum(shares[name].weight for name in active)
    found = []
    for name, share in shares.items():
        settings, held = state.namespaces[name], state.indexes.held.get(name) or Totals()
        found.append(
            NamespaceShare(
                namespace=name,
                weight=share.weight,
                entitled=share.weight / (weights if name in active else weights + share.weight),
                held=share.held,
                usage=share.recent,
                cpu=held.cpu,
                memory_mb=held.memory_mb,
                gpus=held.gpus / WHOLE_DEVICE,
                guarantee=settings.guarantee,
                quota=settings.quota or "",
            )
        )
    return found
