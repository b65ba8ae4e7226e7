"""What quotas count beyond `Indexes.held`. It is derived from the tables, as those are."""

from dataclasses import dataclass, field

from steppe_fsm.store.table import MultiMap
from steppe_fsm.store.totals import Totals
from steppe_fsm.store.usage import count
from steppe_model.base import DEFAULT_POOL
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation
from steppe_model.state.cluster import Namespace, Variable


def size_of(variable: Variable | None) -> int:
    """The bytes that its items take as they are stored."""
    if variable is None:
        return 0
    clear = sum(len(key.encode()) + len(value.encode()) for key, value in variable.items.items())
    return clear + len(variable.sealed)


@dataclass
class QuotaIndexes:
    namespaces: MultiMap[str, str] = field(default_factory=MultiMap)  # by quota
    variable_bytes: dict[str, int] = field(default_factory=dict)  # by namespace
    # These two leave out the default pool, so that a cluster with no other pays nothing for them.
    pools: dict[tuple[str, str, int], str] = field(default_factory=dict)  # of the job versions
    held_in_pools: dict[str, dict[str, Totals]] = field(default_factory=dict)  # by namespace

    def pool_of(self, allocation: Allocation) -> str:
        """That of its job, as a node may be purged or change its own."""
        key = allocation.namespace, allocation.job_id, allocation.job_revision
        return self.pools.get(key, DEFAULT_POOL)

    def namespace(self, old: Namespace | None, new: Namespace | None) -> None:
        for row, is_member in ((old, False), (new, True)):
            if row and row.quota:
                self.namespaces.mark(row.quota, row.name, is_member)

    def variable(self, old: Variable | None, new: Variable | None) -> None:
        row = new or old
        assert row is not None
        count(self.variable_bytes, row.namespace, size_of(new) - size_of(old))

    def version(self, old: StoredJob | None, new: StoredJob | None) -> None:
        if old:
            self.pools.pop((*old.key, old.revision), None)
        if new and new.job.node_pool != DEFAULT_POOL:
            self.pools[*new.key, new.revision] = new.job.node_pool

    def allocation(self, old: Allocation | None, new: Allocation | None) -> None:
        if old and new and (old.live, old.job_revision) == (new.live, new.job_revision):
            return
        for row, step in ((old, -1), (new, 1)):
            if row and row.live and (pool := self.pool_of(row)) != DEFAULT_POOL:
                held = self.held_in_pools.setdefault(row.namespace, {})
                held.setdefault(pool, Totals()).add(row.grant, step)
                if not held[pool].members:
                    del held[pool]
                if not held:
                    del self.held_in_pools[row.namespace]
