"""What restoring a snapshot would change."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from steppe_fsm.codec.snapshot import load
from steppe_fsm.handlers.restores import last_change
from steppe_fsm.store.state import State, StoredToken
from steppe_model.base import DEFAULT_NAMESPACE, Timestamp
from steppe_model.spec.job import StoredJob
from steppe_model.spec.updates import same
from steppe_model.state.cluster import Variable
from steppe_model.state.node import Node
from steppe_server.offline.snapshots import read_parts, received_parts


class Difference(NamedTuple):
    name: str
    change: str


class RestorePreview(NamedTuple):
    last_change: Timestamp  # in the snapshot; 0 if there was none
    origin: str  # the cluster that saved it, in words
    differences: dict[str, list[Difference]]  # by kind of record
    has_periodic_jobs: bool  # the snapshot
    has_contents: bool  # the cluster has jobs or variables now


def preview_restore(saved: Path, present: Iterable[bytes]) -> RestorePreview:
    """`present` is a snapshot of the cluster as it is now, in the chunks that a server sends."""
    then = load(read_parts(saved))
    now = load(received_parts(present, "The cluster's state"))
    return RestorePreview(
        last_change=last_change(then),
        origin=_origin(now, then),
        differences=_differences(now, then),
        has_periodic_jobs=any(each.job.periodic and not each.stop for each in then.jobs.values()),
        has_contents=bool(now.jobs or now.variables),
    )


def _scoped(namespace: str, name: str) -> str:
    return name if namespace == DEFAULT_NAMESPACE else f"{name} (in {namespace})"


def _compare(
    now: Mapping[Any, Any],
    then: Mapping[Any, Any],
    name_of: Callable[[Any], str],
    change_of: Callable[[Any, Any], str],
) -> Iterator[Difference]:
    for key in now.keys() | then.keys():
        if key not in then:
            yield Difference(name_of(now[key]), "vanishes")
        elif key not in now:
            yield Difference(name_of(then[key]), "returns")
        elif change := change_of(now[key], then[key]):
            yield Difference(name_of(now[key]), change)


def _job_change(now: StoredJob, then: StoredJob) -> str:
    if now.stop != then.stop:
        return "stops" if then.stop else f"runs again, as version {then.version}"
    return "" if same(now.job, then.job) else f"goes from version {now.version} to {then.version}"


def _node_change(now: Node, then: Node) -> str:
    if then.drain and not now.drain:
        return "drains"
    if now.eligible != then.eligible:
        return "becomes eligible" if then.eligible else "becomes ineligible"
    return "stops draining" if now.drain and not then.drain else ""


def _changes_back(now: object, then: object) -> str:
    return "" if now == then else "changes back"


def _variable_change(now: Variable, then: Variable) -> str:
    """Sealing it with another key is no change."""
    return _changes_back((now.modify_index, now.modify_time), (then.modify_index, then.modify_time))


def _token_name(stored: StoredToken) -> str:
    return f"{stored.token.id[:8]} {stored.token.name}".strip()


def _jobs(now: State, then: State) -> Iterator[Difference]:
    """Launches come and go by the thousand, so only those that could start again are listed."""
    yield from _compare(
        {key: each for key, each in now.jobs.items() if not each.parent_id},
        {key: each for key, each in then.jobs.items() if not each.parent_id},
        lambda each: _scoped(*each.key),
        _job_change,
    )
    for key, launch in then.jobs.items():
        if launch.parent_id and launch.status != "dead" and key not in now.jobs:
            yield Difference(_scoped(*key), "returns")


def _nodes(now: State, then: State) -> Iterator[Difference]:
    for each in _compare(now.nodes, then.nodes, lambda node: node.facts.name, _node_change):
        if each.change != "vanishes":
            yield each
        elif _is_another_clusters(now, then):  # or else it stays
            yield Difference(each.name, "is refused until it is adopted")


def _is_another_clusters(now: State, then: State) -> bool:
    return then.cluster.id not in ("", now.cluster.id)


def _differences(now: State, then: State) -> dict[str, list[Difference]]:
    def by_name(rows: str) -> Iterator[Difference]:
        return _compare(now.tables[rows], then.tables[rows], lambda row: row.name, _changes_back)

    found = {
        "Jobs": _jobs(now, then),
        "Variables": _compare(
            now.variables,
            then.variables,
            lambda each: _scoped(each.namespace, each.path),
            _variable_change,
        ),
        "Tokens": _compare(now.tokens, then.tokens, _token_name, _changes_back),
        "Policies": by_name("policies"),
        "Roles": by_name("roles"),
        "Namespaces": by_name("namespaces"),
        "Quotas": by_name("quotas"),
        "Node pools": by_name("pools"),
        "Nodes": _nodes(now, then),
        "Settings": _compare(now.settings, then.settings, lambda _: "scheduler", _changes_back),
    }
    return {kind: rows for kind, each in found.items() if (rows := sorted(each))}


def _origin(now: State, then: State) -> str:
    if not then.cluster.id:
        return "not known: it was saved before clusters had ids"
    if _is_another_clusters(now, then):
        return f"{then.cluster.id}, which is NOT this one ({now.cluster.id})"
    return "this one"
