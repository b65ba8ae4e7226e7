"""How many of a gang's members the nodes could take at most, read from the arrays alone."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from steppe_model.spec.topology import SAME_PROPERTY
from steppe_model.state.placement import PlacementMetrics
from steppe_scheduler.budget import SliceFull
from steppe_scheduler.cluster.gpus import times_on_cards
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.cluster.preemption import priority_ceiling
from steppe_scheduler.feasibility.accessors import Target
from steppe_scheduler.feasibility.columns import Ints
from steppe_scheduler.feasibility.filtering import by_class, filter_nodes
from steppe_scheduler.group_spec import GroupSpec
from steppe_scheduler.placement.diagnosis import shortages
from steppe_scheduler.placement.reach import Reach, count_victims, may_reclaim
from steppe_scheduler.resources.amounts import CORE_MHZ, DEVICES, times_fitting
from steppe_scheduler.topology.domains import Domain, domains_of, fewest


class Option(NamedTuple):
    """Nodes on which the gang is worth a try."""

    rows: Ints
    values: tuple[str, ...]  # of their domain, and of the part that a preference has chosen
    is_narrowed: bool  # by a preference; the whole domain is tried later
    may_evict: bool

    @property
    def name(self) -> Hashable:
        """It stands from slice to slice, which rows do not."""
        return self.values, self.is_narrowed, self.may_evict


class _Part(NamedTuple):
    """Of a domain. For each preferred property: how many values it spans, and the first."""

    spans: tuple[int, ...]
    values: tuple[str, ...]
    rows: Ints


def outside_domain(spec: GroupSpec) -> str:
    """The key under which a failure counts the nodes that have another value."""
    return " ".join([SAME_PROPERTY, *(each.text for each in spec.required_properties)])


class GangRoom:
    """Ports, the models of devices and most topology rules are left to the real try."""

    def __init__(self, overlay: PlanOverlay, spec: GroupSpec) -> None:
        self._overlay, self._spec, self._columns = overlay, spec, overlay.columns
        self._members = spec.group.count
        self.feasible = filter_nodes(overlay.columns, spec.requirements)
        self._amounts = spec.demand.amounts(overlay.occupancy.sizes[:, CORE_MHZ])
        self._amounts[:, DEVICES] = spec.demand.device_amounts(overlay.columns)
        self._free = overlay.room().copy()
        if (times := times_on_cards(overlay, spec.demand)) is not None:
            usable = times * self._amounts[:, DEVICES]
            self._free[:, DEVICES] = np.minimum(self._free[:, DEVICES], usable)

    @cached_property
    def _reach(self) -> Ints:
        """What each node would have free after all the evictions that the job is allowed."""
        overlay, spec = self._overlay, self._spec
        if not (
            priority_ceiling(spec.job, spec.config) or may_reclaim(overlay, spec, self._members)
        ):
            return self._free
        if not count_victims(overlay.occupancy, spec.job):
            raise SliceFull
        return overlay.room() + Reach(overlay, spec).room

    def _fits(self, room: Ints) -> Ints:
        most = 1 if self._spec.one_to_a_node else self._members
        return np.minimum(times_fitting(room, self._amounts), most)

    def _domains(self, fits: Ints) -> list[Domain]:
        return domains_of(self._columns, self._spec.required_properties, self.feasible.rows, fits)

    def options(self, homes: list[int]) -> Iterator[Option]:
        """The best first, and those that need evictions last. `homes` are rows with its data."""
        yield from self._options_in(self._free, homes)
        if self._reach is not self._free:
            yield from self._options_in(self._reach, homes)

    def _options_in(self, room: Ints, homes: list[int]) -> Iterator[Option]:
        fits, may_evict = self._fits(room), room is not self._free
        ranked = []
        for domain in self._domains(fits):
            if domain.capacity >= self._members:
                parts = self._narrowed(domain.rows, fits, homes, self._spec.preferred_properties)
                best = next(parts)
                ranked.append(
                    (-_held(domain.rows, homes), best.spans, domain, chain([best], parts))
                )
        for _, _, domain, in_order in sorted(ranked, key=lambda each: each[:2]):
            for _, values, rows in in_order:
                if len(rows) < len(domain.rows):
                    yield Option(
                        rows, domain.values + values, is_narrowed=True, may_evict=may_evict
                    )
            yield Option(domain.rows, domain.values, is_narrowed=False, may_evict=may_evict)

    def _narrowed(
        self, rows: Ints, fits: Ints, homes: list[int], targets: Sequence[Target]
    ) -> Iterator[_Part]:
        """The parts that the preferences like, the best first. A real try may refuse any."""
        if not targets:
            yield _Part((), (), rows)
            return
        domains = domains_of(self._columns, targets[:1], rows, fits)
        whole = [each for each in domains if each.capacity >= self._members]
        whole.sort(key=lambda each: -_held(each.rows, homes))
        for chosen in [[each] for each in whole] or [fewest(domains, self._members)]:
            span = len(chosen) or len(self._columns.nodes) + 1
            value = chosen[0].values[0] if chosen else ""
            within = np.concatenate([each.rows for each in chosen]) if chosen else rows
            for part in self._narrowed(within, fits, homes, targets[1:]):
                yield _Part((span, *part.spans), (value, *part.values), part.rows)

    def shortfall(self) -> tuple[PlacementMetrics, dict[str, int]]:
        """For a gang with no option: why no more members fit, and by node those that do."""
        fits, spec = self._fits(self._reach), self._spec
        domains = self._domains(fits)
        rows = domains[-1].rows if domains else self.feasible.rows
        left = self._reach[rows] - fits[rows, None] * self._amounts[rows]
        is_full, exhausted = shortages(self._overlay, rows, left, self._amounts[rows])
        filtered = Counter(self.feasible.metrics.constraint_filtered)
        with_room = len(rows) - exhausted.total()  # but for the one member that each may have
        if any(rule.one_to_a_node for rule in spec.topology):
            filtered["distinct_hosts"] += with_room
            exhausted_rows = rows[is_full]
        else:
            for port in [each for each in spec.demand.ports if each.static][:1]:
                exhausted[f"network: reserved port collision {port.label}={port.static}"] += (
                    with_room
                )
            exhausted_rows = rows
        metrics = replace(
            self.feasible.metrics,
            nodes_filtered=filtered.total(),
            nodes_exhausted=len(exhausted_rows),
            constraint_filtered=dict(+filtered),
            class_exhausted=by_class(self._columns, exhausted_rows),
            dimension_exhausted=dict(sorted((+exhausted).items())),
        )
        nodes, usable = self._columns.nodes, rows[fits[rows] > 0]
        fitting = {nodes[row].id: fits.item(row) for row in usable.tolist()}
        return self.with_other_domains(metrics, rows), fitting

    def with_other_domains(self, metrics: PlacementMetrics, rows: Ints) -> PlacementMetrics:
        """`metrics` tell of the domain of these rows. The other nodes count as filtered."""
        others = len(self.feasible.rows) - len(rows)
        if not others:
            return metrics
        return replace(
            metrics,
            nodes_filtered=metrics.nodes_filtered + others,
            constraint_filtered=metrics.constraint_filtered | {outside_domain(self._spec): others},
        )


def _held(rows: Ints, homes: list[int]) -> int:
    return int(np.isin(homes, rows).sum()) if homes else 0
