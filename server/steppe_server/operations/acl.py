"""Tokens and policies."""

import asyncio
import re
from uuid import uuid4

from msgspec.structs import replace

from steppe_fsm import commands
from steppe_fsm.acl import RESET_FILE, token_with
from steppe_fsm.lookup import find
from steppe_model.acl import AclToken
from steppe_model.api import acl
from steppe_model.api.common import DeleteRequest, Empty, GetRequest, ListRequest, Written
from steppe_model.base import HOUR
from steppe_model.errors import ConflictError, DeniedError, InvalidError
from steppe_server.access.identity import digest_of
from steppe_server.access.policy_text import read_policy
from steppe_server.operations import paging
from steppe_server.operations.limits import MAX_DESCRIPTION, check_scope
from steppe_server.operations.registry import Context, unary

MAX_POLICIES = 256  # of one token
MAX_RULES_BYTES = 64 << 10
MAX_TTL = 10 * 365 * 24 * HOUR
_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")


def _secret(given: str) -> str:
    if given and not _UUID.fullmatch(given):
        raise InvalidError("a token's secret must be a UUID")
    return given or str(uuid4())


def _check_id(context: Context, token_id: str) -> None:
    """Both are UUIDs, and an id goes into errors and the replicated log."""
    if token_with(context.store.state, digest_of(token_id)):
        raise InvalidError("that is a token's secret; name the token by its accessor id")


async def _create(
    context: Context, command: commands.Command, secret: str, request_id: str
) -> acl.TokenResponse:
    result = await context.store.commit(command, request_id)
    assert result.token is not None
    owner = token_with(context.store.state, digest_of(secret))
    if owner is None or owner.id != result.token.id:
        raise ConflictError(
            f"an earlier attempt made token {result.token.id}, whose secret cannot be shown again"
        )
    return acl.TokenResponse(result.token, secret, result.written.index)


@unary(acl.BOOTSTRAP)
async def bootstrap(context: Context, request: acl.BootstrapRequest) -> acl.TokenResponse:
    secret, folder = _secret(request.new_secret), context.config.data_dir
    reset = folder / RESET_FILE if folder else None
    digits = reset.read_bytes().strip()[:18] if reset and reset.is_file() else b""
    command = commands.Bootstrap(digest_of(secret), int(digits) if digits.isdigit() else 0)
    return await _create(context, command, secret, request.request_id)


@unary(acl.SELF)
async def read_own(context: Context, request: Empty) -> acl.TokenResponse:
    token = context.identity.token
    if token is None:
        raise DeniedError("Permission denied: the request has no token")
    return acl.TokenResponse(token, index=token.modify_index)


def _check(token: AclToken) -> None:
    if token.type not in ("client", "management"):
        raise InvalidError("a token's type is client or management")
    if (token.type == "client") != bool(token.policies):
        raise InvalidError("a client token needs a policy, and a management token takes none")
    if len(token.name) > MAX_DESCRIPTION or len(token.policies) > MAX_POLICIES:
        raise InvalidError(
            f"a token has at most {MAX_DESCRIPTION} characters of name and {MAX_POLICIES} policies"
        )
    for name in token.policies:
        check_scope("policy", name)


@unary(acl.PUT_TOKEN)
async def put_token(context: Context, request: acl.PutTokenRequest) -> acl.TokenResponse:
    token, store = request.token, context.store
    _check(token)
    if token.id:
        _check_id(context, token.id)
        if request.ttl or token.expires not in (
            0,
            find(store.state.tokens, token.id, "token").token.expires,
        ):
            raise InvalidError("a token's expiry cannot be changed; create another")
        result = await store.commit(commands.UpdateToken(token), request.request_id)
        assert result.token is not None
        return acl.TokenResponse(result.token, index=result.written.index)
    now = store.now()
    if request.ttl and token.expires:
        raise InvalidError("give a token a ttl or an expiry time, not both")
    expires = now + request.ttl if request.ttl else token.expires
    if expires and not now < expires <= now + MAX_TTL:
        raise InvalidError("a token must expire in the future, and within ten years")
    secret = _secret(request.new_secret)
    command = commands.CreateToken(replace(token, expires=expires), digest_of(secret))
    return await _create(context, command, secret, request.request_id)


@unary(acl.GET_TOKEN)
async def get_token(context: Context, request: GetRequest) -> acl.TokenResponse:
    store = context.store
    index = await store.table_ready(request.read, store.state.tokens)
    _check_id(context, request.id)
    return acl.TokenResponse(find(store.state.tokens, request.id, "token").token, index=index)


@unary(acl.LIST_TOKENS)
async def list_tokens(context: Context, request: ListRequest) -> acl.TokenList:
    store = context.store
    index = await store.table_ready(request.read, store.state.tokens)
    found, following = paging.by_name(store.state.tokens, request.page)
    return acl.TokenList(tuple(each.token for each in found), following, index)


@unary(acl.DELETE_TOKEN)
async def delete_token(context: Context, request: DeleteRequest) -> Written:
    _check_id(context, request.id)
    return await context.store.write(commands.DeleteToken(request.id), request.request_id)


@unary(acl.PUT_POLICY)
async def put_policy(context: Context, request: acl.PutPolicyRequest) -> Written:
    policy = request.policy
    check_scope("policy", policy.name, policy.description)
    if len(policy.rules) > MAX_RULES_BYTES:
        raise InvalidError(f"a policy's rules have at most {MAX_RULES_BYTES} characters")
    if bool(policy.job_id) != bool(policy.job_namespace):
        raise InvalidError("a policy is attached to a job by both its namespace and its id")
    permissions = await asyncio.to_thread(read_policy, policy.name, policy.rules)
    command = commands.PutPolicy(replace(policy, permissions=permissions))
    return await context.store.write(command, request.request_id)


@unary(acl.LIST_POLICIES)
async def list_policies(context: Context, request: ListRequest) -> acl.PolicyList:
    store = context.store
    index = await store.table_ready(request.read, store.state.policies)
    identity = context.identity
    own = identity.token.policies if identity.token else ()
    shown = {
        name: policy
        for name, policy in store.state.policies.items()
        if identity.rights.manager or name in own
    }
    return acl.PolicyList(*paging.by_name(shown, request.page), index)


@unary(acl.DELETE_POLICY)
async def delete_policy(context: Context, request: DeleteRequest) -> Written:
    return await context.store.write(commands.DeletePolicy(request.id), request.request_id)
