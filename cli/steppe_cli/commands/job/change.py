"""The commands that change a job that the cluster already has."""

import click

from steppe_cli.follow.batch_result import announce, follow_or_wait, wait_flag
from steppe_cli.follow.monitor import follow
from steppe_cli.framework import find
from steppe_cli.framework.common_flags import connected, detach_flag, verbose_flag, yes_flag
from steppe_cli.framework.files import read_bytes
from steppe_cli.framework.flags import (
    INDEX,
    Command,
    Group,
    argument,
    exclusive,
    key_values,
    option,
    switch,
)
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import confirm, echo
from steppe_model.api import deployments, jobs
from steppe_model.api.common import ALL_NAMESPACES
from steppe_model.base import JobKey
from steppe_model.errors import InvalidError, NotFoundError
from steppe_model.spec.history import tagged_version

_MAX_PAYLOAD_READ = 8 << 20  # the server has the real limit, which is lower
_PRIORITY = click.IntRange(1, 100)


@click.command(cls=Command)
@argument("job_names", metavar="JOB...", nargs=-1, required=True)
@switch("purge", "Forget the job too, at once.")
@switch("runs", "Also stop what a periodic or parameterized job has launched.")
@switch("no-shutdown-delay", "Skip the groups' and tasks' shutdown_delay.")
@option("eval-priority", "N", "The evaluation's priority.", type=_PRIORITY)
@detach_flag
@yes_flag
@verbose_flag
@connected
def stop(
    session: Session,
    job_names: tuple[str, ...],
    purge: bool,
    runs: bool,
    no_shutdown_delay: bool,
    eval_priority: int | None,
    detach: bool,
    yes: bool,
    verbose: bool,
) -> int:
    """Stop jobs. Given only the start of an id, it asks first.

    \b
      steppe job stop -purge web
    """
    found = {name: _job_to_stop(session, name, no_shutdown_delay) for name in job_names}
    for name, (_, job_id) in found.items():
        if name != job_id and not yes:
            confirm(f'"{name}" is the start of job "{job_id}". Stop it?')
    status = 0
    for namespace, job_id in dict.fromkeys(found.values()):
        request = jobs.StopJobRequest(
            id=job_id,
            namespace=namespace,
            purge=purge,
            runs=runs,
            no_shutdown_delay=no_shutdown_delay,
            eval_priority=eval_priority or 0,
        )
        written = session.call(jobs.STOP, request)
        echo(f'Job "{job_id}" {"purged" if purge else "stopped"}')
        followed = follow(session, written, detach=detach, verbose=verbose, rollout=False)
        status = max(status, followed)
    return status


def _job_to_stop(session: Session, name: str, no_shutdown_delay: bool) -> JobKey:
    """A purged job's allocations may still be waiting out their delay; the server knows."""
    try:
        return find.job(session, name).key
    except NotFoundError:
        if not no_shutdown_delay or session.namespace == ALL_NAMESPACES:
            raise
        return session.namespace, name


@click.command(cls=Command)
@argument("job")
@click.argument("version", metavar="VERSION|TAG")
@detach_flag
@verbose_flag
@connected
def revert(session: Session, job: str, version: str, detach: bool, verbose: bool) -> int:
    """Submit an earlier version of a job again.

    \b
      steppe job revert web 2
      steppe job revert web known-good
    """
    namespace, job_id = find.job_key(session, job)
    if version.isdecimal():
        number = INDEX(version)
    else:
        history = session.call(jobs.VERSIONS, jobs.JobVersionsRequest(job_id, namespace))
        number = tagged_version(history.versions, version).version
    written = session.call(
        jobs.REVERT, jobs.RevertJobRequest(id=job_id, namespace=namespace, version=number)
    )
    return follow(session, written, detach=detach, verbose=verbose)


@click.command(cls=Command)
@argument("job")
@click.argument("group", metavar="[GROUP]", nargs=-1)
@click.argument("count", type=INDEX)
@option("check-index", "INDEX", "Only if the job has this modify index.", type=INDEX)
@detach_flag
@verbose_flag
@connected
def scale(
    session: Session,
    job: str,
    group: tuple[str, ...],
    count: int,
    check_index: int | None,
    detach: bool,
    verbose: bool,
) -> int:
    """Change a group's count. GROUP may be left out if the job has only one.

    \b
      steppe job scale web app 5
    """
    found = find.job(session, job).job
    names = group or tuple(each.name for each in found.groups)
    if len(names) > 1:
        raise InvalidError(f"Name one group of: {', '.join(each.name for each in found.groups)}.")
    request = jobs.ScaleJobRequest(
        id=found.id, namespace=found.namespace, group=names[0], count=count, check_index=check_index
    )
    return follow(session, session.call(jobs.SCALE, request), detach=detach, verbose=verbose)


