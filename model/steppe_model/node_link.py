"""What a node and a server say on the node's stream."""

from steppe_model.allocation import Allocation, AllocationReport
from steppe_model.base import Duration, Record
from steppe_model.job import StoredJob
from steppe_model.node import NodeFacts
from steppe_model.node_calls import NodeCall, NodeReply

MAX_REPORTS = 500  # in one message


class Registration(Record, frozen=True):
    """Who a node is. Sending it again unchanged writes nothing."""

    node_id: str = ""
    secret: str = ""  # proves the id; servers keep only a hash
    facts: NodeFacts = NodeFacts()
    http_address: str = ""


class FromNode(Record, frozen=True):
    """The first message has a registration, as has any later one after the facts changed.

    Every message counts as a heartbeat. A server that cannot commit one ends the stream; the node
    then connects again and sends all that was not acknowledged.
    """

    sequence: int = 0  # if not 0, acknowledged once it is committed and the leader has heard
    registration: Registration | None = None
    reports: tuple[AllocationReport, ...] = ()


class ToNode(Record, frozen=True):
    """Acknowledgements, changes of assignment and relayed calls."""

    acknowledged: int = 0
    heartbeat_interval: Duration = 0  # send something at least this often
    servers: tuple[str, ...] = ()  # rpc addresses, when they change
    jobs: tuple[StoredJob, ...] = ()  # the versions that `allocations` name
    allocations: tuple[Allocation, ...] = ()  # new, or changed in what is desired
    removed: tuple[str, ...] = ()  # ids of collected allocations
    complete: bool = False  # once a stream: by now all of the node's allocations have been sent
    call_id: str = ""
    call: NodeCall | None = None  # to be answered on an Answer stream


class AnswerFrame(Record, frozen=True):
    """The first frame has only the call's id. The last may have an error instead of a reply."""

    call_id: str = ""
    reply: NodeReply | None = None
    error_kind: str = ""  # the name of a class of errors: NotFoundError, InvalidError, ...
    error: str = ""
