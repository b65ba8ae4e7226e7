"""The queue as JSON. Nomad's queues have other routes and another shape."""

from steppe_model.api.queue import QueuePage
from steppe_model.base import SECOND
from steppe_model.state.queue import NamespaceShare, QueuedGroup, QueuedJob
from steppe_nomad_json import Json
from steppe_nomad_json.values import time_text


def queue_json(page: QueuePage) -> Json:
    return {
        "Jobs": list(map(queued_json, page.jobs)),
        "Shares": list(map(share_json, page.shares)),
        "Length": page.length,
        "Notes": list(page.notes),
    }


def queued_json(job: QueuedJob) -> Json:
    behind = {
        "Position": job.behind_position,
        "Namespace": job.behind_namespace or None,
        "JobID": job.behind_job_id or None,
    }
    return {
        "Position": job.position or None,
        "Namespace": job.namespace,
        "JobID": job.job_id,
        "Priority": job.priority,
        "Groups": list(map(_group, job.groups)),
        "SubmitTime": time_text(job.submit_time),
        "WaitSeconds": round(job.wait / SECOND, 3),
        "EstimatedStart": time_text(job.estimated_start),
        "Reserved": job.reserved,
        "Cause": job.cause,
        "Behind": behind if job.behind_position else None,
        "Reason": job.reason,
    }


def _group(group: QueuedGroup) -> Json:
    return {
        "Name": group.name,
        "Count": group.count,
        "Gang": group.gang,
        "CPU": group.cpu,
        "Cores": group.cores,
        "MemoryMB": group.memory_mb,
        "GPUs": group.gpus,
        "GPUMemoryMB": group.gpu_memory_mb,
        "MaxRunSeconds": group.max_run_duration / SECOND or None,
    }


def share_json(share: NamespaceShare) -> Json:
    kept = share.guarantee
    return {
        "Namespace": share.namespace,
        "Weight": share.weight,
        "Entitled": share.entitled,
        "Held": share.held,
        "Usage": share.usage,
        "CPU": share.cpu,
        "MemoryMB": share.memory_mb,
        "GPUs": share.gpus,
        "Guarantee": kept and {"CPU": kept.cpu, "MemoryMB": kept.memory_mb, "GPUs": kept.gpus},
        "Quota": share.quota,
    }
