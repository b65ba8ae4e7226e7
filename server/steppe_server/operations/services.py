"""Reading the service catalogue."""

from collections.abc import Iterator

from steppe_fsm.store.state import State
from steppe_model.api import services
from steppe_model.api.common import GetRequest, ListRequest
from steppe_model.state.allocation import Allocation, ServiceEndpoint
from steppe_server.operations import paging
from steppe_server.operations.registry import Context, unary


def instance_of(
    state: State, allocation: Allocation, endpoint: ServiceEndpoint
) -> services.ServiceInstance:
    node = state.nodes.get(allocation.node_id)
    return services.ServiceInstance(
        endpoint=endpoint,
        namespace=allocation.namespace,
        job_id=allocation.job_id,
        alloc_id=allocation.id,
        node_id=allocation.node_id,
        node_name=node.facts.name if node else "",
        datacenter=node.facts.datacenter if node else "",
        create_index=allocation.create_index,
        modify_index=allocation.modify_index,
    )


def _endpoints(
    state: State, namespace: str, name: str, with_failing: bool
) -> Iterator[tuple[Allocation, ServiceEndpoint]]:
    for alloc_id in state.indexes.allocs_by_service.members((namespace, name)):
        allocation = state.allocs[alloc_id]
        for endpoint in allocation.services:
            if endpoint.name == name and (endpoint.passing or with_failing):
                yield allocation, endpoint


def _instances(
    state: State, namespace: str, name: str, with_failing: bool
) -> tuple[services.ServiceInstance, ...]:
    pairs = sorted(_endpoints(state, namespace, name, with_failing), key=lambda pair: pair[0].id)
    return tuple(instance_of(state, *pair) for pair in pairs)


@unary(services.GET)
async def get(context: Context, request: GetRequest) -> services.ServiceInstances:
    store, key = context.store, (request.namespace, request.id)
    index = await store.row_ready(request.read, store.state.services, key)
    return services.ServiceInstances(_instances(store.state, *key, request.all), index)


@unary(services.RESOLVE)
async def resolve(context: Context, request: GetRequest) -> services.ServiceInstances:
    store = context.store
    index = await store.table_ready(request.read, store.state.services)
    state, name = store.state, request.id.lower()
    namespace = services.spelling_of(request.namespace, state.namespaces)
    if (namespace, name) not in state.services:
        name = services.spelling_of(name, (key[1] for key in state.services if key[0] == namespace))
    return services.ServiceInstances(_instances(state, namespace, name, request.all), index)


@unary(services.LIST)
async def list_services(context: Context, request: ListRequest) -> services.ServiceList:
    store = context.store
    index = await store.table_ready(request.read, store.state.services)
    visible = context.visible(request.namespace)

    def is_shown(namespace: str, name: str) -> bool:
        # One namespace was allowed by name, perhaps to a workload that may not read its jobs.
        is_allowed = namespace == request.namespace or visible(namespace)
        return is_allowed and any(_endpoints(store.state, namespace, name, request.all))

    marks, token = paging.by_scoped_name(store.state.services, is_shown, request.page)
    names = []
    for mark in marks:
        endpoints = _endpoints(store.state, mark.namespace, mark.name, request.all)
        tags = sorted({tag for _, endpoint in endpoints for tag in endpoint.tags})
        names.append(services.ServiceName(mark.namespace, mark.name, tuple(tags)))
    return services.ServiceList(tuple(names), token, index)
