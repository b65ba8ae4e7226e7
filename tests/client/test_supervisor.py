"""A supervisor outlives upgrades, so it meets requests that it does not understand."""

import asyncio
import contextlib
import os
import socket

import pytest

from steppe_client.drivers.supervision import Supervision, receive
from steppe_client.supervisor.protocol import socket_path
from steppe_model.errors import SteppeError


@pytest.fixture
async def supervision(tmp_path):
    supervision = Supervision(tmp_path)
    await supervision.ask("find", "run")
    yield supervision
    await supervision.quit()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('{"version": 2}', "too old for this agent"),
        ('{"version": 1, "do": "dance", "id": "run"}', "cannot dance"),
        ('{"version": 1, "do": "start", "id": "run", "launch": {}}', "KeyError.*kept_cores"),
        ('{"version": "1"}', "TypeError"),
        ("[]", "TypeError"),
        ("start", "Expecting value"),
    ],
)
async def test_every_request_is_answered(supervision, tmp_path, line, complaint):
    with contextlib.ExitStack() as opened:
        directory = os.open(tmp_path, os.O_PATH)
        opened.callback(os.close, directory)
        peer = opened.enter_context(socket.socket(socket.AF_UNIX))
        peer.connect(socket_path(directory))
        peer.sendall(f"{line}\n".encode())
        peer.setblocking(False)
        with pytest.raises(SteppeError, match=complaint):
            await asyncio.wait_for(receive(peer), 30)
    assert await supervision.ask("find", "run") == {"ending": None}
