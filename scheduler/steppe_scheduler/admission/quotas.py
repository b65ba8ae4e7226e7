"""Whether a quota has room for a group's next allocation."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from steppe_fsm.store.quotas import Charge, Ledger, is_kind, quota_of
from steppe_fsm.store.totals import DeviceKind, Totals
from steppe_model.base import JobKey
from steppe_model.spec.job import Job
from steppe_model.spec.task import DeviceRequest
from steppe_model.state.allocation import Grant
from steppe_model.state.placement import PlacementMetrics
from steppe_scheduler.cluster.occupancy import Occupancy
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.feasibility.filtering import filter_nodes
from steppe_scheduler.group_spec import GroupSpec
from steppe_scheduler.resources.amounts import CORE_MHZ, CORES, CPU, Shortage
from steppe_scheduler.resources.demand import thousandths_by_row

QUOTA = "quota"  # the key under which a failure counts a node whose cores or devices it forbids


class Kept(NamedTuple):
    """What a job has given up, and keeps for the replacements as it keeps their nodes' room."""

    priority: int
    charge: Charge


def total(charges: Iterable[Charge]) -> Charge:
    return tuple(map(sum, zip(*charges, strict=True)))


def kept_for_replacements(occupancy: Occupancy, ledger: Ledger) -> dict[JobKey, Kept]:
    kept = {}
    for key in occupancy.vacancies.jobs:
        if key[0] in ledger.namespaces and (found := occupancy.vacancies.of(key)):
            charge = total(ledger.charge_of(each.allocation) for each in found)
            kept[key] = Kept(found[0].priority, charge)
    return kept


def kept_from(key: JobKey, priority: int, kept: dict[JobKey, Kept]) -> list[Charge]:
    return [it.charge for other, it in kept.items() if other != key and it.priority >= priority]


def ledger_of(overlay: PlanOverlay, job: Job) -> Ledger | None:
    """The job's quota as this plan and those in flight would leave it, if it has a quota."""
    quota = quota_of(overlay.state, job.namespace)
    if quota is None:
        return None
    ledger = Ledger(overlay.state, quota, job.node_pool)
    in_flight = overlay.occupancy.reserved()
    ledger.count_as_held(each for each in in_flight if each.job_key != job.key)
    ledger.count_all((each for each in in_flight if each.job_key == job.key), 1)
    ledger.count_all(overlay.departures(), -1)
    ledger.count_all(overlay.arrivals(), 1)
    for charge in kept_from(
        job.key, job.priority, kept_for_replacements(overlay.occupancy, ledger)
    ):
        ledger.keep(charge)
    return ledger


def least_charge(ledger: Ledger, spec: GroupSpec, occupancy: Occupancy) -> Charge:
    """The least that one allocation takes on any node. Cores and devices differ by node."""
    demand, pool, totals = spec.demand, spec.job.node_pool, Totals()
    totals.add(demand.grant)
    totals.cores = demand.amount(0)[CORES]
    if totals.cores:
        speeds = occupancy.sizes[:, CORE_MHZ]
        totals.cpu = demand.amount(min(speeds[speeds > 0].tolist(), default=0))[CPU]
    charges = [ledger.charge(totals, pool)]
    for request in demand.devices:
        amount = _least_thousandths(request, occupancy)
        kinds = _kinds(request, occupancy.state.indexes.capacity.devices)
        by_kind = (ledger.charge(Totals(devices={kind: amount}), pool) for kind in kinds)
        charges.append(tuple(map(min, zip(*by_kind, strict=True))))
    return total(charges)


def _least_thousandths(request: DeviceRequest, occupancy: Occupancy) -> int:
    amounts = thousandths_by_row(request, occupancy.columns)
    if isinstance(amounts, int):
        return amounts
    return min(amounts[amounts > 0].tolist(), default=0)


def _kinds(request: DeviceRequest, present: Iterable[DeviceKind]) -> list[DeviceKind]:
    """Those that it could be given. Where no node has one, as much as its name tells."""
    vendor, type, *model = (request.name if "/" in request.name else f"/{request.name}").split(
        "/", 2
    )
    return [each for each in present if is_kind(each, request.name)] or [
        (vendor, type, "".join(model))
    ]


class QuotaGate:
    """Serves one batch, and remembers why the quota last refused it."""

    def __init__(
        self, overlay: PlanOverlay, spec: GroupSpec, on_refusal: Callable[[], object]
    ) -> None:
        self._overlay, self._spec, self._on_refusal = overlay, spec, on_refusal
        self._least: tuple[Ledger, Charge] | None = None
        self._quota = ""
        self._exhausted: tuple[str, ...] = ()

    def forbids(self, members: int = 1) -> bool:
        """Whether so many have no room in the quota, whichever nodes they get."""
        ledger = self._overlay.quota
        if ledger is None:
            return False
        if self._least is None or self._least[0] is not ledger:
            self._least = ledger, least_charge(ledger, self._spec, self._overlay.occupancy)
        return self._refuses(ledger, tuple(members * each for each in self._least[1]))

    def veto(self, grant: Grant) -> Shortage | None:
        """For the cores and devices of one node. A search for victims asks too."""
        ledger = self._overlay.quota
        if ledger and self._refuses(
            ledger, ledger.charge_of_grant(grant, self._spec.job.node_pool)
        ):
            return Shortage(QUOTA, f'quota "{self._quota}": {"; ".join(self._exhausted)}')
        return None

    def _refuses(self, ledger: Ledger, charge: Charge) -> bool:
        if not ledger.exceeded(charge):
            return False
        self._quota, self._exhausted = ledger.name, ledger.exhausted(charge)
        self._on_refusal()
        return True

    def noted_in(self, failure: PlacementMetrics | None) -> PlacementMetrics | None:
        if not self._quota:
            return failure
        failure = failure or filter_nodes(self._overlay.columns, self._spec.requirements).metrics
        return replace(failure, quota=self._quota, quota_exhausted=self._exhausted)
