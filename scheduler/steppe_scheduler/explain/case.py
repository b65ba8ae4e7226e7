"""One allocation that has no place, against every node."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from steppe_model.spec.job import Group
from steppe_model.state.allocation import Allocation
from steppe_model.state.explanation import NearMiss, Refusal, Verdict
from steppe_scheduler.dry_run import DryRun
from steppe_scheduler.explain.checks import Check, FactCheck, LimitCheck, RoomCheck, SingleCheck
from steppe_scheduler.explain.gangs import gang_checks
from steppe_scheduler.explain.guarantees import GUARANTEE, PROTECTED, GuaranteeCase
from steppe_scheduler.feasibility.accessors import DeviceTypes
from steppe_scheduler.feasibility.columns import Ints
from steppe_scheduler.feasibility.rules import HasDevices, IsSchedulable
from steppe_scheduler.feasibility.volumes import with_own_volumes
from steppe_scheduler.placement.batches import Batch
from steppe_scheduler.placement.placer import shift_in_limits
from steppe_scheduler.placement.reach import Reach
from steppe_scheduler.reconcile.result import PlacementRequest
from steppe_scheduler.resources.amounts import (
    CORE_MHZ,
    CORES,
    CPU,
    DEVICES,
    DIMENSIONS,
    Shortage,
    amount_of,
    times_fitting,
)
from steppe_scheduler.resources.demand import Demand
from steppe_scheduler.scoring.node_scorer import NodeScorer
from steppe_scheduler.topology.counts import running

MAX_NEAR_MISSES = 3
MAX_FAULTS = 2  # of a node that still counts as near
LAYOUT = "ports and hardware"


class PlacementCase:
    """Lasts for one slice. The allocation would replace `leaving`, and stands for `unplaced`."""

    def __init__(
        self,
        dry_run: DryRun,
        batch: Batch,
        index: int,
        leaving: list[Allocation],
        unplaced: list[PlacementRequest],
    ) -> None:
        overlay, alloc_counts = dry_run.overlay, dry_run.planner.alloc_counts
        self.overlay, self.columns, self.spec = overlay, overlay.columns, batch.spec
        self._batch, self._unplaced = batch, max(len(unplaced), 1)
        self.scorer = NodeScorer(overlay, alloc_counts, batch.spec, batch)
        self._alloc_counts = alloc_counts
        if unplaced:
            shift_in_limits(self.scorer, alloc_counts, unplaced[0], -1)
        self._vacated = []
        for each in leaving:
            if (host := overlay.remove(each)) and (role := alloc_counts.role_of(each.id)):
                self.scorer.shift(role, host, -1)
                self._vacated.append((each, host, role))
        self.amounts = self.spec.demand.amounts(overlay.occupancy.sizes[:, CORE_MHZ])
        self.amounts[:, DEVICES] = self.spec.demand.device_amounts(self.columns)
        # A waiting gang's case is that of the first member for which there is no place.
        self._members = self.columns.per_row(batch.fitting)
        self._unplaced = max(self._unplaced - int(self._members.sum()), 1)
        self._shift_members(1)
        self.room = overlay.room() - self._members[:, None] * self.amounts
        self._reach = Reach(overlay, self.spec)
        self.evictable = self._reach.room
        self._guarantees = GuaranteeCase(self.scorer, self._reach, self.amounts - self.room)
        facts = list(self._fact_checks(index))
        self.checks = [*facts, *self._limit_checks(), *self._room_checks(facts)]
        self.faults: Ints = np.sum([~each.passed for each in self.checks], axis=0)
        self.rows = self.columns.by_id  # those that it is about
        if named := [request.node_id for request in unplaced if request.node_id]:
            self.rows = self.rows[self.columns.per_row(dict.fromkeys(named, 1))[self.rows] > 0]

    def _shift_members(self, step: int) -> None:
        for row in np.flatnonzero(self._members).tolist():
            self.scorer.shift(
                self._batch.role, self.overlay.host(row), step * self._members.item(row)
            )

    def close(self) -> None:
        self._shift_members(-1)
        for allocation, host, role in self._vacated:
            self.overlay.restore(host, allocation)
            self.scorer.shift(role, host, 1)

    def _fact_checks(self, index: int) -> Iterator[Check]:
        pool, datacenters, *rest = self.spec.requirements.rules
        for rule in dict.fromkeys((pool, datacenters, IsSchedulable(), *rest)):
            yield FactCheck(rule, self.columns)
        only = with_own_volumes(self.columns, self.spec.group, index)
        if only is not None:
            own = [f"{each.source}[{index}]" for each in self.spec.group.volumes if each.per_alloc]
            passed = np.isin(np.arange(len(self.columns.nodes)), only)
            names = " and ".join(own)
            yield SingleCheck("per_alloc volume", passed, f"lacks {names}", f"has {names}")

    def _limit_checks(self) -> Iterator[Check]:
        every_row = np.arange(len(self.columns.nodes))
        yield from gang_checks(self.spec, self.columns, self._members)
        for rule, tally in self.scorer.constraints.items():
            passed = ~tally.closed(every_row)
            yield LimitCheck(rule, passed, tally.held(), tally.allowance(), self.columns)

    def _room_checks(self, facts: list[Check]) -> Iterator[Check]:
        redundant = np.zeros(self.room.shape, bool)
        if self.spec.demand.amount(0)[CORES]:  # their MHz count as CPU
            redundant[:, CPU] = (self.amounts > self.room + self.evictable)[:, CORES]
        if self.spec.demand.devices:  # enough GPUs and licences in sum says nothing
            is_enough = (self.amounts <= self.room + self.evictable)[:, DEVICES]
            redundant[:, DEVICES] = is_enough & (self.columns.numbers(DeviceTypes()) > 1)
        for check in facts:
            if isinstance(check, FactCheck) and isinstance(check.rule, HasDevices):
                redundant[:, DEVICES] |= ~check.passed
        for each in range(len(DIMENSIONS)):
            if each < CORES or self.spec.demand.amount(0)[each]:
                wanted, free = self.amounts[:, each], self.room[:, each]
                yield RoomCheck(each, wanted, free, self.evictable[:, each], redundant[:, each])

    @cached_property
    def lacking(self) -> int:
        """How many more places it would take. Those that move out leave room for others."""
        if self._batch.replacing and not self.spec.job.runs_on_every_node:
            return min(max(self.shortage(self.spec.group), 1), self._unplaced)
        return self._unplaced

    def shortage(self, group: Group) -> int:
        """An estimate of how many would find no room, were all of the group placed afresh so."""
        rows, room = self._room_without_group
        amounts = Demand(group, False).amounts(self.overlay.occupancy.sizes[rows, CORE_MHZ])
        wanted = len(self.rows) if self.spec.job.runs_on_every_node else group.count
        return wanted - int(self.fitting(room, amounts).sum())

    def fitting(self, room: Ints, amounts: Ints) -> Ints:
        times = times_fitting(room, amounts)
        return np.minimum(times, 1) if self.spec.one_to_a_node else times

    @cached_property
    def _room_without_group(self) -> tuple[Ints, Ints]:
        """The nodes that qualify, and what they would have free."""
        overlay, name, row_of = self.overlay, self.spec.group.name, self.columns.row_of
        held = self._alloc_counts.on_rows(running(name), self.columns)[:, None] * self.amounts
        version, older_rows, older_amounts = self.spec.version, [], []
        for each in overlay.state.job_allocs(version.key):
            is_older = each.job_revision != version.revision and each.group == name
            if is_older and overlay.holds(each) and each.node_id in row_of:
                older_rows.append(row_of[each.node_id])
                older_amounts.append(amount_of(each.grant))
        if older_rows:
            np.add.at(held, older_rows, older_amounts - self.amounts[older_rows])
        facts = [each.passed for each in self.checks if isinstance(each, FactCheck)]
        rows = self.rows[np.all(facts, axis=0)[self.rows]]
        return rows, (self.room + self.evictable + held)[rows]

    def refused_only_by(self, check: Check) -> Ints:
        rows: Ints = self.rows[((self.faults == 1) & ~check.passed)[self.rows]]
        return rows

    def verdicts(self, row: int) -> list[Verdict]:
        found = [
            Verdict(each.name, bool(each.passed[row]), each.describe(row))
            for each in self.checks
            if not (isinstance(each, RoomCheck) and each.redundant[row])
        ]
        if refusing := [each for each in self._guarantees.checks if not each.passed[row]]:
            found.append(Verdict(GUARANTEE, False, refusing[0].refusal))
        if not self.spec.demand.plain:
            obstacle = self._obstacle(row)
            if obstacle is None:
                found.append(Verdict(LAYOUT, True, "all can be assigned"))
            elif not self._is_counted(obstacle.reason, row):
                found.append(Verdict(LAYOUT, False, obstacle.detail))
        if all(each.passed for each in found) and self._guarantees.forbids_victims(row):
            found.append(Verdict(GUARANTEE, False, PROTECTED))
        return found

    def _is_counted(self, obstacle: str, row: int) -> bool:
        """Whether it is a plain lack of amount, which has a check of its own."""
        short = self.amounts[row] > self.room[row] + self.evictable[row]
        return obstacle in DIMENSIONS and bool(short[DIMENSIONS.index(obstacle)])

    def _obstacle(self, row: int) -> Shortage | None:
        """What a closer look finds lacking, even after preemption."""
        overlay, host = self.overlay, self.overlay.host(row)
        return self.spec.demand.obstacle(host.node, overlay.usage(host), self._reach.victims(row))

    def refusals(self) -> tuple[Refusal, ...]:
        """Each node counts under the first rule that refuses it."""
        found, left = [], self.rows
        room = next(at for at, each in enumerate(self.checks) if isinstance(each, RoomCheck))
        for check in (*self.checks[:room], *self._guarantees.checks, *self.checks[room:]):
            passed = check.passed[left]
            if len(refused := left[~passed]):
                found.append(Refusal(check.name, len(refused), check.summarise(refused)))
            left = left[passed]
        # A closer look at each would take too long, so one stands for all that were refused alike.
        alike: dict[str | None, list[int]] = defaultdict(list)
        for row in left.tolist():
            alike[self._batch.refused.reasons.get(self.columns.nodes[row].id)].append(row)
        shortages: Counter[Shortage] = Counter()
        for rows in alike.values():
            if shortage := self._obstacle(rows[0]):
                shortages[shortage] += len(rows)
            elif self._guarantees.forbids_victims(rows[0]):
                found.append(Refusal(GUARANTEE, len(rows), PROTECTED))
        found += [Refusal(LAYOUT, nodes, why.detail) for why, nodes in shortages.most_common()]
        return tuple(found)

    def near_misses(self) -> tuple[NearMiss, ...]:
        """The fewest faults first. A lack of room is the nearest fault, the smaller the nearer."""
        distance = self.faults.astype(float)
        for check in self.checks:
            if isinstance(check, RoomCheck):
                lacking = np.clip(check.shortfall / np.maximum(check.wanted, 1), 0, 1)
                distance -= np.where(check.passed, 0, (1 - lacking) / len(self.checks))
        near = self.rows[self.faults[self.rows] <= MAX_FAULTS]
        misses = []
        for row in near[np.argsort(distance[near], kind="stable")[:MAX_NEAR_MISSES]].tolist():
            node = self.columns.nodes[row]
            if faults := [f"{v.rule}: {v.detail}" for v in self.verdicts(row) if not v.passed]:
                misses.append(NearMiss(node.id, node.facts.name, "; ".join(faults)))
        return tuple(misses)
