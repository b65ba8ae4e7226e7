"""Quotas."""

from steppe_jobspec.quota_file import quota_from_json
from steppe_model.api import quotas
from steppe_model.api.common import DeleteRequest, ListRequest, Page, Read
from steppe_model.errors import InvalidError, NotFoundError
from steppe_model.state.quota import Quota, QuotaUsage
from steppe_nomad_json.quotas import quota_json, usage_json
from steppe_server.http.call import Call
from steppe_server.http.errors import shown
from steppe_server.http.listing import Listed, answer_list
from steppe_server.http.replies import Reply, empty_reply, json_reply
from steppe_server.http.routing import LISTED, Routes

routes = Routes()


@routes.get("/v1/quotas", *LISTED)
async def list_quotas(call: Call) -> Reply:
    async def fetch(page: Page, read: Read) -> Listed[Quota]:
        found = await call.api.call(quotas.LIST, ListRequest(page=page, read=read))
        return Listed(found.quotas, quota_json, found.index, found.next_token)

    return await answer_list(call, fetch)


@routes.get("/v1/quota-usages", *LISTED)
async def list_usages(call: Call) -> Reply:
    async def fetch(page: Page, read: Read) -> Listed[QuotaUsage]:
        found = await call.api.call(quotas.LIST_USAGE, ListRequest(page=page, read=read))
        return Listed(found.usages, usage_json, found.index, found.next_token)

    return await answer_list(call, fetch)


def _first_by_name(call: Call) -> ListRequest:
    return ListRequest(page=Page(call.id, limit=1), read=call.read)


def _not_found(call: Call) -> NotFoundError:
    return NotFoundError(f"Quota {shown(call.id)} was not found.")


@routes.get("/v1/quota/usage/{id}")
async def read_usage(call: Call) -> Reply:
    found = await call.api.call(quotas.LIST_USAGE, _first_by_name(call))
    if not found.usages or found.usages[0].quota.name != call.id:
        raise _not_found(call)
    return await json_reply(call, usage_json(found.usages[0]), found.index)


@routes.get("/v1/quota/{id}")
async def read_quota(call: Call) -> Reply:
    found = await call.api.call(quotas.LIST, _first_by_name(call))
    if not found.quotas or found.quotas[0].name != call.id:
        raise _not_found(call)
    return await json_reply(call, quota_json(found.quotas[0]), found.index)


@routes.write("/v1/quota")
@routes.write("/v1/quota/{id}")
async def put_quota(call: Call) -> Reply:
    body = await call.body("Name", "Description", "Limits", "CreateIndex", "ModifyIndex", "Hash")
    if call.id:
        call.check_same_id("Name", body.text("Name"))
    quota, warnings = quota_from_json(
        {
            "Name": call.id or body.text("Name"),
            "Description": body.text("Description"),
            "Limits": body.raw("Limits"),
        }
    )
    if warnings:  # the answer has no place for one
        raise InvalidError(warnings[0])
    return empty_reply((await call.api.call(quotas.PUT, quotas.PutQuotaRequest(quota))).index)


@routes.delete("/v1/quota/{id}")
async def delete_quota(call: Call) -> Reply:
    return empty_reply((await call.api.call(quotas.DELETE, DeleteRequest(call.id))).index)
