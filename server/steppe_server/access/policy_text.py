"""Policies in Nomad's format, read into permissions."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import ClassVar

import msgspec

from steppe_jobspec.agent_file import read_settings_text
from steppe_model.errors import InvalidError, quoted, suggestion
from steppe_model.state.acl import Permission
from steppe_server.access.patterns import intended_patterns, why_unmatchable

DENY = "deny"
MAX_MISTAKES = 10  # named at once
_LABELLED = ("namespace", "node_pool", "host_volume")
_READ_JOBS = ("list-jobs", "parse-job", "read-job", "read-job-scaling")
_WRITE_JOBS = (
    *_READ_JOBS,
    *("submit-job", "dispatch-job", "scale-job"),
    *("read-logs", "read-fs", "alloc-exec", "alloc-lifecycle"),
)
_SCALE_JOBS = ("list-scaling-policies", "read-scaling-policy", "read-job-scaling", "scale-job")
# They govern what Steppe does not have, so granting them grants nothing.
_UNUSED_CAPABILITIES = (
    *("csi-register-plugin", "csi-write-volume", "csi-read-volume", "csi-list-volume"),
    *("csi-mount-volume", "host-volume-create", "host-volume-register", "host-volume-read"),
    *("host-volume-write", "host-volume-delete"),
    *("sentinel-override", "submit-recommendation"),
)


def _check_name(noun: str, name: str, valid: set[str]) -> None:
    if name not in valid:
        raise InvalidError(f'"{name}" is not a {noun} here{suggestion(name, sorted(valid))}')


class Rule(msgspec.Struct):
    LEVELS: ClassVar[dict[str, tuple[str, ...]]] = {"read": ("read",), "write": ("read", "write")}
    OTHERS: ClassVar[tuple[str, ...]] = ()

    policy: str = ""
    capabilities: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        known = {each for level in self.LEVELS.values() for each in level}.union(self.OTHERS)
        if self.policy:
            _check_name("policy", self.policy, {DENY, *self.LEVELS})
        for name in self.capabilities:
            _check_name("capability", name, {DENY, *known})

    @property
    def granted(self) -> tuple[str, ...]:
        level = (DENY,) if self.policy == DENY else self.LEVELS.get(self.policy, ())
        return tuple(sorted({*level, *self.capabilities}))


class PathRule(Rule):
    LEVELS = {}
    OTHERS = ("read", "list", "write", "destroy")


class Variables(msgspec.Struct):
    path: dict[str, tuple[PathRule, ...]] = {}


class NamespaceRule(Rule):
    LEVELS = {"read": _READ_JOBS, "write": _WRITE_JOBS, "scale": _SCALE_JOBS}
    OTHERS = ("alloc-node-exec", *_UNUSED_CAPABILITIES)

    variables: Variables = msgspec.field(default_factory=Variables)


class PoolRule(Rule):
    LEVELS = {"read": ("read",), "write": ("read", "write", "delete")}


class VolumeRule(Rule):
    LEVELS = {"read": ("mount-readonly",), "write": ("mount-readonly", "mount-readwrite")}


class PluginRule(Rule):
    LEVELS = {**Rule.LEVELS, "list": ()}


class Policy(msgspec.Struct):
    namespace: dict[str, tuple[NamespaceRule, ...]] = {}
    node_pool: dict[str, tuple[PoolRule, ...]] = {}
    host_volume: dict[str, tuple[VolumeRule, ...]] = {}
    node: tuple[Rule, ...] = ()
    agent: tuple[Rule, ...] = ()
    operator: tuple[Rule, ...] = ()
    quota: tuple[Rule, ...] = ()
    plugin: tuple[PluginRule, ...] = ()  # as _UNUSED_CAPABILITIES


def read_policy(name: str, text: str) -> tuple[Permission, ...]:
    permissions = permissions_in(name, text)
    if not (permissions or quota_permissions(name, text)):
        raise InvalidError(f'policy "{name}" has no rules')
    mistakes = islice(unmatchable_rules(permissions), MAX_MISTAKES)
    if lines := [f"{_place(name, text, pattern)}: {mistake}" for pattern, mistake in mistakes]:
        raise InvalidError("\n".join(lines))
    return permissions


def permissions_in(name: str, text: str) -> tuple[Permission, ...]:
    """Blocks of one name add up, as those of two policies do, so that none can undo a deny."""
    return tuple(_permissions(read_settings_text(name, text, Policy)))


def quota_permissions(name: str, text: str) -> tuple[Permission, ...]:
    """They are read from the text and never stored, since level 1 stores none of this kind."""
    rules = read_settings_text(name, text, Policy).quota if "quota" in text else ()
    return tuple(Permission("quota", "", "", rule.granted) for rule in rules)


def _permissions(policy: Policy) -> Iterator[Permission]:
    for kind in _LABELLED:
        for pattern, rules in getattr(policy, kind).items():
            yield from (Permission(kind, pattern, "", rule.granted) for rule in rules)
    for pattern, rules in policy.namespace.items():
        for rule in rules:
            yield from _variable_permissions(pattern, rule.variables)
    for kind in ("node", "agent", "operator"):
        yield from (Permission(kind, "", "", rule.granted) for rule in getattr(policy, kind))


def _variable_permissions(pattern: str, variables: Variables) -> Iterator[Permission]:
    for path, rules in variables.path.items():
        for rule in rules:
            listing = ("list",) if "read" in rule.capabilities else ()
            yield Permission("variables", pattern, path, (*rule.granted, *listing))


def rule_name(rule: Permission) -> str:
    block = f"{rule.scope} {quoted(rule.pattern)}" if rule.scope in _LABELLED else rule.scope
    return f"path {quoted(rule.path)} of {block}" if rule.kind == "variables" else block


def unmatchable_rules(permissions: Iterable[Permission]) -> Iterator[tuple[str, str]]:
    """The pattern of each rule that can never match, and a sentence about it."""
    for rule in permissions:
        kind, pattern = rule.kind, rule.pattern
        if kind == "variables":
            kind, pattern = "path", rule.path
        if why := why_unmatchable(kind, pattern):
            intended = [
                each for each in intended_patterns(kind, pattern) if not why_unmatchable(kind, each)
            ]
            hint = f" (did you mean {' and '.join(map(quoted, intended[:3]))}?)" if intended else ""
            yield (
                pattern,
                f"{rule_name(rule)} can never match: {why}, and * is the only wildcard{hint}",
            )


def _place(name: str, text: str, pattern: str) -> str:
    before, found, _ = text.partition(f'"{pattern}"')
    line = before.count("\n") + 1
    return f"{name}:{line}" if found else name
