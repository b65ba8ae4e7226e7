"""Evicting a placement's victims, and the check that this respects every guarantee.

Plans are made side by side, and none sees whom another evicts. So only the log can tell whether
two of them together take too much.
"""

from collections import defaultdict
from collections.abc import Container, Iterable

from steppe_fsm.handlers import evaluations
from steppe_fsm.store.guarantees import HeldShares, guaranteed_to, is_within, share_of
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.base import Duration
from steppe_model.spec.shutdown import default_delay
from steppe_model.state.allocation import Allocation
from steppe_model.state.plan import Placement, Stop

VICTIM_IS_GUARANTEED = "a victim is within its namespace's guarantee"
BEYOND_GUARANTEE = "the namespace would exceed its guarantee"


def evict_for(tx: Transaction, new: Allocation) -> None:
    for victim in _live(tx.state, new.preempted):
        tx.instruct_alloc(
            victim,
            desired_status="evict",
            desired_description=_description(tx.state, victim, new),
            preempted_by=new.id,
        )
        evaluations.trigger(tx, victim.job_key, "preemption")


def _description(state: State, victim: Allocation, new: Allocation) -> str:
    text = f"Preempted by alloc ID {new.id}"
    if state.level < 2:
        return text
    text += f' of job "{new.job_id}"'
    if new.reclaimed:
        return f'{text}: namespace "{new.namespace}" took back its guarantee'
    return text if new.namespace == victim.namespace else f'{text} in namespace "{new.namespace}"'


def time_for_victims(state: State, member: Allocation) -> Duration:
    """How long those that the member's gang has evicted from its node may take to exit."""
    gang, longest = state.indexes.allocs_by_gang.get(member.gang_id, ()), 0
    for victim in state.node_allocs(member.node_id):
        if victim.preempted_by in gang:
            group = state.version_of(victim).job.group(victim.group)
            assert group is not None
            tasks = sum(each.shutdown_delay + each.kill_timeout for each in group.tasks)
            default = max(default_delay(group, each) for each in group.tasks)
            longest = max(longest, group.shutdown_delay + default + tasks)
    return longest


def refusal(state: State, placement: Placement) -> str | None:
    new = placement.allocation
    if not (new.preempted and (state.indexes.guarantees or new.reclaimed)):
        return None
    return atomic_refusal(state, (), [placement])


def atomic_refusal(
    state: State, stops: Iterable[Stop], placements: Iterable[Placement]
) -> str | None:
    """Checks each placement against what those before it would leave."""
    placements = list(placements)
    if not any(each.allocation.preempted for each in placements):
        return None
    held, gone = HeldShares(state), set[str]()

    def count_out(alloc_ids: Iterable[str]) -> list[Allocation]:
        leaving = _live(state, alloc_ids, gone)
        for each in leaving:
            gone.add(each.id)
            held.count(each, -1)
        return leaving

    to_come: dict[str, list[Allocation]] = defaultdict(list)  # by gang, the next member last
    for placement in reversed(placements):
        to_come[_unit(placement.allocation)].append(placement.allocation)
    count_out(stop.alloc_id for stop in stops)
    for placement in placements:
        new = placement.allocation
        if placement.replaces:
            count_out([placement.replaces.alloc_id])
        units: dict[str, list[Allocation]] = defaultdict(list)
        for victim in count_out(new.preempted):
            if victim.namespace != new.namespace:
                units[_unit(victim)].append(victim)
        if any(_is_covered(state, held, each) for each in units.values()):
            return VICTIM_IS_GUARANTEED
        if new.reclaimed and not _is_covered(state, held, to_come[_unit(new)]):
            return BEYOND_GUARANTEE
        to_come[_unit(new)].pop()
        held.count(new, 1)
    return None


def _unit(allocation: Allocation) -> str:
    return allocation.gang_id or allocation.id


def _is_covered(state: State, held: HeldShares, members: list[Allocation]) -> bool:
    namespace, work = members[0].namespace, share_of(each.grant for each in members)
    return is_within(guaranteed_to(state, namespace), held.of(namespace), work)


def _live(state: State, alloc_ids: Iterable[str], gone: Container[str] = ()) -> list[Allocation]:
    found = (state.allocs.get(each) for each in dict.fromkeys(alloc_ids) if each not in gone)
    return [each for each in found if each and each.live]
