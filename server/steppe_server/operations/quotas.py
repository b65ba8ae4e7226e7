"""Quotas."""

from msgspec.structs import replace

from steppe_fsm import commands
from steppe_fsm.store.quotas import usage_of
from steppe_fsm.store.state import State
from steppe_model.api import quotas
from steppe_model.api.common import DeleteRequest, ListRequest, Written
from steppe_model.state.quota import Quota
from steppe_model.validation.quotas import check_quota
from steppe_server.access.quotas import visible_quotas
from steppe_server.operations import paging
from steppe_server.operations.limits import check_scope
from steppe_server.operations.registry import Context, unary
from steppe_server.state.watchers import Watch

_COUNTED = "quotas", "namespaces", "allocs", "variables"  # the tables that usage follows


@unary(quotas.PUT)
async def put(context: Context, request: quotas.PutQuotaRequest) -> Written:
    check_scope("quota", request.quota.name, request.quota.description)
    check_quota(request.quota)
    return await context.store.write(commands.PutQuota(request.quota), request.request_id)


@unary(quotas.DELETE)
async def delete(context: Context, request: DeleteRequest) -> Written:
    return await context.store.write(commands.DeleteQuota(request.id), request.request_id)


def _visible(context: Context) -> dict[str, Quota]:
    return visible_quotas(context.identity.rights, context.store.state)


@unary(quotas.LIST)
async def list_quotas(context: Context, request: ListRequest) -> quotas.QuotaList:
    store = context.store
    index = await store.table_ready(request.read, store.state.quotas)
    return quotas.QuotaList(*paging.by_name(_visible(context), request.page), index)


@unary(quotas.LIST_USAGE)
async def list_usage(context: Context, request: ListRequest) -> quotas.QuotaUsageList:
    def index_of(state: State) -> int:
        return max(state.tables[name].index for name in _COUNTED)

    index = await context.store.ready(request.read, list(map(Watch, _COUNTED)), index_of)
    found, token = paging.by_name(_visible(context), request.page)
    known = context.identity.rights.knows_namespace
    usages = (usage_of(context.store.state, each) for each in found)
    shown = (replace(each, namespaces=tuple(filter(known, each.namespaces))) for each in usages)
    return quotas.QuotaUsageList(tuple(shown), token, index)
