"""Whether a node, as it is now, could take something that a blocked evaluation waits to place."""

from collections import Counter
from collections.abc import Callable

from steppe_fsm.state import State
from steppe_model.allocation import Allocation
from steppe_model.evaluation import Evaluation
from steppe_model.node import Node
from steppe_model.placement import Blockage, WaitingGroup
from steppe_scheduler.balance import Shares, datacenters_of
from steppe_scheduler.census import is_finished
from steppe_scheduler.filtering.rules import passes
from steppe_scheduler.fitting.preemption import evictable, priority_ceiling
from steppe_scheduler.needs import BALANCE, Limit, Needs

MAX_COUNTED = 20_000  # of a job's allocations; counting happens while an entry is applied


class Waiter:
    """In doubt it says yes: a needless evaluation is cheap, and a missed one waits for ever."""

    def __init__(self, state: State, evaluation: Evaluation) -> None:
        self._state = state
        self.evaluation = evaluation
        self.blockage = evaluation.blockage or Blockage()
        self.groups: list[tuple[WaitingGroup, Needs]] = []
        newest = state.jobs.get(evaluation.job_key)
        for group in self.blockage.groups:
            version = state.versions.get((*evaluation.job_key, group.job_revision))
            if version and newest:
                needs = Needs(version, group.name, newest.job, state.scheduler_config)
                self.groups.append((group, needs))
        self.limited = any(needs.limits for _, needs in self.groups)
        self.ceiling = 0  # the highest priority that it may evict
        self.update_ceiling()
        self._open: dict[tuple[Limit, int], Callable[[Node], bool]] = {}

    def update_ceiling(self) -> int:
        config = self._state.scheduler_config
        ceilings = (priority_ceiling(needs.job, config) for _, needs in self.groups)
        self.ceiling = max(ceilings, default=0)
        return self.ceiling

    def recount(self) -> None:
        """The job's own allocations have changed."""
        self._open.clear()

    def counts_apart(self, old: Node, new: Node) -> bool:
        """Whether some limit counts an allocation on `old` and one on `new` separately."""
        targets = {limit.target for _, needs in self.groups for limit in needs.limits}
        return any(target.of(old) != target.of(new) for target in targets)

    def has_other_datacenters(self) -> bool:
        return any(
            group.datacenters and datacenters_of(self._state, needs.job) != group.datacenters
            for group, needs in self.groups
        )

    def rules_out(self, computed_class: str) -> bool:
        return self.blockage.class_eligibility.get(computed_class) is False

    def could_use(self, node: Node) -> bool:
        if not self.groups:
            return True
        return any(self._could_use(group, needs, node) for group, needs in self.groups)

    def _could_use(self, group: WaitingGroup, needs: Needs, node: Node) -> bool:
        state, job = self._state, needs.job
        leaving = evictable(state, job, node.id) if self.ceiling else []
        if group.replacing:
            others = state.node_allocs(node.id)
            leaving += [
                each for each in others if (each.job_key, each.group) == (job.key, group.name)
            ]
        if not needs.demand.fits(node, state.node_usage(node.id), leaving):
            return False
        if not all(passes(rule, node) for rule in needs.requirements.rules):
            return False
        if group.replacing:
            return True
        if job.runs_on_every_node and self._served(needs, node):
            return False
        limits = [each for each in needs.limits if not (group.canary and each.operator == BALANCE)]
        return all(self._allows(limit, group, needs, node) for limit in limits)

    def _served(self, needs: Needs, node: Node) -> bool:
        return any(
            (each.job_key, each.group) == (needs.job.key, needs.group.name)
            and (each.live or is_finished(each, needs.version))
            for each in self._state.node_allocs(node.id)
        )

    def _allows(self, limit: Limit, group: WaitingGroup, needs: Needs, node: Node) -> bool:
        key = limit, group.job_revision
        if key not in self._open:
            self._open[key] = self._openings(limit, group, needs)
        return self._open[key](node)

    def _openings(self, limit: Limit, group: WaitingGroup, needs: Needs) -> Callable[[Node], bool]:
        nodes = self._state.nodes
        if len(self._state.indexes.allocs_by_job.get(needs.job.key, ())) > MAX_COUNTED:
            return lambda node: True
        own = self._state.job_allocs(needs.job.key)
        own = [each for each in own if limit.group in (None, each.group) and each.node_id in nodes]
        if limit.operator == BALANCE:
            counted = [
                each for each in own if _is_serving(each) or is_finished(each, needs.version)
            ]
            held = Counter(nodes[each.node_id].facts.datacenter for each in counted)
            slots = Shares.of(needs.counts, limit.group, group.datacenters).slots(held)
            return lambda node: slots.is_open(node.facts.datacenter)
        target = limit.target
        used = Counter(target.of(nodes[each.node_id]) for each in own if each.live)
        return lambda node: used[target.of(node)] < limit.most


def _is_serving(allocation: Allocation) -> bool:
    return allocation.live and not allocation.canary and allocation.client_status != "unknown"
