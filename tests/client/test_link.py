"""The agent against a scripted server, for what a real one does only by mishap."""

import asyncio

import pytest
from msgspec.structs import replace

from steppe_client import link
from steppe_client.agent import NodeAgent
from steppe_model.allocation import Allocation, Grant, TaskGrant
from steppe_model.base import MILLISECOND
from steppe_model.errors import UnavailableError
from steppe_model.job import StoredJob
from steppe_model.node_link import ToNode
from tests.client.harness import end_supervisor, event_types, job_of, node_config
from tests.client.test_machine import write_tree
from tests.support.records import make_task
from tests.support.waiting import eventually

JOB = StoredJob(job_of(make_task()))
GRANT = Grant(tasks={"main": TaskGrant(cpu=100, memory_mb=100)})


def alloc(id, **fields):
    return Allocation(id=id, job_id="web", group="app", grant=GRANT, **{"desire_index": 5} | fields)


class ScriptedServer:
    def __init__(self):
        self.streams = []  # what the node said on each
        self.acknowledging = True
        self._outgoing = None

    def acting_as(self, token):
        return self

    async def duplex(self, method, requests):
        heard, outgoing = [], asyncio.Queue()
        self.streams.append(heard)
        self._outgoing = outgoing

        async def listen():
            async for message in requests:
                heard.append(message)
                if self.acknowledging:
                    outgoing.put_nowait(ToNode(message.sequence, 20 * MILLISECOND))

        listener = asyncio.create_task(listen())
        try:
            while message := await outgoing.get():
                yield message
            raise UnavailableError("gone")
        finally:
            listener.cancel()

    def send(self, *allocations, **fields):
        self._outgoing.put_nowait(ToNode(jobs=(JOB,), allocations=allocations, **fields))

    async def break_stream(self):
        count = len(self.streams)
        self._outgoing.put_nowait(None)
        await eventually(lambda: len(self.streams) > count, "a new stream")

    @property
    def reports(self):
        return {report.id: report for message in self.streams[-1] for report in message.reports}

    async def hears(self, alloc_id, status):
        def probe():
            report = self.reports.get(alloc_id)
            return report and report.client_status == status and report

        return await eventually(probe, f"{alloc_id} to be {status}")


@pytest.fixture
async def server(tmp_path):
    server = ScriptedServer()
    sysfs = write_tree(tmp_path / "sys", {"devices/system/cpu/online": "0"})
    config = node_config(tmp_path / "node", sysfs=sysfs, fingerprint_interval=20 * MILLISECOND)
    agent = NodeAgent(config, server, print)
    await agent.start()
    await eventually(lambda: server.streams, "a stream")
    yield server
    await agent.stop(True)
    await end_supervisor(config.data_dir)


async def test_what_arrives_stopped_or_ended_never_starts(server, tmp_path):
    server.send(alloc("lost", client_status="lost"), alloc("stopped", desired_status="stop"))
    report = await server.hears("stopped", "complete")
    assert "Started" not in event_types(report.task_states["main"])
    assert "lost" not in server.reports
    assert not list((tmp_path / "node/alloc").iterdir())


async def test_a_new_stream_reports_all_again_and_its_list_is_the_truth(server, tmp_path):
    server.send(alloc("kept"), alloc("lost"), alloc("forgotten"), complete=True)
    for name in ("kept", "lost", "forgotten"):
        await server.hears(name, "running")
    await server.break_stream()
    await server.hears("forgotten", "running")
    server.send(alloc("kept"))
    server.send(alloc("lost", client_status="lost", desire_index=1), complete=True)
    await server.hears("lost", "complete")
    records = tmp_path / "node/state/allocations"
    await eventually(lambda: not (records / "forgotten").exists(), "its collection")
    assert server.reports["kept"].client_status == "running"
    assert {path.name for path in (tmp_path / "node/alloc").iterdir()} == {"kept", "lost"}


async def test_an_older_assignment_is_ignored(server):
    server.send(first := alloc("first"), complete=True)
    await server.hears("first", "running")
    server.send(replace(first, desired_status="stop", desire_index=4), alloc("second"))
    server.send(alloc("second", desired_status="stop", desire_index=6))
    await server.hears("second", "complete")
    assert event_types(server.reports["first"].task_states["main"])[-1] == "Started"


async def test_a_silent_stream_is_given_up_and_its_reports_are_sent_again(server, monkeypatch):
    monkeypatch.setattr(link, "SHORTEST_PATIENCE_S", 0.1)
    server.send(alloc("first"), complete=True)
    await server.hears("first", "running")
    count, server.acknowledging = len(server.streams), False
    server.send(alloc("first", desired_status="stop", desire_index=6))
    await eventually(lambda: len(server.streams) > count, "a new stream")
    server.acknowledging = True
    await server.break_stream()
    await server.hears("first", "complete")


async def test_facts_are_sent_again_only_when_the_machine_has_changed(server, tmp_path):
    heard = server.streams[0]

    def cores():
        return [m.registration.facts.topology.numa_nodes[0].cores for m in heard if m.registration]

    await eventually(lambda: len(heard) > 15, "heartbeats, with fingerprints between them")
    assert cores() == [(0,)]
    (tmp_path / "online").write_text("0-1\n")
    (tmp_path / "online").replace(tmp_path / "sys/devices/system/cpu/online")
    await eventually(lambda: cores() == [(0,), (0, 1)], "the new core")
