"""Namespaces."""

from steppe_model.api import namespaces
from steppe_model.api.common import DeleteRequest, ListRequest, Page, Read
from steppe_model.errors import NotFoundError
from steppe_model.state.cluster import Guarantee, HostAccess, Namespace, NamespaceCapabilities
from steppe_nomad_json.cluster import CAPABILITY_FIELDS, GUARANTEE_FIELDS, namespace_json
from steppe_server.http.call import Call
from steppe_server.http.errors import shown
from steppe_server.http.listing import Listed, answer_list
from steppe_server.http.replies import Reply, empty_reply, json_reply
from steppe_server.http.routing import LISTED, Routes

routes = Routes()


@routes.get("/v1/namespaces", *LISTED)
async def list_namespaces(call: Call) -> Reply:
    async def fetch(page: Page, read: Read) -> Listed[Namespace]:
        found = await call.api.call(namespaces.LIST, ListRequest(page=page, read=read))
        return Listed(found.namespaces, namespace_json, found.index, found.next_token)

    return await answer_list(call, fetch)


@routes.get("/v1/namespace/{id}")
async def read_namespace(call: Call) -> Reply:
    found = await call.api.call(namespaces.LIST, ListRequest(page=Page(call.id), read=call.read))
    for namespace in found.namespaces:
        if namespace.name == call.id:
            return await json_reply(call, namespace_json(namespace), found.index)
    raise NotFoundError(f"Namespace {shown(call.id)} was not found.")


@routes.write("/v1/namespace")
@routes.write("/v1/namespace/{id}")
async def put_namespace(call: Call) -> Reply:
    known = ("Name", "Description", "Meta", "Capabilities", "HostAccess", "Quota", "Weight")
    body = await call.body(*known, "Guarantee", "CreateIndex", "ModifyIndex", "Hash")
    if call.id:
        call.check_same_id("Name", body.text("Name"))
    name = call.id or body.text("Name")
    block = body.block("Capabilities", *CAPABILITY_FIELDS)
    lists = {field: block.texts(key) for key, field in CAPABILITY_FIELDS.items()}
    # Nomad's clients do not know these fields or the weight, so leaving one out changes nothing.
    access = None if body.raw("HostAccess") is None else HostAccess(body.texts("HostAccess"))
    amounts = body.block("Guarantee", *GUARANTEE_FIELDS)
    guarantee = Guarantee(**{field: amounts.number(key) for key, field in GUARANTEE_FIELDS.items()})
    namespace = Namespace(
        name,
        body.text("Description"),
        body.text_map("Meta"),
        capabilities=NamespaceCapabilities(**lists),
        host_access=access,
        quota=body.text("Quota"),
        weight=body.optional_number("Weight"),
        guarantee=None if body.raw("Guarantee") is None else guarantee,
    )
    written = await call.api.call(namespaces.PUT, namespaces.PutNamespaceRequest(namespace))
    return empty_reply(written.index)


@routes.delete("/v1/namespace/{id}")
async def delete_namespace(call: Call) -> Reply:
    return empty_reply((await call.api.call(namespaces.DELETE, DeleteRequest(call.id))).index)
