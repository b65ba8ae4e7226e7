"""Who may read scaling policies, record events, and see what tasks use."""

import pytest

from steppe_model.api import autoscaling, jobs, nodes, usage
from steppe_model.api.autoscaling import ListScalingPoliciesRequest
from steppe_model.api.common import GetRequest
from steppe_model.base import SECOND
from steppe_model.errors import DeniedError
from steppe_model.node_protocol.calls import Measure, NodeCall
from steppe_model.spec.job import Scaling
from tests.support.records import make_group, make_job


@pytest.fixture
async def policies(secured):
    """By namespace, the id of its one policy."""
    for namespace in ("default", "team"):
        await secured.run(make_job(group=make_group(scaling=Scaling(1, 3)), namespace=namespace))
    found = await secured.root.call(autoscaling.LIST_POLICIES, ListScalingPoliciesRequest("*"))
    return {each.namespace: each.id for each in found.policies}


async def is_allowed(caller, method, request):
    try:
        await caller.call(method, request)
    except DeniedError:
        return False
    return True


@pytest.mark.parametrize(
    ("rule", "allowed"),
    [
        ('policy = "scale"', "list get status event"),
        ('policy = "read"', "list get status top"),
        ('policy = "write"', "list get status event top"),
        ('capabilities = ["list-scaling-policies"]', "list"),
        ('capabilities = ["read-scaling-policy"]', "get"),
        ('capabilities = ["read-job-scaling"]', "status"),
        ('capabilities = ["list-jobs"]', ""),
    ],
)
async def test_a_right_holds_in_its_own_namespace_alone(secured, policies, rule, allowed):
    holder = await secured.holder(f'namespace "team" {{ {rule} }}')
    for namespace, expected in (("team", allowed.split()), ("default", [])):
        event = jobs.ScaleJobRequest("web", namespace, group="app", event_only=True)
        calls = {
            "list": (autoscaling.LIST_POLICIES, ListScalingPoliciesRequest(namespace)),
            "get": (autoscaling.GET_POLICY, GetRequest(policies[namespace], "team")),
            "status": (autoscaling.GET_STATUS, GetRequest("web", namespace)),
            "event": (jobs.SCALE, event),
            "top": (usage.TOP, usage.TopRequest(namespace)),
        }
        assert [name for name, call in calls.items() if await is_allowed(holder, *call)] == expected


async def test_a_list_of_all_namespaces_has_only_those_that_may_be_listed(secured, policies):
    holder = await secured.holder('namespace "team" { policy = "scale" }')
    found = await holder.call(autoscaling.LIST_POLICIES, ListScalingPoliciesRequest("*"))
    assert [each.id for each in found.policies] == [policies["team"]]


async def test_only_a_management_token_may_have_a_node_measure_any_allocation(secured):
    holder = await secured.holder('node { policy = "write" }\nnamespace "*" { policy = "write" }')

    async def frames():
        yield NodeCall("node", measure=Measure(("id",), SECOND))

    with pytest.raises(DeniedError, match="management"):
        await anext(holder.duplex(nodes.CALL, frames()))
