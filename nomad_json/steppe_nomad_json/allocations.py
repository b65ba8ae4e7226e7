"""Allocations, as list entries and in full."""

from steppe_model.spec.job import Group
from steppe_model.state.allocation import (
    WHOLE_DEVICE,
    Allocation,
    AssignedDevice,
    AssignedPort,
    Grant,
    TaskEvent,
    TaskGrant,
    TaskState,
)
from steppe_model.state.explanation import placement_reason
from steppe_model.state.placement import PlacementMetrics
from steppe_nomad_json import Json
from steppe_nomad_json.evaluations import metrics_json
from steppe_nomad_json.values import time_text

# Nomad repeats an event's message in a field that depends on its type.
_MESSAGE_FIELDS = {
    "Driver": "DriverMessage",
    "Driver Failure": "DriverError",
    "Setup Failure": "SetupError",
    "Failed Validation": "ValidationError",
    "Failed Artifact Download": "DownloadError",
    "Restarting": "RestartReason",
    "Not Restarting": "RestartReason",
    "Restart Signaled": "RestartReason",
    "Killing": "KillReason",
}


def allocation_stub(
    alloc: Allocation, node_name: str = "", job_type: str = "", task_states: bool = True
) -> Json:
    states = alloc.task_states if task_states else None
    return {
        "ID": alloc.id,
        "EvalID": alloc.eval_id,
        "Name": alloc.name,
        "Namespace": alloc.namespace,
        "NodeID": alloc.node_id,
        "NodeName": node_name,
        "JobID": alloc.job_id,
        "JobType": job_type,
        "JobVersion": alloc.job_version,
        "TaskGroup": alloc.group,
        "DesiredStatus": alloc.desired_status,
        "DesiredDescription": alloc.desired_description,
        "DesiredTransition": {
            "Migrate": alloc.migrate or None,
            "Reschedule": None,
            "ForceReschedule": alloc.force_reschedule or None,
            "NoShutdownDelay": alloc.no_shutdown_delay or None,
        },
        "ClientStatus": alloc.client_status,
        "ClientDescription": alloc.client_description,
        "TaskStates": {name: _state_json(s) for name, s in states.items()} if states else None,
        "DeploymentStatus": _health_json(alloc),
        "FollowupEvalID": alloc.followup_eval_id,
        "NextAllocation": alloc.next_id,
        "RescheduleTracker": _reschedules_json(alloc) if alloc.reschedules else None,
        "PreemptedAllocations": alloc.preempted or None,
        "PreemptedByAllocation": alloc.preempted_by,
        "Succeeded": alloc.succeeded,
        "Gang": _gang_json(alloc) if alloc.gang_id else None,
        "CreateIndex": alloc.create_index,
        "ModifyIndex": alloc.modify_index,
        "CreateTime": alloc.create_time,
        "ModifyTime": alloc.modify_time,
    }


def _gang_json(alloc: Allocation) -> Json:
    return {
        "ID": alloc.gang_id,
        "Attempt": alloc.gang_attempt,
        "Rank": alloc.index,
        "Ready": alloc.gang_ready,
        "Started": alloc.gang_started,
    }


def allocation_details(alloc: Allocation, group: Group | None) -> Json:
    """What a whole allocation has beyond its list entry, its job aside."""
    grant = alloc.grant
    networks = _networks_json(grant, group)
    caps = [task.memory_max_mb or task.memory_mb for task in grant.tasks.values()]
    memory_max = -1 if -1 in caps else sum(caps)  # -1: no cap
    total = TaskGrant(grant.cpu, grant.memory_mb, memory_max)
    return {
        "AllocatedResources": granted_json(grant, group),
        "Resources": _resources_json(total, grant.disk_mb, networks),
        "SharedResources": _resources_json(TaskGrant(), grant.disk_mb, networks),
        "TaskResources": {name: _resources_json(task) for name, task in grant.tasks.items()},
        "Metrics": _placement_json(alloc),
        "PlacementReason": placement_reason(alloc),
        "DeploymentID": alloc.deployment_id,
        "PreviousAllocation": alloc.previous_id,
        "Predecessors": alloc.lineage or None,
        "DiskReady": alloc.disk_ready,
        "DiskReleased": alloc.disk_released,
        "DiskLeft": alloc.disk_left,
        "StopWithin": alloc.stop_within,
        "AllocModifyIndex": alloc.desire_index,
    }


def granted_json(grant: Grant, group: Group | None) -> Json:
    ports = [
        {"Label": port.label, "Value": port.value, "To": port.to, "HostIP": port.host_ip}
        for port in grant.ports
    ]
    return {
        "Tasks": {name: _task_grant_json(task) for name, task in grant.tasks.items()},
        "Shared": {
            "DiskMB": grant.disk_mb,
            "Networks": _networks_json(grant, group),
            "Ports": ports or None,
        },
    }


