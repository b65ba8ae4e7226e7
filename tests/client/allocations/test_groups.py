"""Tasks together: lifecycle, services, health, and making way for a replacement."""

import sys

from msgspec.structs import replace

from steppe_model.api import allocations, deployments, nodes
from steppe_model.base import MILLISECOND, MINUTE, SECOND
from steppe_model.node_protocol.calls import Restart
from steppe_model.spec.job import EphemeralDisk, MigratePolicy, Network, Port
from steppe_model.spec.task import Check, CheckRestart, RestartPolicy, Service
from steppe_model.state.node import Drain
from steppe_nomad_json.allocations import allocation_stub
from tests.client.harness import (
    IDLE,
    QUICK_UPDATE,
    alive,
    event,
    event_types,
    hook,
    job_of,
    until_file,
)
from tests.support.ports import free_port
from tests.support.records import make_task
from tests.support.waiting import eventually

TRAIL = "$NOMAD_ALLOC_DIR/trail"
HTTP = Network(ports=(Port("http"),))


def trail(cluster, alloc):
    path = cluster.folder / "node/alloc" / alloc.id / "alloc/trail"
    return path.read_text().split() if path.exists() else []


def file_check(path, **fields):
    timing = {"interval": SECOND, "timeout": 30 * SECOND}
    return Check(type="script", command="test", args=("-e", str(path)), **timing, **fields)


async def test_hooks_and_sidecars_run_in_order(cluster):
    job = job_of(
        hook("report", f"echo report >> {TRAIL}", "poststop"),
        hook("notify", f"echo notify >> {TRAIL}; touch ../done", "poststart"),
        make_task(script=f"{until_file('../done')}; echo main >> {TRAIL}"),
        hook("init", f"sleep 0.1; echo init >> {TRAIL}", "prestart"),
        hook("proxy", "exec sleep 600", "prestart", sidecar=True),
        type="batch",
    )
    alloc = await cluster.run(job, "complete")
    states = alloc.task_states
    assert trail(cluster, alloc) == ["init", "notify", "main", "report"]
    assert states["proxy"].started_at < states["main"].started_at < states["notify"].started_at
    assert states["main"].finished_at < event(states["proxy"], "Killing").time
    assert not any(state.failed for state in states.values())
    assert "Main Tasks Dead" in event_types(states["proxy"])


async def test_a_failed_prestart_task_keeps_main_from_starting_but_not_poststop(cluster):
    job = job_of(
        hook("init", "exit 1", "prestart"),
        make_task(script=f"echo main >> {TRAIL}"),
        hook("report", f"echo report >> {TRAIL}", "poststop"),
    )
    alloc = await cluster.run(job, "failed")
    assert trail(cluster, alloc) == ["report"]
    assert 'sibling "init" failed' in alloc.task_states["main"].events[-1].message
    shown = allocation_stub(alloc)["TaskStates"]
    told = shown["main"]["Events"][-2]
    assert (told["Type"], told["FailedSibling"]) == ("Sibling Task Failed", "init")
    details = {"restart_reason": "Policy allows no restarts", "fails_task": "true"}
    by_type = {each["Type"]: each for each in shown["init"]["Events"]}
    assert by_type["Not Restarting"]["Details"] == details
    assert "Sibling Task Failed" not in by_type


async def test_the_leaders_end_stops_the_rest(cluster, tmp_path):
    leader = make_task(script=until_file(tmp_path / "go"), leader=True)
    alloc = await cluster.run(job_of(leader, make_task("helper"), type="batch"))
    await cluster.until(alloc, lambda a: a.task_states["helper"].state == "running", "the helper")
    (tmp_path / "go").touch()
    alloc = await cluster.reaches(alloc, "complete")
    assert event_types(alloc.task_states["helper"])[-4:] == [
        "Leader Task Dead",
        "Killing",
        "Terminated",
        "Killed",
    ]
    assert "Leader Task Dead" not in event_types(alloc.task_states["main"])


async def test_a_stop_takes_the_leader_first_and_sidecars_last(cluster):
    job = job_of(
        hook("proxy", "exec sleep 600", "poststart", sidecar=True),
        make_task("helper"),
        make_task(leader=True),
    )
    alloc = await cluster.run(job)
    await cluster.until(alloc, lambda a: a.task_states["proxy"].state == "running", "the sidecar")
    await cluster.stop()
    states = (await cluster.reaches(alloc, "complete")).task_states
    assert states["main"].finished_at < event(states["helper"], "Killing").time
    assert states["helper"].finished_at < event(states["proxy"], "Killing").time


