"""What a quota allows. The scheduler and the check of a plan share these definitions."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from steppe_fsm.store.indexes import version_key
from steppe_fsm.store.state import State
from steppe_fsm.store.totals import DeviceKind, Totals
from steppe_model.base import ALL_POOLS, DEFAULT_POOL
from steppe_model.state.allocation import Allocation, Grant
from steppe_model.state.quota import MIB, Quota, QuotaResources, QuotaUsage, device_count

Charge = tuple[int, ...]  # an amount for each limit of a quota
UNCAPPED = "uncapped"  # counts the tasks whose memory_max is -1, which no limit on it can hold
OVERSUBSCRIBED = "oversubscribed"  # memory_max beyond memory, which a negative limit forbids
NEVER_FITS = "it can never fit this quota"


def is_kind(kind: DeviceKind, name: str) -> bool:
    vendor, type, model = kind
    return name in (type, f"{vendor}/{type}", f"{vendor}/{type}/{model}")


class Limit(NamedTuple):
    pool: str  # empty for one on all jobs
    resource: str
    most: int  # 0 forbids
    device: str = ""

    def amount(self, totals: Totals, pool: str) -> int:
        """Of what the jobs of that pool hold."""
        if not _counts_in(pool, self.pool):
            return 0
        match self.resource:
            case "cpu":
                return totals.cpu
            case "cores":
                return totals.cores
            case "memory":
                return totals.memory_mb
            case "memory_max":
                return totals.memory_mb + totals.oversubscribed_mb
            case "device":
                return _devices(totals, self.device)
        return totals.uncapped if self.resource == UNCAPPED else totals.oversubscribed_mb

    def exhausted(self, needed: int) -> str:
        """In the form of Nomad's QuotaExhausted."""
        where = f' in node pool "{self.pool}"' if self.pool else ""
        if self.resource == UNCAPPED:
            return f"memory_max{where} exhausted (a task has no cap)"
        if self.device:
            amounts = f"{device_count(needed)} needed > {device_count(self.most)} limit"
            return f'device "{self.device}"{where} exhausted ({amounts})'
        name = "memory_max" if self.resource == OVERSUBSCRIBED else self.resource
        return f"{name}{where} exhausted ({needed} needed > {self.most} limit)"


def _counts_in(pool: str, limited_pool: str) -> bool:
    """A job in the pool `all` may run in any, so it counts in each."""
    return limited_pool in ("", pool) or pool == ALL_POOLS


def _devices(totals: Totals, name: str) -> int:
    return sum(amount for kind, amount in totals.devices.items() if is_kind(kind, name))


def limits_of(quota: Quota) -> Iterator[Limit]:
    for pool, each in (("", quota.resources), *sorted(quota.pools.items())):
        for resource, most in (
            ("cpu", each.cpu),
            ("cores", each.cores),
            ("memory", each.memory_mb),
        ):
            if most:
                yield Limit(pool, resource, max(most, 0))
        if most := each.memory_max_mb:
            yield Limit(pool, "memory_max", most) if most > 0 else Limit(pool, OVERSUBSCRIBED, 0)
            yield Limit(pool, UNCAPPED, 0)
        for name, most in sorted(each.devices.items()):
            yield Limit(pool, "device", max(most, 0), name)


def quota_of(state: State, namespace: str) -> Quota | None:
    found = state.namespaces.get(namespace)
    return state.quotas[found.quota] if found and found.quota else None


def held_by_pool(state: State, quota: str) -> dict[str, Totals]:
    """What the live allocations of the quota's namespaces hold."""
    indexes, found = state.indexes, {DEFAULT_POOL: Totals()}
    for namespace in indexes.quotas.namespaces.get(quota, ()):
        if held := indexes.held.get(namespace):
            found[DEFAULT_POOL].merge(held)
        for pool, held in indexes.quotas.held_in_pools.get(namespace, {}).items():
            found.setdefault(pool, Totals()).merge(held)
            found[DEFAULT_POOL].merge(held, -1)
    return found


def variable_bytes(state: State, quota: str) -> int:
    indexes = state.indexes.quotas
    return sum(indexes.variable_bytes.get(each, 0) for each in indexes.namespaces.get(quota, ()))


