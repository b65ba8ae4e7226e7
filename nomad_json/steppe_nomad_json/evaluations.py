"""Evaluations, placement metrics and deployments."""

from steppe_model.state.deployment import Deployment, GroupRollout
from steppe_model.state.evaluation import Evaluation
from steppe_model.state.placement import Blockage, PlacementMetrics
from steppe_nomad_json import Json
from steppe_nomad_json.values import time_text


def evaluation_json(evaluation: Evaluation) -> Json:
    blockage = evaluation.blockage or Blockage()
    quotas = (each.quota for each in evaluation.failures.values() if each.quota)
    return {
        "ID": evaluation.id,
        "Namespace": evaluation.namespace,
        "Priority": evaluation.priority,
        "Type": evaluation.job_type,
        "TriggeredBy": evaluation.triggered_by,
        "JobID": evaluation.job_id,
        "JobModifyIndex": evaluation.job_revision,
        "NodeID": evaluation.node_id,
        "DeploymentID": evaluation.deployment_id,
        "Status": evaluation.status,
        "StatusDescription": evaluation.status_description,
        "WaitUntil": time_text(evaluation.wait_until),
        "PreviousEval": evaluation.previous_id,
        "NextEval": evaluation.next_id,
        "BlockedEval": evaluation.blocked_id,
        "FailedTGAllocs": failures_json(evaluation.failures),
        "QueuedAllocations": {g: failed.unplaced for g, failed in evaluation.failures.items()},
        "ClassEligibility": blockage.class_eligibility or None,
        "EscapedComputedClass": blockage.escaped,
        "QuotaLimitReached": next(quotas, "") if evaluation.blockage else "",
        "SnapshotIndex": evaluation.snapshot_index,
        "CreateIndex": evaluation.create_index,
        "ModifyIndex": evaluation.modify_index,
        "CreateTime": evaluation.create_time,
        "ModifyTime": evaluation.modify_time,
    }


def failures_json(failures: dict[str, PlacementMetrics]) -> Json | None:
    return {group: metrics_json(metrics) for group, metrics in failures.items()} or None


def metrics_json(metrics: PlacementMetrics) -> Json:
    return {
        "NodesInPool": metrics.nodes_in_pool,
        "NodesEvaluated": metrics.nodes_evaluated,
        "NodesFiltered": metrics.nodes_filtered,
        "NodesExhausted": metrics.nodes_exhausted,
        "NodesAvailable": metrics.nodes_available or None,
        "ClassFiltered": metrics.class_filtered or None,
        "ConstraintFiltered": metrics.constraint_filtered or None,
        "ClassExhausted": metrics.class_exhausted or None,
        "DimensionExhausted": metrics.dimension_exhausted or None,
        "QuotaExhausted": metrics.quota_exhausted or None,
        "ResourcesExhausted": None,
        "Scores": None,
        "ScoreMetaData": None,
        "AllocationTime": 0,
        "CoalescedFailures": max(metrics.unplaced - 1, 0),
    }


def deployment_json(deployment: Deployment) -> Json:
    return {
        "ID": deployment.id,
        "Namespace": deployment.namespace,
        "JobID": deployment.job_id,
        "JobVersion": deployment.job_version,
        "JobModifyIndex": deployment.job_revision,
        "JobSpecModifyIndex": deployment.job_revision,
        "JobCreateIndex": deployment.job_create_index,
        "IsMultiregion": False,
        "TaskGroups": {name: _rollout_json(group) for name, group in deployment.groups.items()},
        "Status": deployment.status,
        "StatusDescription": deployment.status_description,
        "CreateIndex": deployment.create_index,
        "ModifyIndex": deployment.modify_index,
        "CreateTime": deployment.create_time,
        "ModifyTime": deployment.modify_time,
    }


def _rollout_json(group: GroupRollout) -> Json:
    return {
        "AutoRevert": group.auto_revert,
        "AutoPromote": group.auto_promote,
        "ProgressDeadline": group.progress_deadline,
        "RequireProgressBy": time_text(group.require_progress_by),
        "Promoted": group.promoted,
        "PlacedCanaries": group.placed_canaries or None,
        "DesiredCanaries": group.desired_canaries,
        "DesiredTotal": group.desired_total,
        "PlacedAllocs": group.placed,
        "HealthyAllocs": group.healthy,
        "UnhealthyAllocs": group.unhealthy,
    }
