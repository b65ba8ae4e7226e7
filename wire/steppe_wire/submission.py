"""Turns a command into a batch job of its own, for `steppe submit` and the SDK."""

import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from steppe_model.api import jobs
from steppe_model.api.common import ALL_NAMESPACES, Written
from steppe_model.api.method import Api
from steppe_model.base import HOUR, SECOND, Duration, Record
from steppe_model.errors import InvalidError, UnavailableError, quoted
from steppe_model.spec.job import Dependency, Group, Job, ReschedulePolicy
from steppe_model.spec.task import DeviceRequest, Resources, RestartPolicy, Task
from steppe_model.validation.limits import MAX_COUNT, MAX_RESOURCE, MIN_FRACTION
from steppe_wire.results import upload

MAIN = "main"  # the name of the one group, and of its task
PROCESS_DRIVERS = ("exec", "raw_exec")  # in order of preference
MAX_RETRIES = 100
DEFAULT_RESOURCES = Resources()

_RETRY_INTERVAL = 10 * 365 * 24 * HOUR  # so that attempts never come back
_MAX_NAME = 100
_DISK_FULL = "disk is full"  # the scheduler's reason, for a node that does have the driver
_DOLLAR_META = "steppe_dollar"


class Submission(Record, frozen=True):
    """A command, and what it needs."""

    command: tuple[str, ...] = ()
    name: str = ""
    count: int = 1
    max_running: int = 0
    cpu: int = DEFAULT_RESOURCES.cpu
    memory_mb: int = DEFAULT_RESOURCES.memory_mb
    gpus: float = 0
    time_limit: Duration = 0
    image: str = ""
    env: dict[str, str] = {}
    outputs: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    retries: int = 0
    gang: bool = False


async def prepare(
    api: Api, namespace: str, submission: Submission, folder: Path | None
) -> jobs.SubmitJobRequest:
    """Chooses the driver and uploads the folder. Nothing runs until the request is sent."""
    driver = await choose_driver(api, namespace, submission)
    files: Path | Mapping[str, bytes] | None = folder
    if folder is None and submission.outputs:
        files = {}  # a container's own working directory is out of the node's sight
    digest = "" if files is None else await upload(api, namespace, files)
    return request_for(new_job_id(_name(submission)), namespace, submission, driver, digest)


async def send(api: Api, request: jobs.SubmitJobRequest) -> Written:
    try:
        return await api.call(jobs.REGISTER, request)
    except UnavailableError as error:
        assert request.job
        raise UnavailableError(
            f'{error}\nJob "{request.job.id}" may have been submitted.'
        ) from None


def new_job_id(name: str) -> str:
    return f"{name}-{os.urandom(6).hex()}"


def request_for(
    job_id: str, namespace: str, submission: Submission, driver: str, digest: str
) -> jobs.SubmitJobRequest:
    """However often it is sent, it makes one job, and it never replaces another."""
    job = _job(job_id, namespace, submission, driver, digest)
    return jobs.SubmitJobRequest(job, check_index=0, request_id=os.urandom(16).hex())


async def choose_driver(api: Api, namespace: str, submission: Submission) -> str:
    """Also checks the submission. It asks for plans, which need no right to read nodes."""
    _check(namespace, submission)
    probe = replace(submission, count=1, max_running=0, after=(), outputs=())
    reasons: dict[str, None] = {}
    for driver in ("docker",) if submission.image else PROCESS_DRIVERS:
        request = request_for(new_job_id(_name(submission)), namespace, probe, driver, "")
        try:
            failure = (await api.call(jobs.PLAN, request)).failures.get(MAIN)
        except InvalidError as error:
            if f'namespace "{namespace}" refuses' not in str(error):
                raise
            reasons[str(error).removeprefix(f'group "{MAIN}", task "{MAIN}": ')] = None
            continue
        if failure is None:
            return driver
        unsuited = failure.nodes_filtered - failure.constraint_filtered.get(_DISK_FULL, 0)
        if failure.nodes_evaluated > unsuited:
            return driver  # it only has to wait for room
        gpus = f" and {submission.gpus:g} GPU(s)" if submission.gpus else ""
        reasons[f'no ready node has a healthy driver "{driver}"{gpus}'] = None
    raise InvalidError(f"Nothing can run the command: {'; '.join(reasons)}.")


