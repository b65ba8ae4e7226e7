"""Move running services to better nodes."""

from steppe_model.api.common import DeleteRequest, GetRequest, ListRequest, Read, Written
from steppe_model.api.method import Unary
from steppe_model.base import DEFAULT_NAMESPACE, Record
from steppe_model.state.rebalance import Rebalance, RebalanceMove, UnmovedGroup


class PlanRebalanceRequest(Record, frozen=True):
    """Asks which moves would help. It changes nothing."""

    namespace: str = DEFAULT_NAMESPACE  # * for all
    job_id: str = ""  # unset: every job
    compact: bool = False  # empty nodes, in place of restoring spreads and affinities
    read: Read = Read()


class RebalancePlan(Record, frozen=True):
    """The moves that would help, in order, and what stays."""

    moves: tuple[RebalanceMove, ...] = ()
    unmoved: tuple[UnmovedGroup, ...] = ()  # the first 1,000, services first
    partial: bool = False  # it reached a limit, so another plan may find more
    notes: tuple[str, ...] = ()  # what holds every move, such as a paused scheduler
    index: int = 0


class StartRebalanceRequest(Record, frozen=True):
    """Make a plan's moves, or some of them. Each is checked again just before it begins."""

    moves: tuple[RebalanceMove, ...] = ()
    compact: bool = False  # as in the request for the plan
    request_id: str = ""


class RebalanceResponse(Record, frozen=True):
    """One rebalance."""

    rebalance: Rebalance = Rebalance()
    index: int = 0


class RebalanceList(Record, frozen=True):
    """A page of rebalances."""

    rebalances: tuple[Rebalance, ...] = ()
    next_token: str = ""
    index: int = 0


SERVICE = "Rebalances"
PLAN = Unary(SERVICE, "Plan", PlanRebalanceRequest, RebalancePlan)
START = Unary(SERVICE, "Start", StartRebalanceRequest, Written)  # its index is the rebalance's id
STOP = Unary(SERVICE, "Stop", DeleteRequest, Written)
GET = Unary(SERVICE, "Get", GetRequest, RebalanceResponse)
LIST = Unary(SERVICE, "List", ListRequest, RebalanceList)
