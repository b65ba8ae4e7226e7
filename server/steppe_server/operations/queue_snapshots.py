"""The order of the queue, kept from one page to the next."""

from steppe_model.base import MINUTE, Timestamp
from steppe_scheduler.admission.queue import Queue
from steppe_scheduler.admission.snapshot import QueueSnapshot

MAX_KEPT = 4
MAX_AGE = 5 * MINUTE


class QueueSnapshots:
    """Without them, each page would merge the order from its start, and rows would move."""

    def __init__(self) -> None:
        self._kept: dict[Timestamp, QueueSnapshot] = {}

    def keep(self, snapshot: QueueSnapshot) -> None:
        self._kept[snapshot.time] = snapshot
        if len(self._kept) > MAX_KEPT:
            del self._kept[next(iter(self._kept))]

    def take(self, queue: Queue, time: Timestamp, now: Timestamp) -> QueueSnapshot | None:
        """`queue` is the present one; a restore replaces it."""
        self._kept = {
            at: each
            for at, each in self._kept.items()
            if each.queue is queue and now - at < MAX_AGE
        }
        return self._kept.pop(time, None)
