"""What the log keeps of a request. The public records may change without changing these."""

from typing import Annotated, Any

from steppe_model.api.variables import VariableAction
from steppe_model.base import DEFAULT_NAMESPACE, Record
from steppe_model.levels import Since
from steppe_model.state.cluster import SchedulerConfig, Variable
from steppe_model.state.deployment import DeploymentAction
from steppe_model.state.node import Drain


class StopJob(Record, frozen=True):
    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    purge: bool = False  # forget the job too
    no_shutdown_delay: bool = False
    eval_priority: int = 0
    request_id: str = ""
    runs: Annotated[bool, Since(2)] = False  # whoever proposes it then stops each of them
    unless_placed: Annotated[bool, Since(2)] = False


class EvaluateJob(Record, frozen=True):
    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    force_reschedule: bool = False  # replace failed allocations whatever their policy says
    request_id: str = ""


class RevertJob(Record, frozen=True):
    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    version: int = 0
    check_version: int | None = None  # the version that the job must have now
    request_id: str = ""


class ScaleJob(Record, frozen=True):
    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    group: str = ""
    count: int = 0
    message: str = ""  # why, for the job's scaling events
    check_index: int | None = None
    request_id: str = ""
    event_only: Annotated[bool, Since(2)] = False
    error: Annotated[bool, Since(2)] = False
    meta: Annotated[dict[str, Any], Since(2)] = {}


class DispatchJob(Record, frozen=True):
    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    meta: dict[str, str] = {}
    payload: bytes = b""
    idempotency_token: str = ""  # while a child has this token, that child is the answer
    id_prefix: str = ""  # goes into the child's id
    priority: int = 0  # 0: the parent's
    request_id: str = ""


class SetDrain(Record, frozen=True):
    id: str = ""
    drain: Drain | None = None  # unset cancels; the server sets its times
    mark_eligible: bool = False  # when cancelling
    meta: dict[str, str] = {}
    request_id: str = ""


class SetEligibility(Record, frozen=True):
    id: str = ""
    eligible: bool = False
    request_id: str = ""


class StopAllocation(Record, frozen=True):
    id: str = ""
    no_shutdown_delay: bool = False
    request_id: str = ""


class SteerDeployment(Record, frozen=True):
    id: str = ""
    action: DeploymentAction = ""
    groups: tuple[str, ...] = ()  # to promote; unset: all
    healthy: tuple[str, ...] = ()  # allocation ids, for set-health
    unhealthy: tuple[str, ...] = ()
    request_id: str = ""


class WriteVariable(Record, frozen=True):
    variable: Variable = Variable()
    action: VariableAction = "put"
    check_index: int | None = None  # the modify_index that it must have now; 0: it must be new
    request_id: str = ""


class SetSchedulerConfig(Record, frozen=True):
    config: SchedulerConfig = SchedulerConfig()
    check_index: int | None = None  # the modify_index that they must have now
    request_id: str = ""
