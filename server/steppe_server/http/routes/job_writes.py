"""Changing jobs that are registered."""

from urllib.parse import unquote

from steppe_model.api import jobs
from steppe_model.api.common import Written
from steppe_nomad_json.jobs import written_json
from steppe_server.http.call import Call
from steppe_server.http.replies import Reply, json_reply
from steppe_server.http.routing import Routes

routes = Routes()


async def _reply(call: Call, written: Written) -> Reply:
    return await json_reply(call, written_json(written), written.index)


# With one region, `global` has nothing to add.
@routes.delete(
    "/v1/job/{path}",
    "purge",
    "global",
    "eval_priority",
    "no_shutdown_delay",
    "runs",
    "unless_placed",
)
async def stop(call: Call) -> Reply:
    request = jobs.StopJobRequest(
        call.id,
        call.namespace,
        purge=call.flag("purge"),
        no_shutdown_delay=call.flag("no_shutdown_delay"),
        eval_priority=call.number("eval_priority"),
        runs=call.flag("runs"),
        unless_placed=call.flag("unless_placed"),
    )
    return await _reply(call, await call.api.call(jobs.STOP, request))


@routes.write("/v1/job/{path}/evaluate")
async def evaluate(call: Call) -> Reply:
    body = await call.body_naming("JobID", "EvalOptions")
    force = body.block("EvalOptions", "ForceReschedule").flag("ForceReschedule")
    request = jobs.EvaluateJobRequest(call.id, call.namespace, force)
    return await _reply(call, await call.api.call(jobs.EVALUATE, request))


@routes.write("/v1/job/{path}/revert")
async def revert(call: Call) -> Reply:
    body = await call.body_naming("JobID", "JobVersion", "EnforcePriorVersion")
    body.require("JobVersion")
    version, prior = body.number("JobVersion"), body.optional_number("EnforcePriorVersion")
    request = jobs.RevertJobRequest(call.id, call.namespace, version, prior)
    return await _reply(call, await call.api.call(jobs.REVERT, request))


def _tag_name(call: Call) -> str:
    return unquote(call.request.rel_url.raw_path.split("/")[-2])


@routes.write("/v1/job/{path}/versions/{id}/tag")
async def apply_tag(call: Call) -> Reply:
    body = await call.body("Version", "Description")
    name, description = _tag_name(call), body.text("Description")
    version = body.optional_number("Version")
    request = jobs.TagJobRequest(call.id, call.namespace, name, version, description)
    written = await call.api.call(jobs.TAG, request)
    answer = {"Name": name, "Description": description, "Version": written.job_version}
    return await json_reply(call, written_json(written) | answer, written.index)


@routes.delete("/v1/job/{path}/versions/{id}/tag")
async def unset_tag(call: Call) -> Reply:
    request = jobs.TagJobRequest(call.id, call.namespace, _tag_name(call), unset=True)
    return await _reply(call, await call.api.call(jobs.TAG, request))


@routes.write("/v1/job/{path}/periodic/force")
async def launch(call: Call) -> Reply:
    await call.body_naming("JobID")
    request = jobs.LaunchJobRequest(call.id, call.namespace)
    return await _reply(call, await call.api.call(jobs.LAUNCH, request))


@routes.write("/v1/job/{path}/dispatch", "idempotency_token")
async def dispatch(call: Call) -> Reply:
    known = ("Meta", "Payload", "IdPrefixTemplate", "Priority", "IdempotencyToken")
    body = await call.body_naming("JobID", *known)
    request = jobs.DispatchJobRequest(
        call.id,
        call.namespace,
        meta=body.text_map("Meta"),
        payload=body.base64("Payload"),
        idempotency_token=call.text("idempotency_token") or body.text("IdempotencyToken"),
        id_prefix=body.text("IdPrefixTemplate"),
        priority=body.number("Priority"),
    )
    written = await call.api.call(jobs.DISPATCH, request)
    child = {"DispatchedJobID": written.job_id, "JobCreateIndex": written.job_revision}
    return await json_reply(call, written_json(written) | child, written.index)
