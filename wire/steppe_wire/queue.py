"""Reading the queue page by page, for the command and the SDK."""

from msgspec.structs import replace

from steppe_model.api import queue
from steppe_model.api.common import Page
from steppe_model.api.method import Api
from steppe_model.api.queue import QueuePage, QueueRequest


async def read_queue(api: Api, request: QueueRequest, limit: int = 0) -> QueuePage:
    """Up to `limit` jobs, or all. One that moves back between two pages is given once."""
    first = page = await api.call(queue.LIST, replace(request, page=Page(limit=limit)))
    jobs = {(each.namespace, each.job_id): each for each in page.jobs}
    while page.next_token and not 0 < limit <= len(jobs):
        rest = Page(limit=limit and limit - len(jobs), token=page.next_token)
        page = await api.call(queue.LIST, replace(request, page=rest))
        for each in page.jobs:
            jobs.setdefault((each.namespace, each.job_id), each)
    return replace(first, jobs=tuple(jobs.values()), next_token=page.next_token)
