"""Dry runs, periodic jobs and parameterized jobs.

`job plan` exits 0 when the job is unchanged or no allocation would be created
or destroyed, 1 otherwise, and 255 on an error.
"""

import re

import pytest

FAR_OFF = 'periodic { crons = ["0 0 0 1 1 * 2099"] }'
PARAMETERIZED = """
  meta { region = "eu" }
  parameterized {
    payload       = "required"
    meta_required = ["customer"]
    meta_optional = ["region"]
  }"""
PAYLOAD = 'dispatch_payload { file = "input.txt" }'


def test_plan_service_new_unchanged_changed(op):
    update = 'update { min_healthy_time = "100ms" }'
    path = op.jobfile(group=update)
    new = op.cli("job", "plan", path, rc=1).stdout
    assert "(1 create)" in new
    assert "Job Modify Index: 0" in new
    assert op.id not in op.api.jobs

    op.cli("job", "run", "-detach", path)
    op.deployment(0)
    same = op.cli("job", "plan", path, rc=0).stdout
    assert f"Job Modify Index: {op.job()['JobModifyIndex']}" in same
    more = op.cli("job", "plan", op.jobfile(group=update, count=3), rc=1).stdout
    assert "2 create" in more
    assert re.search(r'Count:\s+"1" => "3"', more)
    bigger = op.cli("job", "plan", op.jobfile(group=update, memory=48), rc=1).stdout
    assert "1 create/destroy update" in bigger
    assert re.search(r'MemoryMB:\s+"32" => "48"', bigger)
    assert (op.job()["Version"], len(op.allocs())) == (0, 1)


def test_plan_batch_new_finished_changed(op):
    path = op.jobfile("echo one", kind="batch")
    op.cli("job", "plan", path, rc=1)
    op.cli("job", "run", "-detach", path)
    op.wait("complete")
    op.cli("job", "plan", path, rc=0)
    changed = op.cli("job", "plan", op.jobfile("echo two", kind="batch"), rc=1)
    assert "echo two" in changed.stdout
    op.cli("job", "plan", op.jobfile(kind="batch", memory=1), rc=255)


@pytest.mark.parametrize("block", [FAR_OFF, PARAMETERIZED], ids=["periodic", "parameterized"])
def test_plan_of_a_job_that_only_launches_children(op, block):
    path = op.jobfile("echo one", kind="batch", job=block)
    new = op.cli("job", "plan", path, rc=1).stdout
    assert ("next periodic launch" in new) == (block == FAR_OFF)
    op.cli("job", "run", path)
    assert op.allocs() == []

    op.cli("job", "plan", path, rc=0)
    job = op.api.jobs.parse(path.read_text())
    assert op.api.job.plan_job(op.id, {"Job": job}, diff=True)["Diff"]["Type"] == "None"

    changed = op.cli("job", "plan", op.jobfile("echo two", kind="batch", job=block), rc=1)
    assert "echo two" in changed.stdout


def test_periodic_force_launches_one_child(op):
    path = op.jobfile("echo $NOMAD_JOB_PARENT_ID", kind="batch", job=FAR_OFF)
    assert "next launch time: 2099-01-01" in op.cli("job", "run", path).stdout
    assert op.children() == []
    op.cli("job", "periodic", "force", op.id)
    (child,) = op.children()
    assert re.fullmatch(rf"{op.id}/periodic-\d+", child["ID"])
    assert child["ParentID"] == op.id
    op.wait_log(op.wait("complete", name=child["ID"])[0], op.id)
    op.until(lambda: op.api.job.get_summary(op.id)["Children"]["Dead"] == 1, "the summary")
    assert child["ID"] in op.cli("job", "status", op.id).stdout


def test_seven_field_cron_fires_by_itself_until_stopped(op):
    op.submit("echo tick", kind="batch", job='periodic { crons = ["*/2 * * * * * *"] }')
    op.until(lambda: len(op.children()) >= 2, "two launches")
    op.api.job.deregister_job(op.id)
    names = sorted(c["ID"] for c in op.children())
    times = [int(name.rsplit("-", 1)[1]) for name in names]
    assert (times[0] % 2, times[1] - times[0]) == (0, 2)
    op.wait_log(op.wait("complete", name=names[0])[0], "tick")
    op.holds(lambda: len(op.children()) == len(names), "no more launches", 2.5)


def test_prohibit_overlap_skips_launches_while_a_child_runs(op):
    block = 'periodic {\n crons = ["* * * * * * *"]\n prohibit_overlap = true\n}'
    op.submit(kind="batch", job=block)
    (child,) = op.until(op.children, "the first launch")
    op.wait("running", name=child["ID"])
    op.holds(lambda: len(op.children()) == 1, "a single child", 2.5)
    op.cli("job", "stop", "-detach", child["ID"])
    op.until(lambda: len(op.children()) == 2, "the next launch")


def test_dispatch_delivers_meta_and_payload(op):
    script = (
        "read line < $NOMAD_TASK_DIR/input.txt; echo $NOMAD_META_customer $NOMAD_META_region $line"
    )
    op.submit(script, kind="batch", job=PARAMETERIZED, task=PAYLOAD)
    payload = op.write("invoice 42\n", ".txt")
    out = op.cli("job", "dispatch", "-meta", "customer=acme", op.id, payload).stdout
    child = re.search(r"Dispatched Job ID = (\S+)", out)[1]
    assert child.startswith(f"{op.id}/dispatch-")
    (alloc,) = op.wait("complete", name=child)
    assert op.wait_log(alloc, "\n") == "acme eu invoice 42\n"
    assert (op.job(child)["ParentID"], op.job(child)["Dispatched"]) == (op.id, True)
    assert child in op.cli("job", "status", op.id).stdout

    meta = {"customer": "zed", "region": "us"}
    second = op.api.job.dispatch_job(op.id, payload="aGkK", meta=meta)
    op.wait_log(op.wait("complete", name=second["DispatchedJobID"])[0], "zed us hi")


def test_dispatch_refuses_incomplete_or_unknown_input(op):
    op.submit("echo hi", kind="batch", job=PARAMETERIZED, task=PAYLOAD)
    payload = op.write("x", ".txt")
    good = ("-meta", "customer=acme")
    for args, complaint in [
        ((op.id, payload), "customer"),
        ((*good, op.id), "payload"),
        ((*good, "-meta", "colour=red", op.id, payload), "colour"),
    ]:
        assert complaint in op.cli("job", "dispatch", *args, rc=1).stderr.lower()
    assert op.children() == []
