"""The routes that the Nomad Autoscaler calls."""

import asyncio
import json

import pytest

from tests.server.http.conftest import job_body

POLICY = {"check": [{"cpu": [{"strategy": [{"target-value": [{"target": 70.5}]}]}]}]}
TARGET = {"Namespace": "default", "Job": "web", "Group": "app"}


async def submit(http, id="web", count=1, **scaling):
    body = job_body(id, count)
    body["Job"]["TaskGroups"][0]["Scaling"] = {"Min": 1, "Max": 5} | scaling
    return await http.put("/v1/jobs", body)


async def test_a_policy_is_stored_and_served_with_a_warning(http):
    assert "Nomad Autoscaler" in (await submit(http, Policy=POLICY))["Warnings"]
    await submit(http, "web2")
    await http.submit("plain")
    assert len(await http.get("/v1/scaling/policies", type="horizontal")) == 2
    assert await http.get("/v1/scaling/policies", type="vertical") == []
    (listed,) = await http.get("/v1/scaling/policies", job="web")
    assert (listed["Target"], listed["Enabled"], listed["Type"]) == (TARGET, True, "horizontal")
    whole = await http.get(f"/v1/scaling/policy/{listed['ID']}")
    assert whole == listed | {"Min": 1, "Max": 5, "Policy": POLICY}
    job = await http.get("/v1/job/web")
    assert job["TaskGroups"][0]["Scaling"]["Policy"] == POLICY
    await http.put("/v1/jobs", {"Job": job})
    assert (await http.get("/v1/job/web"))["Version"] == 0

    await http.send("DELETE", "/v1/job/web")
    assert not (await http.get(f"/v1/scaling/policy/{listed['ID']}"))["Enabled"]
    await http.send("DELETE", "/v1/job/web", purge="true")
    assert (await http.send("GET", f"/v1/scaling/policy/{listed['ID']}")).status == 404


async def test_each_read_blocks_until_the_job_changes(http):
    await submit(http, Policy=POLICY)
    (listed,) = await http.get("/v1/scaling/policies")
    for most, path in enumerate(("/v1/scaling/policies", f"/v1/scaling/policy/{listed['ID']}"), 6):
        index = (await http.send("GET", path)).index
        waiting = asyncio.create_task(http.send("GET", path, index=index))
        await http.serving(1)
        await submit(http, Policy=POLICY, Max=most)
        assert (await waiting).index > index
    assert (await waiting).json["Max"] == 7


async def test_an_event_with_no_count_wakes_a_reader_and_changes_no_count(http, running):
    await running.add_node()
    await submit(http, count=2)
    await http.placed(count=2)
    index = (await http.send("GET", "/v1/job/web/scale")).index
    waiting = asyncio.create_task(http.get("/v1/job/web/scale", index=index))
    await http.serving(1)
    note = {"Message": "no metrics", "Error": True, "Meta": {"tries": 3}}
    await http.put("/v1/job/web/scale", {"Target": TARGET, **note})
    group = (await waiting)["TaskGroups"]["app"]
    (event,) = group["Events"]
    assert event == event | note | {"Count": None, "PreviousCount": 2, "EvalID": None}
    assert (group["Desired"], group["Placed"]) == (2, 2)

    written = await http.put("/v1/job/web/scale", {"Target": TARGET, "Count": 3, "Meta": {"a": 1}})
    newest = (await http.get("/v1/job/web/scale"))["TaskGroups"]["app"]["Events"][0]
    assert (newest["Count"], newest["Meta"], newest["EvalID"]) == (3, {"a": 1}, written["EvalID"])


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"Count": 2, "Error": True}, "takes no count"),
        ({"Meta": {"a": "x" * 20_000}}, "at most 16384 bytes"),
        ({"Meta": {"a": 2**70}}, "at most 64 bits"),
        ({"Meta": {"a": json.loads("[" * 50 + "]" * 50)}}, "cannot be stored"),
        ({"Meta": [1]}, "an object"),
        ({"Target": {"Group": "ap"}}, 'did you mean "app"'),
    ],
)
async def test_a_bad_event_is_refused(http, running, fields, words):
    await submit(http)
    reply = await http.send("PUT", "/v1/job/web/scale", {"Target": TARGET} | fields)
    assert (reply.status, words in reply.text) == (400, True), reply.text
    assert not running.state.jobs["default", "web"].scaling_events


async def test_plan_and_run_say_that_a_target_keeps_its_count(http):
    assert not (await submit(http, count=2, TargetCPU=50))["Warnings"]
    body = job_body(count=4)
    body["Job"]["TaskGroups"][0]["Scaling"] = {"Min": 1, "Max": 5, "TargetCPU": 50}
    plan = await http.put("/v1/job/web/plan", body | {"Diff": True})
    assert plan["Diff"]["Type"] == "None"
    for answer in (plan, await http.put("/v1/jobs", body)):
        assert "its count is 2 and not 4" in answer["Warnings"]
