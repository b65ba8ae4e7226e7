"""Groups' scaling blocks and events, for autoscalers."""

from steppe_model.api.common import GetRequest, Page, Read
from steppe_model.api.method import Unary
from steppe_model.base import DEFAULT_NAMESPACE, Record
from steppe_model.spec.job import Scaling, ScalingEvent


class ScalingPolicy(Record, frozen=True):
    """A group's scaling block, under an id that lasts until the job is purged."""

    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    job_id: str = ""
    group: str = ""
    enabled: bool = False  # the block is, and its job is not stopped
    scaling: Scaling | None = None  # unset in a list
    create_index: int = 0
    modify_index: int = 0


class ListScalingPoliciesRequest(Record, frozen=True):
    """Asks for the groups that have a scaling block."""

    namespace: str = DEFAULT_NAMESPACE  # * for all
    job_id: str = ""  # only this job's
    page: Page = Page()  # by id
    read: Read = Read()


class ScalingPolicyList(Record, frozen=True):
    """A page of scaling policies."""

    policies: tuple[ScalingPolicy, ...] = ()
    next_token: str = ""
    index: int = 0


class ScalingPolicyResponse(Record, frozen=True):
    """One scaling policy."""

    policy: ScalingPolicy = ScalingPolicy()
    index: int = 0


class GroupScale(Record, frozen=True):
    """A group's count, its live allocations, and its latest scaling events, newest first."""

    name: str = ""
    desired: int = 0
    placed: int = 0
    running: int = 0
    healthy: int = 0
    unhealthy: int = 0
    events: tuple[ScalingEvent, ...] = ()


class ScaleStatus(Record, frozen=True):
    """How far each group of a job is scaled."""

    namespace: str = DEFAULT_NAMESPACE
    job_id: str = ""
    stopped: bool = False
    groups: tuple[GroupScale, ...] = ()
    job_create_index: int = 0
    job_revision: int = 0
    index: int = 0


SERVICE = "Autoscaling"
LIST_POLICIES = Unary(SERVICE, "ListPolicies", ListScalingPoliciesRequest, ScalingPolicyList)
GET_POLICY = Unary(SERVICE, "GetPolicy", GetRequest, ScalingPolicyResponse)
GET_STATUS = Unary(SERVICE, "GetStatus", GetRequest, ScaleStatus)
