"""Streams that go on, with nothing lost or repeated, when their server fails."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from msgspec.structs import replace

from steppe_model.api import allocations, events, nodes
from steppe_model.api.common import GetRequest, Read
from steppe_model.api.method import Api
from steppe_model.base import SECOND
from steppe_model.errors import ConflictError, UnavailableError
from steppe_model.node_calls import NodeCall, ReadLogs

_LOG_RETRIES = 10  # a second apart, while the node finds another server
_NEVER_REACHED = 2**62


async def event_batches(
    api: Api, request: events.EventsRequest
) -> AsyncGenerator[events.EventBatch, None]:
    seen: int | None = None
    while True:
        opened = False
        try:
            async with aclosing(api.feed(events.FOLLOW, request)) as batches:
                async for batch in batches:
                    if not opened and seen is not None and batch.index > seen:
                        raise ConflictError(f"The events after index {seen} are no longer kept.")
                    opened, seen = True, max(batch.index, seen or 0)
                    request = replace(request, index=seen + 1)
                    yield batch
            return
        except UnavailableError:
            if not opened:  # opening has tried every server
                raise


async def log_chunks(api: Api, alloc_id: str, request: ReadLogs) -> AsyncGenerator[bytes, None]:
    """A retry reads from the start and skips, since rotation shifts what an offset means."""
    seen = (0, 0)  # a log file's number, and an offset in it
    retries = _LOG_RETRIES if request.follow and not request.from_end else 0  # the end moves
    while True:
        call = NodeCall(alloc_id=alloc_id, read_logs=request)
        try:
            async with aclosing(api.duplex(nodes.CALL, _only(call))) as replies:
                async for reply in replies:
                    if not reply.data:
                        continue
                    number = int(reply.file.rpartition(".")[2])
                    if (number, reply.offset) > seen:
                        unseen = reply.offset - (seen[1] if number == seen[0] else 0)
                        seen, retries = (number, reply.offset), _LOG_RETRIES
                        yield reply.data[-unseen:]
            return
        except UnavailableError:
            if not retries:
                raise
            retries -= 1
        request = replace(request, offset=0, from_end=False)
        # The blocking client has no loop to sleep on, so a server holds this read instead.
        pause = Read(index=_NEVER_REACHED, wait=SECOND)
        await api.call(allocations.GET, GetRequest(id=alloc_id, read=pause))


async def _only(call: NodeCall) -> AsyncIterator[NodeCall]:
    yield call
