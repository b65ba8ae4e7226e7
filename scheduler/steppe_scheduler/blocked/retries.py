"""Telling a retry that found nothing from one that is worth a log entry."""

from msgspec.structs import replace

from steppe_model.state.evaluation import Evaluation
from steppe_model.state.placement import PlacementMetrics
from steppe_model.state.plan import Plan


def changes_nothing(plan: Plan, evaluation: Evaluation) -> bool:
    """Whether the slice is empty, or only says that a blocked evaluation waits as before."""
    if not replace(plan, outcome=None).is_empty:
        return False
    outcome = plan.outcome
    if outcome is None:
        return True
    if evaluation.status != "blocked" or not (outcome.blockage and evaluation.blockage):
        return False
    return (
        plan.job_revision == evaluation.job_revision
        and outcome.blockage.groups == evaluation.blockage.groups
        and _unplaced(outcome.failures) == _unplaced(evaluation.failures)
    )


def _unplaced(failures: dict[str, PlacementMetrics]) -> dict[str, tuple[int, str]]:
    return {group: (failure.unplaced, failure.quota) for group, failure in failures.items()}
