"""Submitting, reading, changing and removing jobs."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

QUICK_UPDATE = 'update { min_healthy_time = "100ms" }'


def test_run_status_inspect(op):
    path = op.jobfile(count=2, job='meta { owner = "ops" }', group=QUICK_UPDATE)
    assert "successful" in op.cli("job", "run", path).stdout
    allocs = op.wait("running", 2)
    assert {a["Name"] for a in allocs} == {f"{op.id}.app[0]", f"{op.id}.app[1]"}

    listing = op.cli("job", "status").stdout
    assert re.search(rf"{op.id}\s+service\s+50\s+running", listing)
    status = op.cli("job", "status", op.id).stdout
    assert re.search(r"Status\s+= running", status)
    assert all(a["ID"][:8] in status for a in allocs)
    detail = op.cli("alloc", "status", allocs[0]["ID"][:8]).stdout
    assert 'Task "main" is "running"' in detail

    job = op.cli_json("job", "inspect", op.id)["Job"]
    assert (job["Version"], job["Meta"]) == (0, {"owner": "ops"})
    assert job["TaskGroups"][0]["Tasks"][0]["Resources"]["MemoryMB"] == 32
    assert op.api.job.get_summary(op.id)["Summary"]["app"]["Running"] == 2


def test_stop_keeps_the_record_and_purge_removes_it(op):
    op.submit(group=QUICK_UPDATE)
    op.deployment(0)
    op.cli("job", "stop", op.id)
    (alloc,) = op.wait("complete")
    assert alloc["DesiredStatus"] == "stop"
    op.until(lambda: op.job()["Status"] == "dead", "a dead job")
    assert op.job()["Stop"] is True

    op.cli("job", "stop", "-purge", "-detach", op.id)
    assert op.http("GET", f"/v1/job/{op.id}").status == 404
    assert "No job(s)" in op.cli("job", "status", op.id, rc=1).stderr


def test_batch_completes_with_both_logs(op):
    op.cli("job", "run", op.jobfile("echo result; echo warning >&2", kind="batch"))
    (alloc,) = op.wait("complete")
    state = alloc["TaskStates"]["main"]
    assert (state["State"], state["Failed"], state["Restarts"]) == ("dead", False, 0)
    op.wait_log(alloc, "result")
    assert op.cli("alloc", "logs", alloc["ID"]).stdout == "result\n"
    assert op.cli("alloc", "logs", "-stderr", alloc["ID"], "main").stdout == "warning\n"
    assert op.cli("alloc", "logs", "-job", op.id).stdout == "result\n"
    op.until(lambda: op.job()["Status"] == "dead", "a dead job")


def test_failing_batch_restarts_in_place_then_fails(op):
    policy = """
      restart {
        attempts = 2
        delay    = "200ms"
        interval = "1m"
        mode     = "fail"
      }
      reschedule {
        attempts  = 0
        unlimited = false
      }"""
    op.submit("echo try; exit 3", kind="batch", group=policy)
    (alloc,) = op.wait("failed")
    state = alloc["TaskStates"]["main"]
    assert (state["Failed"], state["Restarts"]) == (True, 2)
    exits = [e["ExitCode"] for e in state["Events"] if e["Type"] == "Terminated"]
    assert exits == [3, 3, 3]
    op.wait_log(alloc, "try\n" * 3)
    assert "Exit Code: 3" in op.cli("alloc", "status", alloc["ID"]).stdout
    op.until(lambda: op.job()["Status"] == "dead", "a dead job")
    assert len(op.allocs()) == 1


def test_failing_batch_is_rescheduled_once_after_the_delay(op):
    policy = """
      restart {
        attempts = 0
        mode     = "fail"
      }
      reschedule {
        attempts       = 1
        interval       = "1h"
        delay          = "5s"
        delay_function = "constant"
        unlimited      = false
      }"""
    op.submit("exit 1", kind="batch", group=policy)
    op.until(lambda: any(a["FollowupEvalID"] for a in op.allocs()), "a follow-up")
    assert "Future Rescheduling" in op.cli("job", "status", op.id).stdout
    first, second = (op.alloc(a) for a in op.wait("failed", 2))
    assert first["NextAllocation"] == second["ID"]
    assert second["PreviousAllocation"] == first["ID"]
    assert second["CreateTime"] - first["CreateTime"] > 4e9
    (attempt,) = second["RescheduleTracker"]["Events"]
    assert attempt["PrevAllocID"] == first["ID"]
    op.until(lambda: op.job()["Status"] == "dead", "a dead job")


def test_environment_and_interpolation(op):
    task = """
      meta { tier = "task" }
      env {
        WHERE = "${node.datacenter}/${attr.kernel.name}/${NOMAD_ALLOC_INDEX}"
      }"""
    script = (
        "echo ${NOMAD_JOB_NAME} $NOMAD_GROUP_NAME $NOMAD_TASK_NAME $NOMAD_ALLOC_ID"
        " $WHERE $NOMAD_META_tier $NOMAD_META_team $NOMAD_MEMORY_LIMIT"
    )
    meta = 'meta {\n tier = "job"\n team = "core"\n}'
    op.submit(script, kind="batch", count=2, job=meta, task=task)
    kernel = op.node()["Attributes"]["kernel.name"]
    for alloc in op.wait("complete", 2):
        where = f"dc1/{kernel}/{alloc['Name'][-2]}"
        expected = f"{op.id} app main {alloc['ID']} {where} task core 32\n"
        assert op.wait_log(alloc, "\n") == expected


def test_dynamic_ports_are_distinct_and_reachable(op):
    script = (
        "cd $NOMAD_TASK_DIR; echo $NOMAD_ALLOC_ID > index.html;"
        " exec python3 -m http.server --bind 127.0.0.1 $NOMAD_PORT_http"
    )
    op.submit(script, count=2, memory=64, group='network {\n port "http" {}\n}')
    seen = set()
    for alloc in op.wait("running", 2):
        (port,) = op.alloc(alloc)["AllocatedResources"]["Shared"]["Ports"]
        assert port["Label"] == "http"
        assert 20000 <= port["Value"] <= 32000
        body = op.until(lambda p=port: op.page(p["HostIP"], p["Value"]), "the page")
        assert body.strip() == alloc["ID"]
        status = op.cli("alloc", "status", alloc["ID"]).stdout
        assert f"127.0.0.1:{port['Value']}" in status
        seen.add(port["Value"])
    assert len(seen) == 2


def test_validate_reports_mistakes_and_registers_nothing(op):
    assert "successful" in op.cli("job", "validate", op.jobfile()).stdout
    typo = op.cli("job", "validate", op.jobfile(group="cuont = 2"), rc=1)
    assert "cuont" in typo.stderr

    periodic_service = op.jobfile(job='periodic { crons = ["@daily"] }')
    assert "periodic" in op.cli("job", "validate", periodic_service, rc=1).stderr.lower()
    two_mistakes = op.jobfile(count=-1, memory=1)
    for verb in ("validate", "run"):
        errors = op.cli("job", verb, two_mistakes, rc=1).stderr.lower()
        assert "count" in errors
        assert "memory" in errors
    assert op.id not in op.api.jobs


def test_history_and_revert(op):
    for version, release in enumerate(("one", "two")):
        op.submit(f"echo {release}; exec sleep 600", group=QUICK_UPDATE)
        op.deployment(version)
    history = op.cli("job", "history", "-p", op.id).stdout
    assert re.findall(r"^Version\s+= (\d+)", history, re.MULTILINE) == ["1", "0"]
    assert "echo one" in history
    assert "echo two" in history

    op.cli("job", "revert", "-detach", op.id, 0)
    versions = op.api.job.get_versions(op.id)["Versions"]
    assert [v["Version"] for v in versions] == [2, 1, 0]
    op.wait("complete", 2)
    (alloc,) = op.wait("running")
    assert op.wait_log(alloc, "\n") == "one\n"
    op.cli("job", "revert", op.id, 9, rc=1)


def test_scale_up_and_down_within_policy(op):
    op.submit(group=QUICK_UPDATE + "\nscaling {\n min = 1\n max = 3\n}")
    (original,) = op.wait("running")
    op.deployment(0)
    op.cli("job", "scale", "-detach", op.id, "app", 3)
    op.wait("running", 3)
    op.deployment(1)
    assert "maximum" in op.cli("job", "scale", op.id, "app", 4, rc=1).stderr
    op.cli("job", "scale", "-detach", op.id, 1)
    assert op.wait("running")[0]["ID"] == original["ID"]
    events = op.get(f"/v1/job/{op.id}/scale")["TaskGroups"]["app"]["Events"]
    assert [(e["PreviousCount"], e["Count"]) for e in events] == [(3, 1), (1, 3)]


AUTOSCALER_POLICY = """
scaling {
  min = 1
  max = 3
  policy {
    cooldown = "2m"
    check "cpu" {
      query = "avg_cpu-allocated"
      strategy "target-value" { target = 70 }
    }
  }
}"""


def test_an_autoscalers_policy_and_its_events_are_served(op):
    path = op.jobfile(group=QUICK_UPDATE + AUTOSCALER_POLICY)
    assert "Nomad Autoscaler" in op.cli("job", "run", "-detach", path).stdout
    (listed,) = op.cli_json("scaling", "policy", "list", "-json", "-job", op.id)
    assert f"Job:{op.id}" in op.cli("scaling", "policy", "list").stdout
    assert "avg_cpu-allocated" in op.cli("scaling", "policy", "info", listed["ID"][:8]).stdout
    whole = op.cli_json("scaling", "policy", "info", "-json", listed["ID"])
    check = {"query": "avg_cpu-allocated", "strategy": [{"target-value": [{"target": 70}]}]}
    assert whole["Policy"] == {"cooldown": "2m", "check": [{"cpu": [check]}]}
    assert (whole["Min"], whole["Max"]) == (1, 3)

    for fields in ({"Error": True, "Message": "blind"}, {"Count": 2, "Message": "busy"}):
        body = {"Target": {"Group": "app"}, "Meta": {"by": "test"}} | fields
        assert op.http("POST", f"/v1/job/{op.id}/scale", body).status == 200
    _, step, note = op.cli("job", "scaling-events", "-verbose", op.id).stdout.splitlines()
    assert step.split()[:5] == ["app", "2", "1", "false", "busy"]
    assert note.split()[:5] == ["app", "<none>", "1", "true", "blind"]
    op.wait("running", 2)


def test_check_index_refuses_a_stale_write(op):
    def run(index, author, rc):
        path = op.jobfile(count=0, kind="batch", job=f'meta {{ by = "{author}" }}')
        return op.cli("job", "run", "-detach", "-check-index", index, path, rc=rc)

    run(0, "ann", 0)
    assert "already exists" in run(0, "bob", 1).stderr
    index = op.job()["JobModifyIndex"]
    run(index, "cat", 0)
    assert "conflicting job modify index" in run(index, "dan", 1).stderr
    assert (op.job()["Version"], op.job()["Meta"]) == (1, {"by": "cat"})


def test_minimal_json_job_gets_defaults(op):
    config = {"command": "/bin/sh", "args": ["-c", "echo from json"]}
    task = {"Name": "main", "Driver": "raw_exec", "Config": config}
    job = {"ID": op.id, "Type": "batch", "TaskGroups": [{"Name": "g", "Tasks": [task]}]}
    assert op.api.job.register_job(op.id, {"Job": job})["EvalID"]
    op.wait_log(op.wait("complete")[0], "from json")
    stored = op.api.job.get_job(op.id)
    assert (stored["Name"], stored["Priority"]) == (op.id, 50)
    assert (stored["Namespace"], stored["Datacenters"]) == ("default", ["*"])
    resources = stored["TaskGroups"][0]["Tasks"][0]["Resources"]
    assert (resources["CPU"], resources["MemoryMB"]) == (100, 300)

    op.cli("job", "run", "-detach", "-json", op.write(json.dumps(job), ".json"))
    assert op.job()["Version"] == 0
    op.evaluated()
    assert len(op.allocs()) == 1


def test_hcl_variables_in_the_cli_and_on_the_server(op):
    top = """
      variable "who" { type = string }
      variable "copies" {
        type    = number
        default = 1
      }
      locals { greeting = upper("hello ${var.who}") }"""
    path = op.jobfile("echo ${local.greeting}", top=top, kind="batch", count="var.copies")
    assert "who" in op.cli("job", "run", path, rc=1).stderr
    values = op.write("copies = 2", ".hcl")
    op.cli("job", "run", "-detach", "-var", "who=ops", "-var-file", values, path)
    for alloc in op.wait("complete", 2):
        op.wait_log(alloc, "HELLO OPS")
    assert "var.copies" in op.cli("job", "inspect", "-hcl", op.id).stdout

    body = {"JobHCL": path.read_text(), "Variables": 'who = "api"'}
    (group,) = op.http("POST", "/v1/jobs/parse", body).json()["TaskGroups"]
    assert group["Count"] == 1
    assert group["Tasks"][0]["Config"]["args"] == ["-c", "echo HELLO API"]


def test_blocking_query_waits_for_a_change(op):
    path = f"/v1/job/{op.id}"
    idle = 'parameterized { payload = "optional" }'
    op.submit(kind="batch", job=idle)
    index = int(op.http("GET", path).headers["X-Nomad-Index"])

    started = time.monotonic()
    unchanged = op.http("GET", path, index=index, wait="500ms")
    assert time.monotonic() - started > 0.45
    assert int(unchanged.headers["X-Nomad-Index"]) == index
    assert unchanged.headers["X-Nomad-KnownLeader"] == "true"

    with ThreadPoolExecutor(1) as pool:
        # Longer than the socket's timeout, so only the change can answer it.
        watch = pool.submit(op.http, "GET", path, index=index, wait="10m")
        op.submit(kind="batch", job=idle, name=f"{op.id}-other")
        op.holds(lambda: not watch.done(), "another job does not end the wait", 0.5)
        op.submit(kind="batch", job=idle + "\npriority = 70")
        changed = watch.result()
    assert int(changed.headers["X-Nomad-Index"]) > index
    assert changed.json()["Priority"] == 70


def test_placement_failure_blocks_until_capacity_frees(op):
    most = op.node()["NodeResources"]["Memory"]["MemoryMB"] * 6 // 10
    hog = f"{op.id}-hog"
    op.submit(name=hog, memory=most)
    op.wait("running", name=hog)

    run = op.cli("job", "run", op.jobfile("echo in", kind="batch", memory=most), rc=2)
    assert 'Dimension "memory" exhausted on 1 nodes' in run.stdout
    evals = {e["Status"]: e for e in op.api.job.get_evaluations(op.id)}
    assert evals["complete"]["BlockedEval"] == evals["blocked"]["ID"]
    assert evals["complete"]["FailedTGAllocs"]["app"]["NodesExhausted"] == 1
    assert "memory" in op.cli("eval", "status", evals["complete"]["ID"]).stdout
    assert "Placement Failure" in op.cli("job", "status", op.id).stdout
    assert op.api.job.get_summary(op.id)["Summary"]["app"]["Queued"] == 1
    assert op.allocs() == []

    op.api.job.deregister_job(hog)
    (alloc,) = op.wait("complete")
    assert alloc["EvalID"] == evals["blocked"]["ID"]
