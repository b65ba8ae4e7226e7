"""The level rises when the last server reports it, and nothing newer is proposed before."""

import contextlib
import io

import msgspec
import pytest

from steppe_fsm import commands
from steppe_model.api import cluster, jobs
from steppe_model.api.common import DeleteRequest, Read
from steppe_model.base import MINUTE
from steppe_model.errors import ConflictError
from steppe_model.levels import LEVEL
from steppe_model.spec.job import EphemeralDisk
from steppe_model.spec.task import Constraint
from steppe_model.state.allocation import AllocationReport
from steppe_server import server as server_module
from steppe_server.raft.config import RaftConfig
from steppe_server.raft.core.configuration import common_level, level_of
from steppe_server.raft.storage import snapshot_file
from tests.faults.machines import Fleet, in_virtual_time, wait_for
from tests.server.raft.ledger import Ledger
from tests.support.records import make_group, make_job
from tests.support.servers import running_server, running_servers
from tests.support.waiting import eventually


def migrating(timeout):
    disk = EphemeralDisk(sticky=True, migrate=True, migrate_timeout=timeout)
    return make_job(group=make_group(ephemeral_disk=disk))


@contextlib.asynccontextmanager
async def mixed_servers(folder, monkeypatch, **server_settings):
    """Two servers, of which server1 reports level 1."""

    def config(name, **settings):
        return RaftConfig(name, level=1 if name == "server1" else LEVEL, **settings)

    with monkeypatch.context() as patch:
        patch.setattr(server_module, "RaftConfig", config)
        async with running_servers(folder, 2, **server_settings) as servers:
            yield servers


async def saved(server):
    return b"".join([chunk.data async for chunk in server.remote.feed(cluster.SAVE, Read())])


async def restore(server, content):
    async def chunks():
        yield cluster.SnapshotChunk(content)

    assert len([each async for each in server.remote.duplex(cluster.RESTORE, chunks())]) == 1


def formats(content):
    """Of the file, and of the state in it."""
    reader = snapshot_file.Reader(io.BytesIO(content), "")
    return reader.format, msgspec.msgpack.decode(next(reader.parts()))["format"]


async def test_a_new_cluster_is_at_the_top_level_before_its_first_write(tmp_path, monkeypatch):
    async def never(_):
        """The leader's own check might win the race, and hide a write that did not wait."""

    monkeypatch.setattr("steppe_server.state.levels.Levels.run", never)
    async with running_servers(tmp_path, 2) as servers:
        follower = next(each for each in servers if not each.api.leadership)
        await follower.add_node()
        state = follower.state
        assert state.level == LEVEL
        assert state.clusters.index < state.nodes["node"].create_index
        assert formats(await saved(follower)) == (LEVEL, LEVEL)


async def test_what_is_too_new_is_refused_on_every_path_until_the_old_server_goes(
    tmp_path, monkeypatch
):
    async with mixed_servers(tmp_path, monkeypatch) as (new, old):
        await new.remote.call(cluster.TRANSFER, cluster.TransferRequest("server0"))
        await eventually(lambda: new.api.leadership, "the new server to lead")
        store, raft = new.api.store, new.api.store.consensus
        request, before = jobs.SubmitJobRequest(migrating(MINUTE)), raft.stats()
        apart = jobs.SubmitJobRequest(make_job(constraints=(Constraint("", "not_with_job", "db"),)))
        report = commands.ReportAllocations("node", (AllocationReport("id", succeeded=True),))
        for name, attempt in (
            ("migrate_timeout", new.remote.call(jobs.REGISTER, request)),
            ("migrate_timeout", new.remote.call(jobs.PLAN, request)),
            ("not_with_job", new.remote.call(jobs.REGISTER, apart)),
            ("not_with_job", new.remote.call(jobs.PLAN, apart)),
            ("succeeded", store.commit(report)),
            ("succeeded", store.commit_as_leader(report, before["term"])),
            (".AdoptNodes.", store.commit(commands.AdoptNodes("id"))),
            (".AdoptNodes.", store.commit_as_leader(commands.AdoptNodes("id"), before["term"])),
        ):
            words = f"{name} needs cluster level 2, but server server1 runs an older release"
            with pytest.raises(ConflictError, match=words):
                await attempt
        assert raft.stats()["last_index"] == before["last_index"]

        await new.remote.call(cluster.REMOVE_SERVER, DeleteRequest("server1"))
        await old.stop()
        await eventually(lambda: new.state.level == LEVEL, "the level to rise with no write")
        assert (await new.remote.call(jobs.REGISTER, request)).job_version == 0


async def test_a_default_that_is_spelt_out_is_not_stored_at_level_1(tmp_path, monkeypatch):
    job = migrating(int(str(10 * MINUTE)))  # equal to the default, and another object
    assert b"migrate_timeout" in commands.encode(job)
    async with mixed_servers(tmp_path, monkeypatch) as (new, _):
        await new.api.call(jobs.REGISTER, jobs.SubmitJobRequest(job))
        content = await saved(new)
    assert formats(content) == (1, 1)
    stored = b"".join(each.read_bytes() for each in tmp_path.glob("server1/raft/log-*")) + content
    assert b"sticky" in stored
    assert b"migrate_timeout" not in stored and b"clusters" not in stored


async def test_a_snapshot_goes_only_into_a_cluster_of_its_level_or_higher(tmp_path, monkeypatch):
    async with running_server(tmp_path / "new") as server:
        await server.submit(make_job("later", count=0))
        identity, newer = server.state.cluster, await saved(server)
        async with mixed_servers(tmp_path / "mixed", monkeypatch) as (mixed, _):
            await mixed.submit(make_job("earlier", count=0))
            with pytest.raises(ConflictError, match=r"format 2 needs .* server server1 runs"):
                await restore(mixed, newer)
            older = await saved(mixed)
        await restore(server, older)
        assert list(server.state.jobs) == [("default", "earlier")]
        assert (server.state.level, server.state.cluster.id) == (LEVEL, identity.id)


@in_virtual_time
async def test_a_report_follows_restarts_and_no_older_server_joins_once_all_are_new():
    fleet = Fleet(1, Ledger, level=1)
    a, b, c = await fleet.found("abc")

    async def restart(machine, level):
        await machine.stop()
        machine.settings["level"] = level
        await machine.start()
        await fleet.leader()

    async def reports(*levels):
        def found():
            by_name = sorted(a.node.members, key=lambda each: each.name)
            return tuple(map(level_of, by_name)) == levels

        await wait_for(found, f"the reports {levels}")

    for machine, level, expected in (
        (b, 2, (1, 2, 1)),
        (b, 1, (1, 1, 1)),
        (a, 2, (2, 1, 1)),
        (b, 2, (2, 2, 1)),
        (c, 2, (2, 2, 2)),
    ):
        await restart(machine, level)
        await reports(*expected)

    await restart(c, 1)
    late = fleet.add("d", bootstrap_expect=0, retry_join=(a.address,))
    await late.start()
    for each in (c, late):
        warned = each.node._joiner._warned
        await wait_for(lambda warned=warned: "cluster is at level 2" in str(warned), "a refusal")
    assert (len(a.node.members), common_level(a.node.members)) == (3, 2)
