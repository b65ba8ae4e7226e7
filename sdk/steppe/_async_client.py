"""Every method of the SDK, written once. The blocking client drives these same methods."""

import os
import warnings
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Iterable,
    Mapping,
    Sequence,
)
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self, overload

import msgspec

from steppe._checks import checked, checked_request, strays_into_default
from steppe._events import event_batches
from steppe._history import ended_allocations
from steppe._runs import AsyncRun
from steppe_model.api import (
    allocations,
    cluster,
    deployments,
    evaluations,
    events,
    explanations,
    jobs,
    nodes,
    services,
    variables,
)
from steppe_model.api.common import GetRequest, ListRequest, Page, Written
from steppe_model.api.events import EventBatch
from steppe_model.api.history import EndedAllocation, HistoryRequest
from steppe_model.api.method import Api, Duplex, Feed, Request, Response, Unary
from steppe_model.api.queue import QueuePage, QueueRequest
from steppe_model.base import JobKey
from steppe_model.errors import InvalidError, UnavailableError
from steppe_model.node_protocol.calls import ReadLogs
from steppe_model.spec.job import Job, JobSummary, StoredJob
from steppe_model.state.allocation import Allocation
from steppe_model.state.cluster import Variable
from steppe_model.state.deployment import Deployment
from steppe_model.state.evaluation import Evaluation
from steppe_model.state.node import Node
from steppe_wire.logs import log_chunks
from steppe_wire.pages import await_whole
from steppe_wire.queue import read_queue
from steppe_wire.remote import Remote
from steppe_wire.settings import File, access_token, certificates, namespace_name, server_addresses
from steppe_wire.submission import DEFAULT_RESOURCES, Submission, prepare, send
from steppe_wire.variables import write_variable
from steppe_wire.waiting import has_ended_before, wait_for_job


