"""From what a user typed, a whole name or the start of an id, to the one object meant."""

import socket
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TypeVar

from steppe_cli.framework.session import Session
from steppe_model.api import allocations, deployments, evaluations, jobs, nodes, queue, results
from steppe_model.api.common import ALL_NAMESPACES, ListRequest, Page
from steppe_model.base import JobKey
from steppe_model.errors import DeniedError, InvalidError, NotFoundError, SteppeError, suggestion
from steppe_model.spec.job import StoredJob
from steppe_model.state.acl import AclPolicy, AclRole
from steppe_model.state.allocation import Allocation
from steppe_model.state.cluster import Namespace, NodePool
from steppe_model.state.deployment import Deployment
from steppe_model.state.evaluation import Evaluation
from steppe_model.state.kept import KeptResult
from steppe_model.state.node import Node
from steppe_model.state.queue import QueuedJob
from steppe_model.state.quota import Quota

Found = TypeVar("Found")
Named = TypeVar("Named", AclPolicy, AclRole, Namespace, NodePool, Quota)

_LISTED = 10
_NAMES_COMPARED = 500


def _starting_with(prefix: str, kind: str) -> Page:
    if not prefix:
        raise InvalidError(f"The {kind}'s id may not be empty.")
    return Page(prefix=prefix, limit=_LISTED + 1)


def one(found: Sequence[Found], kind: str, prefix: str, label: Callable[[Found], str]) -> Found:
    if not found:
        raise NotFoundError(f'No {kind} has an id that starts with "{prefix}".')
    if len(found) > 1:
        labels = [label(each) for each in found[:_LISTED]]
        if len(found) > _LISTED:
            labels.append("...")
        raise InvalidError("\n".join([f'"{prefix}" matches more than one {kind}:', *labels]))
    return found[0]


def by_name(found: Iterable[Named], kind: str, name: str) -> Named:
    known = {each.name: each for each in found}
    if name not in known:
        raise NotFoundError(f'There is no {kind} "{name}"{suggestion(name, known) or "."}')
    return known[name]


def job(session: Session, name: str) -> StoredJob:
    page = _starting_with(name, "job")
    if session.namespace != ALL_NAMESPACES:
        with suppress(NotFoundError):
            return session.get_job(session.namespace, name)
        found = session.call(jobs.LIST, ListRequest(namespace=session.namespace, page=page)).jobs
    else:
        found = session.list_all(jobs.LIST, ListRequest(ALL_NAMESPACES, Page(name))).jobs
        found = tuple(each for each in found if each.job.id == name) or found
    if not found:
        others = session.call(
            jobs.LIST, ListRequest(namespace=session.namespace, page=Page(limit=_NAMES_COMPARED))
        )
        hint = suggestion(name, (each.job.id for each in others.jobs))
        raise NotFoundError(
            f'There is no job "{name}" in namespace "{session.namespace}"{hint or "."}'
        )
    return one(found, "job", name, lambda each: f"{each.job.id} ({each.job.namespace})")


def job_key(session: Session, name: str) -> JobKey:
    """A token may be allowed to act on a job that it may not read; it then gives the whole id."""
    try:
        return job(session, name).key
    except DeniedError:
        return session.namespace, name


def turn_in_queue(session: Session, evaluation: Evaluation) -> QueuedJob | None:
    """The place of the evaluation's job, if it only waits its turn."""
    if evaluation.job_type != "batch":
        return None
    with suppress(SteppeError):  # a server of the last release has no queue
        for each in session.call(queue.LIST, queue.QueueRequest(*evaluation.job_key)).jobs:
            if each.waits_its_turn:
                return each
    return None


def allocation_list(
    session: Session, stored: StoredJob, purged: bool
) -> allocations.AllocationList:
    request = allocations.ListAllocationsRequest(
        namespace=stored.job.namespace, job_id=stored.job.id, purged=purged
    )
    return session.list_all(allocations.LIST, request)


def allocations_of(session: Session, stored: StoredJob, purged: bool = False) -> list[Allocation]:
    return newest_first(allocation_list(session, stored, purged))


def newest_first(listed: allocations.AllocationList) -> list[Allocation]:
    return sorted(listed.allocations, key=lambda each: (-each.create_index, each.group, each.index))


def allocations_on(session: Session, found: Node) -> list[Allocation]:
    """Those that the token may read, which may be none."""
    try:
        return session.node_allocations(found.id)
    except DeniedError:
        return []


