"""How the UI's files are served."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from yarl import URL

from steppe_server.ui import ui_reply


@pytest.fixture
async def client():
    async def handle(request):
        reply = ui_reply(request)
        return web.Response(status=418) if reply is None else reply

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    async with TestClient(TestServer(app)) as started:
        yield started


@pytest.mark.parametrize("path", ["/", "/ui", "/ui/", "/ui/jobs/app.js@default", "/ui/no/such"])
async def test_every_page_is_the_index_under_a_strict_policy(client, path):
    reply = await client.get(path)
    assert (reply.status, reply.content_type) == (200, "text/html")
    assert "<title>Steppe</title>" in await reply.text()
    policy = reply.headers["Content-Security-Policy"]
    for part in ("default-src 'none'", "frame-ancestors 'none'", "trusted-types 'none'"):
        assert part in policy
    assert "unsafe" not in policy


async def test_a_file_is_sent_again_only_if_it_changed(client):
    first = await client.get("/ui/static/main.js")
    assert (first.content_type, first.headers["Cache-Control"]) == ("text/javascript", "no-cache")
    held = {"If-None-Match": first.headers["ETag"]}
    assert (await client.get("/ui/static/main.js", headers=held)).status == 304
    assert (await client.get("/ui/static/routes.js", headers=held)).status == 200


@pytest.mark.parametrize("name", ["gone.js", "../__init__.py", "%2e%2e/__init__.py", "core", ""])
async def test_only_the_static_files_are_served(client, name):
    address = URL(f"{client.make_url('/ui/static/')}{name}", encoded=True)
    assert (await client.session.get(address)).status == 404


async def test_writes_are_refused_and_other_paths_are_left_to_the_api(client):
    assert (await client.post("/ui/jobs")).status == 405
    assert (await client.get("/v1/jobs")).status == 418
    assert (await client.get("/uix")).status == 418
