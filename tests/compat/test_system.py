"""Jobs that run once on every node that suits them."""

import re


def test_system_job_is_placed_once_on_the_node(op):
    op.cli("job", "run", "-detach", op.jobfile("echo up; exec sleep 600", kind="system"))
    (alloc,) = op.wait("running")
    assert alloc["NodeID"] == op.node()["ID"]
    op.wait_log(alloc, "up")
    assert re.search(r"Type\s+= system", op.cli("job", "status", op.id).stdout)
    assert alloc["ID"][:8] in op.cli("node", "status", alloc["NodeID"]).stdout
    again = op.api.job.evaluate_job(op.id)["EvalID"]
    op.until(
        lambda: op.api.evaluation.get_evaluation(again)["Status"] == "complete",
        "the forced evaluation",
    )
    assert [a["ID"] for a in op.allocs()] == [alloc["ID"]]


def test_system_job_follows_node_meta(op):
    op.undo.callback(op.cli, "node", "meta", "apply", "-unset", op.id)
    rule = f'constraint {{\n attribute = "${{meta.{op.id}}}"\n value = "on"\n}}'
    op.submit(kind="system", job=rule)
    op.evaluated()
    assert op.allocs() == []

    op.cli("node", "meta", "apply", f"{op.id}=on")
    assert op.cli_json("node", "meta", "read", "-json")["Dynamic"][op.id] == "on"
    (alloc,) = op.wait("running")
    assert op.node()["Meta"][op.id] == "on"

    op.cli("node", "meta", "apply", f"{op.id}=off")
    (stopped,) = op.wait("complete")
    assert (stopped["ID"], stopped["DesiredStatus"]) == (alloc["ID"], "stop")
    assert len(op.allocs()) == 1


def test_sysbatch_runs_once(op):
    op.cli("job", "run", op.jobfile("echo patched", kind="sysbatch"))
    (alloc,) = op.wait("complete")
    assert op.wait_log(alloc, "\n") == "patched\n"
    op.cli("job", "eval", op.id)
    assert [a["ID"] for a in op.allocs()] == [alloc["ID"]]
    op.until(lambda: op.job()["Status"] == "dead", "a dead job")


def test_stopped_system_alloc_is_replaced_unasked(op):
    op.submit(kind="system")
    (first,) = op.wait("running")
    op.cli("alloc", "stop", "-detach", first["ID"])
    assert op.wait("complete")[0]["ID"] == first["ID"]
    (second,) = op.wait("running")
    assert len(op.allocs()) == 2
    assert second["NodeID"] == first["NodeID"]
    assert op.job()["Version"] == 0
