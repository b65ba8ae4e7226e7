"""Quotas, and the checks that hold plans and variables to them."""

from collections.abc import Iterable

from msgspec.structs import replace

from steppe_fsm.commands import DeleteQuota, PutQuota
from steppe_fsm.store.lookup import find
from steppe_fsm.store.quota_indexes import size_of
from steppe_fsm.store.quotas import Ledger, quota_of, variable_bytes
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.errors import ConflictError, InvalidError
from steppe_model.state.allocation import Allocation
from steppe_model.state.cluster import Variable
from steppe_model.state.quota import MIB, Quota

MAX_QUOTAS = 10_000
QUOTA_EXHAUSTED = "the quota is exhausted"


def put(tx: Transaction, command: PutQuota) -> None:
    table = tx.state.quotas
    old = table.get(command.quota.name)
    if old is None and len(table) >= MAX_QUOTAS:
        raise InvalidError(f"a cluster has at most {MAX_QUOTAS:,} quotas")
    created = old.create_index if old else tx.index
    tx.put(table, replace(command.quota, create_index=created, modify_index=tx.index))


def delete(tx: Transaction, command: DeleteQuota) -> None:
    find(tx.state.quotas, command.name, "quota")
    if command.name in tx.state.indexes.quotas.namespaces:
        raise ConflictError(
            f'quota "{command.name}" is in use; detach it from its namespaces first'
        )
    tx.delete(tx.state.quotas, command.name)


def check_variable(state: State, old: Variable | None, new: Variable) -> None:
    """One that does not grow is always written, so a lowered limit stops no lock and no update."""
    quota, growth = quota_of(state, new.namespace), size_of(new) - size_of(old)
    if quota is None or not quota.variables_mb or (old and growth <= 0):
        return
    if quota.variables_mb < 0:
        raise InvalidError(f'quota "{quota.name}" forbids variables')
    if variable_bytes(state, quota.name) + growth > quota.variables_mb * MIB:
        raise InvalidError(
            f'quota "{quota.name}" limits variables to {quota.variables_mb} MiB,'
            f' and has no room for "{new.path}"'
        )


class PlanCheck:
    """Follows one plan's stops and placements. It is made before the first of them is written."""

    def __init__(self, state: State, quota: Quota, stopped: Iterable[str]) -> None:
        self._state, self._ledger = state, Ledger(state, quota)
        self._gone: set[str] = set()
        self._count_out(stopped)

    def refusal(self, new: Allocation, displaced: Iterable[str]) -> str | None:
        """Unless it refuses, the placement counts as made."""
        ledger = self._ledger
        leaving = self._count_out(displaced)
        charge = ledger.charge_of(new)
        if ledger.exceeded(charge):
            ledger.count_all(leaving, 1)
            self._gone.difference_update(each.id for each in leaving)
            return QUOTA_EXHAUSTED
        ledger.count(charge, 1)
        return None

    def _count_out(self, alloc_ids: Iterable[str]) -> list[Allocation]:
        found = map(self._state.allocs.get, dict.fromkeys(alloc_ids))
        leaving = [each for each in found if each and each.live and each.id not in self._gone]
        self._gone.update(each.id for each in leaving)
        self._ledger.count_all(leaving, -1)
        return leaving
