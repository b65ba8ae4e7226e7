"""Placement requests in batches, and the order in which those are placed."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field

from steppe_model.spec.job import StoredJob
from steppe_model.state.placement import PlacementMetrics
from steppe_scheduler.admission.quotas import QuotaGate
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.feasibility.filtering import filter_nodes
from steppe_scheduler.group_spec import GroupSpec
from steppe_scheduler.placement.node_queries import ColumnQueries
from steppe_scheduler.placement.search import RefusedNodes
from steppe_scheduler.reconcile.result import GangAttempt, PlacementRequest
from steppe_scheduler.slicing import Steps, parts
from steppe_scheduler.topology.counts import AllocCounts, AllocRole


@dataclass
class Batch:
    """Requests that differ only in their history, and how far their placement has come."""

    spec: GroupSpec
    role: AllocRole
    replacing: bool  # each replaces a live allocation
    datacenters: tuple[str, ...]  # those among which a topology rule shares the job
    requests: deque[PlacementRequest] = field(default_factory=deque)
    refused: RefusedNodes = field(default_factory=RefusedNodes)
    unplaced: list[PlacementRequest] = field(default_factory=list)
    # Their named node is not to have one.
    passed_over: list[PlacementRequest] = field(default_factory=list)
    failure: PlacementMetrics | None = None
    gang: GangAttempt | None = None
    starts_first: bool = False  # each runs beside the allocation that it replaces
    is_optional: bool = False  # each is for a `move_to`, and none waits for room
    quota: QuotaGate | None = None  # set if the job has a quota
    tried: set[Hashable] = field(default_factory=set)  # the domains that a gang did not fit
    # Of a gang that waits: by node, the members that would fit.
    fitting: dict[str, int] = field(default_factory=dict)


def batches_of(
    requests: list[PlacementRequest],
    version: StoredJob,
    queries: ColumnQueries,
    overlay: PlanOverlay,
    alloc_counts: AllocCounts,
) -> Steps[list[Batch]]:
    """Replacements first, as they may free room; then the groups with the least choice.

    Last come those whose slots are in service without them.
    """
    found: dict[Hashable, Batch] = {}
    canary_slots = alloc_counts.canary_slots
    for part in parts(requests):
        for request in part:
            revision, canary = request.version.revision, request.kind == "canary"
            replacing = bool(request.replaces and request.previous and request.previous.live)
            replacing |= bool(request.gang and request.kind == "destructive")
            displaced = not canary and (request.group, request.index) in canary_slots
            is_optional = bool(request.node_id) and request.is_optional
            key = (
                revision,
                request.group,
                canary,
                displaced,
                replacing,
                request.starts_first,
                is_optional,
            )
            batch = found.get(key)
            if batch is None:
                role = AllocRole(request.group, canary, revision != version.revision, displaced)
                spec = queries.spec(request.version, request.group)
                batch = found[key] = Batch(spec, role, replacing, spec.datacenters(overlay.state))
                batch.gang = request.gang
                batch.starts_first, batch.is_optional = request.starts_first, is_optional
            batch.requests.append(request)
        yield len(part)

    def urgency(batch: Batch) -> tuple[int, ...]:
        choices = len(filter_nodes(overlay.columns, batch.spec.requirements).rows)
        grant = batch.spec.demand.grant
        is_extra = batch.starts_first or batch.is_optional
        size = -grant.memory_mb, -grant.cpu
        return is_extra, not batch.replacing, batch.role.canary, choices, *size

    return sorted(found.values(), key=urgency) if len(found) > 1 else list(found.values())
