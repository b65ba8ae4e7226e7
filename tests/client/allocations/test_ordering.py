"""Work starts in its order and within the node's room, and stops in bounded time."""

import os
import signal

import pytest
from msgspec.structs import replace

from steppe_client.state import identity_file
from steppe_fsm.handlers import drains
from steppe_model.api import cluster as cluster_api
from steppe_model.api import nodes
from steppe_model.base import HOUR, MILLISECOND, MINUTE, SECOND
from steppe_model.spec.job import MigratePolicy, Network, Port
from steppe_model.spec.task import Check, CheckRestart, RestartPolicy, Service
from steppe_model.state.cluster import SchedulerConfig
from steppe_model.state.node import Drain
from tests.client.harness import (
    alive,
    end_supervisor,
    event,
    event_types,
    hook,
    job_of,
    until_file,
)
from tests.support.ports import free_port
from tests.support.records import make_task
from tests.support.waiting import eventually

SLEEPER = "echo $$; exec sleep 600"
DEAF = "trap '' INT; echo $$; exec sleep 600"


async def test_a_new_allocation_waits_for_the_memory_that_it_preempts(bare_cluster, tmp_path):
    cluster = bare_cluster
    await cluster.add_agent(memory_total_mb=4096)
    request = cluster_api.SetSchedulerConfigRequest(SchedulerConfig(preempt_service=True))
    await cluster.server.remote.call(cluster_api.SET_SCHEDULER, request)
    script = f"trap '' INT; echo up; {until_file(tmp_path / 'saved')}"
    trainer = make_task(script=script, memory_mb=3500, kill_timeout=10 * MINUTE)
    victim = await cluster.run(replace(job_of(trainer, id="train", type="batch"), priority=10))
    await cluster.log_with(victim, "up")
    new = await cluster.place(replace(job_of(make_task(memory_mb=3500)), priority=90))
    wait = f"Waiting for allocation {victim.id[:8]} to release its memory"
    await cluster.until(new, lambda a: a.client_description == wait, "the wait")
    await cluster.until(victim, lambda a: "kill_timeout" in a.client_description, "the signal")
    (tmp_path / "saved").touch()
    new, victim = await cluster.reaches(new, "running"), await cluster.reaches(victim, "failed")
    assert new.task_states["main"].started_at > victim.task_states["main"].finished_at
    assert victim.preempted_by == new.id
    assert not victim.succeeded  # it exited 0, but only after its signal


async def reboot(cluster, monkeypatch):
    await cluster.agent.stop(False)
    await end_supervisor(cluster.folder / "node")
    monkeypatch.setattr(identity_file, "boot_id", lambda: "another boot")


async def test_after_a_reboot_tasks_start_in_their_lifecycles_order(cluster, monkeypatch):
    def delayed(milliseconds):
        return {"restart": RestartPolicy(delay=milliseconds * MILLISECOND)}

    job = job_of(
        hook("proxy", SLEEPER, "prestart", sidecar=True, **delayed(400)),
        make_task(**delayed(200)),
        hook("warmer", SLEEPER, "poststart", sidecar=True, **delayed(1)),
    )
    alloc = await cluster.run(job)

    def all_run(restarts):
        states = cluster.now(alloc).task_states.values()
        return all((each.state, each.restarts) == ("running", restarts) for each in states)

    await eventually(lambda: all_run(0), "the first start")
    await reboot(cluster, monkeypatch)
    await cluster.add_agent()
    await eventually(lambda: all_run(1), "the second start")
    states = cluster.now(alloc).task_states
    assert sorted(states, key=lambda name: states[name].started_at) == ["proxy", "main", "warmer"]


async def test_a_main_task_is_not_restarted_while_its_sidecar_is_down(cluster):
    proxy = hook("proxy", SLEEPER, "prestart", sidecar=True, restart=RestartPolicy(delay=SECOND))
    main = make_task(script=SLEEPER, restart=RestartPolicy(delay=MILLISECOND))
    alloc = await cluster.run(job_of(proxy, main))
    pids = {name: int(await cluster.log_with(alloc, "\n", name)) for name in ("proxy", "main")}
    os.kill(pids["proxy"], signal.SIGKILL)
    await cluster.until(alloc, lambda a: a.task_states["proxy"].restarts, "the sidecar's exit")
    os.kill(pids["main"], signal.SIGKILL)
    await eventually(lambda: second_start(cluster, alloc), "the second start")
    states = cluster.now(alloc).task_states
    assert states["proxy"].last_restart < states["proxy"].started_at < states["main"].started_at


