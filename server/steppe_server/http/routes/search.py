"""Search by prefix, which Nomad's CLI uses to complete ids, and by any part of a name."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from steppe_model.api import (
    allocations,
    deployments,
    evaluations,
    jobs,
    namespaces,
    node_pools,
    nodes,
    quotas,
    variables,
)
from steppe_model.api.common import Page
from steppe_model.api.method import Unary
from steppe_model.errors import DeniedError, InvalidError, suggestion
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation
from steppe_server.http.call import Call
from steppe_server.http.errors import shown
from steppe_server.http.replies import Reply, TimeSlice, json_reply
from steppe_server.http.routing import Routes

routes = Routes()

_PREFIX_MATCHES = 20
_FUZZY_MATCHES = 100
_SHORTEST_TEXT = 2


class _Name(NamedTuple):
    kind: str
    text: str
    scope: tuple[str, ...] = ()


def _job_names(stored: StoredJob) -> Iterator[_Name]:
    job = stored.job
    yield _Name("jobs", job.name, job.key)
    for group in job.groups:
        yield _Name("groups", group.name, job.key)
        in_group = (*job.key, group.name)
        yield from (_Name("services", service.name, in_group) for service in group.services)
        for task in group.tasks:
            yield _Name("tasks", task.name, in_group)
            in_task = (*in_group, task.name)
            yield from (_Name("services", service.name, in_task) for service in task.services)
            for kind, setting in (("images", "image"), ("commands", "command")):
                yield _Name(kind, str(task.config.get(setting, "")), in_task)


def _allocation_names(alloc: Allocation) -> list[_Name]:
    return [_Name("allocs", alloc.name, (alloc.namespace, alloc.id))]


class _Context(NamedTuple):
    method: Unary[Any, Any]
    field: str  # of the response
    id: Callable[[Any], str]
    names: Callable[[Any], Iterable[_Name]] | None = None  # None: only ids, by their prefix


_CONTEXTS = {
    "jobs": _Context(jobs.LIST, "jobs", lambda stored: stored.job.id, _job_names),
    "evals": _Context(evaluations.LIST, "evaluations", lambda each: each.id),
    "allocs": _Context(allocations.LIST, "allocations", lambda each: each.id, _allocation_names),
    "deployment": _Context(deployments.LIST, "deployments", lambda each: each.id),
    "nodes": _Context(
        nodes.LIST, "nodes", lambda n: n.id, lambda n: [_Name("nodes", n.facts.name, (n.id,))]
    ),
    "node_pools": _Context(
        node_pools.LIST, "pools", lambda p: p.name, lambda p: [_Name("node_pools", p.name)]
    ),
    "namespaces": _Context(
        namespaces.LIST, "namespaces", lambda n: n.name, lambda n: [_Name("namespaces", n.name)]
    ),
    "quotas": _Context(
        quotas.LIST, "quotas", lambda q: q.name, lambda q: [_Name("quotas", q.name)]
    ),
    "vars": _Context(
        variables.LIST,
        "variables",
        lambda v: v.path,
        lambda v: [_Name("vars", v.path, (v.namespace, v.path))],
    ),
}


async def _query(call: Call, field: str) -> tuple[str, dict[str, _Context]]:
    body = await call.body(field, "Context", "AllowStale")
    context = body.text("Context") or "all"
    if context == "all":
        return body.text(field), _CONTEXTS
    if context not in _CONTEXTS:
        hint = suggestion(context[:80], _CONTEXTS) or "."
        raise InvalidError(f"Steppe has no search context {shown(context)}{hint}")
    return body.text(field), {context: _CONTEXTS[context]}


async def _lists(
    call: Call, contexts: dict[str, _Context], page: Callable[[_Context], Page]
) -> tuple[dict[str, Sequence[Any]], int]:
    """The rows of each context that the caller may read, and the latest index."""
    rows, latest, refusal = {}, 0, None
    for kind, context in contexts.items():
        request = context.method.request(
            namespace=call.namespace, page=page(context), read=call.read_now
        )
        try:
            found = await call.api.call(context.method, request)
        except DeniedError as error:
            refusal = refusal or error
        else:
            rows[kind], latest = getattr(found, context.field), max(latest, found.index)
    if refusal and not rows:
        raise refusal
    return rows, latest


async def _reply(call: Call, matches: dict[str, list[Any]], most: int, index: int) -> Reply:
    body = {
        "Matches": {kind: found[:most] for kind, found in matches.items()},
        "Truncations": {kind: len(found) > most for kind, found in matches.items()},
        "Index": index,
    }
    return await json_reply(call, body, index)


@routes.write("/v1/search")
async def search_by_prefix(call: Call) -> Reply:
    prefix, contexts = await _query(call, "Prefix")
    rows, latest = await _lists(call, contexts, lambda _: Page(prefix, _PREFIX_MATCHES + 1))
    matches = {kind: [contexts[kind].id(row) for row in found] for kind, found in rows.items()}
    return await _reply(call, matches, _PREFIX_MATCHES, latest)


@routes.write("/v1/search/fuzzy")
async def search_by_part(call: Call) -> Reply:
    text, contexts = await _query(call, "Text")
    if len(text) < _SHORTEST_TEXT:
        raise InvalidError(f'"Text" must have at least {_SHORTEST_TEXT} characters.')
    matches: dict[str, list[Any]] = {}
    time_slice, part, by_id = TimeSlice(call), text.lower(), Page(text, _FUZZY_MATCHES + 1)
    rows, latest = await _lists(call, contexts, lambda context: Page() if context.names else by_id)
    for kind, items in rows.items():
        context = contexts[kind]
        for item in items:
            names = context.names(item) if context.names else [_Name(kind, context.id(item))]
            for name in names:
                if part in name.text.lower():
                    found = matches.setdefault(name.kind, [])
                    if len(found) <= _FUZZY_MATCHES:
                        found.append({"ID": name.text, "Scope": name.scope or None})
            await time_slice.yield_if_spent()
    return await _reply(call, matches, _FUZZY_MATCHES, latest)
