"""The victims on one node, where gangs go whole and guarantees hold."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

from steppe_fsm.store.guarantees import (
    NO_SHARE,
    Share,
    added,
    guaranteed_to,
    is_within,
    share_of,
)
from steppe_fsm.store.usage import would_hold
from steppe_model.base import JobKey, Record
from steppe_model.state.allocation import Allocation
from steppe_scheduler.cluster.guarantees import borrows, cuts_into, fits_in, keeps_its_room
from steppe_scheduler.cluster.overlay import NodeView, PlanOverlay
from steppe_scheduler.cluster.victim_order import MAX_MEMBERS, Standing, cost_of
from steppe_scheduler.resources.amounts import CORES, DEVICES, Amount, Shortage, amount_of, plus
from steppe_scheduler.resources.demand import Demand
from steppe_scheduler.resources.holdings import Holding, Holdings


@dataclass(slots=True, eq=False)
class Unit:
    """What goes together: one allocation, or a gang."""

    namespace: str
    standing: Standing
    holding: Holding
    members: list[Allocation]
    share: Share  # of all the members
    here: list[Allocation]  # those on the node
    amount: Amount  # of those


class Eviction(Record, frozen=True):
    host: NodeView
    cost: int
    victims: list[Allocation]
    is_plain: bool  # no gang or guarantee has a bearing on these victims
    basis: str  # the new allocation's `chosen_by`, if it will hold a part of the guarantee


class Evictor:
    """Serves one group for one slice."""

    def __init__(
        self, overlay: PlanOverlay, namespace: str, demand: Demand, *, reclaims: bool
    ) -> None:
        self._overlay, self._namespace, self._demand = overlay, namespace, demand
        self._reclaims = reclaims
        self._holdings = Holdings(overlay.state)
        self._guarantee = partial(guaranteed_to, overlay.state)
        self._gangs: dict[str, tuple[list[Allocation], Share]] = {}
        self._unused_rng = Random(0)  # draws ports that nobody gets

    def choose(
        self, host: NodeView, standings: dict[str, Standing], together: int
    ) -> Eviction | None:
        """Changes nothing. So many allocations are to be placed `together`, this one included."""
        units = self._units(host, standings)
        chosen = self._best(host, units)
        if chosen and self._holders(chosen) and not self._may_take_over(host, chosen, together):
            holders = self._holders(units)
            chosen = self._best(host, [each for each in units if each not in holders])
        if chosen is None:
            return None
        if self._reclaims and not self._stays_within(chosen, self._work(host, chosen, together)):
            return None
        cost = cost_of(
            int(self._cuts(chosen)),
            max((each.standing.priority for each in chosen), default=0),
            min(sum(each.standing.members for each in chosen), MAX_MEMBERS),
            max((each.standing.rank for each in chosen), default=0),
        )
        victims = [member for each in chosen for member in each.members]
        is_plain = all(is_plain_victim(self._overlay, self._namespace, each) for each in victims)
        basis = "handover" if self._holders(chosen) else ""
        if self._reclaims and victims:
            basis = "guarantee"
        return Eviction(host, cost, victims, is_plain, basis)

    def _units(self, host: NodeView, standings: dict[str, Standing]) -> list[Unit]:
        units: dict[str, Unit] = {}
        for id in sorted(standings, key=lambda each: standings[each].rank):
            each = self._overlay.state.allocs[id]
            holding = self._holdings.of(each)
            if not self._overlay.holds(each) or (self._reclaims and not holding.reclaimable):
                continue
            if unit := units.get(each.gang_id):
                unit.here.append(each)
                unit.amount = plus(unit.amount, amount_of(each.grant))
                continue
            members, share = self._gang(each.gang_id) if each.gang_id else ([each], holding.share)
            units[each.gang_id or id] = Unit(
                each.namespace, standings[id], holding, members, share, [each], holding.amount
            )
        return list(units.values())

    def _gang(self, gang_id: str) -> tuple[list[Allocation], Share]:
        if gang_id not in self._gangs:
            state = self._overlay.state
            ever = (state.allocs[each] for each in state.indexes.allocs_by_gang[gang_id])
            members = sorted(filter(self._overlay.holds, ever), key=lambda each: each.index)
            self._gangs[gang_id] = members, share_of(each.grant for each in members)
        return self._gangs[gang_id]

    def _best(self, host: NodeView, units: list[Unit]) -> list[Unit] | None:
        """In order if that leaves every guarantee whole; otherwise the first way that does."""
        ways: list[Callable[[Unit, dict[str, Share]], bool]] = [self._is_wholly_borrowed]
        if any(self._is_guarded(each) for each in units):
            # Taking small ones first may rule out the large one that would have done alone.
            ways += self._is_borrowed, lambda unit, _: self._is_borrowed(unit, {})
        found = []
        for may_take in ways:
            chosen = self._enough(host, units, may_take)
            if chosen is not None and self._respects_guarantees(chosen):
                if not self._cuts(chosen):
                    return chosen
                found.append(chosen)
        return found[0] if found else None

    def _enough(
        self, host: NodeView, units: list[Unit], may_take: Callable[[Unit, dict[str, Share]], bool]
    ) -> list[Unit] | None:
        """Add victims until the demand fits, then go back and spare those not needed."""
        static = {port.static for port in self._demand.ports if port.static}
        chosen = [each for each in units if static and _holds_any(each, static)]
        left = [each for each in units if each not in chosen]
        while (lacking := self._lacking(host, chosen)) is not None:
            lost = _lost(chosen)
            useful = [it for it in left if self._helps(it, lacking) and may_take(it, lost)]
            if not useful:
                return None
            parallel = Counter(each.holding.group for each in chosen)
            chosen.append(min(useful, key=partial(self._turn, lost, parallel)))
            left.remove(chosen[-1])
        for unit in chosen[-2::-1]:
            if self._lacking(host, rest := [each for each in chosen if each is not unit]) is None:
                chosen = rest
        return chosen

    def _turn(
        self, lost: dict[str, Share], parallel: Counter[tuple[JobKey, str]], unit: Unit
    ) -> tuple[int, ...]:
        group, most = unit.holding.group, unit.holding.max_parallel
        too_many = bool(most) and self._overlay.evictions[group] + parallel[group] >= most
        cuts = not self._is_wholly_borrowed(unit, lost)
        return cuts, unit.standing.priority, too_many, unit.standing.rank

    def _lacking(self, host: NodeView, chosen: list[Unit]) -> list[int] | None:
        """What falls short, or None. Empty if it is a matter of which ports or devices are free."""
        short = plus(self._demand.amount(host.supply.core_mhz), host.free, -1)
        for unit in chosen:
            short = plus(short, unit.amount, -1)
        if lacking := [dimension for dimension, gap in enumerate(short) if gap > 0]:
            return lacking
        if self._demand.plain:
            return None
        leaving = [each for unit in chosen for each in unit.here]
        return None if self._demand.fits(host.node, self._overlay.usage(host), leaving) else []

    def _helps(self, unit: Unit, lacking: list[int]) -> bool:
        """A namespace that borrows one resource does not lose work for the sake of another."""
        if not lacking:
            if self._demand.ports and any(each.grant.ports for each in unit.here):
                return True
            lacking = [each for each in (CORES, DEVICES) if self._demand.amount(0)[each]]
        freed = [each for each in lacking if unit.amount[each]]
        if not self._is_guarded(unit):
            return bool(freed)
        guarantee, held = self._guarantee(unit.namespace), self._overlay.held.of(unit.namespace)
        return any(borrows(guarantee, held, unit.share, each) for each in freed)

    def _is_guarded(self, unit: Unit) -> bool:
        guarantees = self._overlay.state.indexes.guarantees
        return unit.namespace != self._namespace and unit.namespace in guarantees

    def _held(self, namespace: str, lost: dict[str, Share]) -> Share:
        return added(self._overlay.held.of(namespace), lost.get(namespace, NO_SHARE), -1)

    def _is_borrowed(self, unit: Unit, lost: dict[str, Share]) -> bool:
        return not (self._is_guarded(unit) and self._is_covered(unit, lost))

    def _is_covered(self, unit: Unit, lost: dict[str, Share]) -> bool:
        others = added(self._held(unit.namespace, lost), unit.share, -1)
        return is_within(self._guarantee(unit.namespace), others, unit.share)

    def _is_wholly_borrowed(self, unit: Unit, lost: dict[str, Share]) -> bool:
        if not self._is_guarded(unit):
            return True
        guarantee, held = self._guarantee(unit.namespace), self._held(unit.namespace, lost)
        return not (self._is_covered(unit, lost) or cuts_into(guarantee, held, unit.share))

    def _cuts(self, chosen: list[Unit]) -> bool:
        return any(
            cuts_into(self._guarantee(name), self._overlay.held.of(name), share)
            for name, share in _lost([each for each in chosen if self._is_guarded(each)]).items()
        )

    def _respects_guarantees(self, chosen: list[Unit]) -> bool:
        """No victim could come back within its guarantee, so none takes its room back in turn."""
        lost = _lost(chosen)
        return not any(
            is_within(self._guarantee(each.namespace), self._held(each.namespace, lost), each.share)
            for each in chosen
            if self._is_guarded(each)
        )

    def _holders(self, units: list[Unit]) -> list[Unit]:
        """Those of the job's own namespace that hold room which was taken back."""
        keeps = partial(keeps_its_room, self._overlay.state)
        return [
            it for it in units if it.namespace == self._namespace and any(map(keeps, it.members))
        ]

    def _may_take_over(self, host: NodeView, chosen: list[Unit], together: int) -> bool:
        """Whether the guarantee that covered them would cover the new allocation instead."""
        work, freed = self._work(host, chosen, together), _lost(self._holders(chosen))
        is_swap = fits_in(self._guarantee(self._namespace), freed[self._namespace], work)
        return is_swap or self._stays_within(chosen, work)

    def _stays_within(self, chosen: list[Unit], work: Share) -> bool:
        others = self._held(self._namespace, _lost(chosen))
        return is_within(self._guarantee(self._namespace), others, work)

    def _work(self, host: NodeView, chosen: list[Unit], together: int) -> Share:
        """What so many allocations count for, with the cores and devices that this node gives."""
        if self._demand.plain:
            return added(NO_SHARE, share_of([self._demand.grant]), together)
        leaving = [each for unit in chosen for each in unit.here]
        usage = would_hold(self._overlay.usage(host), leaving)
        grant = self._demand.assign(host.node, usage, (), self._unused_rng)
        assert not isinstance(grant, Shortage)
        return added(NO_SHARE, share_of([grant]), together)


def is_plain_victim(overlay: PlanOverlay, namespace: str, victim: Allocation) -> bool:
    """Whether a job of this namespace need think of no gang or guarantee to evict it."""
    if victim.gang_id:
        return False
    if victim.namespace not in overlay.state.indexes.guarantees:
        return True
    return victim.namespace == namespace and not keeps_its_room(overlay.state, victim)


def _lost(chosen: list[Unit]) -> dict[str, Share]:
    lost: dict[str, Share] = {}
    for each in chosen:
        lost[each.namespace] = added(lost.get(each.namespace, NO_SHARE), each.share)
    return lost


def _holds_any(unit: Unit, ports: set[int]) -> bool:
    return any(port.value in ports for each in unit.here for port in each.grant.ports)
