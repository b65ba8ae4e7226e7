"""The commands that read a job file: run, plan and validate."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import click
from msgspec.structs import replace

from steppe_cli.follow.batch_result import announce, check_can_wait, follow_or_wait, wait_flag
from steppe_cli.framework import find
from steppe_cli.framework.common_flags import connected, detach_flag, json_flag, verbose_flag
from steppe_cli.framework.flags import (
    INDEX,
    Command,
    argument,
    exclusive,
    flag_group,
    key_values,
    option,
    refuse_flags,
    switch,
)
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import echo, echo_stderr, show_json, warn
from steppe_cli.views import api_json
from steppe_cli.views.diff import changes_allocations, show_diff, show_plan
from steppe_cli.views.job import next_launch_text
from steppe_cli.views.placement import job_command
from steppe_model.api import jobs
from steppe_model.api.common import Written
from steppe_model.errors import DeniedError, InvalidError
from steppe_model.spec.job import Job, JobSource
from steppe_model.state.result import latest_allocations

_PLAN_FAILED = 255


class JobFile(NamedTuple):
    file: str
    var: tuple[str, ...]
    var_file: tuple[str, ...]
    must_be_json: bool = False

    def document(self, session: Session) -> object:
        """As the HTTP API takes it, even if Steppe cannot run it."""
        from steppe_jobspec import load_document  # most job commands read no file
        from steppe_jobspec.job_file import job_namespace

        var_files = list(map(Path, self.var_file))
        data = load_document(
            self.file, variables=key_values(self.var, "-var"), var_files=var_files
        ).data
        if not session.given_namespace:
            return data
        namespace = job_namespace(data["Namespace"], session.given_namespace, session.namespace)
        return data | {"Namespace": namespace}

    def load(self, session: Session) -> tuple[Job, JobSource, tuple[str, ...]]:
        from steppe_jobspec.job_file import read_job

        variables = key_values(self.var, "-var")
        job, source, warnings = read_job(
            self.file, variables, self.var_file, session.given_namespace, session.namespace
        )
        if self.must_be_json and source.format != "json":
            raise InvalidError(f"{source.filename} is not JSON; leave out -json for HCL.")
        return job, source, warnings


_job_file_flags = flag_group(
    argument("file"),
    option("var", "NAME=VALUE", "A value for one of the job's variables.", multiple=True),
    option("var-file", "FILE", "A file of values for the job's variables.", multiple=True),
)


_json_file_flag = switch(
    "json", "The file must be JSON; else its content tells.", to="must_be_json"
)
_preserve_flags = flag_group(
    switch("preserve-counts", "Keep the counts that the groups have now."),
    switch("preserve-resources", "Keep the resources that the tasks have now."),
)


@click.command(cls=Command)
@_job_file_flags
@_json_file_flag
@detach_flag
@wait_flag
@switch("output", "Print the job as JSON for the HTTP API, and contact no server.")
@option("check-index", "INDEX", "Only if the job is as `job plan` saw it; 0: new.", type=INDEX)
@option("eval-priority", "N", "The evaluation's priority.", type=click.IntRange(1, 100))
@_preserve_flags
@verbose_flag
@connected
def run(
    session: Session,
    detach: bool,
    wait: bool,
    output: bool,
    check_index: int | None,
    eval_priority: int | None,
    preserve_counts: bool,
    preserve_resources: bool,
    verbose: bool,
    **job_file: Any,
) -> int:
    """Create or update a job, and follow its placement and rollout.

    FILE is HCL or JSON; - is standard input. Exits 0 on success, 1 on an error or a failed
    deployment, and 2 if some allocations found no node.

    \b
      steppe job run web.nomad.hcl
      steppe job run -detach -var version=1.2 web.nomad.hcl
      steppe job run -wait report.nomad.hcl > report.txt
    """
    exclusive(wait=wait, detach=detach)
    if output:
        refuse_flags(
            "-output submits nothing",
            wait=wait,
            check_index=check_index is not None,
            eval_priority=eval_priority,
            preserve_counts=preserve_counts,
            preserve_resources=preserve_resources,
        )
        show_json({"Job": JobFile(**job_file).document(session)})
        return 0
    job, source, warnings = JobFile(**job_file).load(session)
    if wait:
        check_can_wait(job)
    request = jobs.SubmitJobRequest(
        job=job,
        source=source,
        check_index=check_index,
        preserve_counts=preserve_counts,
        preserve_resources=preserve_resources,
        eval_priority=eval_priority or 0,
    )
    written = session.call(jobs.REGISTER, request)
    warn((*warnings, *written.warnings))
    written = replace(written, warnings=())
    if detach or not written.eval_ids:
        announce("Job registration successful", wait)
    with suppress(DeniedError):  # a token may submit jobs that it may not read
        _say_when_it_runs(session, job, written)
    return follow_or_wait(
        session, job.namespace, written, wait=wait, detach=detach, verbose=verbose
    )


def _say_when_it_runs(session: Session, job: Job, written: Written) -> None:
    unchanged = written.job_revision < written.index
    may_have_ended = unchanged and job.runs_to_completion and not job.parameterized
    if not (job.periodic or may_have_ended):
        return
    stored = session.get_job(*job.key)
    if launch := next_launch_text(stored):
        echo(f"Next launch: {launch}")
        return
    placed = find.allocations_of(session, stored)
    current = latest_allocations(stored, placed)
    if current and all(
        each.ended and each.create_index < written.index and not each.followup_eval_id
        for each in current
    ):
        echo_stderr("This job is unchanged and has already ended, so nothing will run.")
        echo_stderr(f"To run it again, change it, or first: {job_command('stop -purge', *job.key)}")


@click.command(cls=Command, error_status=_PLAN_FAILED)
@_job_file_flags
@switch("diff", "Show the changed fields (default true).", default=True)
@_preserve_flags
@json_flag
@verbose_flag
@connected
def plan(
    session: Session,
    diff: bool,
    preserve_counts: bool,
    preserve_resources: bool,
    as_json: bool,
    verbose: bool,
    **job_file: Any,
) -> int:
    """Say what running a job would change, and change nothing.

    Exits 0 if there is nothing to do, 1 if there is, and 255 on an error.

    \b
      steppe job plan web.nomad.hcl
    """
    given = JobFile(**job_file)
    job, source, warnings = given.load(session)
    request = jobs.SubmitJobRequest(
        job=job,
        source=source,
        preserve_counts=preserve_counts,
        preserve_resources=preserve_resources,
    )
    planned = session.call(jobs.PLAN, request)
    warn((*warnings, *planned.warnings))
    changes = planned.diff.type != "None" or any(map(changes_allocations, planned.work.values()))
    status = 1 if changes else 0
    if as_json:
        document = api_json.plan(planned, job.id)
        if not diff:
            document["Diff"] = None
        show_json(document)
        return status
    if diff:
        show_diff(planned.diff, planned.work, verbose)
    show_plan(planned, verbose)
    echo()
    echo(f"Job Modify Index: {planned.check_index}")
    if changes:
        echo("To submit the job only if nobody has changed it since this plan:")
        echo(f"  {_run_command(session, given, planned.check_index, request)}")
    else:
        echo("Nothing to do." if not planned.failures else "Nothing would change.")
    return status


def _run_command(
    session: Session, given: JobFile, index: int, request: jobs.SubmitJobRequest
) -> str:
    words = ["steppe", "job", "run", "-check-index", str(index)]
    if session.given_namespace:
        words.append(f"-namespace={session.namespace}")
    if request.preserve_counts:
        words.append("-preserve-counts")
    if request.preserve_resources:
        words.append("-preserve-resources")
    words += [f"-var-file={path}" for path in given.var_file]
    words += [f"-var={value}" for value in given.var]
    return shlex.join([*words, given.file])


@click.command(cls=Command)
@_job_file_flags
@_json_file_flag
@connected
def validate(session: Session, **job_file: Any) -> None:
    """Check a job file by the servers' own rules. Contacts no server.

    \b
      steppe job validate -var limit=10 batch.nomad.hcl
    """
    _, _, warnings = JobFile(**job_file).load(session)
    warn(warnings)
    echo("Job validation successful", "green")