async def test_restarting_all_tasks_runs_the_lifecycle_again(cluster):
    main = make_task(script=f"echo main >> {TRAIL}; exec sleep 600")
    alloc = await cluster.run(job_of(main, hook("init", f"echo init >> {TRAIL}", "prestart")))

    async def ran(*names):
        await eventually(lambda: trail(cluster, alloc) == list(names), f"{names}")
        restarts = names.count("main") - 1
        await cluster.until(
            alloc,
            lambda a: (s := a.task_states["main"]).restarts == restarts and s.state == "running",
            "its report",
        )

    await ran("init", "main")
    await cluster.call(alloc, restart=Restart())
    await ran("init", "main", "main")
    await cluster.call(alloc, restart=Restart(all_tasks=True))
    await ran("init", "main", "main", "init", "main")


async def test_services_leave_the_catalogue_before_the_shutdown_delay(cluster):
    services = (Service(name="web", port="http", tags=("copy-${NOMAD_ALLOC_INDEX}",)),)
    task = make_task(services=(Service(name="admin", port="http"),))
    alloc = await cluster.run(job_of(task, network=HTTP, services=services, shutdown_delay=MINUTE))
    port = alloc.grant.ports[0].value
    assert {(s.name, s.address, s.port, s.tags) for s in alloc.services} == {
        ("web", "127.0.0.1", port, ("copy-0",)),
        ("admin", "127.0.0.1", port, ()),
    }
    await cluster.stop()
    alloc = await cluster.until(alloc, lambda a: not a.services, "the withdrawal")
    assert event_types(alloc.task_states["main"])[-1] == "Started"


async def test_a_tasks_shutdown_delay_is_waited_out_unless_waived(cluster):
    alloc = await cluster.run(job_of(make_task(shutdown_delay=300 * MILLISECOND)))
    await cluster.stop()
    state = (await cluster.reaches(alloc, "complete")).task_states["main"]
    waited = event(state, "Killing").time - event(state, "Waiting for shutdown delay").time
    assert waited >= 299 * MILLISECOND
    job = job_of(make_task(shutdown_delay=10 * MINUTE), id="slow", shutdown_delay=10 * MINUTE)
    alloc = await cluster.run(job)
    await cluster.stop("slow", no_shutdown_delay=True)
    await cluster.reaches(alloc, "complete")


async def test_health_waits_for_checks_and_starts_over_for_a_new_deployment(cluster, tmp_path):
    def version(name):
        service = Service(name="web", checks=(file_check(tmp_path / name),))
        return job_of(make_task(services=(service,)), update=QUICK_UPDATE)

    async def failing():
        return [c.status for c in (await cluster.call(alloc, checks=True))[0].checks] == ["failure"]

    alloc = await cluster.run(version("first"))
    deployment_ids = set()
    for name in ("first", "second"):
        await cluster.server.submit(version(name))
        await eventually(failing, "a failing check")
        now = await cluster.until(alloc, lambda a: not a.services[0].passing, "its report")
        assert now.healthy is None
        (tmp_path / name).touch()
        now = await cluster.until(alloc, lambda a: a.healthy, "health")
        assert now.services[0].passing
        deployment_ids.add(now.deployment_id)
    assert (len(deployment_ids), len(cluster.allocs())) == (2, 1)


async def test_missing_the_deadline_is_unhealthy(cluster, tmp_path):
    service = Service(name="web", checks=(file_check(tmp_path / "never"),))
    update = replace(QUICK_UPDATE, healthy_deadline=300 * MILLISECOND)
    alloc = await cluster.place(job_of(make_task(services=(service,)), update=update))
    alloc = await cluster.until(alloc, lambda a: a.healthy is False, "the verdict")
    assert "healthy_deadline of 0.3s" in event(alloc.task_states["main"], "Alloc Unhealthy").message


async def test_a_failing_group_check_restarts_the_task_under_its_policy(cluster):
    restart = CheckRestart(limit=1, grace=0)
    check = Check(type="tcp", interval=SECOND, timeout=SECOND, check_restart=restart)
    job = job_of(
        make_task(),
        network=Network(ports=(Port("http", static=free_port()),)),
        services=(Service(name="web", port="http", checks=(check,)),),
        restart=RestartPolicy(attempts=1, delay=MILLISECOND),
    )
    alloc = await cluster.run(job, "failed")
    assert alloc.task_states["main"].restarts == 1
    assert "unhealthy" in alloc.client_description


