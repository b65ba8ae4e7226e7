"""The scheduler's account of why allocations wait, and of how it judges a node."""

from steppe_model.base import Record
from steppe_model.state.allocation import Allocation
from steppe_model.state.placement import Score


class Refusal(Record, frozen=True):
    """The nodes for which a rule was the first to refuse."""

    rule: str = ""
    nodes: int = 0
    detail: str = ""  # what they have, and what was wanted


class NearMiss(Record, frozen=True):
    """A node that almost takes the allocation."""

    node_id: str = ""
    node_name: str = ""
    detail: str = ""


class GroupExplanation(Record, frozen=True):
    """Why a group's allocations have no place."""

    group: str = ""
    waiting: int = 0  # 0 for a group of a system job that no node qualifies for
    refusals: tuple[Refusal, ...] = ()
    near_misses: tuple[NearMiss, ...] = ()  # the nearest first
    suggestion: str = ""  # the smallest single change that places them all, if one was found
    members_fitting: int | None = None  # of a gang: so many would have a place now, at most


class Verdict(Record, frozen=True):
    """One rule's judgement of one node."""

    rule: str = ""
    passed: bool = False
    detail: str = ""


class NodeJudgement(Record, frozen=True):
    """How one node looks to an allocation of a group."""

    group: str = ""
    running: int = 0  # of the group, on the node; unless some wait, one of these is the one judged
    verdicts: tuple[Verdict, ...] = ()
    score: Score | None = None  # set if every verdict passed


def placement_reason(allocation: Allocation) -> str:
    """One sentence on the choice of the allocation's node; empty if nothing was recorded."""
    metrics = allocation.metrics
    if metrics is None:
        return ""
    qualified = metrics.nodes_evaluated - metrics.nodes_filtered
    among = f"{qualified:,} of {metrics.nodes_evaluated:,} nodes qualified"
    evicted = len(allocation.preempted)
    eviction = f"preempting {evicted} allocation{'' if evicted == 1 else 's'}"
    if metrics.chosen_by == "system":
        reason = "a system job runs on every node that qualifies"
        return f"{reason}, here by {eviction}" if evicted else reason
    if allocation.reclaimed:
        return f"{among} and none had room; {eviction} here took back the namespace's guarantee"
    if metrics.chosen_by == "sticky":
        return "the sticky disk of the allocation that it replaces is there"
    if evicted:
        return f"{among} and none had room; {eviction} here cost the lowest priority"
    if metrics.chosen_by == "spread":
        return f"{among}; of those with room, it served the spread best and then scored highest"
    return f"{among}; of those with room, it scored highest"
