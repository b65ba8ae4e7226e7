"""Followed logs and the exec WebSocket, as clients other than the CLI use them."""

import base64
import json

import aiohttp
import psutil

from tests.support.waiting import eventually


def exec_socket(session, op, alloc, *command, **params):
    url = f"{op.addr}/v1/client/allocation/{alloc['ID']}/exec"
    return session.ws_connect(url, params={"command": json.dumps(command), **params})


def typed(text):
    return {"stdin": {"data": base64.b64encode(text.encode()).decode()}}


async def test_exec_has_a_terminal_that_can_be_resized(op):
    op.submit()
    (alloc,) = op.wait("running")
    script = "read line; stty size; exit 3"
    async with (
        aiohttp.ClientSession() as session,
        exec_socket(session, op, alloc, "/bin/sh", "-c", script, tty="true") as socket,
    ):
        for frame in ({}, {"tty_size": {"height": 31, "width": 97}}, typed("go\n")):
            await socket.send_json(frame)
        frames = [message.json() async for message in socket]
    shown = b"".join(base64.b64decode(f.get("stdout", {}).get("data", "")) for f in frames)
    assert b"31 97" in shown
    assert (frames[-1], socket.close_code) == ({"exited": True, "result": {"exit_code": 3}}, 1000)


async def test_a_wrong_frame_closes_the_socket_and_ends_the_command(op):
    op.submit()
    (alloc,) = op.wait("running")
    async with (
        aiohttp.ClientSession() as session,
        exec_socket(session, op, alloc, "/bin/sh", "-c", "echo $$; exec sleep 600") as socket,
    ):
        pid = int(base64.b64decode((await socket.receive_json())["stdout"]["data"]))
        await socket.send_json({"stdin": {"data": 7}})
        closing = await socket.receive()
    assert (closing.type, "stdin.data" in closing.extra) == (aiohttp.WSMsgType.CLOSE, True)
    await eventually(lambda: not psutil.pid_exists(pid), "the command to end")


async def test_followed_logs_arrive_as_they_are_written(op):
    op.submit("trap 'echo again' HUP; echo first; while :; do sleep 0.1; done")
    (alloc,) = op.wait("running")
    url = f"{op.addr}/v1/client/fs/logs/{alloc['ID']}?task=main&type=stdout&follow=true&plain=true"
    async with aiohttp.ClientSession() as session, session.get(url) as reply:
        assert await reply.content.readline() == b"first\n"
        op.cli("alloc", "signal", "-s", "SIGHUP", alloc["ID"])
        assert await reply.content.readline() == b"again\n"