async def test_a_canary_has_its_own_tags_until_it_is_promoted(cluster):
    def version(number):
        service = Service(name="web", tags=("live",), canary_tags=("canary",))
        task = make_task(env={"VERSION": str(number)})
        return job_of(task, services=(service,), update=replace(QUICK_UPDATE, canary=1))

    await cluster.until(await cluster.place(version(0)), lambda a: a.healthy, "the first version")
    canary = await cluster.until(await cluster.place(version(1)), lambda a: a.healthy, "the canary")
    assert canary.services[0].tags == ("canary",)
    request = deployments.SteerDeploymentRequest(canary.deployment_id, "promote")
    await cluster.server.remote.call(deployments.STEER, request)
    await cluster.until(canary, lambda a: a.services[0].tags == ("live",), "the live tags")


async def test_a_port_is_held_until_the_process_exits(cluster, tmp_path):
    """Scenario 13."""
    port = free_port()
    network = Network(ports=(Port("http", static=port),))
    bind = f"import socket; held = socket.create_server(('127.0.0.1', {port}))"
    linger = f"""{bind}
import os, signal, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
print("bound", flush=True)
while not os.path.exists("{tmp_path}/go"): time.sleep(0.02)"""

    def python(code):
        return make_task(
            config={"command": sys.executable, "args": ["-c", code]}, kill_timeout=MINUTE
        )

    old = await cluster.run(job_of(python(linger), network=network))
    await cluster.log_with(old, "bound")
    await cluster.stop()
    new = await cluster.place(job_of(python(bind), id="next", type="batch", network=network))
    await cluster.until(new, lambda a: f"port {port}" in a.client_description, "the wait")
    assert cluster.now(old).client_status == "running"
    (tmp_path / "go").touch()
    new = await cluster.reaches(new, "complete")
    assert new.task_states["main"].started_at > cluster.now(old).task_states["main"].finished_at


KEEPS_DATA = (
    "cat ../alloc/data/note local/link 2>/dev/null; ln -sf note local/link;"
    " trap 'sleep 0.2; echo shared > ../alloc/data/note; echo own > local/note; exit' INT;"
    f" echo up; {IDLE}"
)
KEEPER = make_task(script=KEEPS_DATA, kill_timeout=MINUTE)


async def test_a_drain_is_complete_only_when_the_process_has_gone(cluster, tmp_path):
    """Scenario 11."""
    script = f"trap 'echo leaving' INT; echo $$; {until_file(tmp_path / 'go')}"
    task = make_task(script=script, kill_timeout=10 * MINUTE)
    alloc = await cluster.run(job_of(task, migrate=MigratePolicy(stop_first=True)))
    pid = int(await cluster.log_with(alloc, "\n"))
    await cluster.server.remote.call(
        nodes.DRAIN, nodes.DrainRequest(alloc.node_id, Drain(60 * MINUTE))
    )
    await cluster.log_with(alloc, "leaving")
    assert cluster.server.state.nodes[alloc.node_id].drain and alive(pid)
    (tmp_path / "go").touch()
    await eventually(lambda: not cluster.server.state.nodes[alloc.node_id].drain, "the drain's end")
    assert not alive(pid)


async def test_a_sticky_disk_passes_to_the_replacement_after_the_last_write(cluster):
    job = job_of(KEEPER, ephemeral_disk=EphemeralDisk(sticky=True))
    old = await cluster.run(job)
    await cluster.log_with(old, "up")
    await cluster.server.remote.call(allocations.STOP, allocations.StopAllocationRequest(old.id))
    (new,) = await eventually(lambda: cluster.allocs()[1:], "the replacement")
    await cluster.reaches(new, "running")
    assert await cluster.log_with(new, "up") == "shared\nown\nup\n"


async def test_a_drain_migrates_the_disk_and_the_replacement_reports_health(cluster):
    job = job_of(
        KEEPER,
        ephemeral_disk=EphemeralDisk(sticky=True, migrate=True),
        update=QUICK_UPDATE,
        migrate=MigratePolicy(min_healthy_time=50 * MILLISECOND),
    )
    old = await cluster.until(await cluster.place(job), lambda a: a.healthy, "the first")
    await cluster.log_with(old, "up")
    second = await cluster.add_agent("second")
    await cluster.server.remote.call(nodes.DRAIN, nodes.DrainRequest(old.node_id, Drain()))
    (new,) = await eventually(lambda: cluster.allocs()[1:], "the replacement")
    new = await cluster.until(new, lambda a: a.healthy, "health by the migrate policy")
    assert (new.node_id, new.deployment_id) == (second.node_id, "")
    assert await cluster.log_with(new, "up") == "shared\nown\nup\n"
