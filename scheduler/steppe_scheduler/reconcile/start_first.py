"""Replacements that start beside the allocations that they replace.

The old allocation holds its slot until the state machine hands it over; see
`steppe_fsm/handlers/handovers.py`.
"""

from steppe_fsm.handlers import handovers
from steppe_fsm.store.quotas import Ledger, quota_of
from steppe_model.spec.job import Group, MigratePolicy, StoredJob
from steppe_model.spec.overlap import why_no_overlap
from steppe_model.state.allocation import Allocation
from steppe_scheduler.reconcile.inputs import ReconcileInputs


class Overlaps:
    """One group's replacements that await their handover, and the rules for starting another."""

    def __init__(self, inputs: ReconcileInputs, group: Group) -> None:
        self._inputs, self._group = inputs, group
        self._allowed: dict[int, bool] = {}  # by revision
        # As the next: by the id of the allocation that they are to replace.
        self.waiting: dict[str, Allocation] = {}
        self._given_up: dict[str, Allocation] = {}  # the latest

    def add(self, replacement: Allocation) -> None:
        """They come oldest first."""
        known = self.waiting if replacement.live else self._given_up
        known[replacement.previous_id] = replacement

    def suits_move(self, old: Allocation) -> bool:
        policy = self._group.migrate
        return not (policy and policy.stop_first) and self._suits(old)

    def suits_update(self, old: Allocation) -> bool:
        policy = self._group.update
        return bool(policy and policy.start_first) and self._suits(old)

    def _suits(self, old: Allocation) -> bool:
        inputs = self._inputs
        return (
            inputs.state.level >= 2
            and not old.canary
            and handovers.is_in_service(old)
            and not handovers.is_forced_off(inputs.state, old)
            and self.allows(inputs.version)
            and self.allows(inputs.versions[old.job_revision])
        )

    def allows(self, version: StoredJob) -> bool:
        if version.revision not in self._allowed:
            group = version.job.group(self._group.name)
            self._allowed[version.revision] = bool(group and not why_no_overlap(version.job, group))
        return self._allowed[version.revision]

    def must_make_way(self, old: Allocation) -> bool:
        """Whether the quota has no room for a second copy, and others can serve while it moves.

        Waiting would end at the drain's deadline, with all of them stopped at once.
        """
        state, policy = self._inputs.state, self._group.migrate or MigratePolicy()
        quota = quota_of(state, old.namespace)
        if quota is None or self._group.count <= policy.max_parallel:
            return False
        ledger = Ledger(state, quota)
        return bool(ledger.exceeded(ledger.charge_of(old)))

    def last_failure(self, old: Allocation, version: StoredJob) -> Allocation | None:
        """The replacement that failed last. Another version, drain or rebalance starts afresh."""
        last = self._given_up.get(old.id)
        if last is None or not handovers.has_failed(last):
            return None
        node = self._inputs.state.nodes.get(old.node_id)
        since = node.drain.started_at if node and node.drain else 0
        is_same_try = last.job_revision == version.revision and last.create_time >= since
        return last if is_same_try and not old.move_to else None
