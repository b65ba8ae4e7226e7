"""Whether the groups that a group depends on let it start."""

from collections.abc import Iterable
from typing import NamedTuple

from steppe_model.spec.dependencies import describe
from steppe_model.spec.job import Dependency, GroupProgress


class Verdict(NamedTuple):
    """Why the rest of a group is skipped, or why it is held."""

    skip_reason: str = ""
    hold_reason: str = ""

    @property
    def reason(self) -> str:
        return self.skip_reason or self.hold_reason


class Standing(NamedTuple):
    """How far a group has come, as those that depend on it see it."""

    total: int
    progress: GroupProgress
    verdict: Verdict

    @property
    def has_ended(self) -> bool:
        progress = self.progress
        return progress.succeeded + progress.failed + progress.skipped >= self.total


def check_dependencies(dependencies: Iterable[tuple[Dependency, Standing]]) -> Verdict:
    hold_reason = ""
    for dependency, other in dependencies:
        condition, progress = dependency.condition, other.progress
        if other.total == 0 and other.verdict.reason:
            # With nothing to run, it passes on what it has waited for.
            is_met = not other.verdict.hold_reason
            is_impossible = is_met and condition != "ended"
        elif condition == "index":
            is_met, is_impossible = True, False
        elif condition == "succeeded":
            is_met = progress.succeeded == other.total
            is_impossible = bool(progress.failed or progress.skipped)
        else:
            is_met = other.has_ended
            is_impossible = condition == "failed" and is_met and not progress.failed
        if is_impossible:
            return Verdict(skip_reason=f"It was to start after {describe(dependency)}.")
        if not is_met:
            hold_reason = hold_reason or f"It waits until {describe(dependency)}."
    return Verdict(hold_reason=hold_reason)
