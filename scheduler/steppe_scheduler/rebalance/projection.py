"""The nodes as a rebalance's moves would leave them, over as many slices as it takes."""

from random import Random
from typing import Generic, NamedTuple

import numpy as np
from msgspec.structs import replace

from steppe_fsm.handlers import rebalances
from steppe_fsm.store.job_affinity import Hosts
from steppe_fsm.store.quotas import Ledger
from steppe_model.base import Timestamp
from steppe_model.spec.job import Job
from steppe_model.spec.job_affinity import JobRule, lineage
from steppe_model.state.allocation import Allocation, Grant
from steppe_model.state.rebalance import RebalanceMove
from steppe_scheduler.admission.claims import Claims
from steppe_scheduler.admission.queue import Queue
from steppe_scheduler.admission.quotas import ledger_of
from steppe_scheduler.budget import MAX_WORK, PREPARE
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.feasibility.columns import Floats, Mask
from steppe_scheduler.rebalance.layout import GroupLayout
from steppe_scheduler.rebalance.neighbours import Neighbours
from steppe_scheduler.rebalance.standing import Standing
from steppe_scheduler.resources.amounts import Shortage, amount_of
from steppe_scheduler.scoring.binpack import BinPackScores
from steppe_scheduler.slicing import Answer, Steps, finish
from steppe_scheduler.topology.tally import CLOSED

_OUTSIDER = Job(priority=0)  # all room that waits for a replacement is kept from it


class Target(NamedTuple):
    node_id: str
    grant: Grant
    reason: str


