"""What the log stores. A released command never changes its meaning: add a new one instead."""

from typing import Annotated, ClassVar, Self

import msgspec

from steppe_fsm import arguments
from steppe_model.api.common import Written
from steppe_model.api.variables import VariableResponse
from steppe_model.base import JobKey, Record, Timestamp
from steppe_model.errors import error_named
from steppe_model.levels import Since
from steppe_model.spec.job import Job, JobSource, StoredJob
from steppe_model.state.acl import AclPolicy, AclRole, AclToken
from steppe_model.state.allocation import Allocation, AllocationReport, Grant
from steppe_model.state.certificates import Revocation
from steppe_model.state.cluster import Namespace, NodePool
from steppe_model.state.kept import ResultPart
from steppe_model.state.node import NodeFacts
from steppe_model.state.placement import Score
from steppe_model.state.plan import Plan
from steppe_model.state.quota import Quota
from steppe_model.state.rebalance import MoveStatus, RebalanceMove


class Tagged(Record, frozen=True):
    """A command. Each names its tag, which stands in the log and so never changes."""

    since: ClassVar[int] = 1  # the cluster level from which it may be proposed


class Requested(Tagged, frozen=True):
    """A command whose one field, `request`, holds what the log keeps of a public request."""

    @classmethod
    def of(cls, request: Record) -> Self:
        kind = cls.__annotations__["request"]
        return cls(kind(*(getattr(request, name) for name in kind.__struct_fields__)))


class RegisterJob(Tagged, frozen=True, tag="RegisterJob"):
    job: Job
    source: JobSource | None = None
    check_index: int | None = None
    preserve_counts: bool = False
    eval_priority: int = 0
    preserve_resources: Annotated[bool, Since(2)] = False


class StopJob(Requested, frozen=True, tag="StopJob"):
    request: arguments.StopJob


class EvaluateJob(Requested, frozen=True, tag="EvaluateJob"):
    request: arguments.EvaluateJob


class RetryJob(Tagged, frozen=True, tag="RetryJob"):
    since = 2

    job_key: JobKey
    job: Job | None = None
    source: JobSource | None = None


class RevertJob(Requested, frozen=True, tag="RevertJob"):
    request: arguments.RevertJob


class TagVersion(Tagged, frozen=True, tag="TagVersion"):
    since = 2

    job_key: JobKey
    name: str
    version: int | None = None  # unset: the current one
    description: str = ""


class UntagVersion(Tagged, frozen=True, tag="UntagVersion"):
    since = 2

    job_key: JobKey
    name: str


class ScaleJob(Requested, frozen=True, tag="ScaleJob"):
    request: arguments.ScaleJob


class Autoscale(Tagged, frozen=True, tag="Autoscale"):
    """The leader's step towards a group's target. With an equal count, it only says why not."""

    since = 2

    job_key: JobKey
    revision: int  # that was measured
    group: str
    previous_count: int
    count: int
    message: str


class DispatchJob(Requested, frozen=True, tag="DispatchJob"):
    request: arguments.DispatchJob


class LaunchDue(Tagged, frozen=True, tag="LaunchDue"):
    """The leader reads the calendar, because replicas may differ in their time zone data."""

    job_key: JobKey
    revision: int
    at: Timestamp
    refusal: Annotated[str, Since(2)] = ""  # why it is skipped instead


class LaunchNow(Tagged, frozen=True, tag="LaunchNow"):
    job_key: JobKey


class RegisterNode(Tagged, frozen=True, tag="RegisterNode"):
    node_id: str
    secret_digest: bytes
    facts: NodeFacts
    http_address: str = ""


class MarkSilent(Tagged, frozen=True, tag="MarkSilent"):
    node_ids: tuple[str, ...]


class SetDrain(Requested, frozen=True, tag="SetDrain"):
    request: arguments.SetDrain


class SetEligibility(Requested, frozen=True, tag="SetEligibility"):
    request: arguments.SetEligibility


class PurgeNode(Tagged, frozen=True, tag="PurgeNode"):
    node_id: str


class ReportAllocations(Tagged, frozen=True, tag="ReportAllocations"):
    node_id: str
    reports: tuple[AllocationReport, ...]


class StopAllocation(Requested, frozen=True, tag="StopAllocation"):
    request: arguments.StopAllocation


class Sibling(Record, frozen=True, array_like=True):
    """A placement that is like the one before it in all else. None stands for no difference."""

    id: str
    index: int
    node_id: str
    score: Score | None
    grant: Grant | None


