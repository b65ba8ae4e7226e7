"""Changes, told as events."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterator
from functools import partial

from msgspec.structs import replace

from steppe_fsm.handlers.plans import PORT_COLLISIONS
from steppe_fsm.handlers.roles import with_role_names
from steppe_fsm.store.state import State, StoredToken
from steppe_fsm.store.table import Change
from steppe_model.api import events
from steppe_model.api.events import Event
from steppe_model.errors import InvalidError, suggestion
from steppe_model.state.acl import AclPolicy, AclRole
from steppe_model.state.allocation import Allocation
from steppe_model.state.deployment import Deployment
from steppe_model.state.node import Node
from steppe_server.access.policy_text import DENY
from steppe_server.access.rights import Rights
from steppe_server.operations.registry import Context, feed
from steppe_server.operations.services import instance_of

TOPICS = (
    "*",
    "Job",
    "Evaluation",
    "Allocation",
    "Deployment",
    "Node",
    "NodePool",
    "Service",
    *events.ACL_TOPICS,
)
MAX_TOPICS = 256
KEEPALIVE_S = 10.0


@feed(events.FOLLOW)
async def follow(
    context: Context, request: events.EventsRequest
) -> AsyncGenerator[events.EventBatch, None]:
    wanted = _topics(request)
    store, log, clock = context.store, context.events, asyncio.get_running_loop().time
    await store.consensus.read_barrier()
    position, index = log.seek(request.index or store.state.index + 1)
    yield events.EventBatch(index)
    quiet_until = clock() + KEEPALIVE_S

    def selected(changes: list[Change]) -> tuple[Event, ...]:
        visible = context.visible(request.namespace)
        rights = context.identity.rights
        found = []
        for event in events_of(store.state, changes):
            is_allowed = visible(event.namespace) if event.namespace else _may_see(rights, event)
            if is_allowed and _matches(wanted, event):
                found.append(event)
        return tuple(found)

    while True:
        entries = log.since(position)
        position += len(entries)
        for index, changes in entries:
            found = await context.pacer.run(partial(selected, changes))
            if found and index >= request.index:
                yield events.EventBatch(index, found)
                quiet_until = clock() + KEEPALIVE_S
        if clock() >= quiet_until:
            yield events.EventBatch(index)
            quiet_until = clock() + KEEPALIVE_S
        elif not entries:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(quiet_until):
                    await log.grown.wait()


def _matches(wanted: list[tuple[str, str]], event: Event) -> bool:
    keys = ("*", event.key, *event.filter_keys)
    return any(topic in ("*", event.topic) and key in keys for topic, key in wanted)


def _may_see(rights: Rights, event: Event) -> bool:
    """For an event of no namespace."""
    if event.topic in events.ACL_TOPICS:
        return rights.is_management
    if event.node_pool and DENY in rights.capabilities("node_pool", event.key):
        return False
    return rights.allows("node", "", "read")


def _topics(request: events.EventsRequest) -> list[tuple[str, str]]:
    if len(request.topics) > MAX_TOPICS:
        raise InvalidError(f"a stream follows at most {MAX_TOPICS} topics")
    wanted = []
    for each in request.topics or ("*",):
        topic, _, key = each.partition(":")
        if topic not in TOPICS:
            raise InvalidError(f'"{topic}" is not a topic of events{suggestion(topic, TOPICS)}')
        wanted.append((topic, key or "*"))
    return wanted


def events_of(state: State, changes: list[Change]) -> Iterator[Event]:
    """One event for each row, however often the entry wrote it."""
    rows: dict[tuple[str, object], Change] = {}
    for change in changes:
        if change.table == PORT_COLLISIONS:
            clash = change.new
            keys = clash.job_id, clash.alloc_id
            yield Event(
                "Node", "PortCollision", clash.node_id, change.key, keys, port_collision=clash
            )
        else:
            first = rows.get((change.table, change.key), change)
            rows[change.table, change.key] = change._replace(old=first.old)
    for table, key, old, new in rows.values():
        if table == "jobs" and (new or old):
            if not (old and new) or old.revision != new.revision or old.job != new.job:
                kind = "JobRegistered" if new and not new.stop else "JobDeregistered"
                yield Event("Job", kind, key[1], key[0], job=replace(new or old, source=None))
        elif table == "evals" and new:
            keys = new.job_id, new.deployment_id
            yield Event("Evaluation", "EvaluationUpdated", key, new.namespace, keys, evaluation=new)
        elif table == "allocs" and new:
            yield from _allocation_events(state, old, new)
        elif table == "deployments" and new:
            kind = _deployment_event(old, new)
            yield Event("Deployment", kind, key, new.namespace, (new.job_id,), deployment=new)
        elif table == "nodes" and (new or old):
            yield Event("Node", _node_event(old, new), key, node=new or old)
        elif table == "pools":
            kind = "NodePoolUpserted" if new else "NodePoolDeleted"
            yield Event("NodePool", kind, key, node_pool=new or old)
        elif table in ("tokens", "policies", "roles") and (new or old):
            yield _acl_event(state, key, new or old, "Upserted" if new else "Deleted")


def _acl_event(state: State, key: str, row: StoredToken | AclPolicy | AclRole, done: str) -> Event:
    if isinstance(row, AclRole):
        return Event("ACLRole", f"ACLRole{done}", key, filter_keys=(row.name,), acl_role=row)
    if isinstance(row, AclPolicy):
        return Event("ACLPolicy", f"ACLPolicy{done}", key, acl_policy=row)
    return Event("ACLToken", f"ACLToken{done}", key, acl_token=with_role_names(state, row.token))


def _allocation_events(state: State, old: Allocation | None, new: Allocation) -> Iterator[Event]:
    kind = "AllocationUpdated"
    if (
        old is None
        or old.desired_status != new.desired_status
        or old.job_revision != new.job_revision
    ):
        kind = "PlanResult"
    elif old.migrate != new.migrate:
        kind = "AllocationUpdateDesiredStatus"
    keys = new.job_id, new.deployment_id
    yield Event("Allocation", kind, new.id, new.namespace, keys, allocation=new)
    before = {each.id: each for each in old.services if each.passing} if old else {}
    after = {each.id: each for each in new.services if each.passing}
    for service_id, endpoint in (before | after).items():
        if before.get(service_id) != after.get(service_id):
            kind = "ServiceRegistration" if service_id in after else "ServiceDeregistration"
            instance, keys = instance_of(state, new, endpoint), (new.job_id, endpoint.name)
            yield Event("Service", kind, service_id, new.namespace, keys, service=instance)


def _deployment_event(old: Deployment | None, new: Deployment) -> str:
    if old is None:
        return "PlanResult"
    if old.status != new.status:
        return "DeploymentStatusUpdate"
    return "DeploymentAllocHealth" if _promoted(old) == _promoted(new) else "DeploymentPromotion"


def _promoted(deployment: Deployment) -> list[str]:
    return [name for name, group in deployment.groups.items() if group.promoted]


def _node_event(old: Node | None, new: Node | None) -> str:
    if new is None:
        return "NodeDeregistration"
    if old is None or old.facts_index != new.facts_index:
        return "NodeRegistration"
    if old.drain != new.drain:
        return "NodeDrain"
    return "NodeEligibility" if old.eligible != new.eligible else "NodeStreamEvent"