def _amount_json(device: AssignedDevice) -> Json:
    if device.thousandths < WHOLE_DEVICE:
        return {"Fraction": device.thousandths / WHOLE_DEVICE}
    return {} if device.vendor else {"Count": device.thousandths // WHOLE_DEVICE}


def _task_grant_json(task: TaskGrant) -> Json:
    devices = [
        {
            "Vendor": device.vendor,
            "Type": device.type,
            "Name": device.model,
            "DeviceIDs": device.ids,
            **_amount_json(device),
        }
        for device in task.devices
    ]
    return {
        "Cpu": {"CpuShares": task.cpu, "ReservedCores": task.cores or None},
        "Memory": {"MemoryMB": task.memory_mb, "MemoryMaxMB": task.memory_max_mb},
        "Networks": None,
        "Devices": devices or None,
    }


def _resources_json(task: TaskGrant, disk_mb: int = 0, networks: list[Json] | None = None) -> Json:
    return {
        "CPU": task.cpu,
        "Cores": len(task.cores),
        "MemoryMB": task.memory_mb,
        "MemoryMaxMB": task.memory_max_mb,
        "DiskMB": disk_mb,
        "IOPS": 0,
        "Networks": networks,
        "Devices": None,
    }


def _networks_json(grant: Grant, group: Group | None) -> list[Json] | None:
    network = group.network if group else None
    if not grant.ports and network is None:
        return None
    declared = {port.label: port for port in network.ports} if network else {}

    def port_json(port: AssignedPort) -> Json:
        host_network = declared[port.label].host_network if port.label in declared else "default"
        return {
            "Label": port.label,
            "Value": port.value,
            "To": port.to,
            "HostNetwork": host_network,
        }

    static = {label for label, port in declared.items() if port.static}
    return [
        {
            "Mode": network.mode if network else "host",
            "IP": grant.ports[0].host_ip if grant.ports else "",
            "ReservedPorts": [port_json(p) for p in grant.ports if p.label in static] or None,
            "DynamicPorts": [port_json(p) for p in grant.ports if p.label not in static] or None,
        }
    ]


def _placement_json(alloc: Allocation) -> Json:
    metrics = metrics_json(alloc.metrics or PlacementMetrics())
    if score := alloc.score:
        scores = {
            "binpack": score.fit,
            "job-anti-affinity": score.same_group,
            "node-reschedule-penalty": score.reschedule,
            "node-affinity": score.affinity,
            "allocation-spread": score.spread,
            **score.other_terms,
        }
        winner = {"NodeID": alloc.node_id, "NormScore": score.final, "Scores": scores}
        metrics["ScoreMetaData"] = [winner]
    return metrics


def _health_json(alloc: Allocation) -> Json | None:
    if alloc.healthy is None and not alloc.canary:
        return None
    return {
        "Healthy": alloc.healthy,
        "Canary": alloc.canary,
        "Timestamp": time_text(alloc.health_time),
        "ModifyIndex": alloc.modify_index,
    }


def _reschedules_json(alloc: Allocation) -> Json:
    return {
        "Events": [
            {
                "RescheduleTime": event.time,
                "PrevAllocID": event.previous_id,
                "PrevNodeID": event.previous_node_id,
                "Delay": event.delay,
            }
            for event in alloc.reschedules
        ]
    }


def _state_json(state: TaskState) -> Json:
    return {
        "State": state.state,
        "Failed": state.failed,
        "Restarts": state.restarts,
        "LastRestart": time_text(state.last_restart),
        "StartedAt": time_text(state.started_at),
        "FinishedAt": time_text(state.finished_at),
        "Events": [_event_json(event) for event in state.events],
    }


def _event_json(event: TaskEvent) -> Json:
    body: Json = {
        "Type": event.type,
        "Time": event.time,
        "Message": event.message,
        "DisplayMessage": event.message,
        "Details": {},
        "FailsTask": event.fails_task,
        "ExitCode": event.exit_code,
        "Signal": event.signal,
    }
    if event.type == "Terminated":
        body["Details"] = {
            "exit_code": str(event.exit_code),
            "signal": str(event.signal),
            "oom_killed": str(event.oom_killed).lower(),
        }
    elif field := _MESSAGE_FIELDS.get(event.type):
        body[field] = event.message
        if field == "RestartReason":
            body["Details"] = {"restart_reason": event.message}
    elif event.type == "Sibling Task Failed":
        # A stored event has no field for the name, so it is read from between the quotes.
        sibling = event.message.partition('"')[2].rpartition('"')[0]
        body |= {"FailedSibling": sibling, "Details": {"failed_sibling": sibling}}
    if event.fails_task:
        body["Details"]["fails_task"] = "true"
    return body
