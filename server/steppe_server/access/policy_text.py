"""Policies in Nomad's format, read into permissions."""

from collections.abc import Iterator
from typing import ClassVar

import msgspec

from steppe_jobspec.agent_file import read_settings_text
from steppe_model.acl import Permission
from steppe_model.errors import InvalidError, suggestion

DENY = "deny"
_READ_JOBS = ("list-jobs", "parse-job", "read-job", "read-job-scaling")
_WRITE_JOBS = (
    *_READ_JOBS,
    *("submit-job", "dispatch-job", "scale-job"),
    *("read-logs", "read-fs", "alloc-exec", "alloc-lifecycle"),
)
# They govern what Steppe does not have, so granting them grants nothing.
_VACANT = (
    *("csi-register-plugin", "csi-write-volume", "csi-read-volume", "csi-list-volume"),
    *("csi-mount-volume", "host-volume-create", "host-volume-register", "host-volume-read"),
    *("host-volume-write", "host-volume-delete", "list-scaling-policies", "read-scaling-policy"),
    *("sentinel-override", "submit-recommendation"),
)


class Rule(msgspec.Struct):
    LEVELS: ClassVar[dict[str, tuple[str, ...]]] = {"read": ("read",), "write": ("read", "write")}
    OTHERS: ClassVar[tuple[str, ...]] = ()

    policy: str = ""
    capabilities: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        known = {each for level in self.LEVELS.values() for each in level}.union(self.OTHERS)
        for noun, given, valid in (
            ("policy", filter(None, [self.policy]), {DENY, *self.LEVELS}),
            ("capability", self.capabilities, {DENY, *known}),
        ):
            for name in given:
                if name not in valid:
                    raise InvalidError(
                        f'"{name}" is not a {noun} here{suggestion(name, sorted(valid))}'
                    )

    @property
    def granted(self) -> tuple[str, ...]:
        level = (DENY,) if self.policy == DENY else self.LEVELS.get(self.policy, ())
        return tuple(sorted({*level, *self.capabilities}))


class PathRule(Rule):
    LEVELS = {}
    OTHERS = ("read", "list", "write", "destroy")


class Variables(msgspec.Struct):
    path: dict[str, PathRule] = {}


class NamespaceRule(Rule):
    LEVELS = {"read": _READ_JOBS, "write": _WRITE_JOBS, "scale": ("read-job-scaling", "scale-job")}
    OTHERS = ("alloc-node-exec", *_VACANT)

    variables: Variables = msgspec.field(default_factory=Variables)


class PoolRule(Rule):
    LEVELS = {"read": ("read",), "write": ("read", "write", "delete")}


class VolumeRule(Rule):
    LEVELS = {"read": ("mount-readonly",), "write": ("mount-readonly", "mount-readwrite")}


class PluginRule(Rule):
    LEVELS = {**Rule.LEVELS, "list": ()}


class Policy(msgspec.Struct):
    namespace: dict[str, NamespaceRule] = {}
    node_pool: dict[str, PoolRule] = {}
    host_volume: dict[str, VolumeRule] = {}
    node: Rule | None = None
    agent: Rule | None = None
    operator: Rule | None = None
    quota: Rule | None = None  # as _VACANT
    plugin: PluginRule | None = None


def read_policy(name: str, text: str) -> tuple[Permission, ...]:
    permissions = tuple(_permissions(read_settings_text(name, text, Policy)))
    if not permissions:
        raise InvalidError(f'policy "{name}" has no rules')
    return permissions


def _permissions(policy: Policy) -> Iterator[Permission]:
    for kind in ("namespace", "node_pool", "host_volume"):
        for pattern, rule in getattr(policy, kind).items():
            yield Permission(kind, pattern, "", rule.granted)
    for pattern, rule in policy.namespace.items():
        for path, path_rule in rule.variables.path.items():
            listing = ("list",) if "read" in path_rule.capabilities else ()
            yield Permission("variables", pattern, path, (*path_rule.granted, *listing))
    for kind in ("node", "agent", "operator"):
        if rule := getattr(policy, kind):
            yield Permission(kind, "", "", rule.granted)
