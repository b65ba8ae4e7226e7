"""Namespaces and node pools."""

from msgspec.structs import replace

from steppe_fsm import commands
from steppe_fsm.handlers import settings
from steppe_model.api import namespaces, node_pools
from steppe_model.api.common import DeleteRequest, ListRequest, Written
from steppe_model.state.cluster import Guarantee, Namespace
from steppe_model.validation.namespace_rules import check_lists, is_unrestricted
from steppe_model.validation.namespace_shares import check_shares
from steppe_server.leader.gc import JOBS_AT_ONCE
from steppe_server.operations import paging
from steppe_server.operations.limits import check_meta, check_scope
from steppe_server.operations.registry import Context, unary


@unary(namespaces.PUT)
async def put_namespace(context: Context, request: namespaces.PutNamespaceRequest) -> Written:
    store, wanted = context.store, request.namespace
    check_scope("namespace", wanted.name, wanted.description)
    check_meta(wanted.meta)
    check_lists(wanted)
    check_shares(wanted)
    await store.levels.catch_up()
    can_confine = store.state.level >= 2
    if not can_confine:
        wanted = _without_idle_shares(_without_idle_lists(wanted))
    command = commands.PutNamespace(wanted, context.config.acl_enabled and can_confine)
    written = await store.write(command, request.request_id)
    if context.config.acl_enabled and not can_confine:
        warning = (
            f'jobs in namespace "{wanted.name}" may take over their nodes;'
            " set its host_access once every server is upgraded"
        )
        return replace(written, warnings=(warning,))
    return written


def _without_idle_lists(namespace: Namespace) -> Namespace:
    """Level 1 stores no lists, but a client may send back the ones that it was shown."""
    if is_unrestricted(namespace):
        return replace(namespace, capabilities=None, host_access=None)
    return namespace


def _without_idle_shares(namespace: Namespace) -> Namespace:
    """As for the lists: what is shown at level 1 can be sent back."""
    return replace(
        namespace,
        quota=namespace.quota or None,
        weight=None if namespace.weight == 1 else namespace.weight,
        guarantee=None if namespace.guarantee == Guarantee() else namespace.guarantee,
    )


@unary(namespaces.DELETE)
async def delete_namespace(context: Context, request: DeleteRequest) -> Written:
    store = context.store
    await store.consensus.read_barrier()
    if request.id in store.state.namespaces:  # a retry may find it gone, and gets its receipt
        keys = [each.key for each in settings.jobs_deleted_with(store.state, request.id)]
        for start in range(JOBS_AT_ONCE, len(keys), JOBS_AT_ONCE):  # too many for one entry
            batch = tuple(keys[start : start + JOBS_AT_ONCE])
            await store.commit(commands.Collect("jobs", batch, store.now()))
    return await store.write(commands.DeleteNamespace(request.id), request.request_id)


@unary(namespaces.LIST)
async def list_namespaces(context: Context, request: ListRequest) -> namespaces.NamespaceList:
    store = context.store
    index = await store.table_ready(request.read, store.state.namespaces)
    known = context.identity.rights.knows_namespace
    shown = {name: each for name, each in store.state.namespaces.items() if known(name)}
    return namespaces.NamespaceList(*paging.by_name(shown, request.page), index)


@unary(node_pools.PUT)
async def put_pool(context: Context, request: node_pools.PutNodePoolRequest) -> Written:
    check_scope("node pool", request.pool.name, request.pool.description)
    check_meta(request.pool.meta)
    return await context.store.write(commands.PutNodePool(request.pool), request.request_id)


@unary(node_pools.DELETE)
async def delete_pool(context: Context, request: DeleteRequest) -> Written:
    return await context.store.write(commands.DeleteNodePool(request.id), request.request_id)


@unary(node_pools.LIST)
async def list_pools(context: Context, request: ListRequest) -> node_pools.NodePoolList:
    store = context.store
    index = await store.table_ready(request.read, store.state.pools)
    allows = context.identity.rights.allows
    shown = {
        name: each for name, each in store.state.pools.items() if allows("node_pool", name, "read")
    }
    return node_pools.NodePoolList(*paging.by_name(shown, request.page), index)
