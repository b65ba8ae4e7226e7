"""`-wait`: print a batch job's output as it runs, and exit with its result."""

import sys
import time
from collections.abc import Container, Sequence
from contextlib import redirect_stdout

from steppe_cli.follow.batch_output import BatchOutput
from steppe_cli.follow.monitor import NOT_PLACED, follow
from steppe_cli.framework import find
from steppe_cli.framework.flags import switch
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import echo, echo_stderr, print_error
from steppe_cli.views.task_problems import task_problems
from steppe_model.api import jobs
from steppe_model.api.common import GetRequest, Written
from steppe_model.errors import InvalidError
from steppe_model.spec.job import Job
from steppe_model.state.allocation import Allocation
from steppe_wire.allocation_results import first_to_fail
from steppe_wire.synchronous import run_sync
from steppe_wire.waiting import JobFailedError, wait_for_job

wait_flag = switch("wait", "Print a batch job's output until it ends, and exit as it does.")

_POLL_S = 0.2


def check_can_wait(job: Job) -> None:
    if not job.runs_to_completion:
        raise InvalidError(f"-wait is for batch and sysbatch jobs; a {job.type} job never ends.")
    if job.launches_children:
        raise InvalidError("This job only launches copies; give -wait when you launch one.")


def announce(text: str, wait: bool) -> None:
    """With -wait, standard output carries only the job's own."""
    if wait:
        echo_stderr(text)
    else:
        echo(text)


def _exit_status(allocations: Sequence[Allocation], job: Job) -> int:
    """That of the task that failed last, as a shell would give it; 1 if none ran to an exit.

    Of a gang, only the member that failed first counts.
    """
    last_attempts = [each for each in allocations if not each.next_id]
    cause = first_to_fail((each for each in last_attempts if each.gang_id), job)
    endings = []
    for allocation in last_attempts:
        if allocation.gang_id and allocation is not cause:
            continue
        for state in (allocation.task_states or {}).values():
            if state.failed:
                endings += [event for event in state.events if event.type == "Terminated"]
    if not endings:
        return 1
    last = max(endings, key=lambda event: event.time)
    status = 128 + last.signal if last.signal else last.exit_code
    return status % 256 or 1


def follow_or_wait(
    session: Session, namespace: str, written: Written, *, wait: bool, detach: bool, verbose: bool
) -> int:
    if wait:
        return wait_for_result(session, namespace, written, verbose)
    return follow(session, written, detach=detach, verbose=verbose)


def wait_for_result(
    session: Session, namespace: str, written: Written, verbose: bool, earlier: Container[str] = ()
) -> int:
    """Work that finds no node yet is waited for. Nothing of `earlier` allocations is printed."""
    with redirect_stdout(sys.stderr):
        if follow(session, written, detach=False, verbose=verbose) not in (0, NOT_PLACED):
            return 1
    job_id = written.job_id
    job = session.get_job(namespace, job_id).job
    tasks = sum(group.count * len(group.tasks) for group in job.groups)
    output = BatchOutput(session, labelled=tasks > 1 or job.runs_on_every_node)
    reported: set[tuple[object, str]] = set()
    ended, failure = False, ""
    while not ended:
        began = time.monotonic()
        stored = session.get_job(namespace, job_id)
        if stored.status == "dead" or stored.stop:
            ended, failure = _poll(session, namespace, job_id)
            stored = session.get_job(namespace, job_id)
        placed = find.allocations_of(session, stored)[::-1]
        placed = [each for each in placed if each.live or each.job_revision == stored.revision]
        shown = [each for each in placed if each.id not in earlier]
        for each in shown:
            output.add(each, stored.job)
        # A gang's next attempt does all the work again, so the loss of a node costs it nothing.
        lost = {it.id for it in placed if it.gang_id and it.next_id and it.client_status == "lost"}
        if ended:
            output.finish(lost)
        for problem, affected in task_problems(shown).items():
            if (problem, affected[-1].id) not in reported:
                reported.add((problem, affected[-1].id))
                with output.writing():
                    echo_stderr(f"==> {problem}")
        if not ended:
            if output.progress.is_live and tasks > 1 and job.type == "batch":
                request = GetRequest(id=job_id, namespace=namespace)
                output.show_progress(stored.job, session.call(jobs.SUMMARY, request).summary)
            time.sleep(max(_POLL_S, time.monotonic() - began))
    output.progress.clear()
    if failure:
        print_error(failure)
        return _exit_status(placed, stored.job)
    if output.incomplete - lost:
        print_error(f'Job "{job_id}" succeeded, but some of its output is missing.')
        return 1
    echo_stderr(f'==> Job "{job_id}" succeeded')
    return 0


def _poll(session: Session, namespace: str, job_id: str) -> tuple[bool, str]:
    """Whether the job has ended, and if it failed, how."""
    try:
        run_sync(wait_for_job(session.api, (namespace, job_id), first_revision=0, timeout=0))
    except TimeoutError:
        return False, ""
    except JobFailedError as error:
        return True, str(error)
    return True, ""
