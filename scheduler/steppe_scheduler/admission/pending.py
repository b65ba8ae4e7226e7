"""The jobs that have an evaluation due, in order."""

import heapq

from steppe_fsm.store.state import State
from steppe_model.base import JobKey, Timestamp
from steppe_scheduler.admission.lines import SERVICES
from steppe_scheduler.admission.order import Place, Rank, ranked


class PendingJobs:
    """A heap for each namespace, since fair share changes their order all the time."""

    def __init__(self) -> None:
        self._places: dict[JobKey, Place] = {}
        self._heaps: dict[str, list[tuple[Place, JobKey]]] = {}

    def __len__(self) -> int:
        return len(self._places)

    def add(self, key: JobKey, place: Place) -> bool:
        """Returns whether the job is new here, or has moved."""
        if self._places.get(key) == place:
            return False
        self._places[key] = place
        tenant = key[0] if place.is_batch else SERVICES
        heapq.heappush(self._heaps.setdefault(tenant, []), (place, key))
        return True

    def discard(self, key: JobKey) -> None:
        self._places.pop(key, None)

    def first(self, state: State, now: Timestamp) -> tuple[Rank, JobKey] | None:
        firsts = []
        for tenant, heap in list(self._heaps.items()):
            while heap and self._places.get(heap[0][1]) != heap[0][0]:
                heapq.heappop(heap)
            if heap:
                place, key = heap[0]
                firsts.append((ranked(state, tenant, place, now), key))
            else:
                del self._heaps[tenant]
        return min(firsts, default=None)
