"""Listing the queue of batch jobs."""

import re
from functools import cache

from steppe_fsm.store.lookup import find_job
from steppe_model.api import queue
from steppe_model.api.common import ALL_NAMESPACES, Page
from steppe_model.api.queue import MAX_QUEUE_PAGE, QueuePage, QueueRequest
from steppe_model.base import JobKey
from steppe_model.errors import InvalidError, quoted
from steppe_model.state.queue import NamespaceShare, QueuedJob
from steppe_scheduler.admission.admit import cluster_hold
from steppe_scheduler.admission.listing import Listing
from steppe_scheduler.admission.shares import namespace_shares
from steppe_scheduler.admission.snapshot import Planned, QueueSnapshot
from steppe_scheduler.slicing import Answer, Steps, finish
from steppe_server.operations.registry import Context, unary

STEP_WORK = 5000  # in a budget's units
_TOKEN = re.compile(r"([0-9]{1,19})\.([0-9]{1,9})")  # a snapshot's time, and a place in it


@unary(queue.LIST)
async def list_queue(context: Context, request: QueueRequest) -> QueuePage:
    store, page = context.store, request.page
    _check(request)
    time, start = _parse_token(page)
    index = await store.table_ready(request.read, store.state.evals)
    if request.job_id:
        find_job(store.state, (request.namespace, request.job_id))
    snapshot = context.queue_snapshots.take(context.scheduler.queue, time, store.now())
    snapshot = snapshot or await _snapshot(context)
    listing, next_token = _listing(context, snapshot), ""
    if request.job_id:
        row = await _paced(context, listing.job((request.namespace, request.job_id)))
        rows = [row] if row else []
    else:
        is_shown = cache(context.visible(request.namespace))
        limit = min(page.limit or MAX_QUEUE_PAGE, MAX_QUEUE_PAGE)
        rows, following = await _paced(context, listing.page(is_shown, start, limit))
        if following:
            context.queue_snapshots.keep(snapshot)
            next_token = f"{snapshot.time}.{following}"
    shares = () if page.token else visible_shares(context)
    notes = (hold.reason,) if (hold := cluster_hold(store.state)) else ()
    return QueuePage(tuple(rows), shares, snapshot.length, notes, next_token, index)


async def place_in_queue(
    context: Context, key: JobKey, planned: Planned | None = None
) -> QueuedJob | None:
    """Of a job that is submitted, or of a `planned` version of it."""
    snapshot = await _snapshot(context, planned)
    return await _paced(context, _listing(context, snapshot).job(key))


def visible_shares(context: Context) -> tuple[NamespaceShare, ...]:
    may_read = context.visible(ALL_NAMESPACES)
    shares = namespace_shares(context.scheduler.queue, context.store.now())
    return tuple(each for each in shares if may_read(each.namespace))


def _check(request: QueueRequest) -> None:
    page = request.page
    if page.limit < 0:
        raise InvalidError("a page's limit cannot be negative")
    if page.prefix or page.reverse:
        raise InvalidError("the queue takes no prefix, and cannot be reversed")
    if request.job_id and request.namespace == ALL_NAMESPACES:
        raise InvalidError("a job is looked for in one namespace, not in all")


def _parse_token(page: Page) -> tuple[int, int]:
    if not page.token:
        return 0, 0
    if not (match := _TOKEN.fullmatch(page.token)):
        raise InvalidError(f"{quoted(page.token)} is not a token that this list gave")
    return int(match[1]), int(match[2])


def _listing(context: Context, snapshot: QueueSnapshot) -> Listing:
    return Listing(snapshot, context.store.now(), cache(context.visible(ALL_NAMESPACES)))


async def _snapshot(context: Context, planned: Planned | None = None) -> QueueSnapshot:
    def attempt() -> QueueSnapshot | None:
        waiting, now = context.scheduler.queue, context.store.now()
        is_ready = waiting.catch_up(now, for_reader=True)
        return QueueSnapshot(waiting, now, planned) if is_ready else None

    while (snapshot := await context.pacer.run(attempt)) is None:
        pass
    return snapshot


async def _paced(context: Context, steps: Steps[Answer]) -> Answer:
    while (ended := await context.pacer.run(lambda: finish(steps, STEP_WORK))) is None:
        pass
    return ended[0]
