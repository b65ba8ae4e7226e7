"""Submit, read, change and remove jobs."""

from typing import Any

from steppe_model.api.common import GetRequest, ListRequest, Read, Written
from steppe_model.api.method import Unary
from steppe_model.base import DEFAULT_NAMESPACE, Record, Timestamp
from steppe_model.spec.changes import BlockDiff
from steppe_model.spec.job import Job, JobSource, JobSummary, StoredJob
from steppe_model.state.allocation import Allocation
from steppe_model.state.placement import GroupWork, PlacementMetrics
from steppe_model.state.queue import QueuedJob


class SubmitJobRequest(Record, frozen=True):
    """A job as a record, as the text of a file for the server to read, or as both."""

    job: Job | None = None
    source: JobSource | None = None  # with `job`, only stored
    check_index: int | None = None  # the revision that the job must have now; 0: it must be new
    preserve_counts: bool = False
    eval_priority: int = 0  # 0: the job's
    request_id: str = ""  # a write repeated with the same id takes effect once
    preserve_resources: bool = False  # a task that the job already has keeps its `resources`


class ValidatedJob(Record, frozen=True):
    """A job with its defaults filled in."""

    job: Job = Job()
    warnings: tuple[str, ...] = ()


class JobPlan(Record, frozen=True):
    """What submitting a job would do. For a periodic or parameterized job: its next launch."""

    diff: BlockDiff = BlockDiff()
    work: dict[str, GroupWork] = {}  # by group
    failures: dict[str, PlacementMetrics] = {}  # by group
    preempted: tuple[Allocation, ...] = ()
    next_launch: Timestamp = 0
    check_index: int = 0
    warnings: tuple[str, ...] = ()
    index: int = 0
    order: tuple[str, ...] = ()  # sentences on what waits for what; `work` is only the first step
    queued: QueuedJob | None = None  # where a batch job would stand, if some of it would wait


class StopJobRequest(Record, frozen=True):
    """Stop a job's allocations."""

    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    purge: bool = False  # forget the job too
    no_shutdown_delay: bool = False
    eval_priority: int = 0
    request_id: str = ""
    runs: bool = False  # also the jobs that it has launched and that have not ended
    unless_placed: bool = False  # refuse if it has an allocation, so that no work is cut short


class RetryJobRequest(Record, frozen=True):
    """Run again what failed or was skipped in a batch job."""

    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    job: Job | None = None  # new code for that work
    source: JobSource | None = None  # with `job`, only stored
    request_id: str = ""


class EvaluateJobRequest(Record, frozen=True):
    """Schedule a job again."""

    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    force_reschedule: bool = False  # replace failed allocations whatever their policy says
    request_id: str = ""


class RevertJobRequest(Record, frozen=True):
    """Submit an earlier version again."""

    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    version: int = 0
    check_version: int | None = None  # the version that the job must have now
    request_id: str = ""


class TagJobRequest(Record, frozen=True):
    """Give a version a name, or take the name away."""

    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    name: str = ""
    version: int | None = None  # unset: the current one
    description: str = ""
    unset: bool = False  # remove the tag, from whichever version has it
    request_id: str = ""


class ScaleJobRequest(Record, frozen=True):
    """Change one group's count."""

    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    group: str = ""
    count: int = 0
    message: str = ""  # why, for the job's scaling events
    check_index: int | None = None
    request_id: str = ""
    event_only: bool = False  # record the event, and leave the count as it is
    error: bool = False  # the event reports a failure; only with `event_only`
    meta: dict[str, Any] = {}  # for the event


class LaunchJobRequest(Record, frozen=True):
    """Launch a periodic job now."""

    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    request_id: str = ""


class DispatchJobRequest(Record, frozen=True):
    """Launch a parameterized job."""

    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    meta: dict[str, str] = {}
    payload: bytes = b""
    idempotency_token: str = ""  # while a child has this token, that child is the answer
    id_prefix: str = ""  # goes into the child's id
    priority: int = 0  # 0: the parent's
    request_id: str = ""


class JobResponse(Record, frozen=True):
    """The current version of a job."""

    job: StoredJob = StoredJob()
    index: int = 0


class JobSummaryResponse(Record, frozen=True):
    """The counts of a job."""

    summary: JobSummary = JobSummary()
    index: int = 0


class JobList(Record, frozen=True):
    """Jobs, and their summaries in the same order."""

    jobs: tuple[StoredJob, ...] = ()
    summaries: tuple[JobSummary, ...] = ()
    next_token: str = ""
    index: int = 0


class JobVersionsRequest(Record, frozen=True):
    """Asks for a job's history."""

    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    diffs: bool = False
    read: Read = Read()


class JobVersions(Record, frozen=True):
    """Versions, newest first. Each diff leads from the next version to that one."""

    versions: tuple[StoredJob, ...] = ()
    diffs: tuple[BlockDiff, ...] = ()
    index: int = 0


SERVICE = "Jobs"
REGISTER = Unary(SERVICE, "Register", SubmitJobRequest, Written)
VALIDATE = Unary(SERVICE, "Validate", SubmitJobRequest, ValidatedJob)
PLAN = Unary(SERVICE, "Plan", SubmitJobRequest, JobPlan)
STOP = Unary(SERVICE, "Stop", StopJobRequest, Written)
EVALUATE = Unary(SERVICE, "Evaluate", EvaluateJobRequest, Written)
RETRY = Unary(SERVICE, "Retry", RetryJobRequest, Written)
REVERT = Unary(SERVICE, "Revert", RevertJobRequest, Written)
TAG = Unary(SERVICE, "Tag", TagJobRequest, Written)
SCALE = Unary(SERVICE, "Scale", ScaleJobRequest, Written)
LAUNCH = Unary(SERVICE, "Launch", LaunchJobRequest, Written)
DISPATCH = Unary(SERVICE, "Dispatch", DispatchJobRequest, Written)
GET = Unary(SERVICE, "Get", GetRequest, JobResponse)
SUMMARY = Unary(SERVICE, "Summary", GetRequest, JobSummaryResponse)
VERSIONS = Unary(SERVICE, "Versions", JobVersionsRequest, JobVersions)
LIST = Unary(SERVICE, "List", ListRequest, JobList)
