"""The replicated state, and the view of it that readers get."""

from functools import cached_property
from operator import attrgetter
from typing import Annotated, Any

from steppe_fsm.store.fair_share import RecentUsage
from steppe_fsm.store.indexes import Indexes, VersionKey, version_key
from steppe_fsm.store.results import ResultIndexes, StoredResult, StoredUpload
from steppe_fsm.store.table import Table
from steppe_fsm.store.usage import Usage
from steppe_model.base import ALL_POOLS, DEFAULT_NAMESPACE, DEFAULT_POOL, JobKey, Record, Timestamp
from steppe_model.levels import Since
from steppe_model.spec.job import JobResult, JobSummary, StoredJob
from steppe_model.state.acl import AclPolicy, AclRole, AclToken
from steppe_model.state.allocation import Allocation
from steppe_model.state.certificates import Revocation
from steppe_model.state.cluster import Namespace, NodePool, SchedulerConfig, Variable
from steppe_model.state.deployment import Deployment
from steppe_model.state.evaluation import Evaluation
from steppe_model.state.node import Node
from steppe_model.state.quota import Quota
from steppe_model.state.rebalance import Rebalance

SCHEDULER_KEY = "scheduler"
CLUSTER_KEY = "cluster"
BOOTSTRAP_KEY = "acl-bootstrap"
_BY_AGE = attrgetter("create_index", "id")


class Restore(Record, frozen=True):
    """A restore that has yet to catch up with what has happened since its snapshot."""

    index: int  # at which the snapshot replaced the state
    snapshot_index: int
    snapshot_time: Timestamp  # of its last change
    listening: bool = True  # to the nodes' offers


class Cluster(Record, frozen=True):
    """Stored from level 2 on."""

    level: int = 1
    id: str = ""
    adopted: tuple[str, ...] = ()  # former clusters, whose nodes may join
    restore: Restore | None = None


_LEVEL_1 = Cluster()


class NodeSecret(Record, frozen=True):
    """Kept apart from the node, so that no answer or event can carry it."""

    node_id: str
    digest: bytes
    instance: Annotated[str, Since(2)] = ""  # of the agent that holds the id
    caught_up: Annotated[int, Since(2)] = 0  # the last restore that learnt what the node has
    certificates: Annotated[tuple[str, ...], Since(2)] = ()  # serial numbers, the latest first
    # False for a node from before certificates were recorded, which may share one with others.
    exclusive: Annotated[bool, Since(2)] = False
    takeover_index: Annotated[int, Since(2)] = 0  # when `instance` replaced another


class BuiltInKey(Record, frozen=True):
    """Seals variables where the servers have no key file. It is never deleted."""

    id: str
    key: bytes


class StoredToken(Record, frozen=True):
    token: AclToken
    digest: bytes


class CollectedJob(Record, frozen=True):
    """How a batch job ended, for those that come to depend on it."""

    namespace: str
    id: str
    result: JobResult


class Mark(Record, frozen=True):
    """The index at which something that happens once was done."""

    name: str
    index: int


class ServiceMark(Record, frozen=True):
    """When a service's instances, which allocations hold, last changed."""

    namespace: str
    name: str
    modify_index: int


class Receipt(Record, frozen=True):
    """The result of a write, kept so that a retry gets it again."""

    request_id: str
    result: bytes


