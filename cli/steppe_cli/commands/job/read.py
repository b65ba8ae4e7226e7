"""The commands that read a job from the cluster."""

import click
from msgspec.structs import replace

from steppe_cli.framework import find
from steppe_cli.framework.common_flags import connected, json_flag, verbose_flag
from steppe_cli.framework.flags import (
    INDEX,
    Command,
    argument,
    exclusive,
    option,
    refuse_flags,
    switch,
)
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import echo, fields, heading, show_json, show_text
from steppe_cli.output.units import format_time
from steppe_cli.views import api_json, tables
from steppe_cli.views import job as view
from steppe_cli.views.batch_allocations import show_batch_allocations, with_jobs
from steppe_cli.views.diff import show_diff
from steppe_cli.views.gangs import show_gangs
from steppe_cli.views.handovers import show_handovers
from steppe_cli.views.outcome import is_parent_job, outcome, unplaced, with_outcomes
from steppe_cli.views.template_restarts import show_template_restarts
from steppe_model.api import jobs
from steppe_model.api.common import ALL_NAMESPACES, GetRequest, ListRequest, Page
from steppe_model.errors import InvalidError
from steppe_model.literals import choices
from steppe_model.spec.changes import BlockDiff
from steppe_model.spec.diff import diff_jobs
from steppe_model.spec.history import numbered_version, tagged_version
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import ClientStatus
from steppe_model.state.outcome import EndReason, end_reason
from steppe_nomad_json.evaluations import deployment_json

_version_flag = option("version", "N", "One version, in place of the latest.", type=INDEX)


@click.command(cls=Command)
@argument("job", required=False)
@switch("short", "Show only the job's own fields.")
@switch("evals", "Show its evaluations too.")
@switch("all-allocs", "Include the allocations of a purged job of the same id.")
@json_flag
@verbose_flag
@connected
def status(
    session: Session,
    job: str | None,
    short: bool,
    evals: bool,
    all_allocs: bool,
    as_json: bool,
    verbose: bool,
) -> None:
    """List jobs, or show one with the reasons that any of it is not running.

    \b
      steppe job status -evals web
    """
    if job is None:
        refuse_flags("no job was named", evals=evals, all_allocs=all_allocs)
        everything = session.list_all(jobs.LIST, ListRequest(session.namespace))
        if as_json:
            show_json(api_json.jobs(everything))
        else:
            with_namespace = session.namespace == ALL_NAMESPACES
            view.show_jobs(with_outcomes(everything), with_namespace)
        return
    stored = find.job(session, job)
    namespace, job_id = stored.key
    summary = session.call(jobs.SUMMARY, GetRequest(id=job_id, namespace=namespace)).summary
    evaluations = find.evaluations_of(session, namespace, job_id)
    rollouts = find.deployments_of(session, stored)
    if as_json:
        listed = find.allocation_list(session, stored, all_allocs)
        show_json(api_json.job_status(summary, listed, rollouts, evaluations))
        return
    placed = find.allocations_of(session, stored)
    view.show_header(stored, outcome(stored, evaluations, placed))
    if short:
        return
    if is_parent_job(stored):
        request = ListRequest(namespace=namespace, page=Page(f"{job_id}/"))
        launched = with_outcomes(session.list_all(jobs.LIST, request))
        view.show_children(stored, summary, [row for row in launched if row[0].parent_id == job_id])
        return
    view.show_summary(summary)
    show_gangs(stored.job, placed, verbose)
    show_handovers(stored, placed, verbose)
    show_template_restarts(stored, placed, verbose)
    if not stored.stop:
        waiting = unplaced(evaluations)
        queued = find.turn_in_queue(session, waiting) if waiting else None
        view.show_problems(stored, evaluations, placed, verbose, queued)
    if evals or verbose:
        heading("Evaluations")
        tables.show_evaluations(evaluations, verbose)
    if rollouts:
        heading("Latest Deployment")
        tables.show_deployment(rollouts[0], verbose)
    heading("Allocations")
    shown = find.allocations_of(session, stored, purged=True) if all_allocs else placed
    tables.show_allocations(shown, verbose)


def _versions(session: Session, stored: StoredJob, diffs: bool = False) -> jobs.JobVersions:
    request = jobs.JobVersionsRequest(id=stored.job.id, namespace=stored.job.namespace, diffs=diffs)
    return session.call(jobs.VERSIONS, request)


