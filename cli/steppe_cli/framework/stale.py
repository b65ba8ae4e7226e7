"""The connection of a command that was given -stale."""

from collections.abc import Generator, Iterable
from typing import Any, cast

from msgspec.structs import replace

from steppe_cli.output.terminal import warn
from steppe_model.api import cluster, nodes
from steppe_model.api.common import Read
from steppe_model.api.method import Duplex, Feed, Method, Request, Response, Unary
from steppe_model.errors import InvalidError
from steppe_wire.blocking import BlockingRemote

# They ask one server or one node about itself, and so have no stale form.
_LOCAL = (cluster.STATUS, cluster.MONITOR, nodes.CALL)


class StaleRemote(BlockingRemote):
    """Reads from the answering server's own copy of the state, and refuses to write."""

    _has_asked_for_leader = False

    def call(self, method: Unary[Request, Response], request: Request) -> Response:
        return super().call(method, self._stale(method, request))

    def feed(
        self, method: Feed[Request, Response], request: Request
    ) -> Generator[Response, None, None]:
        return super().feed(method, self._stale(method, request))

    def duplex(
        self, method: Duplex[Request, Response], requests: Iterable[Request]
    ) -> Generator[Response, None, None]:
        if method not in _LOCAL:
            raise _refusal(method)
        return super().duplex(method, requests)

    def _stale(self, method: Method[Request, Response], request: Request) -> Request:
        record: Any = request
        if method in _LOCAL:
            return request
        if isinstance(record, Read):
            record = replace(record, stale=True)
        elif hasattr(record, "read"):
            record = replace(record, read=replace(record.read, stale=True))
        else:
            raise _refusal(method)
        self._warn_if_leaderless()
        return cast(Request, record)

    def _warn_if_leaderless(self) -> None:
        if not self._has_asked_for_leader:
            self._has_asked_for_leader = True
            if not self.call(cluster.STATUS, cluster.StatusRequest()).leader:
                warn(["this server knows no leader, so its answer may be out of date"])


def _refusal(method: Method[Any, Any]) -> InvalidError:
    return InvalidError(f"-stale does not apply: {method.service}.{method.name} needs the leader.")
