"""Jobs and their summaries."""

import steppe_jobspec
from steppe_model.api.common import Written
from steppe_model.spec.job import JobSource, JobSummary, StoredJob, VersionTag
from steppe_nomad_json import Json


def job_json(stored: StoredJob) -> Json:
    return steppe_jobspec.job_to_json(stored.job) | {
        "Stop": stored.stop,
        "ParentID": stored.parent_id,
        "Dispatched": stored.dispatched,
        "DispatchIdempotencyToken": stored.idempotency_token,
        "Payload": stored.payload or None,
        "Status": stored.status,
        "StatusDescription": stored.launch_refusal or stored.gate_reason,
        "Result": stored.result,
        "Stable": stored.stable,
        "Version": stored.version,
        "VersionTag": _tag_json(stored.tag) if stored.tag else None,
        "Author": stored.author,
        "SubmitTime": stored.submit_time,
        "CreateIndex": stored.create_index,
        "ModifyIndex": stored.modify_index,
        "JobModifyIndex": stored.revision,
    }


def _tag_json(tag: VersionTag) -> Json:
    return {"Name": tag.name, "Description": tag.description, "TaggedTime": tag.time}


def job_brief(stored: StoredJob, summary: JobSummary) -> Json:
    """The fields that mean the same in a job and in its list entry."""
    job = stored.job
    return {
        "ID": job.id,
        "ParentID": stored.parent_id,
        "Name": job.name,
        "Namespace": job.namespace,
        "Datacenters": job.datacenters,
        "NodePool": job.node_pool,
        "Multiregion": None,
        "Type": job.type,
        "Priority": job.priority,
        "Stop": stored.stop,
        "Status": stored.status,
        "StatusDescription": stored.launch_refusal or stored.gate_reason,
        "Result": stored.result,
        "JobSummary": summary_json(summary),
        "SubmitTime": stored.submit_time,
        "CreateIndex": stored.create_index,
        "ModifyIndex": stored.modify_index,
        "JobModifyIndex": stored.revision,
    }


def job_stub(stored: StoredJob, summary: JobSummary, meta: bool) -> Json:
    stub = job_brief(stored, summary)
    stub["Periodic"] = stored.job.periodic is not None
    stub["ParameterizedJob"] = stored.job.parameterized is not None and not stored.dispatched
    if meta:
        stub["Meta"] = stored.job.meta or None
    return stub


def summary_json(summary: JobSummary) -> Json:
    children = summary.children
    found: Json = {
        "JobID": summary.job_id,
        "Namespace": summary.namespace,
        "Summary": {
            name: {
                "Queued": group.queued,
                "Starting": group.starting,
                "Running": group.running,
                "Complete": group.complete,
                "Failed": group.failed,
                "Lost": group.lost,
                "Unknown": group.unknown,
            }
            for name, group in summary.groups.items()
        },
        "Children": {
            "Pending": children.pending,
            "Running": children.running,
            "Dead": children.dead,
        },
        "CreateIndex": summary.create_index,
        "ModifyIndex": summary.modify_index,
    }
    if summary.progress:
        found["Progress"] = {
            name: {
                "Succeeded": each.succeeded,
                "Failed": each.failed,
                "Skipped": each.skipped,
                "Held": each.held,
                "Reason": each.reason,
            }
            for name, each in summary.progress.items()
        }
    return found


def written_json(written: Written) -> Json:
    return {
        "EvalID": written.eval_ids[0] if written.eval_ids else "",
        "EvalCreateIndex": written.index if written.eval_ids else 0,
        "JobModifyIndex": written.job_revision,
        "Warnings": "\n".join(written.warnings),
        "Index": written.index,
    }


def submission_json(stored: StoredJob, source: JobSource) -> Json:
    return {
        "JobID": stored.job.id,
        "Namespace": stored.job.namespace,
        "Version": stored.version,
        "JobModifyIndex": stored.revision,
        "Source": source.text,
        "Format": source.format,
        "VariableFlags": source.variable_flags or None,
        "Variables": source.variables,
    }