class Projection(PlanOverlay):
    """It offers only room that is free: a move evicts nothing, and takes nothing that is reserved.

    Rows last for one slice, so steps keep node ids, and ask for a `standing` after each yield.
    """

    def __init__(self, queue: Queue, now: Timestamp) -> None:
        super().__init__(queue.occupancy, _OUTSIDER)
        self._queue, self.now = queue, now
        self.avoided: set[str] = set()  # nodes to which nothing moves
        self._neighbours = Neighbours(self.state)
        self._standing: Standing | None = None
        self._rng = Random(0)  # draws ports that nobody gets
        self._serial = 0

    def resume(self) -> bool:
        """Begin a slice, unless the queue needs this one to catch up."""
        if not self._queue.catch_up(self.now):
            return False
        self.begin_slice()
        self._binpack = BinPackScores(self.occupancy.sizes)
        reservations = self._queue.reservations(self.now)
        self._reserved = {node_id for each in reservations for node_id in each.node_ids}
        return True

    def pause(self) -> None:
        self.carry()
        self._drop_standing()

    @property
    def look(self) -> int:
        """The work of one look at every node."""
        return PREPARE + len(self.columns.nodes) // 5

    def standing(self, layout: GroupLayout) -> Standing:
        if self._standing is None or self._standing.layout is not layout:
            self._drop_standing()
            self._standing = Standing(self, self._neighbours, layout)
        return self._standing

    def _drop_standing(self) -> None:
        if self._standing:
            self._standing.layout.counts.forget_rows()
        self._standing = None

    def preferred_hosts(self, rule: JobRule, job: Job) -> Hosts:
        """A job that follows others draws and repels nothing, since it would not stay behind."""
        named = job.namespace, rule.job
        if rule.job in lineage(job.id) or self._neighbours.follows_others(named):
            return {}
        return self._neighbours.hosts(job.namespace, rule)

    def mask_of(self, node_ids: set[str]) -> Mask:
        mask: Mask = self.columns.per_row(dict.fromkeys(node_ids, 1)) > 0
        return mask

    def fits(self, layout: GroupLayout, algorithm: str) -> Floats:
        """By row: the score of bin packing, or CLOSED for a node that has no room for a move."""
        fits = self._binpack.of(layout.spec.demand, self.room(), algorithm)
        return np.where(self.mask_of(self._reserved | self.avoided), CLOSED, fits)

    def ledger(self, layout: GroupLayout) -> Ledger | None:
        ledger = ledger_of(self, layout.spec.job)
        if ledger:
            Claims(self._queue, layout.spec.version, self.now).keep_quota(ledger)
        return ledger

    def grant_on(self, row: int, layout: GroupLayout, ledger: Ledger | None) -> Grant | None:
        """With the old allocation still running, on its node and in its quota."""
        host, spec = self.host(row), layout.spec
        grant = spec.demand.assign(host.node, self.usage(host), (), self._rng)
        if isinstance(grant, Shortage):
            return None
        is_over = ledger and ledger.exceeded(ledger.charge_of_grant(grant, spec.job.node_pool))
        return None if is_over else grant

    def expect_moves_under_way(self, beside: str = "") -> None:
        """Count the replacements that the scheduler has yet to place.

        Also avoid the nodes that other rebalances than the one with this id are emptying.
        """
        for rebalance in rebalances.running(self.state):
            for move in rebalance.moves:
                if rebalance.compact and rebalance.id != beside and not move.ended:
                    self.avoided.add(move.from_node_id)
                old = self.state.allocs.get(move.alloc_id) if move.status == "moving" else None
                if old and old.live and old.move_to and not self._has_replacement(old):
                    # Its ports, cores and devices on the new node are not yet known.
                    grant = Grant(old.grant.cpu, old.grant.memory_mb, old.grant.disk_mb)
                    new = self._arrive(old, old.move_to, grant)
                    self._neighbours.shift(new, self.state.version_of(old).job, 1)

    def _has_replacement(self, old: Allocation) -> bool:
        there = self.state.node_allocs(old.move_to)
        return any(each.previous_id == old.id and each.live for each in there)

    def move(
        self, layout: GroupLayout, old: Allocation, target: Target, *, frees_room: bool = True
    ) -> Allocation:
        """Returns the stand-in for its replacement."""
        new = self._arrive(old, target.node_id, target.grant)
        if frees_room:
            self._leave(old)
        self._recount(layout, old, new)
        return new

    def take_back(self, layout: GroupLayout, old: Allocation, new: Allocation) -> None:
        """Undo the latest move of an allocation."""
        self._leave(new)
        if (row := self.columns.row_of.get(old.node_id)) is not None:
            if old.id in self.leaving.get(old.node_id, ()):
                self.restore(self.host(row), old)
            else:
                self.add(self.host(row), old, amount_of(old.grant))
        self._recount(layout, new, old)

    def _arrive(self, old: Allocation, node_id: str, grant: Grant) -> Allocation:
        self._serial += 1
        new = replace(old, id=f"moved-{self._serial}", node_id=node_id, grant=grant)
        if (row := self.columns.row_of.get(node_id)) is not None:
            self.add(self.host(row), new, amount_of(grant))
        return new

    def _leave(self, allocation: Allocation) -> None:
        arrivals = self._arriving.get(allocation.node_id, [])
        if allocation not in arrivals:
            self.remove(allocation)
            return
        arrivals.remove(allocation)
        if (row := self.columns.row_of.get(allocation.node_id)) is not None:
            self._count(self.host(row), allocation, amount_of(allocation.grant), -1)

    def _recount(self, layout: GroupLayout, old: Allocation, new: Allocation) -> None:
        standing = self.standing(layout)
        for each, step in ((old, -1), (new, 1)):
            self._neighbours.shift(each, layout.spec.job, step)
            if (row := self.columns.row_of.get(each.node_id)) is not None:
                standing.shift(self.host(row), step)
        layout.on_node[old.node_id].remove(old)
        if not layout.on_node[old.node_id]:
            del layout.on_node[old.node_id]
        layout.on_node.setdefault(new.node_id, []).append(new)

    def described(self, old: Allocation, target: Target) -> RebalanceMove:
        ids = old.node_id, target.node_id
        names = [self.columns.nodes[self.columns.row_of[each]].facts.name for each in ids]
        place = old.namespace, old.job_id, old.group, old.index
        return RebalanceMove(*place, *ids, names[0], names[1], target.reason)


class Sliced(Generic[Answer]):
    """Runs steps that work on a projection. The state may change between two calls of `step`."""

    answer: Answer

    def __init__(self, projection: Projection, steps: Steps[Answer]) -> None:
        self._projection, self._steps = projection, steps

    def step(self) -> bool:
        """Returns whether there is more to do."""
        if not self._projection.resume():
            return True
        found = finish(self._steps, MAX_WORK)
        self._projection.pause()
        if found:
            (self.answer,) = found
        return found is None
