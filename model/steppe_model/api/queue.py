"""The queue of batch jobs."""

from steppe_model.api.common import Page, Read
from steppe_model.api.method import Unary
from steppe_model.base import DEFAULT_NAMESPACE, Record
from steppe_model.state.queue import NamespaceShare, QueuedJob

MAX_QUEUE_PAGE = 1000


class QueueRequest(Record, frozen=True):
    """Asks for the batch jobs that wait, in the scheduler's order."""

    namespace: str = DEFAULT_NAMESPACE  # * for all
    job_id: str = ""  # only this job
    page: Page = Page()  # of 1,000 at most, whatever its limit; it takes no prefix or reverse
    read: Read = Read()


class QueuePage(Record, frozen=True):
    """A page of the queue. Jobs that the caller may not read leave gaps in the positions."""

    jobs: tuple[QueuedJob, ...] = ()
    shares: tuple[NamespaceShare, ...] = ()  # on the first page
    length: int = 0  # of the whole queue, in all namespaces
    notes: tuple[str, ...] = ()  # what holds every job, such as a paused scheduler
    next_token: str = ""
    index: int = 0


SERVICE = "Queue"
LIST = Unary(SERVICE, "List", QueueRequest, QueuePage)