class Operations:
    """Jobs, services and variables are named within `namespace`; a Job names its own."""

    def __init__(self, api: Api, namespace: str | None) -> None:
        self._api = api
        self._namespace = namespace_name(namespace)
        # By job: the revision that `run` wrote, until `wait` has seen how it ended.
        self._awaited: dict[JobKey, int] = {}

    async def validate(self, job: Job) -> jobs.ValidatedJob:
        """The job with its defaults filled in. Raises InvalidError with every mistake."""
        return await self._api.call(jobs.VALIDATE, self._submission(job))

    async def plan(
        self, job: Job, *, preserve_counts: bool = False, preserve_resources: bool = False
    ) -> jobs.JobPlan:
        """What `run` would do now. Changes nothing."""
        request = self._submission(
            job, preserve_counts=preserve_counts, preserve_resources=preserve_resources
        )
        return await self._api.call(jobs.PLAN, request)

    async def explain(self, job_id: str, *, node_id: str = "") -> explanations.Explanation:
        """Why the job's groups wait and what would place them; with a node, how each scores it."""
        request = explanations.ExplainRequest(job_id, self._namespace, node_id)
        return await self._api.call(explanations.EXPLAIN, request)

    async def queue(self, *, job_id: str = "", limit: int = 0) -> QueuePage:
        """The batch jobs that wait, in order: the first `limit`, or all. Also the fair shares."""
        return await read_queue(self._api, QueueRequest(self._namespace, job_id), limit)

    async def run(
        self,
        job: Job,
        *,
        check_index: int | None = None,
        preserve_counts: bool = False,
        preserve_resources: bool = False,
    ) -> Written:
        """Create or update a job. With a plan's `check_index`, only if it is unchanged since.

        A batch job that is unchanged and has ended does not run again, which gives a warning.
        """
        request = self._submission(
            job,
            check_index=check_index,
            preserve_counts=preserve_counts,
            preserve_resources=preserve_resources,
        )
        written = await self._api.call(jobs.REGISTER, request)
        self._awaited[job.key] = written.job_revision
        if await has_ended_before(self._api, job, written):
            message = (
                f'Job "{job.id}" is unchanged and has already ended, so nothing will run. '
                "To run it again, change it, or stop it first."
            )
            warnings.warn(message, stacklevel=2)
            return msgspec.structs.replace(written, warnings=(*written.warnings, message))
        return written

    async def submit(
        self,
        command: Sequence[str],
        *,
        name: str = "",
        count: int = 1,
        max_running: int = 0,
        cpu: int = DEFAULT_RESOURCES.cpu,
        memory_mb: int = DEFAULT_RESOURCES.memory_mb,
        gpus: float = 0,
        time_limit: timedelta | int = 0,
        image: str = "",
        env: Mapping[str, str] | None = None,
        upload: str | os.PathLike[str] | None = None,
        outputs: str | Sequence[str] = (),
        after: str | Sequence[str] = (),
        retries: int = 0,
        gang: bool = False,
    ) -> AsyncRun:
        """Start a command as a new batch job, as `steppe submit -detach` does."""
        if isinstance(command, str):
            raise InvalidError('A command is a list of words, such as ["sh", "-c", "echo hello"].')
        given = Submission(
            command=tuple(command),
            name=name,
            count=count,
            max_running=max_running,
            cpu=cpu,
            memory_mb=memory_mb,
            gpus=gpus,
            time_limit=time_limit,  # type: ignore[arg-type]  # `checked` converts it
            image=image,
            env=dict(env or {}),
            outputs=_names(outputs),
            after=_names(after),
            retries=retries,
            gang=gang,
        )
        submission = checked(given, Submission, "submission")
        folder = None if upload is None else Path(upload)
        request = await prepare(self._api, self._namespace, submission, folder)
        return AsyncRun(self._api, self._namespace, (await send(self._api, request)).job_id)

    async def wait(
        self, job_id: str, *, timeout: float | timedelta | None = None
    ) -> list[Allocation]:
        """Wait until a batch job has ended, or any other has rolled out and runs in full.

        Returns its current allocations. Raises JobFailedError if the job or its deployment
        fails or is stopped, and TimeoutError after `timeout` seconds.
        """
        if isinstance(timeout, timedelta):
            timeout = timeout.total_seconds()
        key = self._namespace, job_id
        revision = self._awaited.pop(key, 0)
        try:
            return await wait_for_job(self._api, key, revision, timeout)
        except (TimeoutError, UnavailableError):
            self._awaited.setdefault(key, revision)
            raise

    async def stop(self, job_id: str, *, purge: bool = False) -> Written:
        """Stop a job's allocations. With `purge`, forget the job too."""
        request = jobs.StopJobRequest(id=job_id, namespace=self._namespace, purge=purge)
        return await self._api.call(jobs.STOP, request)

    async def scale(self, job_id: str, group: str, count: int) -> Written:
        """Change one group's count."""
        request = jobs.ScaleJobRequest(
            id=job_id, namespace=self._namespace, group=group, count=count
        )
        return await self._api.call(jobs.SCALE, request)

    async def revert(self, job_id: str, version: int) -> Written:
        """Submit an earlier version again."""
        request = jobs.RevertJobRequest(id=job_id, namespace=self._namespace, version=version)
        return await self._api.call(jobs.REVERT, request)

    async def dispatch(
        self,
        job_id: str,
        *,
        meta: Mapping[str, str] | None = None,
        payload: bytes = b"",
        idempotency_token: str = "",
    ) -> Written:
        """Launch a parameterized job. The result's `job_id` names the launch."""
        request = jobs.DispatchJobRequest(
            id=job_id,
            namespace=self._namespace,
            meta=dict(meta or {}),
            payload=payload,
            idempotency_token=idempotency_token,
        )
        return await self._api.call(jobs.DISPATCH, request)

    async def promote(self, deployment_id: str, *, groups: str | Sequence[str] = ()) -> Written:
        """Let a deployment go past its healthy canaries, in the given groups or in all."""
        request = deployments.SteerDeploymentRequest(
            id=deployment_id, action="promote", groups=_names(groups)
        )
        return await self._api.call(deployments.STEER, request)

    async def get_job(self, job_id: str) -> StoredJob:
        """A job's current version. As the other `get_` methods, raises NotFoundError."""
        return (await self._api.call(jobs.GET, self._get_request(job_id))).job

    async def get_summary(self, job_id: str) -> JobSummary:
        """A job's allocations, counted by group and status."""
        return (await self._api.call(jobs.SUMMARY, self._get_request(job_id))).summary

    async def get_allocation(self, alloc_id: str) -> Allocation:
        return (await self._api.call(allocations.GET, self._get_request(alloc_id))).allocation

    async def get_evaluation(self, eval_id: str) -> Evaluation:
        return (await self._api.call(evaluations.GET, self._get_request(eval_id))).evaluation

    async def get_deployment(self, deployment_id: str) -> Deployment:
        return (await self._api.call(deployments.GET, self._get_request(deployment_id))).deployment

    async def get_node(self, node_id: str) -> Node:
        return (await self._api.call(nodes.GET, self._get_request(node_id))).node

    async def list_jobs(self, *, prefix: str = "") -> list[StoredJob]:
        """As the other `list_` methods: in order of id, and everywhere with namespace "*"."""
        return await self._list_all(
            jobs.LIST, ListRequest(namespace=self._namespace, page=Page(prefix)), "jobs"
        )

    async def list_allocations(self, *, job_id: str = "", node_id: str = "") -> list[Allocation]:
        request = allocations.ListAllocationsRequest(
            namespace=self._namespace, job_id=job_id, node_id=node_id
        )
        return await self._list_all(allocations.LIST, request, "allocations")

    async def list_evaluations(self, *, job_id: str = "") -> list[Evaluation]:
        request = evaluations.ListEvaluationsRequest(namespace=self._namespace, job_id=job_id)
        return await self._list_all(evaluations.LIST, request, "evaluations")

    async def list_deployments(self, *, job_id: str = "") -> list[Deployment]:
        request = deployments.ListDeploymentsRequest(namespace=self._namespace, job_id=job_id)
        return await self._list_all(deployments.LIST, request, "deployments")

    async def list_nodes(self) -> list[Node]:
        return await self._list_all(nodes.LIST, ListRequest(), "nodes")

    async def find_service(self, name: str, *, all: bool = False) -> list[services.ServiceInstance]:
        """The instances that pass their checks, or all of them; none for an unknown name."""
        request = GetRequest(id=name, namespace=self._namespace, all=all)
        return list((await self._api.call(services.GET, request)).instances)

    async def find_variable(self, path: str) -> Variable | None:
        """The variable at a path, if there is one."""
        return (await self._api.call(variables.GET, self._get_request(path))).variable

    async def put_variable(
        self, path: str, items: Mapping[str, str], *, check_index: int | None = None
    ) -> Variable:
        """Write a variable. ConflictError unless its `modify_index` is `check_index` (0: new)."""
        variable = Variable(namespace=self._namespace, path=path, items=dict(items))
        return await write_variable(self._api, variable, "put", check_index) or variable

    async def delete_variable(self, path: str, *, check_index: int | None = None) -> None:
        variable = Variable(namespace=self._namespace, path=path)
        await write_variable(self._api, variable, "delete", check_index)

    async def cluster_status(self) -> cluster.ClusterStatus:
        """The leader and the servers, as the server that answers knows them."""
        return await self._api.call(cluster.STATUS, cluster.StatusRequest(probe=True))

    def history(
        self,
        *,
        job_id: str = "",
        since: datetime | timedelta | None = None,
        until: datetime | timedelta | None = None,
        failed: bool = False,
    ) -> AsyncGenerator[EndedAllocation, None]:
        """The allocations that have ended, the latest first. A timedelta means that long ago.

        Gives a warning if the server says that some may be missing.
        """
        request = HistoryRequest(self._namespace, job_id, failed=failed)
        return ended_allocations(self._api, request, since, until)

    def logs(
        self, alloc_id: str, *, task: str = "", stderr: bool = False, follow: bool = False
    ) -> AsyncGenerator[bytes, None]:
        """A task's output in chunks. `task` may be left out if the group has only one.

        If some output is gone, the rest is given, and then NotFoundError is raised.
        """
        return log_chunks(self._api, alloc_id, ReadLogs(task=task, stderr=stderr, follow=follow))

    def events(
        self, *, topics: str | Sequence[str] = (), index: int = 0
    ) -> AsyncGenerator[EventBatch, None]:
        """Changes from `index` on, or from now. A topic is "Job" or "Job:web".

        An empty batch comes first, and again whenever 10 seconds pass quietly.
        """
        request = events.EventsRequest(_names(topics), self._namespace, index)
        return event_batches(self._api, request)

    async def call(self, method: Unary[Request, Response], request: Request) -> Response:
        """Any operation of `steppe.rpc` that has one answer. The request names its namespace."""
        if not isinstance(method, Unary):
            raise InvalidError("`call` is for operations that have one answer; use `stream`.")
        return await self._api.call(method, checked_request(method, request, self._namespace))

    @overload
    def stream(
        self, method: Feed[Request, Response], request: Request
    ) -> AsyncGenerator[Response, None]: ...

    @overload
    def stream(
        self, method: Duplex[Request, Response], request: Iterable[Request] | AsyncIterable[Request]
    ) -> AsyncGenerator[Response, None]: ...

    def stream(self, method: Any, request: Any) -> AsyncGenerator[Any, None]:
        """Any streaming operation of `steppe.rpc`. It starts when the first answer is read.

        One that takes a stream is given an iterable of requests. A broken stream is not resumed.
        """
        if isinstance(method, Feed):
            return self._api.feed(method, checked_request(method, request, self._namespace))
        if not isinstance(method, Duplex):
            raise InvalidError("`stream` is for streaming operations; use `call`.")
        if not isinstance(request, Iterable | AsyncIterable):
            raise InvalidError(f"{method.service}.{method.name} takes an iterable of requests.")
        return self._api.duplex(method, self._checked_each(method, request))

    async def _checked_each(
        self, method: Duplex[Request, Any], requests: Iterable[object] | AsyncIterable[object]
    ) -> AsyncIterator[Request]:
        if isinstance(requests, AsyncIterable):
            async for request in requests:
                yield checked_request(method, request, self._namespace)
        else:
            for request in requests:
                yield checked_request(method, request, self._namespace)

    def _submission(self, job: Job, **settings: Any) -> jobs.SubmitJobRequest:
        job = checked(job, Job, "job")
        if strays_into_default(job.namespace, self._namespace):
            raise InvalidError(
                f'Job "{job.id}" is in the default namespace, but this client is in '
                f'"{self._namespace}"; give namespace= to Job or load_job.'
            )
        return jobs.SubmitJobRequest(job=job, **settings)

    def _get_request(self, name: str) -> GetRequest:
        return GetRequest(id=name, namespace=self._namespace)

    async def _list_all(self, method: Unary[Any, Any], request: Any, field: str) -> list[Any]:
        return list(getattr(await await_whole(self._api, method, request), field))


def _names(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


class AsyncClient(Operations):
    """A connection to a cluster, for asyncio. Its arguments and methods are `Client`'s."""

    def __init__(
        self,
        addresses: str | Sequence[str] | None = None,
        *,
        namespace: str | None = None,
        token: str | None = None,
        ca_cert: File = None,
        client_cert: File = None,
        client_key: File = None,
    ) -> None:
        tls = certificates(ca_cert, client_cert, client_key)
        self._remote = Remote(server_addresses(addresses), tls=tls, token=access_token(token))
        super().__init__(self._remote, namespace)

    async def close(self) -> None:
        await self._remote.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
