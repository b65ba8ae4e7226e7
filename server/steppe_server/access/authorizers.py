"""The authorizer of each operation. An operation that is not here cannot be called.

Where only the answer shows a namespace, as in lists and reads by id, it asks for the right in
some namespace, and the operation then checks or leaves out each row.
"""

from collections.abc import Callable
from typing import Any

from steppe_fsm.store.state import State
from steppe_model.api import (
    acl,
    allocations,
    autoscaling,
    certificates,
    cluster,
    deployments,
    evaluations,
    events,
    explanations,
    history,
    jobs,
    namespaces,
    node_pools,
    nodes,
    queue,
    quotas,
    rebalances,
    result_transfers,
    results,
    services,
    usage,
    variables,
)
from steppe_model.api.common import ALL_NAMESPACES
from steppe_model.api.method import Method
from steppe_model.errors import quoted
from steppe_model.node_protocol.calls import NodeCall
from steppe_model.spec.drivers import DRIVERS
from steppe_model.state.allocation import Allocation
from steppe_model.validation.namespace_rules import refused_access
from steppe_server.access.identity import AGENT_ROLES, Identity
from steppe_server.access.quotas import visible_quotas

Authorizer = Callable[[Identity, State, Any], None]

LISTING_SCALING = ("list-scaling-policies", "read-job")  # either will do, as in the next
READING_SCALING = ("read-scaling-policy", "read-job")


def public(identity: Identity, state: State, request: Any) -> None:
    return


def node_agent(identity: Identity, state: State, request: Any) -> None:
    """A node shows its certificate and its own secret instead of a token."""
    identity.rights.require_that(identity.role in AGENT_ROLES, "a node's certificate")


def server_agent(identity: Identity, state: State, request: Any) -> None:
    """As for Raft's own messages: without TLS, whoever reaches the port passes for a server."""
    identity.rights.require_that(identity.role in (None, "server"), "a server's certificate")


BETWEEN_AGENTS = (node_agent, server_agent)  # which need no token, and wait in no queue


def any_token(identity: Identity, state: State, request: Any) -> None:
    rights = identity.rights
    anonymous_rights = rights.allows_somewhere("namespace", "list-jobs", "read-job")
    rights.require_that(identity.token is not None or anonymous_rights, "a token")


def management(identity: Identity, state: State, request: Any) -> None:
    identity.rights.require_that(identity.rights.is_management, "a management token")


def of_cluster(kind: str, level: str) -> Authorizer:
    return lambda identity, state, request: identity.rights.require(kind, "", level)


def in_namespace(*any_of: str) -> Authorizer:
    return lambda identity, state, request: identity.rights.require(
        "namespace", request.namespace, *any_of
    )


def in_some_namespace(*any_of: str) -> Authorizer:
    return lambda identity, state, request: identity.rights.require(
        "namespace", ALL_NAMESPACES, *any_of
    )


def on_row(table: str, *any_of: str) -> Authorizer:
    def authorize(identity: Identity, state: State, request: Any) -> None:
        row = state.tables[table].get(request.id)
        identity.rights.require("namespace", row.namespace if row else ALL_NAMESPACES, *any_of)

    return authorize


def _on_result(capability: str) -> Authorizer:
    def authorize(identity: Identity, state: State, request: Any) -> None:
        table = "results" if request.id in state.results else "allocs"
        on_row(table, capability)(identity, state, request)

    return authorize


def _own_token(identity: Identity, state: State, request: Any) -> None:
    if not (identity.token and identity.token.id == request.id):
        management(identity, state, request)


def _listing_allocations(identity: Identity, state: State, request: Any) -> None:
    by_id = request.node_id or request.eval_id or request.deployment_id
    identity.rights.require("namespace", ALL_NAMESPACES if by_id else request.namespace, "read-job")


def _reading_quotas(identity: Identity, state: State, request: Any) -> None:
    if not visible_quotas(identity.rights, state):
        identity.rights.require("quota", "", "read")


def _planning_rebalance(identity: Identity, state: State, request: Any) -> None:
    identity.rights.require("namespace", request.namespace, "read-job")
    if request.compact:  # it tells what else the nodes hold
        identity.rights.require("node", "", "read")


def _allowed_in_rebalance(identity: Identity, state: State, id: str, capability: str) -> set[bool]:
    """For its namespaces. A refusal names none of them, since the caller may not know them."""
    row, rights = state.rebalances.get(id), identity.rights
    if row is None:
        return {rights.allows_somewhere("namespace", capability)}
    names = {each.namespace for each in row.moves}
    return {rights.allows("namespace", each, capability) for each in names}


def _starting_rebalance(identity: Identity, state: State, request: Any) -> None:
    for namespace in sorted({each.namespace for each in request.moves}) or [ALL_NAMESPACES]:
        identity.rights.require("namespace", namespace, "submit-job")
    if request.compact:
        identity.rights.require("node", "", "write")


def _stopping_rebalance(identity: Identity, state: State, request: Any) -> None:
    is_allowed = all(_allowed_in_rebalance(identity, state, request.id, "submit-job"))
    identity.rights.require_that(is_allowed, "submit-job in every namespace that it moves")