@click.command("eval", cls=Command)
@argument("job")
@switch("force-reschedule", "Replace failed allocations, whatever their policy says.")
@detach_flag
@verbose_flag
@connected
def evaluate(
    session: Session, job: str, force_reschedule: bool, detach: bool, verbose: bool
) -> int:
    """Schedule a job again.

    \b
      steppe job eval -force-reschedule web
    """
    namespace, job_id = find.job_key(session, job)
    request = jobs.EvaluateJobRequest(
        id=job_id, namespace=namespace, force_reschedule=force_reschedule
    )
    return follow(session, session.call(jobs.EVALUATE, request), detach=detach, verbose=verbose)


@click.command(cls=Command)
@argument("job")
@argument("payload", required=False)
@option("meta", "KEY=VALUE", "Metadata for this launch.", multiple=True)
@option("idempotency-token", "TOKEN", "Launch at most once with this token.", default="")
@option("id-prefix-template", "TEXT", "Goes into the launch's id.", default="")
@option("priority", "N", "The launch's priority, in place of the job's.", type=_PRIORITY)
@detach_flag
@wait_flag
@verbose_flag
@connected
def dispatch(
    session: Session,
    job: str,
    payload: str | None,
    meta: tuple[str, ...],
    idempotency_token: str,
    id_prefix_template: str,
    priority: int | None,
    detach: bool,
    wait: bool,
    verbose: bool,
) -> int:
    """Launch a parameterized job. PAYLOAD is a file, or - for standard input.

    \b
      steppe job dispatch -meta customer=42 report input.csv
    """
    exclusive(wait=wait, detach=detach)
    namespace, job_id = find.job_key(session, job)
    request = jobs.DispatchJobRequest(
        id=job_id,
        namespace=namespace,
        meta=key_values(meta, "-meta"),
        payload=read_bytes(payload, _MAX_PAYLOAD_READ) if payload else b"",
        idempotency_token=idempotency_token,
        id_prefix=id_prefix_template,
        priority=priority or 0,
    )
    written = session.call(jobs.DISPATCH, request)
    announce(f"Dispatched Job ID = {written.job_id}", wait)
    return follow_or_wait(session, namespace, written, wait=wait, detach=detach, verbose=verbose)


periodic = Group(name="periodic", help="Act on periodic jobs.")


@periodic.command()
@argument("job")
@detach_flag
@wait_flag
@verbose_flag
@connected
def force(session: Session, job: str, detach: bool, wait: bool, verbose: bool) -> int:
    """Launch a periodic job now.

    \b
      steppe job periodic force -wait nightly
    """
    exclusive(wait=wait, detach=detach)
    namespace, job_id = find.job_key(session, job)
    written = session.call(jobs.LAUNCH, jobs.LaunchJobRequest(id=job_id, namespace=namespace))
    announce(f"Launched Job ID = {written.job_id}", wait)
    return follow_or_wait(session, namespace, written, wait=wait, detach=detach, verbose=verbose)


@click.command(cls=Command)
@argument("job")
@option("group", "NAME", "Promote only this group.", multiple=True)
@detach_flag
@verbose_flag
@connected
def promote(session: Session, job: str, group: tuple[str, ...], detach: bool, verbose: bool) -> int:
    """Promote the canaries of a job's latest deployment.

    \b
      steppe job promote -group app web
    """
    stored = find.job(session, job)
    rollouts = find.deployments_of(session, stored)
    if not rollouts:
        raise NotFoundError(f'Job "{stored.job.id}" has no deployment to promote.')
    request = deployments.SteerDeploymentRequest(id=rollouts[0].id, action="promote", groups=group)
    written = session.call(deployments.STEER, request)
    echo(f'Deployment "{rollouts[0].id}" promoted')
    return follow(session, written, detach=detach, verbose=verbose, rollout=not group)