def evaluations_of(session: Session, namespace: str, job_id: str) -> list[Evaluation]:
    """Newest first."""
    found = session.list_all(
        evaluations.LIST, evaluations.ListEvaluationsRequest(namespace=namespace, job_id=job_id)
    )
    return sorted(found.evaluations, key=lambda each: -each.create_index)


def deployments_of(session: Session, stored: StoredJob, purged: bool = False) -> list[Deployment]:
    """Newest first. With `purged`, also those of an earlier job of the same id."""
    found = session.call(
        deployments.LIST,
        deployments.ListDeploymentsRequest(namespace=stored.job.namespace, job_id=stored.job.id),
    )
    own = (d for d in found.deployments if purged or d.create_index >= stored.create_index)
    return sorted(own, key=lambda each: -each.create_index)


def allocation(session: Session, prefix: str) -> Allocation:
    page = _starting_with(prefix.lower(), "allocation")
    request = allocations.ListAllocationsRequest(namespace=ALL_NAMESPACES, page=page)
    found = session.call(allocations.LIST, request).allocations
    return one(found, "allocation", prefix, lambda each: f"{each.id} ({each.name})")


def allocation_of_job(session: Session, name: str, group: str = "", task: str = "") -> Allocation:
    """The newest one that runs, or else the newest one that has started, or else the newest."""
    stored = job(session, name)
    with_task = {g.name for g in stored.job.groups if any(t.name == task for t in g.tasks)}
    found = allocations_of(session, stored)
    if group:
        found = [each for each in found if each.group == group]
    if with_task:
        found = [each for each in found if each.group in with_task]
    if not found:
        owner = f'Group "{group}" of job' if group else "Job"
        raise NotFoundError(f'{owner} "{stored.job.id}" has no allocations.')
    running = [each for each in found if each.client_status == "running"]
    started = [each for each in found if each.client_status != "pending"]
    return (running or started or found)[0]


def result(session: Session, prefix: str) -> KeptResult:
    """Of a batch allocation that has ended, even if it has been collected."""
    page = _starting_with(prefix.lower(), "allocation")
    found = session.call(results.LIST, results.ListResultsRequest(ALL_NAMESPACES, page=page))
    return one(found.results, "ended allocation", prefix, lambda it: f"{it.id} ({it.job_id})")


def job_or_results(session: Session, name: str) -> JobKey:
    """A collected job's results go by its whole id, before any job that only starts with it."""
    if name and session.namespace != ALL_NAMESPACES:
        with suppress(NotFoundError):
            request = results.ListResultsRequest(session.namespace, name, Page(limit=1))
            session.call(results.LIST, request)
            return session.namespace, name
    return job(session, name).key


def evaluation(session: Session, prefix: str) -> Evaluation:
    page = _starting_with(prefix.lower(), "evaluation")
    request = evaluations.ListEvaluationsRequest(namespace=ALL_NAMESPACES, page=page)
    found = session.call(evaluations.LIST, request).evaluations
    return one(found, "evaluation", prefix, lambda each: f"{each.id} ({each.job_id})")


def deployment(session: Session, prefix: str) -> Deployment:
    page = _starting_with(prefix.lower(), "deployment")
    request = deployments.ListDeploymentsRequest(namespace=ALL_NAMESPACES, page=page)
    found = session.call(deployments.LIST, request).deployments
    return one(found, "deployment", prefix, lambda each: f"{each.id} ({each.job_id})")


def node(session: Session, name: str | None, own: bool = False) -> Node:
    """By its name or the start of its id. With `own`, the node that runs on this host."""
    if (own and name is not None) or (not own and name is None):
        raise InvalidError("Name one node, or give -self.")
    if name is None:
        return _own_node(session)
    found = session.call(nodes.LIST, ListRequest(page=_starting_with(name.lower(), "node"))).nodes
    if len(name) < 8 or not found:  # a short name, such as "a", also starts ids
        named = [each for each in session.list_nodes() if each.facts.name == name]
        alive = [each for each in named if each.status != "down"]
        found = tuple(alive or named or found)
    if not found:
        raise NotFoundError(f'No node is named "{name}" or has an id that starts with that.')
    return one(found, "node", name, _node_label)


def _own_node(session: Session) -> Node:
    host = socket.gethostname()
    found = [
        each
        for each in session.list_nodes()
        if each.facts.attributes.get("unique.hostname") == host and each.status != "down"
    ]
    if not found:
        raise NotFoundError(f'No live node runs on this host, "{host}"; name a node.')
    return one(found, "node", host, _node_label)


def _node_label(found: Node) -> str:
    return f"{found.id} ({found.facts.name})"
