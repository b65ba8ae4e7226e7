"""Serves the web UI: static files that hold no data and talk to the HTTP API from the browser."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from aiohttp import web

_STATIC = Path(__file__).with_name("static")
_PAGES = "/ui/"
_ASSETS = "/ui/static/"
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy allowed, the browser refuses every way of turning a string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # revalidate, so that an upgrade never mixes old and new modules
}


@dataclass(frozen=True)
class _File:
    body: bytes
    kind: str
    etag: str


@cache
def _files() -> dict[str, _File]:
    """A request only ever picks from this table, so no path of its own reaches the disk."""
    files = {}
    for path in _STATIC.rglob("*"):
        if kind := _TYPES.get(path.suffix):
            body = path.read_bytes()
            etag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
            files[path.relative_to(_STATIC).as_posix()] = _File(body, kind, etag)
    return files


def ui_reply(request: web.BaseRequest) -> web.Response | None:
    """The answer to a request for the UI, or None if it is for something else."""
    path = request.rel_url.raw_path
    if path not in ("/", "/ui") and not path.startswith(_PAGES):
        return None
    if request.method not in ("GET", "HEAD"):
        headers = _HEADERS | {"Allow": "GET, HEAD"}
        return web.Response(status=405, text="The web UI can only be read.", headers=headers)
    if not path.startswith(_PAGES):
        return web.Response(status=307, headers={"Location": _PAGES})
    # Every other path is a deep link, which the page itself resolves.
    name = path.removeprefix(_ASSETS) if path.startswith(_ASSETS) else "index.html"
    if (file := _files().get(name)) is None:
        return web.Response(status=404, text="The web UI has no such file.", headers=_HEADERS)
    headers = _HEADERS | {"Content-Type": file.kind, "ETag": file.etag}
    if request.headers.get("If-None-Match") == file.etag:
        return web.Response(status=304, headers=headers)
    return web.Response(body=file.body, headers=headers)
