"""What the CLI says of drains, disks and batch results."""

import json
import re

import pytest

from steppe_cli.commands.node.drain import _conclude
from steppe_cli.views.outcome import outcome
from steppe_fsm.handlers.summaries import with_result
from steppe_model.base import HOUR
from steppe_model.spec.job import DisconnectPolicy, EphemeralDisk, ReschedulePolicy
from tests.cli.helpers import QuickCluster, job_text, read_json, run_job
from tests.scheduler.reconcile.stage import drain, release
from tests.support import reports
from tests.support.waiting import until


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with QuickCluster(tmp_path_factory.mktemp("handover")) as started:
        started.start_dev()
        yield started


def test_the_plan_says_what_will_run_again(cluster):
    run_job(cluster, "sweep", "-wait", kind="batch", script="true", group="count = 2")

    def plan(*flags, **parts):
        (cluster.folder / "plan.hcl").write_text(job_text("sweep", kind="batch", **parts))
        return cluster.cli("job", "plan", *flags, "plan.hcl", rc=1).stdout

    larger = plan(script="true", group="count = 3")
    assert "(1 create, 2 ignore)" in larger
    assert "run again" not in larger
    assert "the work of 2 finished allocations will run again" in plan(group="count = 2")
    annotations = json.loads(plan("-json", group="count = 2"))["Annotations"]
    assert annotations["DesiredTGUpdates"]["g"]["Rerun"] == 2
    run_job(cluster, "sweep", "-wait", kind="batch", script="true", group="count = 3")
    assert len(cluster.allocs("sweep")) == 3
    assert "dead (succeeded)" in cluster.cli("job", "status", "sweep").stdout


def test_a_purged_jobs_shutdown_delay_can_still_be_skipped(cluster):
    run_job(cluster, "slow", group='shutdown_delay = "10m"')
    (running,) = cluster.allocs("slow")
    cluster.cli("job", "stop", "-purge", "slow")
    cluster.cli("job", "stop", "-purge", "-no-shutdown-delay", "slow")

    def status():
        return read_json(cluster, "alloc", "status", running.id)["ClientStatus"]

    until(lambda: status() == "complete", "its end")
    cluster.cli("job", "stop", "-no-shutdown-delay", "slow", rc=1)


def test_a_drain_says_that_it_waits_for_data(cluster):
    run_job(cluster, "db", group="ephemeral_disk { migrate = true }")
    cluster.cli("node", "drain", "-enable", "-detach", "dev")
    (source,) = cluster.wait("db", "complete")
    shown = cluster.cli("node", "status", "dev").stdout
    assert f'Allocation "{source.id[:8]}" (db.g[0]) has data, and no replacement yet' in shown
    strategy = read_json(cluster, "node", "status", "dev")["DrainStrategy"]
    assert strategy["AwaitedDisks"] == [source.id]
    shown = cluster.cli("alloc", "status", source.id).stdout
    assert re.search("Disk += kept for a replacement", shown)
    cluster.cli("job", "stop", "db")
    assert "Drain complete" in cluster.cli("node", "drain", "-monitor", "dev").stdout
    cluster.cli("node", "eligibility", "-enable", "dev")


def test_a_drain_that_leaves_data_behind_does_not_call_the_node_safe(capsys, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    world = reports.cluster(1)
    job = release(count=1, ephemeral_disk=EphemeralDisk(migrate=True))
    (source,) = reports.launch(world, job)
    drain(world, "n0", -1)
    reports.cut_short(world, source)
    world.advance(120)
    assert _conclude(world.state.nodes["n0"], world.allocs()) == 1
    assert f'"{source.id[:8]}" (web.app[0]) has data that did not' in capsys.readouterr().out


def outcome_of(world):
    return outcome(with_result(world.state, world.job()), [], world.allocs()[::-1])


@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize("type", ["batch", "sysbatch"])
def test_work_that_was_cut_short_and_not_replaced_has_failed(type, level):
    world = reports.cluster(level=level)
    once = {"reschedule": ReschedulePolicy(unlimited=False)} if type == "batch" else {}
    world.run(release(count=2, type=type, **once))
    done, drained = (reports.tell(world, each, "running") for each in world.live())
    reports.tell(world, done, "complete", reports.EXITED)
    drain(world, drained.node_id, -1)
    expected = ("running", "") if level == 2 else ("dead", "stopping")
    assert (world.job().status, outcome_of(world)) == expected
    reports.cut_short(world, drained)
    assert outcome_of(world).startswith("failed")


@pytest.mark.parametrize("replacement", ["running", "failed"])
def test_an_allocation_speaks_for_its_instance_until_its_replacement_takes_over(replacement):
    world = reports.cluster()
    (old,) = reports.launch(world, release(count=1, disconnect=DisconnectPolicy(HOUR)))
    drain(world, old.node_id)
    reports.tell(world, world.live()[-1], replacement)
    world.silence(old.node_id)
    assert outcome_of(world).startswith("1 of 1 unknown")


def test_a_late_success_is_the_jobs_result():
    world = reports.cluster()
    (first,) = reports.launch(world, release(count=1, type="batch"))
    drain(world, first.node_id, -1)
    (second,) = world.live()
    reports.succeed(world, first)
    reports.cut_short(world, second)
    assert outcome_of(world) == "succeeded"
