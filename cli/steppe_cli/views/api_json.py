"""What -json prints: the documents of the HTTP API, made by the same functions."""

from collections.abc import Iterable, Sequence

from steppe_cli.views.health import health_json
from steppe_model.api.allocations import AllocationList, AllocationResponse
from steppe_model.api.cluster import ClusterStatus
from steppe_model.api.jobs import JobList, JobPlan
from steppe_model.node_protocol.calls import CheckResult
from steppe_model.spec.job import JobSummary, StoredJob
from steppe_model.state.deployment import Deployment
from steppe_model.state.evaluation import Evaluation
from steppe_nomad_json import Json
from steppe_nomad_json.allocations import allocation_details, allocation_stub
from steppe_nomad_json.cluster import peer_json
from steppe_nomad_json.evaluations import deployment_json, evaluation_json
from steppe_nomad_json.node_replies import check_json

# steppe_nomad_json.jobs loads the job file's schema, so only the functions that need it import it.


def job(stored: StoredJob) -> Json:
    from steppe_nomad_json.jobs import job_json

    return job_json(stored)


def jobs(listed: JobList) -> list[Json]:
    from steppe_nomad_json.jobs import job_stub

    return [job_stub(*pair, meta=False) for pair in zip(listed.jobs, listed.summaries, strict=True)]


def job_status(
    summary: JobSummary,
    placed: AllocationList,
    rollouts: Sequence[Deployment],
    evaluations: Iterable[Evaluation],
) -> list[Json]:
    from steppe_nomad_json.jobs import summary_json

    status = {
        "Summary": summary_json(summary),
        "Allocations": allocations(placed),
        "LatestDeployment": deployment_json(rollouts[0]) if rollouts else None,
        "Evaluations": [evaluation_json(each) for each in evaluations],
    }
    return [status | health_json(placed.allocations)]


def plan(planned: JobPlan, job_id: str) -> Json:
    from steppe_nomad_json.plans import plan_json

    return plan_json(planned, job_id)


def allocations(listed: AllocationList) -> list[Json]:
    types = {(each.key, each.revision): each.job.type for each in listed.jobs}
    return [
        allocation_stub(
            each,
            listed.node_names.get(each.node_id, ""),
            types.get((each.job_key, each.job_revision), ""),
        )
        for each in listed.allocations
    ]


def allocation(response: AllocationResponse) -> Json:
    found, described = response.allocation, response.job.job
    return (
        allocation_stub(found, response.node_name, described.type)
        | allocation_details(found, described.group(found.group))
        | {"Job": job(response.job)}
    )


def checks(results: Iterable[CheckResult]) -> Json:
    return {each.id: check_json(each) for each in results}


def raft_configuration(status: ClusterStatus) -> Json:
    return {"Servers": [peer_json(each) for each in status.servers], "Index": status.index}
