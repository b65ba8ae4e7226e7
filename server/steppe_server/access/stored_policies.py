"""Policies that an earlier release accepted, although some of their rules had no effect.

Such a rule grants nothing, as before. Whatever its author meant it to take away is taken away.
"""

from contextlib import suppress
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import structlog
from msgspec.structs import replace

from steppe_model.errors import InvalidError
from steppe_model.state.acl import AclPolicy, Permission
from steppe_server.access.patterns import intended_patterns
from steppe_server.access.policy_text import (
    DENY,
    permissions_in,
    quota_permissions,
    rule_name,
    unmatchable_rules,
)

CACHED_POLICIES = 16_384

log = structlog.get_logger()


class Interpretation(NamedTuple):
    intended: tuple[Permission, ...]
    warnings: tuple[str, ...]  # none if it is stored as it was meant


@lru_cache(maxsize=CACHED_POLICIES)
def interpret(policy: AclPolicy) -> Interpretation:
    lost = _lost_denials(policy)
    written = (*policy.permissions, *lost)
    flaws = [mistake for _, mistake in unmatchable_rules(written)]
    flaws += [f"the deny in {rule_name(each)} is followed by a rule of that name" for each in lost]
    if not flaws:
        return Interpretation(policy.permissions, ())
    log.warning("a policy should be corrected and applied again", policy=policy.name, flaws=flaws)
    respelt = []
    for rule in written:
        paths = intended_patterns("path", rule.path) if rule.kind == "variables" else [""]
        for pattern, path in product(intended_patterns(rule.scope, rule.pattern), paths):
            respelt.append(replace(rule, pattern=pattern, path=path))
    advice = "it denies what it seems to mean and grants nothing more; correct it and apply it"
    warnings = tuple(f'policy "{policy.name}": {flaw}; {advice}' for flaw in flaws)
    return Interpretation((*written, *respelt), warnings)


@lru_cache(maxsize=CACHED_POLICIES)
def on_quotas(policy: AclPolicy) -> tuple[Permission, ...]:
    with suppress(InvalidError):  # an earlier release did not check every block
        return quota_permissions(policy.name, policy.rules)
    return ()


def _lost_denials(policy: AclPolicy) -> list[Permission]:
    """The first release let a later block of the same name overwrite an earlier one."""
    denials = [each for each in policy.permissions if DENY in each.capabilities]
    if policy.rules.count(DENY) <= len(denials):
        return []
    kept = {(each.kind, each.pattern, each.path) for each in denials}
    with suppress(InvalidError):  # an overwritten block was never checked
        return [
            replace(each, capabilities=(DENY,))
            for each in permissions_in(policy.name, policy.rules)
            if DENY in each.capabilities and (each.kind, each.pattern, each.path) not in kept
        ]
    return []