class ApplyPlan(Tagged, frozen=True, tag="ApplyPlan"):
    plan: Plan
    siblings: dict[str, tuple[Sibling, ...]] = {}  # by the allocation that they follow


class FailEvaluation(Tagged, frozen=True, tag="FailEvaluation"):
    eval_id: str
    reason: str
    retry_at: Timestamp


class SteerDeployment(Requested, frozen=True, tag="SteerDeployment"):
    request: arguments.SteerDeployment


class Expire(Tagged, frozen=True, tag="Expire"):
    """A row's deadline has come. If the row has moved on since, nothing happens."""

    table: str
    key: str | tuple[str, str]


class Collect(Tagged, frozen=True, tag="Collect"):
    """Remove those of the rows that ended before the cutoff and that nothing needs."""

    table: str
    keys: tuple[str | JobKey, ...]
    cutoff: Timestamp


class WriteVariable(Requested, frozen=True, tag="WriteVariable"):
    request: arguments.WriteVariable


class PutNamespace(Tagged, frozen=True, tag="PutNamespace"):
    namespace: Namespace
    confines_new: Annotated[bool, Since(2)] = False  # a new one gets no host access unasked


class DeleteNamespace(Tagged, frozen=True, tag="DeleteNamespace"):
    name: str


class PutQuota(Tagged, frozen=True, tag="PutQuota"):
    since = 2
    quota: Quota


class DeleteQuota(Tagged, frozen=True, tag="DeleteQuota"):
    since = 2
    name: str


class PutNodePool(Tagged, frozen=True, tag="PutNodePool"):
    pool: NodePool


class DeleteNodePool(Tagged, frozen=True, tag="DeleteNodePool"):
    name: str


class SetSchedulerConfig(Requested, frozen=True, tag="SetSchedulerConfig"):
    request: arguments.SetSchedulerConfig


class Bootstrap(Tagged, frozen=True, tag="Bootstrap"):
    digest: bytes
    reset_index: int = 0


class CreateToken(Tagged, frozen=True, tag="CreateToken"):
    token: AclToken
    digest: bytes


class UpdateToken(Tagged, frozen=True, tag="UpdateToken"):
    token: AclToken


class DeleteToken(Tagged, frozen=True, tag="DeleteToken"):
    id: str


class PutPolicy(Tagged, frozen=True, tag="PutPolicy"):
    policy: AclPolicy


class DeletePolicy(Tagged, frozen=True, tag="DeletePolicy"):
    name: str


class RaiseLevel(Tagged, frozen=True, tag="RaiseLevel"):
    since = 2
    level: int


class ClaimNode(Tagged, frozen=True, tag="ClaimNode"):
    """Registers a node, and makes the instance the holder of its id."""

    since = 2
    registration: RegisterNode
    instance: str
    silent_holder: str | None = None  # which was asked, and did not answer
    certificate: str = ""  # the serial number of the one that the node showed


class ReportAsHolder(Tagged, frozen=True, tag="ReportAsHolder"):
    """Counts only while the instance holds the node's id."""

    since = 2
    report: ReportAllocations
    instance: str


class NoteDuplicate(Tagged, frozen=True, tag="NoteDuplicate"):
    since = 2
    node_id: str
    name: str
    address: str


class AdoptNodes(Tagged, frozen=True, tag="AdoptNodes"):
    since = 2
    cluster_id: str


class TakeVersion(Tagged, frozen=True, tag="TakeVersion"):
    """After a restore, a node offers a job version that the snapshot lacks."""

    since = 2
    node_id: str
    instance: str
    version: StoredJob


class TakeAllocations(Tagged, frozen=True, tag="TakeAllocations"):
    """Each names its version by the revision that it has in this state."""

    since = 2
    node_id: str
    instance: str
    allocations: tuple[Allocation, ...]


class CatchUp(Tagged, frozen=True, tag="CatchUp"):
    """The node has offered all that it has, which was none of `missing`."""

    since = 2
    node_id: str
    instance: str
    missing: tuple[str, ...] = ()


class SettleRestore(Tagged, frozen=True, tag="SettleRestore"):
    since = 2
    restore_index: int
    launched_until: Timestamp  # periodic launches up to this time count as made
    job_keys: tuple[JobKey, ...] = ()
    is_last: bool = False


class StartRebalance(Tagged, frozen=True, tag="StartRebalance"):
    since = 2
    moves: tuple[RebalanceMove, ...]
    compact: bool = False
    job_revision: int = 0  # set by the leader, for a job that asks to be kept balanced


