"""From what a caller shows to what it may do."""

import hashlib
import hmac
from collections.abc import Iterator
from typing import NamedTuple

from steppe_fsm.acl import token_with
from steppe_fsm.state import State
from steppe_model.acl import ANONYMOUS_POLICY, WORKLOAD_PREFIX, AclToken, Permission
from steppe_model.allocation import Allocation
from steppe_model.base import Timestamp
from steppe_model.errors import DeniedError
from steppe_server.access.rights import Rights, closest_patterns

AGENT_ROLES = (None, "node", "server")
_UNKNOWN = "Permission denied: the ACL token is unknown or has expired"


class Caller(NamedTuple):
    token: str = ""
    role: str | None = None  # from its certificate; None where the connection has none to show


class Identity(NamedTuple):
    rights: Rights
    role: str | None = None
    token: AclToken | None = None
    workload: Allocation | None = None


def digest_of(secret: str) -> bytes:
    """Secrets are long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def identify(state: State, caller: Caller, now: Timestamp) -> Identity:
    if caller.token.startswith(WORKLOAD_PREFIX):
        return _workload(state, caller)
    if not caller.token:
        return Identity(
            Rights("a request with no token", _of(state, [ANONYMOUS_POLICY])), caller.role
        )
    token = token_with(state, digest_of(caller.token))
    if token is None or 0 < token.expires <= now:
        raise DeniedError(_UNKNOWN)
    rights = Rights(
        f"token {token.id}", _of(state, list(token.policies)), token.type == "management"
    )
    return Identity(rights, caller.role, token)


def _of(state: State, names: list[str]) -> Iterator[Permission]:
    for name in names:
        if name in state.policies:
            yield from state.policies[name].permissions


def _workload(state: State, caller: Caller) -> Identity:
    alloc_id, _, secret = caller.token.removeprefix(WORKLOAD_PREFIX).partition(":")
    allocation = state.allocs.get(alloc_id)
    known = state.secrets.get(allocation.node_id) if allocation and not allocation.ended else None
    if not (allocation and known and hmac.compare_digest(known.digest, digest_of(secret))):
        raise DeniedError(_UNKNOWN)
    if caller.role not in AGENT_ROLES:
        raise DeniedError("Permission denied: only a node may speak for an allocation")
    rights = Rights(f"allocation {alloc_id}", _workload_permissions(state, allocation))
    return Identity(rights, caller.role, workload=allocation)


def _workload_permissions(state: State, allocation: Allocation) -> Iterator[Permission]:
    """Its job's own variables, and what the policies attached to its job add."""
    version, namespace = state.version_of(allocation), allocation.namespace
    job_id = version.parent_id or allocation.job_id
    group = f"nomad/jobs/{job_id}/{allocation.group}"
    tasks = (f"{group}/{task}" for task in allocation.grant.tasks)
    yield Permission("namespace", namespace)
    for path in ("nomad/jobs", f"nomad/jobs/{job_id}", group, *tasks):
        if "*" not in path:  # a job's name must not become a pattern
            yield Permission("variables", namespace, path, ("list", "read"))
    attached = [
        each
        for policy in state.policies.values()
        if (policy.job_namespace, policy.job_id) == (namespace, job_id)
        for each in policy.permissions
        if each.kind in ("namespace", "variables")
    ]
    # The rules above name the namespace exactly, which would hide a wildcard that matches it.
    at_home = closest_patterns((each.pattern for each in attached), namespace)
    for each in attached:
        reading = tuple({"list", "read", "read-job", "deny"}.intersection(each.capabilities))
        yield Permission(each.kind, each.pattern, each.path, reading)
        if each.pattern in at_home:
            yield Permission(each.kind, namespace, each.path, reading)
