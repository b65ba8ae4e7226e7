"""A batch group whose indexes start in steps, under depends_on, max_running and max_failures."""

from collections.abc import Mapping
from itertools import islice
from operator import attrgetter

from steppe_model.spec.dependencies import describe
from steppe_model.spec.job import Group, GroupProgress
from steppe_model.state.allocation import Allocation
from steppe_scheduler.budget import DECIDE
from steppe_scheduler.reconcile.builder import UPDATING
from steppe_scheduler.reconcile.dependencies import Verdict
from steppe_scheduler.reconcile.group import GroupReconciler, RolloutState
from steppe_scheduler.reconcile.inputs import ReconcileInputs
from steppe_scheduler.reconcile.replicated import ReplicatedReconciler
from steppe_scheduler.reconcile.result import PlacementRequest
from steppe_scheduler.slicing import PART, Steps, parts


class SteppedReconciler(ReplicatedReconciler):
    """Asks for what a plain group would, and then keeps only the requests that may go now.

    It acts after the groups that it depends on. Its work grows with the group's allocations, and
    never with the indexes that have yet to start.
    """

    def __init__(
        self, inputs: ReconcileInputs, group: Group, others: Mapping[str, GroupReconciler]
    ) -> None:
        super().__init__(inputs, group)
        self._others = others
        self._running = 0  # also those that are still stopping
        self._known: set[int] = set()  # the indexes that have an allocation to go on from
        self.succeeded: set[int] = set()
        self.failed: set[int] = set()
        self._under_way: set[int] = set()  # running, about to, or waiting for another attempt
        self._skips_the_rest = False
        self._skipped: set[int] = set()  # otherwise, by a dependency on the same index
        self._possible: set[int] | None = None  # and if such a one skips its rest, all but these

    def classify(self, allocations: list[Allocation]) -> Steps[None]:
        yield from super().classify(allocations)
        for part in parts(allocations):
            self._running += len([it for it in part if it.client_status in ("pending", "running")])
            yield len(part)

    def _free_indexes(
        self, holders: list[Allocation], count: int, *, canary: bool
    ) -> Steps[list[int]]:
        """Only those that were vacated. `act` asks for the indexes that have never run."""
        for part in parts(holders):
            self._known.update([each.index for each in part])
            yield len(part)
        vacated = sorted(n for _, n in self._vacated if n < count and n not in self._known)
        self._known.update(vacated)
        return vacated

    def act(self, rollout: RolloutState) -> Steps[None]:
        requests = self.builder.result.requests
        first = len(requests)
        yield from super().act(rollout)
        again = sorted(requests[first:], key=attrgetter("index"))
        del requests[first:]
        yield from self._count_outcomes(again)
        skip_reason, hold_reason = self.check_dependencies(self._others)
        most = self.group.max_failures
        if not skip_reason and most is not None and len(self.failed) > most:
            skip_reason = f"{len(self.failed):,} failed, and max_failures is {most:,}."
        self._skips_the_rest = bool(skip_reason)
        is_open = not (skip_reason or hold_reason)
        ready = self._ready_by_index()
        for request in again:
            self._keep_or_drop(request, is_open and (ready is None or request.index in ready))
            yield DECIDE
        if is_open:
            yield from self._start_new(ready)
        self._record_progress(Verdict(skip_reason, hold_reason))

    def _count_outcomes(self, again: list[PlacementRequest]) -> Steps[None]:
        for part in parts(self._holders):
            self.succeeded.update([each.index for each in part if self.is_finished(each)])
            yield len(part)
        # One that is still stopping may yet succeed.
        self.failed = {each.index for each in self._given_up if each.ended}
        self._under_way = self._known - self.succeeded - self.failed - {it.index for it in again}

    def _ready_by_index(self) -> set[int] | None:
        """Also notes those that can no longer start. None without such a dependency."""
        ready: set[int] | None = None
        possible: set[int] | None = None
        for dependency in self.group.depends_on:
            if dependency.condition == "index":
                other = self._others[dependency.name]
                assert isinstance(other, SteppedReconciler)  # a gang has no single indexes
                ready = other.succeeded if ready is None else ready & other.succeeded
                self._skipped |= other.failed | other._skipped
                if other._only is not None:
                    possible = other._only if possible is None else possible & other._only
        self._possible = possible
        return ready

    @property
    def _only(self) -> set[int] | None:
        """If all but a few indexes have failed or are skipped, those few."""
        started = self.succeeded | self._under_way
        if self._skips_the_rest:
            return started
        return None if self._possible is None else self._possible | started

    def _room(self) -> int:
        most = self.group.max_running
        return max(most - self._running, 0) if most else self.group.count

    def _keep_or_drop(self, request: PlacementRequest, may_start: bool) -> None:
        previous = request.previous
        replaces_live = bool(request.replaces and previous and previous.live)
        if may_start and self._room():
            self.builder.result.requests.append(request)
            self._under_way.add(request.index)
            self._running += 1
            return
        self.work[request.kind] -= 1
        if previous and request.is_optional:
            self.builder.result.dropped_moves.append(previous.id)
        elif previous and replaces_live:  # it runs old code, and its successor has to wait
            self.builder.stop(previous, UPDATING)

    def _start_new(self, ready: set[int] | None) -> Steps[None]:
        offered = iter(range(self.group.count) if ready is None else sorted(ready))
        while self._room() and (part := list(islice(offered, PART))):
            indexes = [index for index in part if index not in self._known][: self._room()]
            self.builder.result.requests += [
                PlacementRequest(self.version, self.group.name, index) for index in indexes
            ]
            self._free += indexes
            self._under_way.update(indexes)
            self._running += len(indexes)
            self.work["place"] += len(indexes)
            yield len(part)

    def _record_progress(self, verdict: Verdict) -> None:
        reason = verdict.reason
        begun = self.succeeded | self.failed | self._under_way
        rest = self.group.count - len(begun)
        self._skipped -= begun
        if self._skips_the_rest:
            skipped = rest
        elif self._possible is not None:
            skipped = rest - len(self._possible - begun - self._skipped)
        else:
            skipped = len(self._skipped)
        if rest and not reason:
            reason = self._reason_for_some(held=rest - skipped)
        progress = GroupProgress(
            len(self.succeeded), len(self.failed), skipped, rest - skipped, reason if rest else ""
        )
        self.record_progress(progress, verdict)

    def _reason_for_some(self, held: int) -> str:
        if held and self.group.max_running and not self._room():
            return f"It runs at most {self.group.max_running:,} at a time."
        by_index = [each for each in self.group.depends_on if each.condition == "index"]
        after = " and ".join(map(describe, by_index))
        return f"Each waits until {after}." if held else f"Each was to start after {after}."
