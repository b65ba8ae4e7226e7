"""What a blocked evaluation waits to place, and whether one node could take it."""

from collections.abc import Hashable
from enum import Enum, auto
from functools import cached_property

from steppe_fsm.store.fair_share import Amounts
from steppe_fsm.store.job_affinity import Subject
from steppe_fsm.store.state import State
from steppe_fsm.store.usage import would_hold
from steppe_model.base import Record
from steppe_model.state.allocation import Allocation
from steppe_model.state.evaluation import Evaluation
from steppe_model.state.node import GPU, Node
from steppe_model.state.placement import WaitingGroup
from steppe_scheduler.cluster.occupancy import Occupancy
from steppe_scheduler.cluster.preemption import evictable, priority_ceiling
from steppe_scheduler.feasibility.accessors import NODE_ID, Target, ValueSet
from steppe_scheduler.feasibility.columns import Columns, Mask
from steppe_scheduler.feasibility.devices import least_thousandths
from steppe_scheduler.feasibility.rules import Rule, passes
from steppe_scheduler.group_spec import GroupSpec
from steppe_scheduler.resources.amounts import CORES, CPU, DEVICES, MEMORY, Amount
from steppe_scheduler.topology.counts import is_finished
from steppe_scheduler.topology.job_affinity import open_nodes
from steppe_scheduler.topology.limit import limits_of

MAX_COUNTED = 20_000  # of a job's allocations; past it, the job's own limits are not checked


class Feasibility(Record, frozen=True, cache_hash=True):
    """Where a group may go, room apart. Groups that agree on it share the answers."""

    rules: tuple[Rule, ...]
    limits: tuple[ValueSet, ...]
    subject: Subject | None  # if it depends on where other jobs are

    def allows(self, node: Node) -> bool:
        """Other jobs apart, which only `mask` looks at."""
        within = all(each.accepts(each.target.of(node)) for each in self.limits)
        return within and all(passes(rule, node) for rule in self.rules)

    def mask(self, columns: Columns) -> Mask:
        mask = columns.passing(self.rules)
        for limit in self.limits:
            mask &= columns.within(limit)
        if self.subject:
            mask &= open_nodes(columns, self.subject)
        return mask


class Obstacle(Enum):
    OWN = auto()  # it says nothing about other groups
    SHAPE = auto()  # it stops every group of the same shape


class BlockedGroup:
    """In doubt it fits: a needless run is cheap, and a missed one waits for ever."""

    def __init__(
        self,
        state: State,
        spec: GroupSpec,
        limits: tuple[ValueSet, ...] = (),
        *,
        replacing: bool = False,
        in_place: bool = False,
    ) -> None:
        """`in_place` is for a node on which it would stop an allocation of its own."""
        self.spec, self.in_place = spec, in_place
        self.job = spec.job
        subject = state.indexes.job_affinity.subject(spec.job, spec.group)
        self.feasibility = Feasibility(spec.requirements.rules, limits, subject)
        self.ceiling = priority_ceiling(spec.job, spec.config)
        self.least: Amount = spec.demand.amount(0)  # that a node must have free
        if in_place:
            self.least = (0,) * len(self.least)
        self.limit = spec.group.max_run_duration
        # Those that need room at one time. A gang that replaces itself brings some room along.
        self.members = spec.group.count if spec.group.gang and not (replacing or in_place) else 1

    @property
    def has_equals(self) -> bool:
        """Whether nothing of the job's own, such as its allocations, decides where it may go."""
        own_volumes = any(each.per_alloc for each in self.spec.group.volumes)
        is_own = self.in_place or self.spec.topology or own_volumes
        return self.job.type == "batch" and not is_own

    @cached_property
    def kind(self) -> Hashable:
        """Of two groups of one kind, the second can be placed only if the first can."""
        job, spec = self.job, self.spec
        if not self.has_equals:
            return job.key, spec.group.name, spec.version.revision, self.in_place, self.feasibility
        resources = tuple(task.resources for task in spec.group.tasks)
        return job.namespace, self.fit, self.shape, resources, self.limit

    @cached_property
    def fit(self) -> Hashable:
        """All that decides whether the nodes could ever have the amounts that it needs."""
        topology = tuple(self.caps), tuple(self.spec.required_properties)
        return self.feasibility, self.least, self.members, topology, self.job.priority

    @property
    def may_reserve(self) -> bool:
        """A system group must know which nodes lack it, and its `limits` say that."""
        return not (self.in_place or (self.job.runs_on_every_node and not self.feasibility.limits))

    @property
    def size(self) -> Amounts:
        """What placing it would add to its namespace's usage."""
        least, members = self.least, self.members
        gpus = (each for each in self.spec.demand.devices if each.type == GPU and least[DEVICES])
        thousandths = sum(map(least_thousandths, gpus))
        return members * least[CPU], members * least[MEMORY], members * thousandths

    @cached_property
    def needs_hardware(self) -> bool:
        """Whether it matters which ports, cores or devices are free, and not only how many."""
        has_static_port = any(each.static for each in self.spec.demand.ports)
        return has_static_port or bool(self.least[CORES] or self.least[DEVICES])

    @cached_property
    def caps(self) -> list[tuple[Target, int]]:
        """At most so many of its members may share a value."""
        if self.members == 1:
            return []
        caps = [(each.target, each.most) for each in limits_of(self.spec)]
        return [(NODE_ID, 1), *caps] if self.spec.one_to_a_node else caps

    @cached_property
    def shape(self) -> Hashable:
        """All that decides which ports, cores and devices it can have on a node."""
        ports = tuple((each.static, each.host_network) for each in self.spec.demand.ports)
        resources = [task.resources for task in self.spec.group.tasks]
        hardware = tuple((each.cores, each.devices, each.numa) for each in resources)
        owner = (self.job.key, self.spec.group.name) if self.in_place else None
        return ports, hardware, self.job.priority, self.ceiling, owner

    def obstacle(self, occupancy: Occupancy, node: Node, reclaims: bool = False) -> Obstacle | None:
        """Why a feasible node cannot hold it, if it cannot."""
        state, job, spec = occupancy.state, self.job, self.spec
        own = []
        if self.in_place or self.ceiling or job.runs_on_every_node:
            own = [each for each in state.node_allocs(node.id) if each.job_key == job.key]
        peers = [each for each in own if each.group == spec.group.name]
        served = any(each.live or is_finished(each, spec.version) for each in peers)
        if job.runs_on_every_node and served and not self.in_place:
            return Obstacle.OWN
        leaving = evictable(state, job, node.id, reclaims)
        if self.in_place:
            leaving += peers
        held = occupancy.held(node.id)
        if kept := occupancy.kept_from(job, node.id):
            held = would_hold(held, (), kept)
        lacking = spec.demand.obstacle(node, held, leaving)
        if not lacking:
            return None
        # Others may evict its allocations, and guarantees give each namespace other victims.
        has_own_victims = state.indexes.guarantees and (reclaims or self.ceiling)
        is_own = own or has_own_victims or lacking.reason in ("cpu", "memory", "disk")
        return Obstacle.OWN if is_own else Obstacle.SHAPE


