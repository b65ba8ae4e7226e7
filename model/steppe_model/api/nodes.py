"""Register, read and drain nodes, and reach their agents."""

from steppe_model.api.common import DeleteRequest, GetRequest, ListRequest, Written
from steppe_model.api.method import Duplex, Unary
from steppe_model.base import Record
from steppe_model.node import Drain, Node
from steppe_model.node_calls import NodeCall, NodeReply
from steppe_model.node_link import AnswerFrame, FromNode, Registration, ToNode


class NodeResponse(Record, frozen=True):
    """One node."""

    node: Node = Node()
    index: int = 0


class NodeList(Record, frozen=True):
    """A page of nodes."""

    nodes: tuple[Node, ...] = ()
    next_token: str = ""
    index: int = 0


class DrainRequest(Record, frozen=True):
    """Start, change or cancel a drain."""

    id: str = ""
    drain: Drain | None = None  # unset cancels; the server sets its times
    mark_eligible: bool = False  # when cancelling
    meta: dict[str, str] = {}
    request_id: str = ""


class EligibilityRequest(Record, frozen=True):
    """Allow or forbid new allocations on a node."""

    id: str = ""
    eligible: bool = False
    request_id: str = ""


SERVICE = "Nodes"
REGISTER = Unary(
    SERVICE, "Register", Registration, Written, "Add or update a node. Counts as its heartbeat."
)
CONNECT = Duplex(SERVICE, "Connect", FromNode, ToNode, "The stream that a node agent holds.")
ANSWER = Duplex(SERVICE, "Answer", AnswerFrame, NodeCall, "A node agent answers a relayed call.")
CALL = Duplex(SERVICE, "Call", NodeCall, NodeReply, "Ask a node for logs, files, exec and more.")
GET = Unary(SERVICE, "Get", GetRequest, NodeResponse, "Read a node.")
LIST = Unary(SERVICE, "List", ListRequest, NodeList, "List nodes.")
DRAIN = Unary(SERVICE, "SetDrain", DrainRequest, Written, "Start, change or cancel a drain.")
ELIGIBILITY = Unary(
    SERVICE, "SetEligibility", EligibilityRequest, Written, "Allow or forbid new allocations."
)
PURGE = Unary(SERVICE, "Purge", DeleteRequest, Written, "Forget a node; its work is lost.")
