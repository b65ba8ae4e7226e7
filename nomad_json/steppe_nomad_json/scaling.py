"""Scaling policies, and a job's counts and scaling events."""

from steppe_model.api.autoscaling import GroupScale, ScaleStatus, ScalingPolicy
from steppe_model.spec.job import ScalingEvent
from steppe_nomad_json import Json

POLICY_TYPE = "horizontal"


def scaling_policy_json(policy: ScalingPolicy) -> Json:
    found: Json = {
        "ID": policy.id,
        "Enabled": policy.enabled,
        "Type": POLICY_TYPE,
        "Target": {"Namespace": policy.namespace, "Job": policy.job_id, "Group": policy.group},
        "CreateIndex": policy.create_index,
        "ModifyIndex": policy.modify_index,
    }
    if scaling := policy.scaling:
        found |= {"Min": scaling.min, "Max": scaling.max, "Policy": scaling.policy or None}
    return found


def scale_json(status: ScaleStatus) -> Json:
    return {
        "JobID": status.job_id,
        "Namespace": status.namespace,
        "JobCreateIndex": status.job_create_index,
        "JobModifyIndex": status.job_revision,
        "JobStopped": status.stopped,
        "TaskGroups": {group.name: _group_json(group) for group in status.groups},
    }


def _group_json(group: GroupScale) -> Json:
    return {
        "Desired": group.desired,
        "Placed": group.placed,
        "Running": group.running,
        "Healthy": group.healthy,
        "Unhealthy": group.unhealthy,
        "Events": [_event_json(event) for event in group.events],
    }


def _event_json(event: ScalingEvent) -> Json:
    return {
        "Count": None if event.event_only else event.count,
        "PreviousCount": event.previous_count,
        "Message": event.message,
        "Error": event.error,
        "Meta": event.meta or None,
        "EvalID": event.eval_id or None,
        "Time": event.time,
        "CreateIndex": event.index,
    }
