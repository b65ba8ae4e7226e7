"""The one way in to the operations: the request limiter, the authorizer, then the audit line."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import msgspec

from steppe_model.api import acl, cluster, nodes
from steppe_model.api.common import Read
from steppe_model.api.method import Duplex, Feed, Method, Request, Response, Unary
from steppe_model.errors import InvalidError, OverloadedError
from steppe_model.state.certificates import Origin
from steppe_server import operations
from steppe_server.access import authorizers
from steppe_server.access.audit import AuditRecord, audited
from steppe_server.access.certificates import caller_at, check_may_bootstrap
from steppe_server.access.identity import Caller, Identity, digest_of, identify
from steppe_server.access.rights import Rights
from steppe_server.operations.registry import OPERATIONS, Context, first_of
from steppe_server.pacing import BatchLimiter
from steppe_server.state.store import MAX_REQUEST_ID

MAX_WAITING = 4096
STARTED_AT_ONCE = 32

_ANYONE = Rights("anyone", is_management=True)
_NODE_AGENT = Rights("this caller")

for _module in iter_modules(operations.__path__):  # each adds its operations to the table
    import_module(f"{operations.__name__}.{_module.name}")


class RequestLimiter:
    """Starts requests a few at a time, so that a flood of them cannot starve Raft or heartbeats."""

    def __init__(self) -> None:
        self._starts = BatchLimiter(STARTED_AT_ONCE)
        self.waiting = 0

    async def enter(self) -> None:
        if self.waiting >= MAX_WAITING:
            raise OverloadedError(f"{MAX_WAITING} requests already wait on this server; try again")
        self.waiting += 1
        try:
            await self._starts.enter()
        finally:
            self.waiting -= 1


class Gateway:
    """The Api as one caller sees it."""

    def __init__(self, context: Context, limiter: RequestLimiter, caller: Caller) -> None:
        self._context = context
        self._limiter = limiter
        self.caller = caller

    def acting_as(
        self, token: str, origin: Origin | None = None, claimed: Origin | None = None
    ) -> "Gateway":
        has_tls = self._context.config.tls is not None
        caller = caller_at(token, origin, claimed, has_tls) if origin else Caller(token)
        return Gateway(self._context, self._limiter, caller)

    async def call(self, method: Unary[Request, Response], request: Request) -> Response:
        with audited(method, request, self.caller) as audit:
            context = await self._admit(method, request, audit)
            response: Response = await OPERATIONS[method](context, _with_own_id(context, request))
            if audit is None:
                self._check(method, request)  # a read may have blocked for minutes
            else:
                audit.note(response)
            return response

    async def feed(
        self, method: Feed[Request, Response], request: Request
    ) -> AsyncGenerator[Response, None]:
        async with aclosing(self._stream(method, request, request)) as responses:
            async for response in responses:
                yield response

    async def duplex(
        self, method: Duplex[Request, Response], requests: AsyncIterator[Request]
    ) -> AsyncGenerator[Response, None]:
        first = await first_of(requests)

        async def all_requests() -> AsyncIterator[Request]:
            yield first
            async for request in requests:
                if method is nodes.CALL:
                    self._check(method, first)
                yield request

        async with aclosing(self._stream(method, first, all_requests())) as responses:
            async for response in responses:
                yield response

    async def _stream(
        self, method: Method[Any, Response], first: object, argument: object
    ) -> AsyncGenerator[Response, None]:
        with audited(method, first, self.caller) as audit:
            context = await self._admit(method, first, audit)
            if audit and method is nodes.CALL:
                audit.write("started")  # a shell may stay open for hours
            responses = OPERATIONS[method](context, argument)
            if method is nodes.CALL:
                responses = self._while_allowed(responses, first)
            async with aclosing(responses):
                async for response in responses:
                    if method is not cluster.RESTORE:  # which has replaced the tokens by now
                        self._check(method, first)
                    if audit:
                        audit.note(response)
                    yield response

    async def _while_allowed(
        self, replies: AsyncGenerator[Response, None], call: object
    ) -> AsyncGenerator[Response, None]:
        """A command that prints nothing must end too when its token is deleted."""
        async with aclosing(replies):
            while True:
                async with self._context.node_calls.guard(partial(self._check, nodes.CALL, call)):
                    reply = await anext(replies, None)
                if reply is None:
                    return
                yield reply

    async def _admit(
        self, method: Method[Any, Any], request: object, audit: AuditRecord | None
    ) -> Context:
        context, authorize = self._context, authorizers.AUTHORIZERS[method]
        context.keys.admit(method, request)
        if authorize not in authorizers.BETWEEN_AGENTS:
            await self._limiter.enter()
        if method.service == acl.SERVICE and not context.config.acl_enabled:
            raise InvalidError("ACL support disabled")
        read = request if isinstance(request, Read) else getattr(request, "read", None)
        is_local = (read and read.stale) or method in (cluster.METRICS, cluster.MONITOR)
        if self._needs_token(authorize) and not is_local:
            await context.store.consensus.read_barrier()  # so that a revocation holds at once
        context.revocations.check(self.caller.serials)
        if method is acl.BOOTSTRAP:
            check_may_bootstrap(self.caller)
        current_identity = self._current_identity_of(authorize)
        identity = current_identity()
        if audit:
            audit.name(identity)
        authorize(identity, context.store.state, request)
        return replace(context, caller=self.caller, identify=current_identity)

    def _needs_token(self, authorize: authorizers.Authorizer) -> bool:
        return self._context.config.acl_enabled and authorize not in (
            authorizers.public,
            *authorizers.BETWEEN_AGENTS,
        )

    def _identify(self, authorize: authorizers.Authorizer) -> Identity:
        store = self._context.store
        if self._needs_token(authorize):
            return identify(store.state, self.caller, store.now())
        return Identity(
            _NODE_AGENT if authorize in authorizers.BETWEEN_AGENTS else _ANYONE, self.caller.role
        )

    def _current_identity_of(self, authorize: authorizers.Authorizer) -> Callable[[], Identity]:
        """The caller's identity, worked out again whenever a token, policy or role has changed."""
        known: dict[tuple[int, ...], Identity] = {}

        def current() -> Identity:
            state = self._context.store.state
            indexes = state.tokens.index, state.policies.index, state.roles.index
            if indexes not in known:
                known.clear()
                known[indexes] = self._identify(authorize)
            return known[indexes]

        return current

    def _check(self, method: Method[Any, Any], request: object) -> None:
        authorize = authorizers.AUTHORIZERS[method]
        identity = self._identify(authorize)
        if not identity.rights.is_management:
            authorize(identity, self._context.store.state, request)


def _with_own_id(context: Context, request: Request) -> Request:
    """Callers choose their request ids, and one must never get the result of another's write."""
    record: Any = request
    token = context.identity.token
    if token and 0 < len(getattr(record, "request_id", "")) <= MAX_REQUEST_ID:
        own_id = digest_of(f"{token.id}/{record.request_id}")[:16].hex()
        request = msgspec.structs.replace(record, request_id=own_id)
    return request
