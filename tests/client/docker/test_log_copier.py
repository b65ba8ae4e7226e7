"""Docker's ways with logs that Podman, the test engine, does not share."""

import asyncio
import struct

import pytest
from aiohttp import web

from steppe_client.drivers.docker import logs
from steppe_client.drivers.docker.engine import Engine
from steppe_model.errors import UnavailableError
from steppe_model.task import Task
from tests.client.contexts import make_context
from tests.client.web import serving


class ScriptedEngine:
    """Sends `messages`, each a stream, seconds and text; a followed stream then goes silent."""

    def __init__(self, folder):
        self.context = make_context(folder, Task(name="main"))
        self.messages, self.paths, self.client = [], [], None

    async def handle(self, request):
        if request.path == "/version":
            return web.json_response({"MinAPIVersion": "1.44"})
        self.paths.append(request.path)
        response = web.StreamResponse()
        await response.prepare(request)
        for channel, seconds, text in self.messages:
            frame = f"2027-01-01T00:00:{seconds}Z {text}".encode()
            await response.write(struct.pack(">B3xI", channel, len(frame)) + frame)
        if request.query["follow"] == "true":
            await asyncio.Event().wait()
        return response

    async def copy(self, follow=False):
        await logs.LogCopier(self.client, self.context, "c").copy(follow=follow)

    def log(self, stream="stdout"):
        return (self.context.dirs.logs / f"main.{stream}.0").read_text()


@pytest.fixture
async def scripted(tmp_path):
    engine = ScriptedEngine(tmp_path)
    async with serving(engine.handle) as port:
        engine.client = Engine(f"tcp://127.0.0.1:{port}")
        yield engine
        await engine.client.close()


async def test_parts_of_a_line_share_a_stamp_and_streams_overtake_each_other(scripted):
    scripted.messages += [(1, "01.25", "a\n"), (2, "01.9", "x\n"), (1, "01.500000001", "b")]
    await scripted.copy()
    scripted.messages += [(1, "01.500000001", "b"), (1, "01.6", "\n"), (1, "00.1", "clock\n")]
    await scripted.copy()
    assert (scripted.log(), scripted.log("stderr")) == ("a\nbb\nclock\n", "x\n")
    assert scripted.paths[0] == "/v1.44/containers/c/logs"


async def test_silence_after_a_burst_ends_the_stream_so_that_it_is_opened_anew(
    scripted, monkeypatch
):
    monkeypatch.setattr(logs, "QUIET_S", 0.05)
    scripted.messages.append((1, "01", "x" * logs.BURST_BYTES))
    with pytest.raises(UnavailableError):
        await scripted.copy(follow=True)
    scripted.messages.append((1, "02", "y"))
    await scripted.copy()
    assert scripted.log() == "x" * logs.BURST_BYTES + "y"