def usage_of(state: State, quota: Quota) -> QuotaUsage:
    held = held_by_pool(state, quota.name)

    def used(limits: QuotaResources, limited_pool: str) -> QuotaResources:
        totals = Totals()
        for pool, each in held.items():
            if _counts_in(pool, limited_pool):
                totals.merge(each)
        devices = {name: _devices(totals, name) for name in limits.devices}
        memory_max = totals.memory_mb + totals.oversubscribed_mb
        return QuotaResources(totals.cpu, totals.cores, totals.memory_mb, memory_max, devices)

    return QuotaUsage(
        quota,
        used(quota.resources, ""),
        {pool: used(limits, pool) for pool, limits in quota.pools.items()},
        -(-variable_bytes(state, quota.name) // MIB),
        tuple(sorted(state.indexes.quotas.namespaces.get(quota.name, ()))),
    )


class Ledger:
    """The use of a quota while a plan is made or applied.

    A plan may not raise it past a limit. Past one that was lowered, it may replace what it stops.
    """

    def __init__(self, state: State, quota: Quota, unstored_pool: str = DEFAULT_POOL) -> None:
        """A dry run gives the pool of its job version, which is not in the state."""
        self.name = quota.name
        self.limits = tuple(limits_of(quota))
        self.namespaces = state.indexes.quotas.namespaces.get(quota.name, {})
        self._state, self._unstored_pool = state, unstored_pool
        held = held_by_pool(state, quota.name).items()
        self.used = [
            sum(each.amount(totals, pool) for pool, totals in held) for each in self.limits
        ]
        self._before = list(self.used)
        self._allowed = [each.most for each in self.limits]
        self._last: tuple[Grant, str, Charge] | None = None  # most placements share their grant

    def charge(self, totals: Totals, pool: str) -> Charge:
        return tuple(each.amount(totals, pool) for each in self.limits)

    def charge_of_grant(self, grant: Grant, pool: str) -> Charge:
        if not (self._last and self._last[0] is grant and self._last[1] == pool):
            totals = Totals()
            totals.add(grant)
            self._last = grant, pool, self.charge(totals, pool)
        return self._last[2]

    def charge_of(self, allocation: Allocation) -> Charge:
        is_stored = version_key(allocation) in self._state.versions
        pool = self._state.indexes.quotas.pool_of(allocation) if is_stored else self._unstored_pool
        return self.charge_of_grant(allocation.grant, pool)

    def count(self, charge: Charge, step: int) -> None:
        for position, amount in enumerate(charge):
            self.used[position] += step * amount

    def count_all(self, allocations: Iterable[Allocation], step: int) -> None:
        """Those of other quotas are passed over."""
        for each in allocations:
            if each.namespace in self.namespaces:
                self.count(self.charge_of(each), step)

    def count_as_held(self, allocations: Iterable[Allocation]) -> None:
        """Before the plan's own changes: what other plans are about to place."""
        self.count_all(allocations, 1)
        self._before = list(self.used)

    def keep(self, charge: Charge) -> None:
        """Leave this much for other work."""
        for position, amount in enumerate(charge):
            self._allowed[position] -= amount

    def exceeded(self, charge: Charge) -> list[int]:
        """The positions of the limits that forbid it."""
        return [
            position
            for position, amount in enumerate(charge)
            if amount
            and self.used[position] + amount > max(self._allowed[position], self._before[position])
        ]

    def exhausted(self, charge: Charge) -> tuple[str, ...]:
        """Why it does not fit, if it does not."""
        reasons = []
        for position in self.exceeded(charge):
            limit = self.limits[position]
            kept = limit.most - self._allowed[position]
            needed = self.used[position] + charge[position]
            if charge[position] > limit.most:
                reasons.append(f"{limit.exhausted(charge[position])}; {NEVER_FITS}")
            elif needed > limit.most:
                reasons.append(limit.exhausted(needed))
            else:
                reasons.append(f"{limit.exhausted(needed + kept)}, with room kept for other jobs")
        return tuple(reasons)
