"""Reading jobs."""

from steppe_model.api import jobs
from steppe_model.api.common import ListRequest, Page, Read
from steppe_model.errors import InvalidError, NotFoundError
from steppe_model.spec.diff import diff_jobs
from steppe_model.spec.history import tagged_version
from steppe_model.spec.job import JobSummary, StoredJob
from steppe_nomad_json import Json
from steppe_nomad_json.jobs import (
    job_brief,
    job_json,
    job_stub,
    submission_json,
    summary_json,
)
from steppe_nomad_json.plans import diff_json
from steppe_server.http.call import Call
from steppe_server.http.errors import shown
from steppe_server.http.listing import Listed, answer_list
from steppe_server.http.replies import Reply, json_reply
from steppe_server.http.routing import LISTED, Routes
from steppe_server.pacing import in_thread_if_large

routes = Routes()

Entry = tuple[StoredJob, JobSummary]


async def fetch_jobs(call: Call, page: Page, read: Read) -> Listed[Entry]:
    meta = call.flag("meta")
    found = await call.api.call(jobs.LIST, ListRequest(call.namespace, page, read))
    return Listed(
        list(zip(found.jobs, found.summaries, strict=True)),
        lambda entry: job_stub(*entry, meta),
        found.index,
        found.next_token,
        (lambda entry: job_brief(*entry), lambda entry: job_brief(*entry) | job_json(entry[0])),
    )


@routes.get("/v1/jobs", *LISTED, "meta")
async def list_jobs(call: Call) -> Reply:
    return await answer_list(call, lambda page, read: fetch_jobs(call, page, read))


@routes.get("/v1/job/{path}")
async def read_job(call: Call) -> Reply:
    found = await call.api.call(jobs.GET, call.target)
    body = await in_thread_if_large(found, lambda: job_json(found.job))
    return await json_reply(call, body, found.index)


@routes.get("/v1/job/{path}/summary")
async def read_summary(call: Call) -> Reply:
    found = await call.api.call(jobs.SUMMARY, call.target)
    return await json_reply(call, summary_json(found.summary), found.index)


@routes.get("/v1/job/{path}/actions")
async def list_actions(call: Call) -> Reply:
    """Validation refuses `action` blocks, so every stored job has none."""
    found = await call.api.call(jobs.GET, call.target)
    return await json_reply(call, [], found.index)


@routes.get("/v1/job/{path}/versions", "diffs", "diff_version", "diff_tag")
async def list_versions(call: Call) -> Reply:
    base_version, base_tag = call.optional_number("diff_version"), call.text("diff_tag")
    if base_tag and base_version is not None:
        raise InvalidError('Give "diff_version" or "diff_tag", not both.')
    request = jobs.JobVersionsRequest(call.id, call.namespace, call.flag("diffs"), call.read)
    found = await call.api.call(jobs.VERSIONS, request)
    base = None if base_version is None else _version(call, found, base_version)
    if base_tag:
        base = tagged_version(found.versions, base_tag)

    def to_json() -> Json:
        diffs = [diff_jobs(base.job, each.job) for each in found.versions] if base else found.diffs
        return {
            "Versions": [job_json(stored) for stored in found.versions],
            "Diffs": [diff_json(diff, call.id, {}) for diff in diffs] or None,
            "Index": found.index,
        }

    return await json_reply(call, await in_thread_if_large(found, to_json), found.index)


@routes.get("/v1/job/{path}/submission", "version")
async def read_submission(call: Call) -> Reply:
    version = call.optional_number("version")
    request = jobs.JobVersionsRequest(call.id, call.namespace, read=call.read)
    found = await call.api.call(jobs.VERSIONS, request)
    stored = found.versions[0] if version is None else _version(call, found, version)
    if stored.source is None:
        raise NotFoundError(f"The source of version {stored.version} was not found.")
    return await json_reply(call, submission_json(stored, stored.source), found.index)


def _version(call: Call, found: jobs.JobVersions, version: int) -> StoredJob:
    for stored in found.versions:
        if stored.version == version:
            return stored
    raise NotFoundError(f"Version {version} of job {shown(call.id)} was not found.")
