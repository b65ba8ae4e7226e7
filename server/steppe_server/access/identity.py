"""From what a caller shows to what it may do."""

import hashlib
import hmac
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from steppe_fsm.handlers.acl import token_with
from steppe_fsm.store.state import State
from steppe_model.base import Timestamp
from steppe_model.errors import DeniedError
from steppe_model.state.acl import (
    ANONYMOUS_POLICY,
    WORKLOAD_PREFIX,
    AclPolicy,
    AclToken,
    Permission,
)
from steppe_model.state.allocation import Allocation
from steppe_model.state.certificates import Origin
from steppe_server.access.patterns import closest_patterns
from steppe_server.access.rights import Rights
from steppe_server.access.stored_policies import interpret, on_quotas

AGENT_ROLES = (None, "node", "server")
_UNKNOWN = "Permission denied: the ACL token is unknown or has expired"


class Caller(NamedTuple):
    token: str = ""
    role: str | None = None  # from its certificate; None where the cluster has no TLS
    origin: Origin = Origin()
    via: Origin | None = None  # the agent that passed the request on, and vouches for `origin`

    @property
    def serials(self) -> list[str]:
        return [each.serial for each in (self.origin, self.via) if each and each.serial]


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
        anonymous = _policies(state, [ANONYMOUS_POLICY])
        return Identity(_rights("a request with no token", anonymous), caller.role)
    token = token_with(state, digest_of(caller.token))
    if token is None or 0 < token.expires <= now:
        raise DeniedError(_UNKNOWN)
    who = f"token {token.id}"
    if token.type == "management":
        return Identity(Rights(who, is_management=True), caller.role, token)
    policies = _policies(state, policy_names(state, token))
    return Identity(_rights(who, policies), caller.role, token)


def policy_names(state: State, token: AclToken) -> list[str]:
    """Its own policies, and those of its roles."""
    roles = (state.roles[each.id] for each in token.roles if each.id in state.roles)
    return sorted({*token.policies, *(name for role in roles for name in role.policies)})


def _policies(state: State, names: list[str]) -> list[AclPolicy]:
    return [state.policies[name] for name in names if name in state.policies]


def _rights(
    who: str,
    policies: list[AclPolicy],
    derive: Callable[[Iterable[Permission]], Iterable[Permission]] = iter,
) -> Rights:
    interpreted = [interpret(policy) for policy in policies]
    quotas = [each for policy in policies for each in on_quotas(policy)]
    ceiling = None
    if any(policy.warnings for policy in interpreted):
        intended = [each for policy in interpreted for each in policy.intended]
        ceiling = Rights(who, derive(intended + quotas))
    stored = [each for policy in policies for each in policy.permissions]
    return Rights(who, derive(stored + quotas), ceiling=ceiling)


def _workload(state: State, caller: Caller) -> Identity:
    alloc_id, _, secret = caller.token.removeprefix(WORKLOAD_PREFIX).partition(":")
    allocation = state.allocs.get(alloc_id)
    if allocation is None or allocation.ended:
        raise DeniedError(_UNKNOWN)
    known = state.secrets.get(allocation.node_id)
    if known is None or not hmac.compare_digest(known.digest, digest_of(secret)):
        raise DeniedError(_UNKNOWN)
    if caller.role not in AGENT_ROLES:
        raise DeniedError("Permission denied: only a node may speak for an allocation")
    job_id = state.version_of(allocation).parent_id or allocation.job_id
    attached = [
        policy
        for policy in state.policies.values()
        if (policy.job_namespace, policy.job_id) == (allocation.namespace, job_id)
    ]
    derive = partial(_workload_permissions, allocation, job_id)
    rights = _rights(f"allocation {alloc_id}", attached, derive)
    return Identity(rights, caller.role, workload=allocation)


def _workload_permissions(
    allocation: Allocation, job_id: str, given: Iterable[Permission]
) -> Iterator[Permission]:
    """Its job's own variables, and what the policies attached to its job add."""
    namespace = allocation.namespace
    group = f"nomad/jobs/{job_id}/{allocation.group}"
    tasks = (f"{group}/{task}" for task in allocation.grant.tasks)
    yield Permission("namespace", namespace)
    for path in ("nomad/jobs", f"nomad/jobs/{job_id}", group, *tasks):
        if "*" not in path:  # a job's name must not become a pattern
            yield Permission("variables", namespace, path, ("list", "read"))
    attached = [each for each in given if each.scope == "namespace"]
    # The rules above name the namespace exactly, which would hide a wildcard that matches it.
    at_home = closest_patterns((each.pattern for each in attached), namespace)
    for each in attached:
        reading = tuple({"list", "read", "read-job", "deny"}.intersection(each.capabilities))
        yield Permission(each.kind, each.pattern, each.path, reading)
        if each.pattern in at_home:
            yield Permission(each.kind, namespace, each.path, reading)