@click.command(cls=Command)
@argument("job")
@_version_flag
@switch("json", 'Print the job without the enclosing {"Job": ...}.', to="as_json")
@switch("hcl", "Print the file that was submitted.")
@connected
def inspect(session: Session, job: str, version: int | None, as_json: bool, hcl: bool) -> None:
    """Print a job as JSON, which `job run` and `job plan` accept.

    \b
      steppe job inspect -version 2 web
    """
    exclusive(json=as_json, hcl=hcl)
    stored = find.job(session, job)
    if version is not None:
        stored = numbered_version(_versions(session, stored).versions, version)
    if not hcl:
        show_json(api_json.job(stored) if as_json else {"Job": api_json.job(stored)})
    elif stored.source and stored.source.text:
        show_text(stored.source.text)
    else:
        raise InvalidError(f"Version {stored.version} was not submitted as a file; leave out -hcl.")


@click.command(cls=Command)
@argument("job")
@switch("p", "Show what each version changed.", to="diffs")
@option("diff-tag", "TAG", "With -p, compare each version with the one of this tag.")
@option("diff-version", "N", "With -p, compare each version with this one.", type=INDEX)
@switch("full", "Show each version whole, as JSON.")
@_version_flag
@json_flag
@connected
def history(
    session: Session,
    job: str,
    diffs: bool,
    diff_tag: str | None,
    diff_version: int | None,
    full: bool,
    version: int | None,
    as_json: bool,
) -> None:
    """List a job's versions, newest first.

    \b
      steppe job history -p web
    """
    exclusive(p=diffs, json=as_json)
    bases = {"diff_tag": diff_tag is not None, "diff_version": diff_version is not None}
    exclusive(**bases)
    if not diffs:
        refuse_flags("only -p shows differences", **bases)
    found = _versions(session, find.job(session, job), diffs)
    shown = found.versions if version is None else (numbered_version(found.versions, version),)
    if as_json:
        documents = [api_json.job(each) for each in shown]
        show_json(documents if version is None else documents[0])
        return
    changes = _changes(found, diff_tag, diff_version)
    for each in shown:
        written = [
            ("Submit Date", format_time(each.submit_time)),
            ("Author", each.author or "unknown"),
            ("Tag Name", each.tag.name if each.tag else None),
            ("Tag Description", (each.tag.description or None) if each.tag else None),
        ]
        fields([("Version", each.version), ("Stable", each.stable), *written])
        if each.version in changes:
            show_diff(changes[each.version], {})
        if full:
            show_json(api_json.job(each))
        echo()


def _changes(found: jobs.JobVersions, tag: str | None, number: int | None) -> dict[int, BlockDiff]:
    """By version: how it differs from the one named, or else from the one before it."""
    if tag is not None:
        base = tagged_version(found.versions, tag)
    elif number is not None:
        base = numbered_version(found.versions, number)
    else:
        return dict(zip((each.version for each in found.versions), found.diffs, strict=False))
    others = (each for each in found.versions if each is not base)
    return {each.version: diff_jobs(base.job, each.job) for each in others}


_all_flag = switch("all", "Include those of a purged job of the same id.", to="purged")


@click.command(cls=Command)
@argument("job")
@option(
    "status",
    "STATUS",
    "Only those with this status, or that ended for this reason. May be repeated.",
    to="statuses",
    type=click.Choice(sorted({*choices(ClientStatus), *choices(EndReason)})),
    multiple=True,
)
@_all_flag
@json_flag
@verbose_flag
@connected
def allocs(
    session: Session,
    job: str,
    statuses: tuple[str, ...],
    purged: bool,
    as_json: bool,
    verbose: bool,
) -> None:
    """List a job's allocations; for batch work, with parameters, exit codes and usage.

    \b
      steppe job allocs -status failed sweep
    """
    stored = find.job(session, job)
    listed = find.allocation_list(session, stored, purged)
    empty = "No allocations placed"
    if statuses:
        wanted = tuple(
            each
            for each, version in with_jobs(listed)
            if each.client_status in statuses or end_reason(each, version) in statuses
        )
        listed, empty = replace(listed, allocations=wanted), "No allocations have that status"
    if as_json:
        show_json(api_json.allocations(listed))
    elif stored.job.runs_to_completion:
        show_batch_allocations(listed, verbose, empty)
    elif listed.allocations:
        tables.show_allocations(find.newest_first(listed), verbose)
    else:
        echo(empty)


@click.command(cls=Command)
@argument("job")
@switch("latest", "Show only the latest, in full.")
@_all_flag
@json_flag
@verbose_flag
@connected
def deployments(
    session: Session, job: str, latest: bool, purged: bool, as_json: bool, verbose: bool
) -> None:
    """List a job's deployments.

    \b
      steppe job deployments -latest web
    """
    found = find.deployments_of(session, find.job(session, job), purged)
    if as_json:
        documents = [deployment_json(each) for each in found]
        show_json(next(iter(documents), None) if latest else documents)
    elif latest and found:
        tables.show_deployment(found[0], verbose)
    else:
        tables.show_deployments(found, verbose)
