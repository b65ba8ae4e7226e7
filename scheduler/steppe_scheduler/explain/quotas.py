"""Explaining a wait for a quota, which no change to the nodes would end."""

from steppe_fsm.store.quotas import NEVER_FITS
from steppe_model.state.explanation import Refusal
from steppe_model.state.placement import PlacementMetrics


def waits_only_for_quota(failure: PlacementMetrics) -> bool:
    """The quota refused it before any node was tried, and some node qualifies."""
    qualifying = failure.nodes_evaluated - failure.nodes_filtered
    return bool(failure.quota and qualifying and not failure.nodes_exhausted)


def quota_refusal(failure: PlacementMetrics) -> Refusal:
    qualifying = failure.nodes_evaluated - failure.nodes_filtered
    return Refusal(f'quota "{failure.quota}"', qualifying, "; ".join(failure.quota_exhausted))


def quota_remedy(failure: PlacementMetrics) -> str:
    if any(NEVER_FITS in each for each in failure.quota_exhausted):
        return f'Ask for less, or have quota "{failure.quota}" raised. Waiting will not help.'
    return (
        f'Wait until other work under quota "{failure.quota}" ends, or have the quota raised.'
        f" `steppe quota status {failure.quota}` shows its use."
    )
