"""The blocking client: the asyncio client's methods, over a connection that blocks."""

import functools
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable, Sequence
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, overload

from steppe._async_client import Operations
from steppe._runs import AsyncRun, Run
from steppe_model.api.method import Duplex, Feed, Request, Response, Unary
from steppe_wire.blocking import BlockingRemote
from steppe_wire.settings import File, access_token, certificates, server_addresses
from steppe_wire.synchronous import BlockingApi, iterate_sync, run_sync

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _blocking(
    method: Callable[Concatenate[Operations, Arguments], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate["Client", Arguments], Result]:
    @functools.wraps(method)
    def call(client: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return run_sync(method(client._operations, *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[Operations, Arguments], AsyncGenerator[Result, None]],
) -> Callable[Concatenate["Client", Arguments], Generator[Result, None, None]]:
    @functools.wraps(method)
    def call(
        client: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Generator[Result, None, None]:
        return iterate_sync(method(client._operations, *args, **kwargs))

    return call


def _submitting(
    method: Callable[Concatenate[Operations, Arguments], Coroutine[Any, Any, AsyncRun]],
) -> Callable[Concatenate["Client", Arguments], Run]:
    @functools.wraps(method)
    def call(client: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Run:
        return Run(run_sync(method(client._operations, *args, **kwargs)))

    return call


class Client:
    """A connection to a cluster. It retries and fails over between servers.

    `addresses` are servers' rpc addresses, by default those in STEPPE_ADDR, or else
    127.0.0.1:4647. `namespace` defaults to STEPPE_NAMESPACE, or else "default". The others
    default to STEPPE_TOKEN, STEPPE_CACERT, STEPPE_CLIENT_CERT and STEPPE_CLIENT_KEY.
    """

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
        self._remote = BlockingRemote(
            server_addresses(addresses), tls=tls, token=access_token(token)
        )
        self._operations = Operations(BlockingApi(self._remote), namespace)

    def close(self) -> None:
        self._remote.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # These two are generic, which the wrappers below would hide from a type checker.

    def call(self, method: Unary[Request, Response], request: Request) -> Response:
        """Any operation of `steppe.rpc` that has one answer. The request names its namespace."""
        return run_sync(self._operations.call(method, request))

    @overload
    def stream(
        self, method: Feed[Request, Response], request: Request
    ) -> Generator[Response, None, None]: ...

    @overload
    def stream(
        self, method: Duplex[Request, Response], request: Iterable[Request]
    ) -> Generator[Response, None, None]: ...

    def stream(self, method: Any, request: Any) -> Generator[Any, None, None]:
        """Any streaming operation of `steppe.rpc`. It starts when the first answer is read.

        One that takes a stream is given an iterable of requests. A broken stream is not resumed.
        """
        return iterate_sync(self._operations.stream(method, request))

    validate = _blocking(Operations.validate)
    plan = _blocking(Operations.plan)
    explain = _blocking(Operations.explain)
    queue = _blocking(Operations.queue)
    run = _blocking(Operations.run)
    submit = _submitting(Operations.submit)
    wait = _blocking(Operations.wait)
    stop = _blocking(Operations.stop)
    scale = _blocking(Operations.scale)
    revert = _blocking(Operations.revert)
    dispatch = _blocking(Operations.dispatch)
    promote = _blocking(Operations.promote)
    get_job = _blocking(Operations.get_job)
    get_summary = _blocking(Operations.get_summary)
    get_allocation = _blocking(Operations.get_allocation)
    get_evaluation = _blocking(Operations.get_evaluation)
    get_deployment = _blocking(Operations.get_deployment)
    get_node = _blocking(Operations.get_node)
    list_jobs = _blocking(Operations.list_jobs)
    list_allocations = _blocking(Operations.list_allocations)
    list_evaluations = _blocking(Operations.list_evaluations)
    list_deployments = _blocking(Operations.list_deployments)
    list_nodes = _blocking(Operations.list_nodes)
    find_service = _blocking(Operations.find_service)
    find_variable = _blocking(Operations.find_variable)
    put_variable = _blocking(Operations.put_variable)
    delete_variable = _blocking(Operations.delete_variable)
    cluster_status = _blocking(Operations.cluster_status)
    history = _iterating(Operations.history)
    logs = _iterating(Operations.logs)
    events = _iterating(Operations.events)
