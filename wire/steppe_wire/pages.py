"""A whole list, read from its page token on, in pages that each fit in a message."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict, replace

from steppe_model.api.common import Read
from steppe_model.api.method import Api, Request, Response, Unary

PAGE_ROWS = 5000


def whole(
    call: Callable[[Unary[Request, Response], Request], Response],
    method: Unary[Request, Response],
    request: Request,
) -> Response:
    pages: list[Response] = []
    while following := _following(request, pages):
        pages.append(call(method, following))
    return _joined(pages)


async def await_whole(api: Api, method: Unary[Request, Response], request: Request) -> Response:
    pages: list[Response] = []
    while following := _following(request, pages):
        pages.append(await api.call(method, following))
    return _joined(pages)


def _following(request: Any, pages: list[Any]) -> Any:
    if not pages:
        return replace(request, page=replace(request.page, limit=PAGE_ROWS))
    if not pages[-1].next_token:
        return None
    page = replace(request.page, limit=PAGE_ROWS, token=pages[-1].next_token)
    return replace(request, page=page, read=Read(stale=request.read.stale))


def _joined(pages: list[Response]) -> Response:
    """It has the first page's index, so that waiting on it misses no change made meanwhile."""
    parts: list[Any] = pages
    fields: dict[str, object] = {"next_token": ""}
    for name, value in asdict(parts[0]).items():
        if isinstance(value, tuple):
            fields[name] = tuple(row for each in parts for row in getattr(each, name))
        elif isinstance(value, dict):
            fields[name] = dict(row for each in parts for row in getattr(each, name).items())
    joined: Response = replace(parts[0], **fields)
    return joined
