"""`steppe submit`."""

from contextlib import suppress
from pathlib import Path

import click

from steppe_cli.follow.batch_result import follow_or_wait
from steppe_cli.framework import find
from steppe_cli.framework.common_flags import connected
from steppe_cli.framework.flags import DURATION, Command, argument, key_values, option, switch
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import echo, echo_stderr, print_error, warn
from steppe_cli.views.placement import job_command
from steppe_model.api import jobs
from steppe_model.api.common import Written
from steppe_model.base import Duration
from steppe_model.errors import NotFoundError, SteppeError, UnavailableError
from steppe_model.state.outcome import FAILURES
from steppe_wire.allocation_results import failures_among, last_attempts
from steppe_wire.submission import DEFAULT_RESOURCES, Submission, prepare, send
from steppe_wire.synchronous import run_sync

_INTERRUPTED = 130
_MAX_NAMED = 10  # failures
_CPU, _MEMORY = DEFAULT_RESOURCES.cpu, DEFAULT_RESOURCES.memory_mb
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command("submit", cls=Command, flags_first=True)
@argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
@option("name", "NAME", "The start of the job's id (default: the program's name).", default="")
@option("count", "N", "Run it N times; each has its NOMAD_ALLOC_INDEX.", type=int, default=1)
@switch("gang", "Start the N together, as the ranks of one distributed program.")
@option("max-running", "N", "At most this many at a time.", type=int, default=0)
@option("cpu", "MHZ", f"The CPU that each reserves (default: {_CPU}).", type=int, default=_CPU)
@option("memory", "MB", f"The memory of each (default: {_MEMORY}).", type=int, default=_MEMORY)
@option("gpus", "N", "The GPUs of each, or a share of one such as 0.25.", type=float, default=0)
@option("time", "DURATION", "Stop each after so long, as in 2h.", type=DURATION, default=0)
@option("image", "IMAGE", "Run it in a container of this image.", default="")
@option("env", "NAME=VALUE", "A variable for the command.", multiple=True)
@option("upload", "DIR", "Send this folder, and run the command in it.", type=_FOLDER)
@option("output", "GLOB", "Keep these files, for `job outputs`.", multiple=True)
@option("after", "JOB", "Start once that job has succeeded.", multiple=True)
@option("retries", "N", "Run a failure again up to N times (default: 0).", type=int, default=0)
@switch("detach", "Print the job's id and return at once.")
@connected
def command(
    session: Session,
    words: tuple[str, ...],
    name: str,
    count: int,
    gang: bool,
    max_running: int,
    cpu: int,
    memory: int,
    gpus: float,
    time: Duration,
    image: str,
    env: tuple[str, ...],
    upload: Path | None,
    output: tuple[str, ...],
    after: tuple[str, ...],
    retries: int,
    detach: bool,
) -> int:
    """Run a command on the cluster, with no job file.

    It prints the command's output and exits with its code. Ctrl-C stops the job.

    \b
      steppe submit -- uname -a
      steppe submit -upload . -output model.pt -memory 4096 -time 2h -- python3 train.py
      steppe submit -count 100 -max-running 8 -detach -- ./shard.sh
      steppe submit -gang -count 4 -gpus 8 -upload . -- torchrun train.py
    """
    submission = Submission(
        command=words,
        name=name,
        count=count,
        max_running=max_running,
        cpu=cpu,
        memory_mb=memory,
        gpus=gpus,
        time_limit=time,
        image=image,
        env=key_values(env, "-env"),
        outputs=output,
        after=tuple(_whole_id(session, each) for each in after),
        retries=retries,
        gang=gang,
    )
    request = run_sync(prepare(session.api, session.namespace, submission, upload))
    assert request.job
    job_id, written = request.job.id, None
    try:
        written = run_sync(send(session.api, request))
        if detach:
            warn(written.warnings)
            echo(job_id)
            return 0
        status = _follow(session, written)
    except KeyboardInterrupt:
        if written is None:  # it may be on its way, and must not arrive after the stop
            run_sync(send(session.api, request))
        _stop(session, job_id)
        return _INTERRUPTED
    if output:
        fetch = job_command("outputs", session.namespace, job_id)
        echo_stderr(f"==> For its outputs: {fetch} DIR")
    return status


def _whole_id(session: Session, name: str) -> str:
    with suppress(NotFoundError):  # the servers may still know how it ended
        return find.job_or_results(session, name)[1]
    return name


def _follow(session: Session, written: Written) -> int:
    job_id, namespace = written.job_id, session.namespace
    echo_stderr(f'==> Submitted job "{job_id}"')
    try:
        status = follow_or_wait(session, namespace, written, wait=True, detach=False, verbose=False)
    except (UnavailableError, NotFoundError) as error:
        raise SteppeError(f'{error}\nJob "{job_id}" is no longer followed.') from None
    return _report_failures(session, job_id) if status else 0


def _report_failures(session: Session, job_id: str) -> int:
    """Returns the exit status, which is never 0."""
    stored = session.get_job(session.namespace, job_id)
    attempts = last_attempts(stored, find.allocations_of(session, stored))
    failures = failures_among(attempts, stored.job)
    for each in failures[:_MAX_NAMED]:
        echo_stderr(f"==> {each}")
    if len(failures) > _MAX_NAMED:
        rest = job_command("allocs", session.namespace, job_id)
        echo_stderr(f"==> And {len(failures) - _MAX_NAMED:,} more: {rest}")
    codes = (each.exit_code or 0 for each in failures if each.reason in FAILURES)
    return next(codes, 0) % 256 or 1


def _stop(session: Session, job_id: str) -> None:
    try:
        session.call(jobs.STOP, jobs.StopJobRequest(job_id, session.namespace))
    except SteppeError as error:
        by_hand = job_command("stop", session.namespace, job_id)
        print_error(f'Job "{job_id}" may still run: {error}\nTo stop it: {by_hand}')
    else:
        echo_stderr(f'==> Interrupted, so job "{job_id}" was stopped')
