"""Who may read and change quotas, and what a cluster at level 1 does with them."""

import re

import pytest

from steppe_fsm.codec import snapshot
from steppe_model.api import namespaces, quotas
from steppe_model.api.common import DeleteRequest, ListRequest
from steppe_model.errors import ConflictError, DeniedError
from steppe_model.state.cluster import Guarantee, Namespace
from steppe_model.state.quota import Quota
from tests.server.state.test_levels import mixed_servers

TEAM = 'namespace "team" { policy = "write" }\n'


async def put(api, name):
    await api.call(quotas.PUT, quotas.PutQuotaRequest(Quota(name)))


async def put_namespace(api, name, **fields):
    await api.call(namespaces.PUT, namespaces.PutNamespaceRequest(Namespace(name, **fields)))


async def visible(api):
    usages = (await api.call(quotas.LIST_USAGE, ListRequest())).usages
    listed = (await api.call(quotas.LIST, ListRequest())).quotas
    assert listed == tuple(each.quota for each in usages)
    return {each.quota.name: each.namespaces for each in usages}


async def test_the_quota_rule_governs_quotas_and_a_namespace_sees_its_own(secured):
    writer = await secured.holder('quota { policy = "write" }')
    for name in ("shared", "spare"):
        await put(writer, name)
    for name in ("default", "team"):
        await put_namespace(secured.root, name, quota="shared")
    reader, member = await secured.holder('quota { policy = "read" }'), await secured.holder(TEAM)
    assert await visible(secured.root) == {"shared": ("default", "team"), "spare": ()}
    assert await visible(reader) == {"shared": (), "spare": ()}
    assert await visible(member) == {"shared": ("team",)}
    for caller in (await secured.holder(TEAM + 'quota { policy = "deny" }'), secured.server.remote):
        with pytest.raises(DeniedError, match="quota:read"):
            await visible(caller)
    for caller in (reader, member):
        with pytest.raises(DeniedError, match="quota:write"):
            await put(caller, "shared")
        with pytest.raises(DeniedError, match="quota:write"):
            await caller.call(quotas.DELETE, DeleteRequest("spare"))
    for caller in (writer, member):
        for change in ({"quota": ""}, {"weight": 9}, {"guarantee": Guarantee(gpus=1)}):
            with pytest.raises(DeniedError, match="a management token"):
                await put_namespace(caller, "team", **change)
    await writer.call(quotas.DELETE, DeleteRequest("spare"))


async def test_level_1_stores_no_quota_and_no_share(tmp_path, monkeypatch):
    async with mixed_servers(tmp_path, monkeypatch) as (new, _):
        with pytest.raises(ConflictError, match="needs cluster level 2"):
            await put(new.remote, "q")
        for change in ({"quota": "q"}, {"weight": 9}, {"guarantee": Guarantee(gpus=1)}):
            with pytest.raises(ConflictError, match="needs cluster level 2"):
                await put_namespace(new.remote, "team", **change)
        await put_namespace(new.remote, "team", quota="", weight=1, guarantee=Guarantee())
        stored = b"".join(snapshot.capture(new.state))
    stored += b"".join(each.read_bytes() for each in tmp_path.glob("server1/raft/log-*"))
    assert b"PutNamespace" in stored
    assert not re.search(b"(?i)quota|weight|guarantee", stored)
