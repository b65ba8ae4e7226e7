"""A gang's attempts. The members that were placed together share a `gang_id`, and are one."""

from collections.abc import Iterable

from steppe_model.state.allocation import Allocation

STOPPED_WITH_GANG = "alloc was stopped with its gang"  # how such a description begins


def attempts_of(allocations: Iterable[Allocation]) -> list[list[Allocation]]:
    """Those among one group's allocations, the oldest first."""
    by_id: dict[str, list[Allocation]] = {}
    for each in allocations:
        if each.gang_id:
            by_id.setdefault(each.gang_id, []).append(each)
    return sorted(by_id.values(), key=_age)


def _age(members: list[Allocation]) -> tuple[int, int, str]:
    """A restore can give a number twice."""
    return members[0].gang_attempt, members[0].create_time, members[0].gang_id


def current_attempt(allocations: Iterable[Allocation]) -> list[Allocation]:
    """The members that speak for the group: its latest attempt that nothing has replaced.

    That is the latest of all, unless an earlier one's success was reported late.
    """
    for members in reversed(attempts_of(allocations)):
        if not any(each.next_id for each in members):
            return members
    return []


def is_in_good_standing(member: Allocation) -> bool:
    """Whether it runs, is about to, or has done its part. Otherwise its attempt is over."""
    if member.desired_status != "run":
        return False
    return member.succeeded or not (member.ended or member.migrate)


def has_failed(member: Allocation) -> bool:
    """Whether it ended of itself, and not because it or its gang was told to stop."""
    return member.desired_status == "run" and member.ended and not member.succeeded


def was_stopped_with_gang(allocation: Allocation) -> bool:
    return allocation.desired_description.startswith(STOPPED_WITH_GANG)
