"""A `concurrent.futures.Executor` whose calls run on the cluster."""

import atexit
import concurrent.futures
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import islice
from types import TracebackType
from typing import Any, ParamSpec, TypeVar

from steppe._call_jobs import CallJobs, pickled_call
from steppe._checks import checked
from steppe._dispatcher import Dispatcher
from steppe_model.errors import InvalidError
from steppe_wire.blocking import BlockingRemote
from steppe_wire.settings import File, access_token, certificates, namespace_name, server_addresses
from steppe_wire.submission import DEFAULT_RESOURCES, Submission
from steppe_wire.synchronous import BlockingApi, run_sync

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

MAX_WORKERS = 10_000


class Executor(concurrent.futures.Executor):
    """Runs each call at most once, as a job of its own, and `max_workers` at a time.

    The nodes need this minor version of Python, under the name `python` (by default such as
    "python3.11"), and the packages that the functions use. The connection's arguments are
    `Client`'s, and the others are those of its `submit`.
    """

    def __init__(
        self,
        addresses: str | Sequence[str] | None = None,
        *,
        max_workers: int = 64,
        python: str = "",
        name: str = "executor",
        cpu: int = DEFAULT_RESOURCES.cpu,
        memory_mb: int = DEFAULT_RESOURCES.memory_mb,
        gpus: float = 0,
        time_limit: timedelta | int = 0,
        image: str = "",
        env: Mapping[str, str] | None = None,
        namespace: str | None = None,
        token: str | None = None,
        ca_cert: File = None,
        client_cert: File = None,
        client_key: File = None,
    ) -> None:
        if not 1 <= max_workers <= MAX_WORKERS:
            raise InvalidError(f"max_workers must be from 1 to {MAX_WORKERS:,}.")
        given = Submission(
            name=name or "executor",
            cpu=cpu,
            memory_mb=memory_mb,
            gpus=gpus,
            time_limit=time_limit,  # type: ignore[arg-type]  # `checked` converts it
            image=image,
            env=dict(env or {}),
        )
        needs = checked(given, Submission, "executor")
        tls = certificates(ca_cert, client_cert, client_key)
        self._remote = BlockingRemote(
            server_addresses(addresses), tls=tls, token=access_token(token)
        )
        api = BlockingApi(self._remote)
        try:
            call_jobs = run_sync(CallJobs.open(api, namespace_name(namespace), python, needs))
        except BaseException:
            self._remote.close()
            raise
        self._max_workers = max_workers  # Dask reads this name
        self._dispatcher = Dispatcher(call_jobs, max_workers, self._close)
        self._pid = os.getpid()
        atexit.register(self._at_exit)

    def submit(
        self,
        fn: Callable[Arguments, Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> concurrent.futures.Future[Result]:
        """The call is pickled now. If that fails, the future has the error."""
        self._dispatcher.check_open()
        try:
            data = pickled_call(fn, args, kwargs)
        except Exception as error:
            failed: concurrent.futures.Future[Result] = concurrent.futures.Future()
            failed.set_exception(error)
            return failed
        return self._dispatcher.add(data)

    def map(
        self,
        fn: Callable[..., Result],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
    ) -> Iterator[Result]:
        """Each job takes `chunksize` of the calls, one after another."""
        if chunksize < 1:
            raise ValueError("chunksize must be at least 1")
        calls = zip(*iterables, strict=False)
        chunks = iter(lambda: list(islice(calls, chunksize)), [])
        # A lambda is pickled whole. A function of this module would need Steppe on the node.
        results = super().map(lambda chunk: [fn(*args) for args in chunk], chunks, timeout=timeout)
        return (each for chunk in results for each in chunk)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Ctrl-C during the wait also stops the calls that are running."""
        self._dispatcher.close(cancel_futures)
        if wait:
            try:
                self._dispatcher.join()
            except KeyboardInterrupt:
                self._dispatcher.abort()
                self._dispatcher.join()
                raise

    def __exit__(
        self,
        exc_type: type[BaseException] | None,
        exc_val: BaseException | None,
        exc_tb: TracebackType | None,
    ) -> None:
        if isinstance(exc_val, KeyboardInterrupt):
            self._dispatcher.abort()
        self.shutdown()

    def _at_exit(self) -> None:
        if os.getpid() == self._pid:  # a fork has none of the threads, and would wait for ever
            self.shutdown()

    def _close(self) -> None:
        atexit.unregister(self._at_exit)
        self._remote.close()