class StopRebalance(Tagged, frozen=True, tag="StopRebalance"):
    since = 2
    id: str


class MoveUpdate(Record, frozen=True):
    position: int  # among its rebalance's moves
    status: MoveStatus
    description: str = ""
    alloc_id: str = ""  # for one that begins, as is the revision by which it was judged
    job_revision: int = 0


class AdvanceRebalance(Tagged, frozen=True, tag="AdvanceRebalance"):
    since = 2
    id: str
    updates: tuple[MoveUpdate, ...]


class PutRole(Tagged, frozen=True, tag="PutRole"):
    since = 2
    role: AclRole


class DeleteRole(Tagged, frozen=True, tag="DeleteRole"):
    since = 2
    id: str


class Revoke(Tagged, frozen=True, tag="Revoke"):
    since = 2
    revocations: tuple[Revocation, ...]


class MakeKey(Tagged, frozen=True, tag="MakeKey"):
    """Gives the cluster its built-in key for variables, unless it has one."""

    since = 2
    id: str
    key: bytes


class Reseal(Tagged, frozen=True, tag="Reseal"):
    """Stores a variable's items in another form, unless it has been written since."""

    since = 2
    key: tuple[str, str]
    modify_index: int
    modify_time: Timestamp
    sealed: bytes


class KeepResults(Tagged, frozen=True, tag="KeepResults"):
    """The blob is safely stored already, as is that of the next."""

    since = 2
    node_id: str
    blob: str
    parts: tuple[ResultPart, ...]


class PutUpload(Tagged, frozen=True, tag="PutUpload"):
    since = 2
    namespace: str
    digest: str
    blob: str


class DelayResults(Tagged, frozen=True, tag="DelayResults"):
    since = 2
    ids: tuple[str, ...]
    reason: str


class ExpireResults(Tagged, frozen=True, tag="ExpireResults"):
    since = 2
    cutoff: Timestamp
    ids: tuple[str, ...] = ()
    marked: tuple[str, ...] = ()  # these lose their content, and stay to say so
    uploads: tuple[tuple[str, str], ...] = ()
    logs: tuple[str, ...] = ()  # results without outputs, which lose their logs to make room


Command = (
    RegisterJob
    | StopJob
    | EvaluateJob
    | RetryJob
    | RevertJob
    | TagVersion
    | UntagVersion
    | ScaleJob
    | Autoscale
    | DispatchJob
    | LaunchDue
    | LaunchNow
    | RegisterNode
    | MarkSilent
    | SetDrain
    | SetEligibility
    | PurgeNode
    | ReportAllocations
    | StopAllocation
    | ApplyPlan
    | FailEvaluation
    | SteerDeployment
    | Expire
    | Collect
    | WriteVariable
    | PutNamespace
    | DeleteNamespace
    | PutQuota
    | DeleteQuota
    | PutNodePool
    | DeleteNodePool
    | SetSchedulerConfig
    | Bootstrap
    | CreateToken
    | UpdateToken
    | DeleteToken
    | PutPolicy
    | DeletePolicy
    | RaiseLevel
    | ClaimNode
    | ReportAsHolder
    | NoteDuplicate
    | AdoptNodes
    | TakeVersion
    | TakeAllocations
    | CatchUp
    | SettleRestore
    | StartRebalance
    | StopRebalance
    | AdvanceRebalance
    | PutRole
    | DeleteRole
    | Revoke
    | MakeKey
    | Reseal
    | KeepResults
    | PutUpload
    | DelayResults
    | ExpireResults
)


class Entry(Record, frozen=True):
    """A command, with all that applying it may know of time and chance."""

    command: Command
    time: Timestamp
    seed: bytes
    request_id: str = ""
    author: Annotated[str, Since(2)] = ""  # of the job versions that it writes


class Result(Record, frozen=True):
    """What the proposer learns."""

    written: Written = Written()
    variable: VariableResponse | None = None
    token: AclToken | None = None
    refusal: str = ""  # why some or all of a plan was not applied
    error_kind: str = ""
    error: str = ""
    role: Annotated[AclRole | None, Since(2)] = None

    def checked(self) -> "Result":
        if self.error_kind:
            raise error_named(self.error_kind, self.error)
        return self


encode = msgspec.msgpack.Encoder().encode
decode_entry = msgspec.msgpack.Decoder(Entry).decode
decode_result = msgspec.msgpack.Decoder(Result).decode