class State:
    def __init__(self) -> None:
        self.index = 1
        indexes = self.indexes = Indexes()
        self.result_indexes = ResultIndexes()
        by_id, by_name = attrgetter("id"), attrgetter("name")
        self.clusters: Table[str, Cluster] = Table("clusters", Cluster, lambda _: CLUSTER_KEY)
        self.namespaces: Table[str, Namespace] = Table(
            "namespaces", Namespace, by_name, indexes.namespace
        )
        self.quotas: Table[str, Quota] = Table("quotas", Quota, by_name)
        self.pools: Table[str, NodePool] = Table("pools", NodePool, by_name)
        self.settings: Table[str, SchedulerConfig] = Table(
            "settings", SchedulerConfig, lambda _: SCHEDULER_KEY
        )
        self.nodes: Table[str, Node] = Table("nodes", Node, by_id, indexes.node)
        self.secrets: Table[str, NodeSecret] = Table(
            "secrets", NodeSecret, attrgetter("node_id"), self._index_secret
        )
        self.versions: Table[VersionKey, StoredJob] = Table(
            "versions", StoredJob, lambda row: (*row.key, row.revision), self._index_version
        )
        self.jobs: Table[JobKey, StoredJob] = Table(
            "jobs", StoredJob, attrgetter("key"), indexes.job
        )
        self.summaries: Table[JobKey, JobSummary] = Table(
            "summaries", JobSummary, attrgetter("namespace", "job_id")
        )
        self.evals: Table[str, Evaluation] = Table("evals", Evaluation, by_id, indexes.evaluation)
        self.allocs: Table[str, Allocation] = Table("allocs", Allocation, by_id, indexes.allocation)
        self.deployments: Table[str, Deployment] = Table(
            "deployments", Deployment, by_id, indexes.deployment
        )
        self.variables: Table[tuple[str, str], Variable] = Table(
            "variables", Variable, attrgetter("namespace", "path"), indexes.quotas.variable
        )
        self.services: Table[tuple[str, str], ServiceMark] = Table(
            "services", ServiceMark, attrgetter("namespace", "name")
        )
        self.tokens: Table[str, StoredToken] = Table(
            "tokens", StoredToken, attrgetter("token.id"), self._index_token
        )
        self.policies: Table[str, AclPolicy] = Table("policies", AclPolicy, by_name)
        self.roles: Table[str, AclRole] = Table("roles", AclRole, by_id)
        self.revocations: Table[str, Revocation] = Table(
            "revocations", Revocation, attrgetter("serial")
        )
        self.keys: Table[str, BuiltInKey] = Table("keys", BuiltInKey, by_id)
        self.collected_jobs: Table[JobKey, CollectedJob] = Table(
            "collected_jobs", CollectedJob, attrgetter("namespace", "id")
        )
        self.results: Table[str, StoredResult] = Table(
            "results", StoredResult, by_id, self.result_indexes.result
        )
        self.uploads: Table[tuple[str, str], StoredUpload] = Table(
            "uploads", StoredUpload, attrgetter("namespace", "digest"), self.result_indexes.upload
        )
        self.recent_usage: Table[str, RecentUsage] = Table(
            "recent_usage", RecentUsage, attrgetter("namespace")
        )
        self.rebalances: Table[str, Rebalance] = Table("rebalances", Rebalance, by_id)
        self.marks: Table[str, Mark] = Table("marks", Mark, by_name)
        self.receipts: Table[str, Receipt] = Table("receipts", Receipt, attrgetter("request_id"))

        self.settings[SCHEDULER_KEY] = SchedulerConfig(create_index=1, modify_index=1)
        self.namespaces[DEFAULT_NAMESPACE] = Namespace(
            DEFAULT_NAMESPACE, "Default shared namespace", create_index=1, modify_index=1
        )
        for name, description in ((ALL_POOLS, "Every node"), (DEFAULT_POOL, "Default node pool")):
            self.pools[name] = NodePool(name, description, create_index=1, modify_index=1)

    def _index_version(self, old: StoredJob | None, new: StoredJob | None) -> None:
        self.indexes.version(old, new)
        self.result_indexes.version(old, new)

    def _index_token(self, old: StoredToken | None, new: StoredToken | None) -> None:
        if old:
            self.indexes.tokens_by_digest.pop(old.digest, None)
        if new:
            self.indexes.tokens_by_digest[new.digest] = new.token.id

    def _index_secret(self, old: NodeSecret | None, new: NodeSecret | None) -> None:
        for row, is_member in ((old, False), (new, True)):
            if row:
                for serial in row.certificates:
                    self.indexes.nodes_by_certificate.mark(serial, row.node_id, is_member)

    @cached_property
    def tables(self) -> dict[str, Table[Any, Any]]:
        return {table.name: table for table in vars(self).values() if isinstance(table, Table)}

    @property
    def cluster(self) -> Cluster:
        return self.clusters.get(CLUSTER_KEY, _LEVEL_1)

    @property
    def level(self) -> int:
        """Every replica must apply an entry alike, so a changed rule asks for this."""
        return self.clusters.get(CLUSTER_KEY, _LEVEL_1).level

    @property
    def scheduler_config(self) -> SchedulerConfig:
        return self.settings[SCHEDULER_KEY]

    def version_of(self, allocation: Allocation) -> StoredJob:
        """The job version that an allocation runs. It is kept as long as the allocation is."""
        return self.versions[version_key(allocation)]

    def history(self, key: JobKey) -> list[StoredJob]:
        """A job's kept versions, newest first, without those of a purged job of its id."""
        current = self.jobs.get(key)
        if current is None:
            return []
        revisions = sorted(self.indexes.revisions.members(key), reverse=True)
        older = [each for each in revisions if current.create_index <= each < current.revision]
        return [current, *(self.versions[*key, revision] for revision in older)]

    def job_allocs(self, key: JobKey) -> list[Allocation]:
        """Oldest first. Those of a purged job of its id have a job_revision below create_index."""
        return list(self.indexes.allocs_by_job.get(key, {}).values())

    def node_allocs(self, node_id: str) -> list[Allocation]:
        """In no fixed order."""
        return [self.allocs[each] for each in self.indexes.allocs_by_node.get(node_id, ())]

    def node_usage(self, node_id: str) -> Usage:
        """What the node's live allocations hold. Copy it before changing it."""
        return self.indexes.usage.get(node_id) or Usage()

    def open_evals(self, key: JobKey) -> list[Evaluation]:
        """A job's pending and blocked evaluations, oldest first."""
        ids = self.indexes.open_evals.get(key)
        return sorted([self.evals[each] for each in ids], key=_BY_AGE) if ids else []

    def job_deployments(self, key: JobKey) -> list[Deployment]:
        """Oldest first."""
        found = [self.deployments[each] for each in self.indexes.deployments_by_job.get(key, ())]
        return sorted(found, key=_BY_AGE)

    def latest_deployment(self, key: JobKey) -> Deployment | None:
        found = self.job_deployments(key)
        return found[-1] if found else None
