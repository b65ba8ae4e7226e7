"""Validating, planning and registering a job."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

from msgspec.structs import replace

import steppe_jobspec
from steppe_model.api import jobs
from steppe_model.api.common import Written
from steppe_model.api.method import Unary
from steppe_model.errors import InvalidError
from steppe_model.spec.job import Job, JobSource, SourceFormat
from steppe_nomad_json.jobs import written_json
from steppe_nomad_json.plans import plan_json
from steppe_server.http.bodies import Fields
from steppe_server.http.call import Call
from steppe_server.http.replies import Reply, json_reply
from steppe_server.http.rights import require_job_parsing
from steppe_server.http.routing import Routes
from steppe_server.pacing import in_thread_if_large

routes = Routes()

T = TypeVar("T")
Warned = TypeVar("Warned", Written, jobs.JobPlan, jobs.ValidatedJob)

# Reading a large job can take seconds, which the loop does not have.
_parser_thread = ThreadPoolExecutor(1, "job-reader")
_SMALL_BODY_BYTES = 32 * 1024

# PolicyOverride lifts Sentinel policies, of which there are none to lift.
_SUBMISSION = ("Job", "Submission", "PolicyOverride", "PreserveCounts", "PreserveResources")


def _document(data: Any) -> steppe_jobspec.Document:
    document = steppe_jobspec.document_from_json(data)
    if document.data.get("Stop"):
        raise InvalidError('"Stop" is true, but a submitted job runs; clear it, or stop the job.')
    return document


async def _parse_step(call: Call, step: Callable[[Any], T], argument: object) -> T:
    if call.body_bytes <= _SMALL_BODY_BYTES:
        return step(argument)
    await require_job_parsing(call)
    return await asyncio.get_running_loop().run_in_executor(_parser_thread, step, argument)


async def _submit(call: Call, body: Fields, method: Unary[jobs.SubmitJobRequest, Warned]) -> Warned:
    body.require("Job")
    document = await _parse_step(call, _document, body.raw("Job"))
    try:
        job, warnings = await _parse_step(call, steppe_jobspec.to_draft, document)
        answer = await call.api.call(method, _request(call, body, job))
    except InvalidError:
        # The operation validates. Only a refused job is read again, for all its mistakes by name.
        await _parse_step(call, steppe_jobspec.to_job, document)
        raise
    return replace(answer, warnings=warnings + answer.warnings)


def _request(call: Call, body: Fields, job: Job) -> jobs.SubmitJobRequest:
    if call.id:
        call.check_same_id("Job.ID", job.id)
    return jobs.SubmitJobRequest(
        job=replace(job, namespace=call.given_namespace or job.namespace),
        source=_source(body),
        check_index=body.number("JobModifyIndex") if body.flag("EnforceIndex") else None,
        preserve_counts=body.flag("PreserveCounts"),
        preserve_resources=body.flag("PreserveResources"),
        eval_priority=body.number("EvalPriority"),
    )


def _source(body: Fields) -> JobSource | None:
    if not body.raw("Submission"):
        return None
    # A client may send back the submission as it read it, with its bookkeeping.
    kept = ("JobID", "Namespace", "Version", "JobModifyIndex")
    given = body.block("Submission", "Source", "Format", "VariableFlags", "Variables", *kept)
    return JobSource(
        text=given.text("Source"),
        format=cast(SourceFormat, given.text("Format") or "hcl2"),
        variable_flags=given.text_map("VariableFlags"),
        variables=given.text("Variables"),
    )


@routes.write("/v1/jobs")
@routes.write("/v1/job/{path}")
async def register(call: Call) -> Reply:
    body = await call.body(*_SUBMISSION, "EnforceIndex", "JobModifyIndex", "EvalPriority")
    written = await _submit(call, body, jobs.REGISTER)
    return await json_reply(call, written_json(written), written.index)


@routes.write("/v1/job/{path}/retry")
async def retry(call: Call) -> Reply:
    body = await call.body_naming("JobID", "Job", "Submission")
    request = jobs.RetryJobRequest(call.id, call.namespace)
    if body.raw("Job"):
        document = await _parse_step(call, _document, body.raw("Job"))
        job = (await _parse_step(call, steppe_jobspec.to_job, document)).job
        job = replace(job, namespace=call.given_namespace or job.namespace)
        request = jobs.RetryJobRequest(call.id, job.namespace, job, _source(body))
    written = await call.api.call(jobs.RETRY, request)
    return await json_reply(call, written_json(written), written.index)


@routes.write("/v1/job/{path}/plan")
async def plan(call: Call) -> Reply:
    """The diff is sent whatever `Diff` says: Nomad's CLI's exit code depends on it."""
    found = await _submit(call, await call.body(*_SUBMISSION, "Diff"), jobs.PLAN)
    body = await in_thread_if_large(found, lambda: plan_json(found, call.id))
    return await json_reply(call, body, found.index)


@routes.write("/v1/validate/job")
async def validate(call: Call) -> Reply:
    await require_job_parsing(call)
    body = await call.body("Job")
    body.require("Job")
    mistakes = ""
    warnings: tuple[str, ...] = ()
    try:
        warnings = (await _submit(call, body, jobs.VALIDATE)).warnings
    except InvalidError as error:
        mistakes = str(error)
    verdict = {
        "DriverConfigValidated": True,
        "ValidationErrors": mistakes.splitlines() or None,
        "Error": mistakes,
        "Warnings": "\n".join(warnings),
    }
    return await json_reply(call, verdict)


@routes.write("/v1/jobs/parse")
async def parse(call: Call) -> Reply:
    await require_job_parsing(call)
    body = await call.body("JobHCL", "Variables", "Canonicalize")
    body.require("JobHCL")
    source = JobSource(body.text("JobHCL"), filename="input.hcl", variables=body.text("Variables"))
    loop = asyncio.get_running_loop()
    document = await loop.run_in_executor(_parser_thread, steppe_jobspec.read_document, source)
    if not body.flag("Canonicalize"):
        return await json_reply(call, document.data)
    try:
        parsed = await loop.run_in_executor(_parser_thread, steppe_jobspec.to_job, document)
    except InvalidError as error:
        advice = '"Canonicalize" needs a job that Steppe can run; without it, this one parses.'
        raise InvalidError(f"{advice}\n{error}") from None
    job_body = await loop.run_in_executor(_parser_thread, steppe_jobspec.job_to_json, parsed.job)
    return await json_reply(call, job_body)