def _reading_rebalance(identity: Identity, state: State, request: Any) -> None:
    """The operation leaves out the moves of other namespaces."""
    is_allowed = any(_allowed_in_rebalance(identity, state, request.id, "read-job"))
    identity.rights.require_that(is_allowed, "read-job in a namespace that it moves")


def _top(identity: Identity, state: State, request: Any) -> None:
    if request.job_id or not identity.rights.allows("node", "", "read"):
        identity.rights.require("namespace", request.namespace, "read-job")


def _services(identity: Identity, state: State, request: Any) -> None:
    if not (identity.workload and identity.workload.namespace == request.namespace):
        identity.rights.require("namespace", request.namespace, "read-job")


def _resolve(identity: Identity, state: State, request: Any) -> None:
    """The refusal does not give the namespace's spelling, which would show that it exists."""
    namespace = services.spelling_of(request.namespace, state.namespaces)
    is_own = identity.workload is not None and identity.workload.namespace == namespace
    allowed = is_own or identity.rights.allows("namespace", namespace, "read-job")
    identity.rights.require_that(allowed, f"read-job on namespace {quoted(request.namespace)}")


def _variable(identity: Identity, namespace: str, path: str, capability: str) -> None:
    allowed = identity.rights.allows_variable(namespace, path, capability)
    identity.rights.require_that(allowed, f'{capability} on the variable "{path}"')


def _variable_write(identity: Identity, state: State, request: Any) -> None:
    capability = "destroy" if request.action == "delete" else "write"
    _variable(identity, request.variable.namespace, request.variable.path, capability)


def _variable_list(identity: Identity, state: State, request: Any) -> None:
    rights = identity.rights
    known = request.namespace == ALL_NAMESPACES or rights.knows_namespace(request.namespace)
    rights.require_that(known and rights.allows_somewhere("variables", "list"), "list on variables")


def _events(identity: Identity, state: State, request: Any) -> None:
    for topic in {each.partition(":")[0] for each in request.topics or ("*",)}:
        if topic in events.ACL_TOPICS:
            management(identity, state, request)
        elif topic in ("Node", "NodePool"):
            identity.rights.require("node", "", "read")
        else:
            identity.rights.require("namespace", request.namespace, "read-job")


def _is_unconfined(state: State, allocation: Allocation, task_name: str) -> bool:
    """Whether a shell in the task has the run of its node, or more of it than its namespace."""
    group = state.version_of(allocation).job.group(allocation.group)
    namespace = state.namespaces.get(allocation.namespace)
    tasks = [each for each in group.tasks if task_name in ("", each.name)] if group else []
    for task in tasks:
        if task.driver not in DRIVERS or not DRIVERS[task.driver].isolates_files:
            return True
        if namespace and any(refused_access(namespace, task)):
            return True
    return False


def is_probe(call: NodeCall) -> bool:
    """One server asks another whether a node answers. The reply is one empty frame if it does."""
    return call == NodeCall(call.node_id, relayed=True)


def _node_call(identity: Identity, state: State, call: NodeCall) -> None:
    """A frame may set several requests, so it needs the rights for each."""
    rights, allocation = identity.rights, state.allocs.get(call.alloc_id)
    if is_probe(call) and identity.role in (None, "server"):
        return  # a server has no token, and learns only whether the node answers
    if call.monitor:
        rights.require("agent", "", "read")
        if call == NodeCall(call.node_id, relayed=call.relayed, monitor=call.monitor):
            return
    if call.measure:  # it reaches into every namespace
        management(identity, state, call)
    if call.apply_meta or not call.alloc_id:
        changes = call.collect or (
            call.apply_meta and (call.apply_meta.set or call.apply_meta.unset)
        )
        rights.require("node", "", "write" if changes else "read")
    if not call.alloc_id:
        return
    moving = identity.workload and call.alloc_id in identity.workload.lineage
    if moving and call == NodeCall(
        call.node_id, call.alloc_id, export_disk=True, relayed=call.relayed
    ):
        return
    asked: list[tuple[object, tuple[str, ...]]] = [
        (call.read_logs, ("read-logs", "read-fs")),
        (call.read_file or call.list_files or call.export_disk, ("read-fs",)),
        (call.exec, ("alloc-exec",)),
        (call.restart or call.signal, ("alloc-lifecycle",)),
        (call.collect, ("submit-job",)),
        (call.stats or call.checks, ("read-job",)),
    ]
    needed = [any_of for wanted, any_of in asked if wanted] or [("read-job",)]
    if allocation and call.exec and _is_unconfined(state, allocation, call.exec.task):
        needed.append(("alloc-node-exec",))
    owner = allocation or state.results.get(call.alloc_id)
    for any_of in needed:
        rights.require("namespace", owner.namespace if owner else ALL_NAMESPACES, *any_of)


