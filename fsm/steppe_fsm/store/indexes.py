"""Look-ups derived from the tables. They are never stored; a restore rebuilds them."""

from bisect import bisect_left, insort
from dataclasses import dataclass, field

from msgspec import Struct

from steppe_fsm.store.gpu_mix import GpuMix
from steppe_fsm.store.job_affinity import JobAffinityIndexes
from steppe_fsm.store.quota_indexes import QuotaIndexes
from steppe_fsm.store.scaling_policies import ScalingIndexes
from steppe_fsm.store.table import MultiMap
from steppe_fsm.store.totals import Totals
from steppe_fsm.store.usage import Usage, count
from steppe_model.base import JobKey
from steppe_model.spec.job import JobStatus, StoredJob
from steppe_model.state.allocation import Allocation, ClientStatus, RestartStage
from steppe_model.state.cluster import Guarantee, Namespace
from steppe_model.state.deployment import Deployment
from steppe_model.state.evaluation import Evaluation
from steppe_model.state.node import Node

VersionKey = tuple[str, str, int]  # namespace, job id, revision
ServiceKey = tuple[str, str]  # namespace, service name
RestartKey = tuple[JobKey, str, RestartStage]  # with the group's name


class AllocKind(Struct, frozen=True, gc=False):
    """What a job's allocations are counted by."""

    group: str
    status: ClientStatus
    live: bool
    revision: int
    stopped: bool  # it is complete because it was told to stop


def version_key(allocation: Allocation) -> VersionKey:
    return allocation.namespace, allocation.job_id, allocation.job_revision


def is_serving(allocation: Allocation) -> bool:
    """Whether it counts towards what a drain must leave in service."""
    if allocation.client_status != "running" or allocation.desired_status != "run":
        return False
    if allocation.migrate or allocation.canary or allocation.awaits_handover:
        return False
    if allocation.restart_stage == "restarting" or (
        allocation.restart_stage == "waiting" and allocation.has_restart_turn
    ):
        return False
    if allocation.healthy is None:  # only a rollout's member or a replacement must prove its health
        return not (allocation.deployment_id or allocation.previous_id)
    return allocation.healthy


def holds_up_gang(allocation: Allocation) -> bool:
    """Whether it is a member without which its gang must not start."""
    if not allocation.gang_id or allocation.succeeded:
        return False
    return not (allocation.gang_ready and allocation.live) or allocation.client_status == "unknown"


