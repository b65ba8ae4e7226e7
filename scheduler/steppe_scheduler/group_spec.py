"""Everything that a group's description means for placement."""

from copy import copy
from functools import cached_property

from msgspec.structs import replace

from steppe_fsm.store.state import State
from steppe_model.levels import newest_use
from steppe_model.spec.job import Group, Job, Network, Port, StoredJob
from steppe_model.spec.job_affinity import JOB_OPERATORS, JobRule, preferred_rules
from steppe_model.spec.task import Constraint, DeviceRequest
from steppe_model.spec.topology import SAME_PROPERTY, TOPOLOGY_OPERATORS
from steppe_model.state.allocation import MASTER_PORT
from steppe_model.state.cluster import SchedulerConfig
from steppe_scheduler.feasibility import rules
from steppe_scheduler.feasibility.accessors import Target
from steppe_scheduler.feasibility.filtering import Requirements
from steppe_scheduler.feasibility.rules import Rule
from steppe_scheduler.resources.demand import Demand
from steppe_scheduler.topology.registry import constraint_rules, own_constraints

_MASTER = Port(MASTER_PORT)


def _device_requests(group: Group) -> list[DeviceRequest]:
    return [request for task in group.tasks for request in task.resources.devices]


def _level_rule(job: Job, group: Group) -> rules.KnowsLevel | None:
    use = newest_use(replace(job, groups=(group,)))
    return rules.KnowsLevel(use.level, use.name) if use.level > 1 else None


def _requirements(job: Job, group: Group) -> Requirements:
    found: list[Rule] = []
    for each in (*job.constraints, *own_constraints(group)):
        if each.operator == SAME_PROPERTY:
            found.append(rules.HasProperty(each.attribute, each.operator))
        elif each.operator in JOB_OPERATORS:
            if each.attribute:
                found.append(rules.HasProperty(each.attribute, each.operator))
        elif each.operator not in TOPOLOGY_OPERATORS:
            found.append(rules.Compares(each.attribute, each.operator, each.value))
        elif TOPOLOGY_OPERATORS[each.operator].by_attribute:
            found.append(rules.HasProperty(each.attribute, each.operator))
    found += map(rules.HasVolume, group.volumes)
    found += map(rules.HasDevices, _device_requests(group))
    ports = group.network.ports if group.network else ()
    if group.gang:  # any member may be the first
        ports = (*ports, _MASTER)
    networks = {port.host_network: port.label for port in reversed(ports)}
    found += [rules.HasNetwork(name, label) for name, label in networks.items()]
    drivers = frozenset(task.driver for task in group.tasks)
    for_new: list[Rule] = [rules.HasDrivers(drivers), rules.HasDiskSpace()]
    if level := _level_rule(job, group):
        # A system job's allocation cannot move to a newer node, so it stays at its old version.
        if job.runs_on_every_node:
            for_new.append(level)
        else:
            found.append(level)
    return Requirements(
        rules.InPool(job.node_pool),
        rules.InDatacenters(job.datacenters),
        tuple(found),
        tuple(for_new),
    )


class GroupSpec:
    def __init__(self, version: StoredJob, name: str, newest: Job, config: SchedulerConfig) -> None:
        group = version.job.group(name)
        assert group is not None
        self.version = version
        self.job = version.job
        self.group = group
        self._newest = newest
        self.config = config
        self.requirements = _requirements(self.job, group)
        self.topology = constraint_rules(self.job, group)

    @cached_property
    def counts(self) -> dict[str, int]:
        """While a rollout holds an older version in place, the counts are still the newest's."""
        return {each.name: each.count for each in self._newest.groups}

    @cached_property
    def demand(self) -> Demand:
        return Demand(self.group, self.config.memory_oversubscription)

    @cached_property
    def affinities(self) -> list[tuple[Rule, int]]:
        """Each with its weight. A node meets a device's if it has such devices."""
        group = self.group
        listed = [*self.job.affinities, *group.affinities]
        listed += [each for task in group.tasks for each in task.affinities]
        found: list[tuple[Rule, int]] = [
            (rules.Compares(each.attribute, each.operator, each.value), each.weight)
            for each in listed
            if each.operator not in (SAME_PROPERTY, *JOB_OPERATORS)
        ]
        for request in _device_requests(group):
            for each in request.affinities:
                extra = Constraint(each.attribute, each.operator, each.value)
                liked = replace(request, constraints=(*request.constraints, extra))
                found.append((rules.HasDevices(liked), each.weight))
        return found

    @cached_property
    def job_affinities(self) -> list[tuple[JobRule, int]]:
        """Those that depend on where another job is, each with its weight."""
        return preferred_rules(self.job, self.group)

    @cached_property
    def of_first_member(self) -> "GroupSpec":
        """A gang's first member also holds the port on which the others reach it."""
        network = self.group.network or Network()
        group = replace(self.group, network=replace(network, ports=(*network.ports, _MASTER)))
        first = copy(self)
        first.demand = Demand(group, self.config.memory_oversubscription)
        return first

    @cached_property
    def required_properties(self) -> list[Target]:
        """Those of which the nodes of a gang's members must have one value."""
        listed = *self.job.constraints, *self.group.constraints
        return [Target(each.attribute) for each in listed if each.operator == SAME_PROPERTY]

    @cached_property
    def preferred_properties(self) -> list[Target]:
        """Those of which they should have as few values as can be, the weightiest first."""
        listed = sorted((*self.job.affinities, *self.group.affinities), key=lambda it: -it.weight)
        return [Target(each.attribute) for each in listed if each.operator == SAME_PROPERTY]

    @property
    def one_to_a_node(self) -> bool:
        static = any(port.static for port in self.demand.ports)
        distinct = any(rule.one_to_a_node for rule in self.topology)
        return static or distinct or self.job.runs_on_every_node

    def datacenters(self, state: State) -> tuple[str, ...]:
        """Those among which a topology rule shares the job, if one does."""
        for rule in self.topology:
            if names := rule.datacenters(state, self.job):
                return names
        return ()