AUTHORIZERS: dict[Method[Any, Any], Authorizer] = {
    acl.BOOTSTRAP: public,
    acl.SELF: any_token,
    acl.LIST_POLICIES: any_token,
    acl.GET_TOKEN: _own_token,
    acl.LIST_TOKENS: management,
    acl.PUT_TOKEN: management,
    acl.DELETE_TOKEN: management,
    acl.PUT_POLICY: management,
    acl.DELETE_POLICY: management,
    acl.LIST_ROLES: any_token,
    acl.PUT_ROLE: management,
    acl.DELETE_ROLE: management,
    allocations.GET: on_row("allocs", "read-job"),
    allocations.LIST: _listing_allocations,
    allocations.STOP: on_row("allocs", "alloc-lifecycle"),
    autoscaling.LIST_POLICIES: in_namespace(*LISTING_SCALING),
    autoscaling.GET_POLICY: in_some_namespace(*READING_SCALING),
    autoscaling.GET_STATUS: in_namespace("read-job-scaling", "read-job"),
    certificates.REVOKE: management,
    certificates.LIST_REVOKED: of_cluster("operator", "read"),
    cluster.STATUS: public,
    cluster.METRICS: of_cluster("agent", "read"),
    cluster.MONITOR: of_cluster("agent", "read"),
    cluster.REMOVE_SERVER: of_cluster("operator", "write"),
    cluster.TRANSFER: of_cluster("operator", "write"),
    cluster.GET_SCHEDULER: of_cluster("operator", "read"),
    cluster.SET_SCHEDULER: of_cluster("operator", "write"),
    cluster.SAVE: management,
    cluster.RESTORE: management,
    cluster.COLLECT: management,
    cluster.ADOPT_NODES: management,
    deployments.GET: on_row("deployments", "read-job"),
    deployments.LIST: in_namespace("read-job"),
    deployments.STEER: on_row("deployments", "submit-job"),
    evaluations.GET: on_row("evals", "read-job"),
    evaluations.LIST: in_namespace("read-job"),
    events.FOLLOW: _events,
    explanations.EXPLAIN: in_namespace("read-job"),
    history.LIST: in_namespace("read-job"),
    queue.LIST: in_namespace("read-job"),
    jobs.REGISTER: in_some_namespace("submit-job"),
    jobs.PLAN: in_some_namespace("submit-job"),
    jobs.VALIDATE: in_some_namespace("read-job", "submit-job", "parse-job"),
    jobs.STOP: in_namespace("submit-job"),
    jobs.EVALUATE: in_namespace("submit-job"),
    jobs.RETRY: in_namespace("submit-job"),
    jobs.REVERT: in_namespace("submit-job"),
    jobs.TAG: in_namespace("submit-job"),
    jobs.SCALE: in_namespace("scale-job", "submit-job"),
    jobs.LAUNCH: in_namespace("dispatch-job", "submit-job"),
    jobs.DISPATCH: in_namespace("dispatch-job"),
    jobs.GET: in_namespace("read-job"),
    jobs.SUMMARY: in_namespace("read-job"),
    jobs.VERSIONS: in_namespace("read-job"),
    jobs.LIST: in_namespace("list-jobs"),
    namespaces.LIST: any_token,
    namespaces.PUT: management,
    namespaces.DELETE: management,
    node_pools.LIST: any_token,
    node_pools.PUT: lambda who, _, request: who.rights.require(
        "node_pool", request.pool.name, "write"
    ),
    node_pools.DELETE: lambda who, _, request: who.rights.require(
        "node_pool", request.id, "delete"
    ),
    nodes.REGISTER: node_agent,
    nodes.CONNECT: node_agent,
    nodes.ANSWER: node_agent,
    nodes.CALL: _node_call,
    nodes.GET: of_cluster("node", "read"),
    nodes.LIST: of_cluster("node", "read"),
    nodes.ALLOCATED: of_cluster("node", "read"),
    nodes.DRAIN: of_cluster("node", "write"),
    nodes.ELIGIBILITY: of_cluster("node", "write"),
    nodes.PURGE: of_cluster("node", "write"),
    quotas.PUT: of_cluster("quota", "write"),
    quotas.DELETE: of_cluster("quota", "write"),
    quotas.LIST: _reading_quotas,
    quotas.LIST_USAGE: _reading_quotas,
    rebalances.PLAN: _planning_rebalance,
    rebalances.START: _starting_rebalance,
    rebalances.STOP: _stopping_rebalance,
    rebalances.GET: _reading_rebalance,
    rebalances.LIST: in_namespace("read-job"),
    result_transfers.CHECK: node_agent,
    result_transfers.KEEP: node_agent,
    result_transfers.LIST_INPUTS: node_agent,
    result_transfers.READ_INPUT: node_agent,
    result_transfers.PUT_COPY: server_agent,
    result_transfers.READ_COPY: server_agent,
    results.UPLOAD: in_namespace("submit-job"),
    results.LIST: in_namespace("read-job"),
    results.GET: _on_result("read-job"),
    results.READ_OUTPUTS: _on_result("read-fs"),
    services.GET: _services,
    services.RESOLVE: _resolve,
    services.LIST: _services,
    usage.TOP: _top,
    variables.GET: lambda who, _, request: _variable(who, request.namespace, request.id, "read"),
    variables.LIST: _variable_list,
    variables.WRITE: _variable_write,
}
