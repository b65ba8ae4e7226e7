"""Cutting an evaluation's changes into plans of bounded size, and joining them again."""

from collections import deque
from itertools import chain
from typing import Any, TypeVar

from msgspec.structs import replace

from steppe_model.state.plan import Plan
from steppe_scheduler.budget import Budget
from steppe_scheduler.placement.batches import Batch
from steppe_scheduler.reconcile.result import GangAttempt, ReconcileResult

Item = TypeVar("Item")

MAX_ATOMIC_CHANGES = 10_000  # one log entry takes these, and the rest of their last slice
_LISTS = (
    "stops",
    "updates",
    "placements",
    "postponements",
    "released_disks",
    "left_disks",
    "dropped_moves",
)


def _take(queue: deque[Item], budget: Budget) -> tuple[Item, ...]:
    taken = tuple([queue.popleft() for _ in range(min(len(queue), budget.changes))])
    budget.changes -= len(taken)
    return taken


class UncommittedChanges:
    """What the reconciler decided, placements aside, and no slice has taken yet."""

    def __init__(self, result: ReconcileResult) -> None:
        self._deployment = result.deployment
        self._stops, self._updates = deque(result.stops), deque(result.updates)
        self._released, self._left = deque(result.released_disks), deque(result.left_disks)
        self._postponements = deque(result.postponements)
        self._dropped = deque(result.dropped_moves)

    def drop_moves(self, batch: Batch) -> None:
        """Once the batch is through: what a `move_to` could not place stays where it is."""
        if batch.is_optional:
            missing = batch.unplaced + batch.passed_over
            self._dropped += [each.previous.id for each in missing if each.previous]

    @property
    def remain(self) -> bool:
        disks = self._released or self._left
        return any((self._stops, disks, self._updates, self._postponements, self._dropped))

    def before_placements(self, plan: Plan, budget: Budget) -> Plan:
        deployment, self._deployment = self._deployment, None
        return replace(
            plan,
            deployment=deployment,
            stops=_take(self._stops, budget),
            released_disks=_take(self._released, budget),
            left_disks=_take(self._left, budget),
            updates=_take(self._updates, budget),
        )

    def after_placements(self, plan: Plan, budget: Budget) -> Plan:
        taken = []
        while self._postponements and budget.changes > 0:
            taken.append(self._postponements.popleft())
            budget.changes -= len(taken[-1].alloc_ids)
        return replace(plan, postponements=tuple(taken), dropped_moves=_take(self._dropped, budget))


def with_gangs(plan: Plan, gangs: list[GangAttempt]) -> Plan:
    """The slice has these gangs' members, so it is atomic, and stops those that they replace."""
    return replace(
        plan,
        atomic=True,
        stops=tuple(chain(plan.stops, *(each.stops for each in gangs))),
        released_disks=tuple(chain(plan.released_disks, *(it.released_disks for it in gangs))),
    )


class AtomicPlan:
    """Slices on their way to becoming one plan. Requests that find no room are not part of it."""

    def __init__(self) -> None:
        self._slices: list[Plan] = []
        self._changes = 0

    def add(self, plan: Plan) -> None:
        self._slices.append(plan)
        self._changes += sum(len(getattr(plan, name)) for name in _LISTS)
        self._changes += sum(len(each.allocation.preempted) for each in plan.placements)
        self._changes += sum(len(each.alloc_ids) for each in plan.postponements)

    @property
    def is_full(self) -> bool:
        return self._changes > MAX_ATOMIC_CHANGES

    def joined(self) -> Plan:
        slices = self._slices or [Plan("", 0, 0)]
        lists: dict[str, Any] = {
            name: tuple(chain(*(getattr(each, name) for each in slices))) for name in _LISTS
        }
        return replace(
            slices[-1],
            atomic=True,
            deployment=next((each.deployment for each in slices if each.deployment), None),
            # A node that changed after the first choice must be noticed.
            slice_index=next((each.slice_index for each in slices if each.slice_index), 0),
            **lists,
        )
