"""Manage quotas."""

from steppe_model.api.common import DeleteRequest, ListRequest, Written
from steppe_model.api.method import Unary
from steppe_model.base import Record
from steppe_model.state.quota import Quota, QuotaUsage


class PutQuotaRequest(Record, frozen=True):
    """Create or replace a quota."""

    quota: Quota = Quota()
    request_id: str = ""


class QuotaList(Record, frozen=True):
    """A page of quotas."""

    quotas: tuple[Quota, ...] = ()
    next_token: str = ""
    index: int = 0


class QuotaUsageList(Record, frozen=True):
    """A page of quotas, each with its use."""

    usages: tuple[QuotaUsage, ...] = ()
    next_token: str = ""
    index: int = 0


SERVICE = "Quotas"
PUT = Unary(SERVICE, "Put", PutQuotaRequest, Written)
DELETE = Unary(SERVICE, "Delete", DeleteRequest, Written)
LIST = Unary(SERVICE, "List", ListRequest, QuotaList)
LIST_USAGE = Unary(SERVICE, "ListUsage", ListRequest, QuotaUsageList)
