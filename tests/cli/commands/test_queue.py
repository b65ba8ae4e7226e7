"""`steppe queue`, and what the job commands say of a job that waits its turn."""

import json
import re

import pytest

import steppe
from tests.cli.helpers import job_text, read_json, run_job
from tests.support.cluster import fetch

LARGE = {
    "kind": "batch",
    "group": 'max_run_duration = "2h"',
    "task": "resources {\n memory = 60000\n}",
}


@pytest.fixture
def full(dev):
    """The node runs one large job, and a second waits in another namespace."""
    dev.cli("namespace", "apply", "q-team")
    run_job(dev, "q-running", **LARGE)
    run_job(dev, "q-first", "-namespace=q-team", rc=2, **LARGE)
    yield dev
    for namespace, id in (("default", "q-second"), ("q-team", "q-first"), ("default", "q-running")):
        dev.cli("job", "stop", "-purge", f"-namespace={namespace}", id, rc=None)


def test_every_command_gives_a_queued_job_the_same_place(full):
    (full.folder / "job.hcl").write_text(job_text("q-second", **LARGE))
    planned = full.cli("job", "plan", "job.hcl", rc=1).stdout
    ran = full.cli("job", "run", "job.hcl", rc=2).stdout
    explained = full.cli("job", "explain", "q-second").stdout
    for shown in (planned, ran, explained, full.cli("job", "status", "q-second").stdout):
        assert "queued at position 2" in shown
        assert 'room kept for job "q-first" of namespace "q-team"' in shown
        assert re.search(r"(?i)estimated start\W+in (3h59m|4h0m)", shown)
        assert not re.search("(?i)fail(ed to place|ure)|add a node|to place it", shown)
    assert re.search(r"default +1 +50% +60%", explained)

    header, first, second = full.cli("queue").stdout.splitlines()[:3]
    assert header.split()[0] == "Position"
    assert re.match(r"1 +q-first +q-team +50 +100 MHz, 60000 MB for 2h0m +\d+s +in [12]h", first)
    assert first.endswith("(reserved)  running work")
    assert second.endswith("the reservation of q-first (position 1)")


def test_the_queue_is_filtered_and_the_same_over_http_and_python(full):
    run_job(full, "q-second", rc=2, **LARGE)
    assert [each["JobID"] for each in read_json(full, "queue")["Jobs"]] == ["q-first", "q-second"]
    assert len(read_json(full, "queue", "-limit=1")["Jobs"]) == 1
    (own,) = read_json(full, "queue", "-namespace=default")["Jobs"]
    (named,) = read_json(full, "queue", "q-second")["Jobs"]
    (served,) = json.loads(fetch(f"{full.servers[0].http}/v1/queue?job=q-second"))["Jobs"]
    for each in (own, named, served):
        assert (each["JobID"], each["Position"], each["Cause"]) == ("q-second", 2, "reservation")
        assert each["Behind"] == {"Position": 1, "Namespace": "q-team", "JobID": "q-first"}
    with steppe.Client(full.servers[0].rpc, namespace="*") as client:
        page = client.queue()
    assert [(each.job_id, each.reserved) for each in page.jobs] == [
        ("q-first", True),
        ("q-second", False),
    ]
    assert "does not wait in the queue" in full.cli("queue", "q-running").stdout
    assert "There is no job" in full.cli("queue", "nothing", rc=1).stderr
