"""Choosing which allocations on a node make way for one of a higher priority.

`eviction.py` takes over where the victims belong to a gang or fall under a guarantee.
"""

from collections.abc import Callable

import numpy as np

from steppe_fsm.store.state import State
from steppe_model.base import Record
from steppe_model.spec.job import Job
from steppe_model.spec.job_affinity import lineage, partners
from steppe_model.state.allocation import Allocation
from steppe_model.state.cluster import SchedulerConfig
from steppe_scheduler.cluster.eviction import is_plain_victim
from steppe_scheduler.cluster.guarantees import is_protected
from steppe_scheduler.cluster.overlay import NodeView, PlanOverlay
from steppe_scheduler.feasibility.columns import Ints
from steppe_scheduler.resources.amounts import CORES, DEVICES, Amount, covers, plus
from steppe_scheduler.resources.demand import Demand
from steppe_scheduler.resources.holdings import Holding, Holdings, runs_again

PRIORITY_GAP = 10
PARALLEL_PENALTY = 50  # far above any distance, so that such victims are taken last


def priority_ceiling(job: Job, config: SchedulerConfig) -> int:
    """The highest priority that the job may evict; 0 if it may evict none."""
    enabled = {
        "service": config.preempt_service,
        "batch": config.preempt_batch,
        "system": config.preempt_system,
        "sysbatch": config.preempt_sysbatch,
    }
    return max(job.priority - PRIORITY_GAP, 0) if enabled[job.type] else 0


def is_partner(namespace: str, names: set[str], other: Allocation) -> bool:
    """Whether it is of a job that `with_job` names. Evicting it would defeat the placement."""
    return other.namespace == namespace and not names.isdisjoint(lineage(other.job_id))


def evictable(state: State, job: Job, node_id: str, reclaims: bool = False) -> list[Allocation]:
    """Each could go, though guarantees may not let all go. With `reclaims`, borrowers too."""
    ceiling = priority_ceiling(job, state.scheduler_config)
    if not (ceiling or reclaims):
        return []
    found, spared = [], partners(job)
    for each in state.node_allocs(node_id):
        if spared and is_partner(job.namespace, spared, each):
            continue
        is_foreign = each.namespace != job.namespace
        if each.live and each.job_key != job.key and not (is_foreign and is_protected(state, each)):
            other = state.version_of(each).job
            is_borrower = reclaims and is_foreign and runs_again(other, each.group)
            if is_borrower or other.priority <= ceiling:
                found.append(each)
    return found


def evictable_room(overlay: PlanOverlay, ceiling: int) -> Ints:
    """What lower priorities hold on every node. The occupancy must have counted them."""
    room, row_of = np.zeros_like(overlay.room()), overlay.columns.row_of
    for priority, held in overlay.occupancy.by_priority.items():
        if priority <= ceiling:
            room += held
    gone = [each for each in overlay.evicted if each.priority <= ceiling and each.node_id in row_of]
    if gone:
        np.subtract.at(room, [row_of[each.node_id] for each in gone], [it.amount for it in gone])
    return room


class Victim(Record, frozen=True, order=True):
    priority: int
    id: str
    allocation: Allocation
    holding: Holding


