"""Ask the scheduler why."""

from steppe_model.api.common import Read
from steppe_model.api.method import Unary
from steppe_model.base import DEFAULT_NAMESPACE, Record
from steppe_model.state.explanation import GroupExplanation, NodeJudgement
from steppe_model.state.queue import NamespaceShare, QueuedJob


class ExplainRequest(Record, frozen=True):
    """Names a job, and perhaps a node."""

    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    node_id: str = ""
    read: Read = Read()


class Explanation(Record, frozen=True):
    """A job against the cluster as it is now. Without the right to read nodes, only counts."""

    groups: tuple[GroupExplanation, ...] = ()  # those that wait
    node: tuple[NodeJudgement, ...] = ()  # for each group, if a node was named
    index: int = 0
    notes: tuple[str, ...] = ()  # what it waits for besides nodes, such as its turn
    queued: QueuedJob | None = None  # for a batch job that waits
    share: NamespaceShare | None = None  # of its namespace, along with `queued`


SERVICE = "Explanations"
EXPLAIN = Unary(SERVICE, "Explain", ExplainRequest, Explanation)