def _check(namespace: str, submission: Submission) -> None:
    if namespace == ALL_NAMESPACES:
        raise InvalidError('A command runs in one namespace, not in "*".')
    if not submission.command or not submission.command[0]:
        raise InvalidError("There is no command to run.")
    for what, value, least, most in (
        ("count", submission.count, 1, MAX_COUNT),
        ("cap on running allocations", submission.max_running, 0, MAX_COUNT),
        ("CPU", submission.cpu, 1, MAX_RESOURCE),
        ("memory", submission.memory_mb, 1, MAX_RESOURCE),
        ("number of GPUs", submission.gpus, 0, MAX_RESOURCE),
        ("number of retries", submission.retries, 0, MAX_RETRIES),
    ):
        if not least <= value <= most:
            raise InvalidError(f"The {what} must be from {least} to {most:,}, not {value:,}.")
    if submission.gpus % 1 and not MIN_FRACTION <= submission.gpus < 1:
        raise InvalidError(
            f"Ask for whole GPUs, or for {MIN_FRACTION} to 1 of one, not for {submission.gpus:g}."
        )
    if submission.gang and submission.max_running:
        raise InvalidError("A gang's members all run at once, so they cannot have a cap.")
    for word in (*submission.command, *submission.env, *submission.env.values()):
        if re.search("[\0\ud800-\udfff]", word):
            raise InvalidError(f"{quoted(word)} holds a NUL character, or is not valid UTF-8.")
    if f"NOMAD_META_{_DOLLAR_META}" in submission.env:
        raise InvalidError(f"The variable NOMAD_META_{_DOLLAR_META} is reserved.")


def _name(submission: Submission) -> str:
    program = PurePosixPath(submission.command[0]).name
    return submission.name or re.sub(r"[^\w.-]", "", program).lstrip("-.")[:_MAX_NAME] or "command"


def _job(job_id: str, namespace: str, submission: Submission, driver: str, digest: str) -> Job:
    reschedule = ReschedulePolicy(
        attempts=submission.retries,
        interval=_RETRY_INTERVAL,
        delay=SECOND,
        delay_function="constant",
        unlimited=False,
    )
    group = Group(
        name=MAIN,
        count=submission.count,
        max_running=submission.max_running,
        tasks=(_task(submission, driver, digest),),
        restart=RestartPolicy(attempts=0),
        reschedule=reschedule,
        max_run_duration=submission.time_limit,
        gang=submission.gang,
    )
    return Job(
        id=job_id,
        name=_name(submission),
        namespace=namespace,
        type="batch",
        groups=(group,),
        depends_on=tuple(Dependency(each) for each in dict.fromkeys(submission.after)),
    )


def _task(submission: Submission, driver: str, digest: str) -> Task:
    words = [_literal(word) for word in submission.command]
    env = {_literal(name): _literal(value) for name, value in submission.env.items()}
    is_escaped = words != list(submission.command) or env != submission.env
    image = {"image": submission.image} if submission.image else {}
    gpus = (_gpu_request(submission.gpus),) if submission.gpus else ()
    if submission.image and submission.gang:
        image["network_mode"] = "host"  # members open ports of their own choice to each other
    return Task(
        name=MAIN,
        driver=driver,
        config={**image, "command": words[0], "args": words[1:]},
        env=env,
        meta={_DOLLAR_META: "$"} if is_escaped else {},
        resources=Resources(cpu=submission.cpu, memory_mb=submission.memory_mb, devices=gpus),
        outputs=submission.outputs,
        upload=digest,
    )


def _gpu_request(gpus: float) -> DeviceRequest:
    return DeviceRequest("gpu", fraction=gpus) if gpus < 1 else DeviceRequest("gpu", int(gpus))


def _literal(text: str) -> str:
    """A node has no escape for `${`. It expands only once, so the `$` can come from a variable."""
    return text.replace("${", f"${{NOMAD_META_{_DOLLAR_META}}}{{")