class Preemptor:
    """Serves one group for one slice."""

    def __init__(self, overlay: PlanOverlay, job: Job, demand: Demand) -> None:
        self._overlay = overlay
        self._job_key, self._namespace = job.key, job.namespace
        self._demand, self._spared = demand, partners(job)
        self.ceiling = priority_ceiling(job, overlay.state.scheduler_config)
        self._on_row: dict[int, list[Victim]] = {}
        self._holdings = Holdings(overlay.state)

    def candidates(self, host: NodeView, ceiling: int) -> list[Victim]:
        """Lowest priority first."""
        if host.row not in self._on_row:
            victims = self._on_row[host.row] = []
            leaving = self._overlay.leaving.get(host.node.id, ())
            for each in self._overlay.state.node_allocs(host.node.id):
                if self._spared and is_partner(self._namespace, self._spared, each):
                    continue
                is_plain = is_plain_victim(self._overlay, self._namespace, each)
                if is_plain and each.live and each.id not in leaving:
                    holding = self._holdings.of(each)
                    if holding.priority <= self.ceiling and holding.group[0] != self._job_key:
                        victims.append(Victim(holding.priority, each.id, each, holding))
            victims.sort()
        return [each for each in self._on_row[host.row] if each.priority <= ceiling]

    def forget(self, host: NodeView) -> None:
        """Its candidates have changed."""
        self._on_row.pop(host.row, None)

    def make_room(self, host: NodeView, ceiling: int) -> tuple[str, ...] | None:
        """Evict what the demand needs gone and return the ids, or None if that would not do."""
        candidates = self.candidates(host, ceiling)
        need = self._demand.amount(host.supply.core_mhz)

        def suffice(victims: list[Victim]) -> bool:
            if not covers(freed(host.free, victims), need):
                return False
            if self._demand.plain:
                return True
            leaving = [each.allocation for each in victims]
            return self._demand.fits(host.node, self._overlay.usage(host), leaving)

        victims = self._choose(candidates, host.free, need, suffice)
        if victims is None:
            return None
        for victim in victims:
            self._overlay.evict(victim.allocation, victim.priority)
            self._on_row[host.row].remove(victim)
        return tuple([victim.id for victim in victims])

    def _choose(
        self,
        candidates: list[Victim],
        free: Amount,
        need: Amount,
        suffice: Callable[[list[Victim]], bool],
    ) -> list[Victim] | None:
        static = {port.static for port in self._demand.ports if port.static}
        chosen = []
        if static:
            for each in candidates:
                if any(port.value in static for port in each.allocation.grant.ports):
                    chosen.append(each)
        left = [each for each in candidates if each not in chosen] if chosen else candidates
        while not suffice(chosen):
            short = [max(gap, 0) for gap in plus(need, freed(free, chosen), -1)]
            victim = self._next(left, short, chosen)
            if victim is None:
                return None
            left.remove(victim)
            chosen.append(victim)
        if len(chosen) > 1:
            for victim in sorted(chosen, key=lambda each: -each.priority):
                if suffice(rest := [each for each in chosen if each is not victim]):
                    chosen = rest
        return chosen

    def _next(self, left: list[Victim], short: list[int], chosen: list[Victim]) -> Victim | None:
        """The lowest priority that helps, and of that the closest to what is still needed."""
        gaps = [(dimension, gap) for dimension, gap in enumerate(short) if gap]
        best, least, judged = None, 0.0, None
        for victim in left:
            if best is not None and victim.priority > best.priority:
                break
            amount = victim.holding.amount
            if not gaps:  # the counts suffice, so it is a matter of which ports, cores or devices
                if amount[CORES] or amount[DEVICES] or victim.allocation.grant.ports:
                    return victim
                continue
            if victim.holding is judged:
                continue
            distance, helps, judged = 0.0, 0, victim.holding
            for dimension, gap in gaps:
                helps += amount[dimension]
                distance += (1 - amount[dimension] / gap) ** 2
            if helps:
                distance = distance**0.5 + PARALLEL_PENALTY * self._excess(judged, chosen)
                if best is None or distance < least:
                    best, least = victim, distance
        return best

    def _excess(self, holding: Holding, chosen: list[Victim]) -> int:
        """By how many one more eviction would exceed the group's `migrate.max_parallel`."""
        if not holding.max_parallel:
            return 0
        gone = self._overlay.evictions[holding.group]
        gone += sum(each.holding.group == holding.group for each in chosen)
        return max(gone + 1 - holding.max_parallel, 0)


def freed(free: Amount, victims: list[Victim]) -> Amount:
    for victim in victims:
        free = plus(free, victim.holding.amount)
    return free
