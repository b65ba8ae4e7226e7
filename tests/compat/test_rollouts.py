"""Deployments and node maintenance."""

import re

NO_RESTART = 'restart {\n attempts = 0\n mode = "fail"\n}'


def release(op, name, update="", script="exec sleep 600", count=2):
    policy = f"""
      update {{
        max_parallel     = 1
        health_check     = "task_states"
        min_healthy_time = "500ms"
        {update}
      }}
      {NO_RESTART}"""
    return op.jobfile(f"echo {name}; {script}", count=count, group=policy)


def deploy(op, path, version, status):
    op.cli("job", "run", "-detach", path)
    return op.deployment(version, status)


def test_rolling_update_replaces_one_at_a_time(op):
    deploy(op, release(op, "v1"), 0, "successful")
    op.cli("job", "run", release(op, "v2"))
    done = op.deployment(1, "successful")
    group = done["TaskGroups"]["app"]
    assert (group["DesiredTotal"], group["HealthyAllocs"]) == (2, 2)
    assert {a["JobVersion"] for a in op.wait("complete", 2)} == {0}
    first, second = op.wait("running", 2)
    assert second["CreateTime"] - first["CreateTime"] >= 0.5e9
    for alloc in (first, second):
        assert alloc["DeploymentStatus"]["Healthy"] is True
        op.wait_log(alloc, "v2")
    assert "successful" in op.cli("deployment", "status", done["ID"]).stdout
    assert done["ID"][:8] in op.cli("job", "deployments", op.id).stdout


def test_canary_waits_for_promotion(op):
    deploy(op, release(op, "v1", "canary = 1"), 0, "successful")
    old = {a["ID"] for a in op.wait("running", 2)}
    waiting = deploy(op, release(op, "v2", "canary = 1"), 1, "running")

    def group():
        return op.api.deployment.get_deployment(waiting["ID"])["TaskGroups"]["app"]

    op.until(lambda: group()["HealthyAllocs"] == 1, "a healthy canary")
    (canary,) = group()["PlacedCanaries"]
    op.holds(
        lambda: {a["ID"] for a in op.allocs("running")} == old | {canary},
        "the old release keeps serving beside the canary",
        1,
    )
    assert group()["Promoted"] is False
    assert "promotion" in op.cli("deployment", "status", waiting["ID"]).stdout

    op.cli("deployment", "promote", "-detach", waiting["ID"])
    op.deployment(1, "successful")
    assert {a["ID"] for a in op.wait("complete", 2)} == old
    assert canary in {a["ID"] for a in op.wait("running", 2)}
    assert group()["Promoted"] is True


def test_auto_revert_restores_the_last_good_release(op):
    deploy(op, release(op, "good", "auto_revert = true"), 0, "successful")
    bad = release(op, "bad", "auto_revert = true\nprogress_deadline = 0", "exit 1")
    failed = deploy(op, bad, 1, "failed")
    assert "rolling back to job version 0" in failed["StatusDescription"]
    assert failed["TaskGroups"]["app"]["UnhealthyAllocs"] == 1
    op.deployment(2, "successful")
    for alloc in op.wait("running", 2):
        assert op.wait_log(alloc, "\n") == "good\n"
    stable = {v["Version"]: v["Stable"] for v in op.api.job.get_versions(op.id)["Versions"]}
    assert stable == {0: True, 1: False, 2: True}


def test_ineligible_node_keeps_its_work_and_takes_no_more(op):
    node = op.node()["ID"]
    op.undo.callback(op.api.node.eligible_node, node, eligible=True)
    resident = f"{op.id}-resident"
    op.submit(name=resident)
    op.wait("running", name=resident)

    op.cli("node", "eligibility", "-disable", node)
    assert re.search(rf"{node[:8]}.*ineligible\s+ready", op.cli("node", "status").stdout)
    op.cli("job", "run", op.jobfile("echo in", kind="batch"), rc=2)
    assert op.allocs() == []
    assert [a["DesiredStatus"] for a in op.allocs("running", resident)] == ["run"]

    op.cli("node", "eligibility", "-enable", "-self")
    op.wait("complete")


def test_drain_empties_the_node_and_work_returns(op):
    node = op.node()["ID"]
    op.undo.callback(op.api.node.drain_node_with_spec, node, None, mark_eligible=True)
    daemon = f"{op.id}-daemon"
    op.submit(name=daemon, kind="system")
    deploy(op, release(op, "v1", count=1), 0, "successful")
    op.wait("running", name=daemon)

    op.cli("node", "drain", "-enable", "-yes", "-deadline", "10s", "-m", op.id, node)
    (moved,) = op.wait("complete")
    assert moved["DesiredTransition"]["Migrate"] is True
    op.wait("complete", name=daemon)
    op.until(lambda: not op.node()["Drain"], "the drain to finish")
    drained = op.node()
    assert drained["SchedulingEligibility"] == "ineligible"
    assert drained["LastDrain"]["Status"] == "complete"
    assert drained["LastDrain"]["Meta"] == {"message": op.id}

    op.cli("node", "eligibility", "-enable", node)
    op.wait("running")
    op.wait("running", name=daemon)
