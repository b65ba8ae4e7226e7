"""Scaling a job, and the scaling policies that the Nomad Autoscaler reads."""

from steppe_model.api import autoscaling, jobs
from steppe_model.api.autoscaling import ListScalingPoliciesRequest, ScalingPolicy
from steppe_model.api.common import Page, Read
from steppe_nomad_json.jobs import written_json
from steppe_nomad_json.scaling import POLICY_TYPE, scale_json, scaling_policy_json
from steppe_server.http.call import Call
from steppe_server.http.listing import Listed, answer_list
from steppe_server.http.replies import Reply, json_reply
from steppe_server.http.routing import LISTED, Routes

routes = Routes()


@routes.get("/v1/scaling/policies", *LISTED, "job", "type")
async def list_policies(call: Call) -> Reply:
    async def fetch(page: Page, read: Read) -> Listed[ScalingPolicy]:
        request = ListScalingPoliciesRequest(call.namespace, call.text("job"), page, read)
        found = await call.api.call(autoscaling.LIST_POLICIES, request)
        if not POLICY_TYPE.startswith(call.text("type")):
            return Listed((), scaling_policy_json, found.index)
        return Listed(found.policies, scaling_policy_json, found.index, found.next_token)

    return await answer_list(call, fetch)


@routes.get("/v1/scaling/policy/{id}")
async def read_policy(call: Call) -> Reply:
    found = await call.api.call(autoscaling.GET_POLICY, call.target)
    return await json_reply(call, scaling_policy_json(found.policy), found.index)


@routes.get("/v1/job/{path}/scale")
async def read_scale(call: Call) -> Reply:
    status = await call.api.call(autoscaling.GET_STATUS, call.target)
    return await json_reply(call, scale_json(status), status.index)


@routes.write("/v1/job/{path}/scale")
async def scale(call: Call) -> Reply:
    known = ("Count", "Target", "JobModifyIndex", "EnforceIndex", "PolicyOverride")
    body = await call.body_naming("JobID", *known, "Message", "Meta", "Error")
    target = body.block("Target", "Job", "Group", "Namespace")
    target.require("Group")
    call.check_same_id("Target.Job", target.text("Job"))
    index, count = body.number("JobModifyIndex"), body.optional_number("Count")
    request = jobs.ScaleJobRequest(
        call.id,
        call.given_namespace or target.text("Namespace") or call.namespace,
        group=target.text("Group"),
        count=count or 0,
        check_index=index if index or body.flag("EnforceIndex") else None,
        message=body.text("Message"),
        event_only=count is None,
        error=body.flag("Error"),
        meta=body.any_map("Meta"),
    )
    written = await call.api.call(jobs.SCALE, request)
    return await json_reply(call, written_json(written), written.index)
