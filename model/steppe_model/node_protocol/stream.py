"""What a node and a server say on the node's stream."""

from typing import Annotated

from steppe_model.base import Duration, Record
from steppe_model.levels import Since
from steppe_model.node_protocol.calls import NodeCall, NodeReply
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation, AllocationReport
from steppe_model.state.node import NodeFacts

MAX_REPORTS = 500  # in one message
MAX_UNLISTED = 100  # in one message

# Why servers refuse a node.
OTHER_CLUSTER = "other-cluster"
DUPLICATE = "duplicate"


class Registration(Record, frozen=True):
    """Who a node is. Sending it again unchanged writes nothing."""

    node_id: str = ""
    secret: str = ""  # proves the id; servers keep only a hash
    facts: NodeFacts = NodeFacts()
    http_address: str = ""
    cluster_id: Annotated[str, Since(2)] = ""  # of the cluster that last accepted it
    instance: Annotated[str, Since(2)] = ""  # differs after a reboot, and in a copied directory


class FromNode(Record, frozen=True):
    """The first message has a registration, as has any later one after the facts changed.

    Every message counts as a heartbeat. A server that cannot commit one ends the stream; the node
    then connects again and sends all that was not acknowledged.
    """

    sequence: int = 0  # if not 0, acknowledged once it is committed and the leader has heard
    registration: Registration | None = None
    reports: tuple[AllocationReport, ...] = ()
    # What the node has and the servers' list lacked, with its present status. The servers answer
    # for each: they send the allocation, or name it in `removed`.
    unlisted: Annotated[tuple[Allocation, ...], Since(2)] = ()
    jobs: Annotated[tuple[StoredJob, ...], Since(2)] = ()  # the versions that `unlisted` name
    complete: Annotated[bool, Since(2)] = False  # once a stream: all is reported and offered


class Gang(Record, frozen=True):
    """Where the members that were placed together are."""

    id: str = ""
    hosts: tuple[str, ...] = ()  # an address for each member, in order of rank
    master_port: int = 0  # on the first of them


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
    level: Annotated[int, Since(2)] = 0  # the cluster's; 0 stands for 1
    cluster_id: Annotated[str, Since(2)] = ""
    refusal: Annotated[str, Since(2)] = ""  # other-cluster or duplicate; the stream then ends
    # Allocations made before this index may have reached another instance of the node.
    takeover_index: Annotated[int, Since(2)] = 0
    gangs: Annotated[tuple[Gang, ...], Since(2)] = ()  # those that `allocations` name


class AnswerFrame(Record, frozen=True):
    """The first frame has only the call's id. The last may have an error instead of a reply."""

    call_id: str = ""
    reply: NodeReply | None = None
    error_kind: str = ""  # the name of a class of errors: NotFoundError, InvalidError, ...
    error: str = ""
    # Another frame follows. To a server, a node that dies looks like one that closes its stream.
    more: Annotated[bool, Since(2)] = False