@dataclass
class Indexes:
    # Oldest first, as in the table, so a restored replica has the same order.
    allocs_by_job: dict[JobKey, dict[str, Allocation]] = field(default_factory=dict)
    allocs_by_node: MultiMap[str, str] = field(default_factory=MultiMap)
    allocs_by_service: MultiMap[ServiceKey, str] = field(default_factory=MultiMap)
    allocs_by_gang: MultiMap[str, str] = field(default_factory=MultiMap)
    unready_by_gang: MultiMap[str, str] = field(default_factory=MultiMap)
    template_restarts: MultiMap[RestartKey, str] = field(default_factory=MultiMap)
    usage: dict[str, Usage] = field(default_factory=dict)  # of live allocations, by node
    held: dict[str, Totals] = field(default_factory=dict)  # by live allocations, by namespace
    guarantees: dict[str, Guarantee] = field(default_factory=dict)  # that name something
    capacity: Totals = field(default_factory=Totals)  # of the nodes that are ready
    quotas: QuotaIndexes = field(default_factory=QuotaIndexes)
    gpu_mix: GpuMix = field(default_factory=GpuMix)  # of live allocations
    alloc_counts: dict[JobKey, dict[AllocKind, int]] = field(default_factory=dict)
    serving: dict[tuple[JobKey, str], int] = field(default_factory=dict)  # by group
    evals_by_job: MultiMap[JobKey, str] = field(default_factory=MultiMap)
    open_evals: MultiMap[JobKey, str] = field(default_factory=MultiMap)  # pending or blocked
    deployments_by_job: MultiMap[JobKey, str] = field(default_factory=MultiMap)
    revisions: MultiMap[JobKey, int] = field(default_factory=MultiMap)
    children: MultiMap[JobKey, JobKey] = field(default_factory=MultiMap)
    child_counts: dict[tuple[JobKey, JobStatus], int] = field(default_factory=dict)  # by parent
    dependents: MultiMap[JobKey, JobKey] = field(default_factory=MultiMap)  # that wait for a job
    # By parent, oldest first, each with its create_index.
    waiting_children: dict[JobKey, list[tuple[int, JobKey]]] = field(default_factory=dict)
    system_jobs: dict[JobKey, None] = field(default_factory=dict)  # sysbatch too
    scaling: ScalingIndexes = field(default_factory=ScalingIndexes)
    tokens_by_digest: dict[bytes, str] = field(default_factory=dict)
    nodes_by_certificate: MultiMap[str, str] = field(default_factory=MultiMap)
    draining: dict[str, None] = field(default_factory=dict)
    datacenters: dict[tuple[str, str], int] = field(default_factory=dict)  # pool, name: nodes
    job_affinity: JobAffinityIndexes = field(init=False)

    def __post_init__(self) -> None:
        self.job_affinity = JobAffinityIndexes(self.allocs_by_job)

    def allocation(self, old: Allocation | None, new: Allocation | None) -> None:
        row = new or old
        assert row is not None
        key = row.namespace, row.job_id
        own = self.allocs_by_job.setdefault(key, {})
        counts = self.alloc_counts.setdefault(key, {})
        if old is None or new is None:
            self.allocs_by_node.mark(row.node_id, row.id, new is not None)
        if row.gang_id:
            self.allocs_by_gang.mark(row.gang_id, row.id, new is not None)
            self.unready_by_gang.mark(row.gang_id, row.id, new is not None and holds_up_gang(new))
        if old and old.template_restart:
            self.template_restarts.mark((key, old.group, old.restart_stage), row.id, False)
        if new and new.template_restart:
            self.template_restarts.mark((key, new.group, new.restart_stage), row.id, True)
        was_live = self._count(counts, old, -1) if old else False
        is_live = self._count(counts, new, 1) if new else False
        if new:
            own[row.id] = new
        else:
            del own[row.id]
            if not own:
                del self.allocs_by_job[key], self.alloc_counts[key]
        if is_live != was_live:
            self._usage(row, 1 if is_live else -1)
        if self.quotas.pools:
            self.quotas.allocation(old, new)
        if self.job_affinity.named:
            self.job_affinity.allocation(old, new)
        if (old and old.services) or (new and new.services):
            before, after = _service_keys(old), _service_keys(new)
            for service in before ^ after:
                self.allocs_by_service.mark(service, row.id, service in after)

    def _count(self, counts: dict[AllocKind, int], allocation: Allocation, step: int) -> bool:
        """Returns whether it is live."""
        status, live = allocation.client_status, allocation.live
        stopped = (
            status == "complete" and allocation.desired_status != "run" and not allocation.succeeded
        )
        if status == "running" and is_serving(allocation):
            count(self.serving, (allocation.job_key, allocation.group), step)
        elif stopped and allocation.desired_status == "evict":
            status = "lost"  # its work was cut short, so it must not count as a success
        kind = AllocKind(allocation.group, status, live, allocation.job_revision, stopped)
        count(counts, kind, step)
        return live

    def revisions_in_use(self, key: JobKey) -> set[int]:
        return {kind.revision for kind in self.alloc_counts.get(key, ())}

    def _usage(self, allocation: Allocation, step: int) -> None:
        usage = self.usage.get(allocation.node_id)
        if usage is None:
            usage = self.usage[allocation.node_id] = Usage()
        usage.add(allocation.grant, step)
        self.gpu_mix.add(allocation.grant, step)
        if step < 0 and usage == Usage():
            del self.usage[allocation.node_id]
        held = self.held.get(allocation.namespace)
        if held is None:
            held = self.held[allocation.namespace] = Totals()
        held.add(allocation.grant, step)
        if not held.members:
            del self.held[allocation.namespace]

    def evaluation(self, old: Evaluation | None, new: Evaluation | None) -> None:
        row = new or old
        assert row is not None
        self.evals_by_job.mark(row.job_key, row.id, new is not None)
        self.open_evals.mark(row.job_key, row.id, new is not None and not new.ended)

    def deployment(self, old: Deployment | None, new: Deployment | None) -> None:
        row = new or old
        assert row is not None
        self.deployments_by_job.mark(row.job_key, row.id, new is not None)

    def version(self, old: StoredJob | None, new: StoredJob | None) -> None:
        row = new or old
        assert row is not None
        self.revisions.mark(row.key, row.revision, new is not None)
        self.quotas.version(old, new)
        self.job_affinity.version(old, new)

    def job(self, old: StoredJob | None, new: StoredJob | None) -> None:
        row = new or old
        assert row is not None
        for each, step in ((old, -1), (new, 1)):
            if each and (parent := _parent_key(each)):
                self.children.mark(parent, row.key, step > 0)
                count(self.child_counts, (parent, each.status), step)
            if each and each.is_held:
                self._waiting(each, step > 0)
        self.scaling.job(old, new)
        if new and new.job.runs_on_every_node and not (new.stop or new.job.launches_children):
            self.system_jobs[row.key] = None
        else:
            self.system_jobs.pop(row.key, None)

    def _waiting(self, stored: StoredJob, is_waiting: bool) -> None:
        if stored.gate == "waiting":
            for each in stored.job.depends_on:
                self.dependents.mark((stored.job.namespace, each.name), stored.key, is_waiting)
        if parent := _parent_key(stored):
            line = self.waiting_children.setdefault(parent, [])
            entry = stored.create_index, stored.key
            if is_waiting:
                insort(line, entry)
            else:
                del line[bisect_left(line, entry)]
            if not line:
                del self.waiting_children[parent]

    def namespace(self, old: Namespace | None, new: Namespace | None) -> None:
        self.quotas.namespace(old, new)
        if old:
            self.guarantees.pop(old.name, None)
        if new and new.guarantee and new.guarantee != Guarantee():
            self.guarantees[new.name] = new.guarantee

    def node(self, old: Node | None, new: Node | None) -> None:
        for each, step in ((old, -1), (new, 1)):
            if each and each.status == "ready":
                self.capacity.add_node(each.facts, step)
        if old:
            self.draining.pop(old.id, None)
            count(self.datacenters, (old.facts.pool, old.facts.datacenter), -1)
        if new:
            count(self.datacenters, (new.facts.pool, new.facts.datacenter), 1)
            if new.drain:
                self.draining[new.id] = None


def _parent_key(stored: StoredJob | None) -> JobKey | None:
    return (stored.job.namespace, stored.parent_id) if stored and stored.parent_id else None


def _service_keys(allocation: Allocation | None) -> set[ServiceKey]:
    if allocation is None:
        return set()
    return {(allocation.namespace, service.name) for service in allocation.services}
