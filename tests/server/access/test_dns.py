"""DNS has the rights of its token, and no more."""

import pytest

from steppe_model.api import acl, namespaces, services
from steppe_model.api.common import GetRequest
from steppe_model.errors import DeniedError
from steppe_model.state.acl import AclToken
from tests.server.dns.conftest import offer, resolving, shop
from tests.support.dig import needs_dig
from tests.support.records import open_namespace

pytestmark = needs_dig

OWN, TEAM = "shop.service.steppe", "shop.service.team.ns.steppe"
READS_TEAM = 'namespace "team" { capabilities = ["read-job"] }'


@pytest.fixture(autouse=True)
async def two_shops(secured):
    await offer(secured.server, shop("10.0.0.1"), token=secured.secret)
    await offer(secured.server, shop("10.0.0.2"), token=secured.secret, namespace="team")


@pytest.mark.parametrize("through", ["api", "remote"])
@pytest.mark.parametrize("token", ["", "unknown"])
async def test_without_a_token_what_exists_is_refused_like_what_does_not(secured, through, token):
    async with resolving(getattr(secured.server, through), token) as resolver:
        for name in (OWN, TEAM, "nobody.service.steppe", "shop.service.nowhere.ns.steppe"):
            for kind in ("A", "AAAA", "SRV", "ANY"):
                reply = await resolver.dig(f"{name} {kind}")
                assert (reply.status, reply.answer, reply.additional) == ("REFUSED", [], [])
                assert "Prohibited" in reply.text


async def test_a_token_opens_its_namespaces_until_its_policy_changes(secured):
    await secured.policy("dns", READS_TEAM)
    made = await secured.root.call(acl.PUT_TOKEN, acl.PutTokenRequest(AclToken(policies=("dns",))))
    async with resolving(secured.server.remote, made.secret) as resolver:
        assert (await resolver.dig(TEAM)).data == ["10.0.0.2"]
        assert (await resolver.dig(OWN)).status == "REFUSED"
        await secured.policy("dns", READS_TEAM.replace("team", "default"))
        await resolver.until(TEAM, "REFUSED")
        await resolver.until(OWN, "NOERROR", ["10.0.0.1"])


async def test_the_anonymous_policy_opens_a_namespace_too(secured):
    await secured.policy("anonymous", READS_TEAM)
    async with resolving(secured.server.api) as resolver:
        assert (await resolver.dig(TEAM)).data == ["10.0.0.2"]
        assert (await resolver.dig(OWN)).status == "REFUSED"


async def test_a_right_to_one_spelling_opens_no_other(secured):
    await secured.root.call(namespaces.PUT, open_namespace("Secret"))
    await offer(secured.server, shop("10.0.0.3"), token=secured.secret, namespace="Secret")
    request = GetRequest("shop", "secret")
    other = await secured.holder(READS_TEAM.replace("team", "secret"))
    with pytest.raises(DeniedError) as refusal:
        await other.call(services.RESOLVE, request)
    assert "Secret" not in str(refusal.value)
    owner = await secured.holder(READS_TEAM.replace("team", "Secret"))
    assert len((await owner.call(services.RESOLVE, request)).instances) == 1
