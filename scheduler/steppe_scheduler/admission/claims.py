"""What the jobs ahead keep from one plan."""

import numpy as np

from steppe_fsm.store.quotas import Ledger
from steppe_model.base import Timestamp
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Grant
from steppe_scheduler.admission.order import batch_place
from steppe_scheduler.admission.queue import Queue
from steppe_scheduler.admission.reservation import Reservation
from steppe_scheduler.admission.waiting import BlockedGroup
from steppe_scheduler.budget import MAX_WORK, SliceFull
from steppe_scheduler.cluster.overlay import Withheld
from steppe_scheduler.feasibility.columns import Mask
from steppe_scheduler.group_spec import GroupSpec
from steppe_scheduler.resources.amounts import UNLIMITED
from steppe_scheduler.slicing import Steps

BEHIND = "queue: an equal job is ahead"
RESERVED = "queue: reserved for a job ahead"


class Claims:
    """The plan's own commits do not move the reservations, so a dry run does the same."""

    def __init__(self, queue: Queue, version: StoredJob, now: Timestamp) -> None:
        self._queue, self._key, self._now = queue, version.key, now
        self._place = batch_place(queue.occupancy.state, version, now, version.job.priority)
        self._ahead: list[Reservation] = []
        self._read_at: tuple[int, int] | None = None

    def read(self) -> Steps[None]:
        """To be done before the plan commits anything."""
        for _ in self._queue.finding_heads(self._now):
            yield MAX_WORK
        self._reservations()

    def withheld_from(
        self, spec: GroupSpec, replacing: bool, guaranteed: Mask | None
    ) -> Withheld | None:
        """On the rows where a placement is `guaranteed`, it leaves no room to other namespaces.

        Raises SliceFull while the queue is catching up.
        """
        queue, now = self._queue, self._now
        if not queue.catch_up(now):
            raise SliceFull
        if not queue.lines.entries:
            return None
        group, free = BlockedGroup(queue.occupancy.state, spec), queue.occupancy.free
        if not replacing and queue.has_equal_ahead(group, self._place):
            return Withheld(np.full_like(free, UNLIMITED), {}, BEHIND)
        room = np.zeros_like(free)
        hardware: dict[str, tuple[Grant, ...]] = {}
        for each in self._reservations():
            if not each.binds(self._key, self._place, group.limit, now):
                continue
            if guaranteed is None or each.entry.key[0] == self._key[0]:
                room += each.withheld
                hardware |= each.hardware
            else:
                row_of = queue.occupancy.columns.row_of
                room[~guaranteed] += each.withheld[~guaranteed]
                hardware |= {
                    id: it for id, it in each.hardware.items() if not guaranteed[row_of[id]]
                }
        return Withheld(room, hardware, RESERVED) if hardware or room.any() else None

    def keep_quota(self, ledger: Ledger) -> None:
        """Once the queue has caught up."""
        for need in self._queue.quotas.kept_for_head(self._key, self._place, self._now):
            ledger.keep(need)

    def _reservations(self) -> list[Reservation]:
        queue = self._queue
        moment = queue.occupancy.columns.layout, queue.running.exits
        if self._read_at != moment:
            self._read_at = moment
            self._ahead = [
                each
                for each in queue.reservations(self._now)
                if each.collects and each.binds(self._key, self._place, 0, self._now)
            ]
            for each in self._ahead:
                queue.enforce(each)
        return self._ahead