def second_start(cluster, alloc):
    return event_types(cluster.now(alloc).task_states["main"]).count("Started") == 2


async def test_after_a_reboot_nothing_starts_that_the_servers_have_replaced(cluster, monkeypatch):
    job = job_of(make_task(script=SLEEPER), restart=RestartPolicy(delay=1))
    alloc = await cluster.run(job)
    await cluster.log_with(alloc, "\n")
    await reboot(cluster, monkeypatch)
    await cluster.stop()
    await cluster.until(alloc, lambda a: a.desired_status == "stop", "the stop")
    alone = await cluster.add_agent(address=f"127.0.0.1:{free_port()}")
    task = alone._executor.get(alloc.id).tasks["main"]
    await eventually(lambda: task.state.phase == "waiting", "the task to wait for a server")
    await alone.stop(False)
    await cluster.add_agent()
    await cluster.reaches(alloc, "complete")
    assert len((await cluster.log(alloc)).split()) == 1


@pytest.mark.parametrize("owner", ["group", "task"])
async def test_a_second_stop_can_skip_the_shutdown_delay(cluster, owner):
    delay = {"shutdown_delay": 10 * MINUTE}
    job = job_of(make_task(), **delay) if owner == "group" else job_of(make_task(**delay))
    alloc = await cluster.run(job)
    await cluster.stop()
    await cluster.until(alloc, lambda a: "shutdown_delay of 10m0s" in a.client_description, "it")
    await cluster.stop(no_shutdown_delay=True)
    await cluster.reaches(alloc, "complete")


async def test_a_forced_drain_is_bounded_and_a_waiting_one_says_for_what(cluster, monkeypatch):
    monkeypatch.setattr(drains, "FORCED", drains.FORCED._replace(stop_within=300 * MILLISECOND))
    for_ever = {"kill_timeout": 1000 * HOUR}
    proxy = hook("proxy", DEAF, "prestart", sidecar=True, shutdown_delay=HOUR, **for_ever)
    tidy = hook("tidy", DEAF, "poststop", **for_ever)
    tasks = proxy, make_task(script=DEAF, **for_ever), tidy
    alloc = await cluster.run(job_of(*tasks, migrate=MigratePolicy(stop_first=True)))
    pids = [int(await cluster.log_with(alloc, "\n", name)) for name in ("proxy", "main")]
    await cluster.server.remote.call(nodes.DRAIN, nodes.DrainRequest(alloc.node_id, Drain()))
    wait = 'Stopping: waiting for task "main" to exit within its kill_timeout of 1000h0m0s'
    await cluster.until(alloc, lambda a: a.client_description == wait, "the reason")
    await cluster.server.remote.call(nodes.DRAIN, nodes.DrainRequest(alloc.node_id, Drain(-1)))
    await eventually(lambda: not cluster.server.state.nodes[alloc.node_id].drain, "the drain's end")
    assert not any(map(alive, pids))


@pytest.mark.parametrize("named", ["main", ""])
async def test_a_group_checks_grace_counts_from_the_start_of_its_task(cluster, tmp_path, named):
    restart = CheckRestart(limit=1, grace=0)
    check = Check(type="tcp", interval=SECOND, timeout=SECOND, check_restart=restart)
    job = job_of(
        hook("proxy", SLEEPER, "prestart", sidecar=True),
        hook("setup", until_file(tmp_path / "go"), "prestart"),
        make_task(),
        network=Network(ports=(Port("http", static=free_port()),)),
        services=(Service(name="web", port="http", task=named, checks=(check,)),),
    )
    alloc = await cluster.run(job)

    async def has_failed():
        (reply,) = await cluster.call(alloc, checks=True)
        return any(each.status == "failure" for each in reply.checks)

    await eventually(has_failed, "a failing check")
    (tmp_path / "go").touch()
    states = (await cluster.reaches(alloc, "failed")).task_states
    assert 0 < states["main"].started_at < event(states["proxy"], "Restart Signaled").time