class BlockedEval:
    """It stands for the job's allocations and the settings as they were when it was made."""

    def __init__(self, state: State, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self.groups: list[BlockedGroup] = []
        self.counts_own = False  # whether it is out of date once the job's allocations change
        self.follows_datacenters = False
        self.must_run = False  # what it waits for has changed, whatever the room
        newest = state.jobs.get(evaluation.job_key)
        waiting = evaluation.blockage.groups if evaluation.blockage else ()
        for group in waiting:
            version = state.versions.get((*evaluation.job_key, group.job_revision))
            if version and newest:
                spec = GroupSpec(version, group.name, newest.job, state.scheduler_config)
                self._add(state, group, spec)
        subjects = (each.feasibility.subject for each in self.groups)
        self.counts_own |= any(each and each.names for each in subjects)
        self.must_run |= not self.groups

    def _add(self, state: State, group: WaitingGroup, spec: GroupSpec) -> None:
        counts_own = group.replacing or bool(spec.topology) or spec.job.runs_on_every_node
        self.counts_own |= counts_own
        if group.datacenters:
            self.follows_datacenters = True
            self.must_run |= spec.datacenters(state) != group.datacenters
        key = spec.job.key
        if group.starts_first or not counts_own:
            self.groups.append(BlockedGroup(state, spec))
            return
        if len(state.indexes.allocs_by_job.get(key, ())) > MAX_COUNTED:
            self.groups.append(BlockedGroup(state, spec, in_place=group.replacing))
            return
        lacking = (_unserved(state, spec, group),) if spec.job.runs_on_every_node else ()
        if group.replacing:  # the allocation that it replaces makes way within the limits too
            hosts = frozenset(each.node_id for each in state.job_allocs(key) if each.live)
            on_previous_node = BlockedGroup(state, spec, (ValueSet(NODE_ID, hosts),), in_place=True)
            self.groups += BlockedGroup(state, spec, lacking, replacing=True), on_previous_node
        else:
            values = [rule.open_values(state, spec, group) for rule in spec.topology]
            self.groups.append(BlockedGroup(state, spec, (*lacking, *filter(None, values))))


def _unserved(state: State, spec: GroupSpec, waiting: WaitingGroup) -> ValueSet:
    """The nodes that lack a system group; or its version, if that is to replace another."""

    def serves(each: Allocation) -> bool:
        is_outdated = waiting.replacing and each.job_revision != spec.version.revision
        return (each.live and not is_outdated) or is_finished(each, spec.version)

    peers = (each for each in state.job_allocs(spec.job.key) if each.group == waiting.name)
    return ValueSet(NODE_ID, frozenset(it.node_id for it in peers if serves(it)), wanted=False)
