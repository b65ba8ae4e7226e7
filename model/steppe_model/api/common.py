"""Parts that many requests and responses share."""

from steppe_model.base import DEFAULT_NAMESPACE, MINUTE, Duration, Record

ALL_NAMESPACES = "*"
DEFAULT_WAIT = 5 * MINUTE
MAX_WAIT = 10 * MINUTE


class Read(Record, frozen=True):
    """How to read. By default the answer holds every write acknowledged before the call."""

    index: int = 0  # wait until the answer's index is greater than this
    wait: Duration = 0  # but no longer than this: 5 minutes if unset, 10 at most
    stale: bool = False  # answer from this server's replica, even with no leader

    @property
    def timeout(self) -> Duration:
        """How long the read may block."""
        if not self.index:
            return 0
        return min(self.wait, MAX_WAIT) if self.wait > 0 else DEFAULT_WAIT


class Page(Record, frozen=True):
    """Which part of a list to return. Lists go by name, or by age where ids are random."""

    prefix: str = ""
    limit: int = 0  # 0: all
    token: str = ""  # the next_token of the page before
    reverse: bool = False


class Empty(Record, frozen=True):
    """A request with no parameters."""


class GetRequest(Record, frozen=True):
    """Names one object by its whole id or name."""

    id: str = ""
    namespace: str = DEFAULT_NAMESPACE  # for jobs, services and variables
    read: Read = Read()
    all: bool = False  # for services: also the instances that do not pass their checks


class ListRequest(Record, frozen=True):
    """Asks for all objects of a kind."""

    namespace: str = DEFAULT_NAMESPACE  # * for all
    page: Page = Page()
    read: Read = Read()
    all: bool = False  # for services: also the instances that do not pass their checks


class DeleteRequest(Record, frozen=True):
    """Names one object to remove."""

    id: str = ""
    request_id: str = ""  # a write repeated with the same id takes effect once


class Written(Record, frozen=True):
    """The result of a write."""

    index: int = 0
    eval_ids: tuple[str, ...] = ()  # the evaluations that will act on it
    job_id: str = ""  # the job that was written or launched
    job_revision: int = 0
    job_version: int | None = None
    warnings: tuple[str, ...] = ()
