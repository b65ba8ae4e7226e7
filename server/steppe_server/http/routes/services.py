"""The service catalogue."""

import hashlib
from collections.abc import Iterable

from steppe_model.api import allocations, jobs, services
from steppe_model.api.common import GetRequest, ListRequest, Page, Read
from steppe_model.api.services import ServiceInstance, ServiceName
from steppe_model.errors import InvalidError
from steppe_model.state.allocation import Allocation
from steppe_nomad_json import Json
from steppe_nomad_json.cluster import instance_json, service_names_json
from steppe_server.http.call import Call
from steppe_server.http.listing import Listed, page_of, select
from steppe_server.http.replies import Reply, json_reply, list_reply
from steppe_server.http.routing import LISTED, Routes
from steppe_server.http.values import parse_int

routes = Routes()


@routes.get("/v1/services", *LISTED, "all")
async def list_services(call: Call) -> Reply:
    def to_json(service: ServiceName) -> Json:
        return {"Namespace": service.namespace, "ServiceName": service.name, "Tags": service.tags}

    async def fetch(page: Page, read: Read) -> Listed[ServiceName]:
        request = ListRequest(call.namespace, page, read, all=call.flag("all"))
        found = await call.api.call(services.LIST, request)
        return Listed(found.services, to_json, found.index, found.next_token)

    found = await select(call, fetch)
    return await json_reply(call, service_names_json(found.items), found.index, found.next_token)


@routes.get("/v1/service/{path}", *LISTED, "choose", "all")
async def list_instances(call: Call) -> Reply:
    async def fetch(page: Page, read: Read) -> Listed[ServiceInstance]:
        request = GetRequest(call.id, call.namespace, read, all=call.flag("all"))
        found = await call.api.call(services.GET, request)
        items, next_token = page_of(found.instances, lambda each: each.endpoint.id, page)
        return Listed(items, instance_json, found.index, next_token)

    found = await select(call, fetch)
    items = _choose(found.items, call.text("choose")) if call.text("choose") else found.items
    return await list_reply(call, items, instance_json, found.index, found.next_token)


def _choose(instances: Iterable[ServiceInstance], choice: str) -> list[ServiceInstance]:
    """Rendezvous hashing: a key keeps its instances while others come and go."""
    count, _, key = choice.partition("|")
    if not key:
        raise InvalidError('"choose" must have the form COUNT|KEY.')

    def rank(instance: ServiceInstance) -> bytes:
        return hashlib.sha256(f"{key}|{instance.endpoint.id}".encode()).digest()

    return sorted(instances, key=rank)[: parse_int(count, 'The count in "choose"', 0)]


@routes.get("/v1/job/{path}/services")
async def list_of_job(call: Call) -> Reply:
    await call.api.call(jobs.GET, GetRequest(call.id, call.namespace, call.read_now))
    request = allocations.ListAllocationsRequest(call.namespace, call.id, read=call.read)
    found = await call.api.call(allocations.LIST, request)
    return await _offered_by(call, found.allocations, found.index)


@routes.get("/v1/allocation/{id}/services")
async def list_of_allocation(call: Call) -> Reply:
    found = await call.api.call(allocations.GET, call.target)
    return await _offered_by(call, (found.allocation,), found.index)


async def _offered_by(call: Call, owners: tuple[Allocation, ...], index: int) -> Reply:
    ids = {alloc.id for alloc in owners}
    names = {(each.name, alloc.namespace) for alloc in owners for each in alloc.services}
    instances: list[ServiceInstance] = []
    for name, namespace in sorted(names):
        request = GetRequest(name, namespace, call.read_now, all=True)
        found = await call.api.call(services.GET, request)
        instances += [instance for instance in found.instances if instance.alloc_id in ids]
    return await list_reply(call, instances, instance_json, index)
