"""Rights for answers that no guarded operation gives.

Each check is a cheap operation that needs the same right, so only operations ever check a token.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from steppe_model.api import acl, cluster, jobs, namespaces, nodes
from steppe_model.api.common import Empty, GetRequest, ListRequest, Page, Read
from steppe_model.errors import DeniedError, InvalidError, NotFoundError, UnavailableError
from steppe_server.http.call import Call


def _one(call: Call) -> ListRequest:
    return ListRequest(page=Page(limit=1), read=call.read_now)


async def require_token(call: Call) -> None:
    await call.api.call(namespaces.LIST, ListRequest(page=Page(limit=1), read=Read(stale=True)))


async def require_job_parsing(call: Call) -> None:
    with suppress(InvalidError):  # what a caller with the right hears of an empty request
        await call.api.call(jobs.VALIDATE, jobs.SubmitJobRequest())


async def agent_read(call: Call) -> None:
    await call.api.call(cluster.METRICS, Empty())


async def may_read_jobs(call: Call, namespace: str) -> bool:
    """By the answering server's own copy, so that metrics need no leader."""
    try:
        with suppress(NotFoundError):  # what a caller with the right hears of no job
            await call.api.call(jobs.SUMMARY, GetRequest("", namespace, Read(stale=True)))
    except (DeniedError, UnavailableError):  # a server that lacks a key still gives its own metrics
        return False
    return True


async def node_read(call: Call) -> None:
    await call.api.call(nodes.LIST, _one(call))


async def operator_read(call: Call) -> None:
    await call.api.call(cluster.GET_SCHEDULER, call.read_now)


async def management(call: Call) -> None:
    await call.api.call(acl.LIST_TOKENS, _one(call))


async def cluster_status(
    call: Call, right: Callable[[Call], Awaitable[None]] | None, probe: bool = False
) -> cluster.ClusterStatus:
    """With no access control, this works without a leader."""
    status = await call.api.call(cluster.STATUS, cluster.StatusRequest())
    if right and status.acl_enabled:
        await right(call)
    if probe:
        return await call.api.call(cluster.STATUS, cluster.StatusRequest(probe=True))
    return status
