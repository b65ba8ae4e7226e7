"""Following a change until the scheduler has placed it and its deployment has ended."""

import time
from collections.abc import Iterator

from steppe_cli.framework import find
from steppe_cli.framework.session import Session
from steppe_cli.output.progress import Progress
from steppe_cli.output.terminal import echo, warn
from steppe_cli.output.units import short_id
from steppe_cli.views import placement
from steppe_cli.views.queue import place_text
from steppe_cli.views.task_problems import task_problems
from steppe_model.api import allocations, deployments, evaluations
from steppe_model.api.common import GetRequest, Page, Read, Written
from steppe_model.base import SECOND
from steppe_model.errors import NotFoundError
from steppe_model.state.deployment import Deployment
from steppe_model.state.evaluation import Evaluation

NOT_PLACED = 2

_LISTED_ALLOCATIONS = 20
_EXAMINED_ALLOCATIONS = 100  # of the newest allocations, for tasks with problems
_POLL_INTERVAL = SECOND  # a task that cannot start does not change its deployment


def _step(text: str, color: str | None = None) -> None:
    echo(f"==> {time.strftime('%H:%M:%S')}: {text}", color)


def follow(
    session: Session, written: Written, *, detach: bool, verbose: bool, rollout: bool = True
) -> int:
    """The exit status: 0 if all went well, 1 for a failure, 2 if something found no node."""
    warn(written.warnings)
    statuses = [0]
    for eval_id in written.eval_ids:
        if detach:
            echo(f"Evaluation ID: {eval_id}")
        else:
            statuses.append(follow_evaluation(session, eval_id, verbose, rollout))
    return max(statuses)


def follow_evaluation(session: Session, eval_id: str, verbose: bool, rollout: bool = True) -> int:
    _step(f'Monitoring evaluation "{short_id(eval_id, verbose)}"')
    evaluation = _await_evaluation(session, eval_id)
    if evaluation.status == "pending":
        _step(f'Job "{evaluation.job_id}" waits for other jobs, and starts by itself')
        placement.point_to_explain(*evaluation.job_key, indent="    ")
        return 0
    _show_placed(session, evaluation, verbose)
    name = short_id(evaluation.id, verbose)
    ending = f'Evaluation "{name}" finished with status "{evaluation.status}"'
    if evaluation.status == "failed":
        _step(f"{ending}: {evaluation.status_description}", "red")
        return 1
    if evaluation.failures and (queued := find.turn_in_queue(session, evaluation)):
        _step(f'Job "{evaluation.job_id}" is {place_text(queued)}', "yellow")
        echo(f"    {queued.reason}")
        return NOT_PLACED
    if evaluation.failures:
        _step(f"{ending} but failed to place all allocations:", "yellow")
        placement.show_failures(evaluation.failures, indent="    ")
        if evaluation.blocked_id or not evaluation.ended:
            waiting = evaluation.blocked_id or evaluation.id
            echo(f'    Evaluation "{short_id(waiting, verbose)}" waits to place the rest')
        placement.point_to_explain(*evaluation.job_key, indent="    ")
        return NOT_PLACED
    _step(ending)
    started = _deployment_after(session, evaluation) if rollout else None
    return follow_deployment(session, started.id, verbose) if started else 0


def _await_evaluation(session: Session, eval_id: str) -> Evaluation:
    """The evaluation once it has run, unless its job waits. Or a newer one in its place."""
    read = Read()
    while True:
        response = session.call(evaluations.GET, GetRequest(id=eval_id, read=read))
        evaluation = response.evaluation
        if evaluation.status == "pending":
            if not read.index and _waits_for_jobs(session, evaluation):
                return evaluation
            read = Read(index=response.index)
            continue
        if evaluation.status != "canceled":
            return evaluation
        successors = (
            other
            for other in find.evaluations_of(session, *evaluation.job_key)
            if other.status != "canceled"
            and other.wait_until <= time.time_ns()
            and other.modify_index >= evaluation.create_index
        )
        if (successor := next(successors, None)) is None:
            return evaluation
        eval_id, read = successor.id, Read()


def _waits_for_jobs(session: Session, evaluation: Evaluation) -> bool:
    if evaluation.job_type != "batch" or evaluation.triggered_by == "job-deregister":
        return False
    return session.get_job(*evaluation.job_key).is_held


def _show_placed(session: Session, evaluation: Evaluation, verbose: bool) -> None:
    page = Page(limit=_LISTED_ALLOCATIONS)
    request = allocations.ListAllocationsRequest(
        namespace=evaluation.namespace, eval_id=evaluation.id, page=page
    )
    read = session.list_all if verbose else session.call
    listed = read(allocations.LIST, request)
    for each in listed.allocations:
        verb = "created" if each.create_index >= evaluation.create_index else "modified"
        node = listed.node_names.get(each.node_id) or short_id(each.node_id, verbose)
        name = short_id(each.id, verbose)
        echo(f'    Allocation "{name}" {verb}: node "{node}", group "{each.group}"')
    if listed.next_token:
        echo("    ... and more; -verbose lists all")


def _deployment_after(session: Session, evaluation: Evaluation) -> Deployment | None:
    """The deployment that the evaluation started or belongs to."""
    try:
        stored = session.get_job(*evaluation.job_key)
    except NotFoundError:
        return None
    related = (
        each
        for each in reversed(find.deployments_of(session, stored))
        if each.job_revision >= evaluation.job_revision
        and (each.active or each.modify_index >= evaluation.create_index)
    )
    return next(related, None)


def follow_deployment(session: Session, deployment_id: str, verbose: bool) -> int:
    name = short_id(deployment_id, verbose)
    _step(f'Monitoring deployment "{name}"')
    read = Read()
    progress = Progress()
    while True:
        response = session.call(deployments.GET, GetRequest(id=deployment_id, read=read))
        deployment = response.deployment
        lines = list(_progress(session, deployment, name, progress))
        progress.show(lines, final=not deployment.active)
        if not deployment.active:
            succeeded = deployment.status == "successful"
            _step(
                f'Deployment "{name}" {deployment.status}: {deployment.status_description}',
                "green" if succeeded else "red",
            )
            return 0 if succeeded else 1
        read = Read(index=response.index, wait=_POLL_INTERVAL)


def _progress(
    session: Session, deployment: Deployment, name: str, progress: Progress
) -> Iterator[str]:
    for group, state in deployment.groups.items():
        what = "canaries healthy" if state.awaits_promotion else "healthy"
        unhealthy = f", {state.unhealthy} unhealthy" if state.unhealthy else ""
        bar = progress.bar(state.healthy, state.target)
        counts = f"{state.placed} placed, {state.healthy} of {state.target} {what}{unhealthy}"
        yield f"{bar}{group}: {counts}"
    groups = deployment.groups.values()
    if deployment.status == "paused":
        yield f"Paused; go on with: steppe deployment resume {name}"
    elif deployment.active and any(
        each.awaits_promotion and not each.lagging and not each.auto_promote for each in groups
    ):
        yield f"Waiting for you; go on with: steppe deployment promote {name}"
    if any(each.lagging for each in groups):
        request = allocations.ListAllocationsRequest(
            namespace=deployment.namespace,
            deployment_id=deployment.id,
            page=Page(limit=_EXAMINED_ALLOCATIONS, reverse=True),
        )
        for problem in task_problems(session.call(allocations.LIST, request).allocations):
            yield str(problem)
