"""Placement's answers to the reconciler."""

from steppe_model.spec.job import Job, StoredJob
from steppe_model.state.allocation import Allocation
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.feasibility.filtering import filter_nodes
from steppe_scheduler.feasibility.rules import KnowsLevel, passes
from steppe_scheduler.group_spec import GroupSpec
from steppe_scheduler.reconcile.result import Surplus
from steppe_scheduler.slicing import Steps, select
from steppe_scheduler.topology.job_affinity import binding_rules, may_stay
from steppe_scheduler.topology.limit import denied_nodes, limits_of
from steppe_scheduler.topology.registry import constraint_rules, surplus
from steppe_scheduler.topology.rule import Running, TopologyRule


class ColumnQueries:
    """Serves one evaluation."""

    def __init__(self, overlay: PlanOverlay, newest: Job) -> None:
        self._overlay = overlay
        self._newest = newest
        self._spec: dict[tuple[int, str], GroupSpec] = {}
        self._denied: dict[int, dict[str, dict[str, TopologyRule]]] = {}
        self._matching: dict[tuple[int, str], list[bool]] = {}

    def begin_slice(self) -> None:
        self._matching.clear()  # rows may have moved

    def spec(self, version: StoredJob, group: str) -> GroupSpec:
        key = version.revision, group
        if key not in self._spec:
            config = self._overlay.state.scheduler_config
            self._spec[key] = GroupSpec(version, group, self._newest, config)
        return self._spec[key]

    def denied(self, version: StoredJob, group: str) -> dict[str, TopologyRule]:
        """The nodes that topology rules keep a system job's group off, by id."""
        job, spec = version.job, self.spec(version, group)
        if not (job.runs_on_every_node and (limits_of(spec) or binding_rules(self._overlay, spec))):
            return {}
        if version.revision not in self._denied:
            groups = {each.name: self.spec(version, each.name) for each in job.groups if each.count}
            self._denied[version.revision] = denied_nodes(self._overlay, version, groups)
        return self._denied[version.revision].get(group, {})

    def matches(self, version: StoredJob, group: str, node_id: str) -> bool:
        key, columns = (version.revision, group), self._overlay.columns
        if key not in self._matching:
            spec = self.spec(version, group)
            mask = columns.passing(spec.requirements.lasting) & may_stay(self._overlay, spec)
            denied = self.denied(version, group).keys() & columns.row_of.keys()
            mask[[columns.row_of[each] for each in denied]] = False
            self._matching[key] = mask.tolist()
        row = columns.row_of.get(node_id)
        return row is not None and self._matching[key][row]

    def understands(self, version: StoredJob, group: str, node_id: str) -> bool:
        node = self._overlay.state.nodes.get(node_id)
        rules = self.spec(version, group).requirements.rules
        return node is not None and all(
            passes(each, node) for each in rules if isinstance(each, KnowsLevel)
        )

    def candidates(self, version: StoredJob, group: str) -> list[str]:
        columns = self._overlay.columns
        rows = filter_nodes(columns, self.spec(version, group).requirements).rows
        denied = self.denied(version, group)
        node_ids = [columns.nodes[row].id for row in rows.tolist()]
        return [each for each in node_ids if each not in denied]

    def is_scattered(self, version: StoredJob, members: list[Allocation]) -> bool:
        nodes = list(filter(None, (self._overlay.state.nodes.get(it.node_id) for it in members)))
        shared = self.spec(version, members[0].group).required_properties
        return any(len(set(map(target.of, nodes))) > 1 for target in shared)

    def has_limits(self, version: StoredJob) -> bool:
        return any(constraint_rules(version.job, group) for group in version.job.groups)

    def surplus(self, version: StoredJob, staying: dict[str, list[Allocation]]) -> Steps[Surplus]:
        if not any(staying.values()):
            return {}
        nodes = dict(self._overlay.state.nodes)
        specs = {group.name: self.spec(version, group.name) for group in version.job.groups}
        placed = {}
        for name in specs:
            placed[name] = yield from select(staying[name], lambda each: each.node_id in nodes)
        return (yield from surplus(Running(self._overlay, version, specs, placed, nodes)))
