"""The event stream."""

import asyncio
import json

import aiohttp
import pytest


async def events_until(reply, done):
    events = []
    while not done(events):
        line = b""
        while not line.endswith(b"\n"):
            line += (await reply.content.readchunk())[0]
        events += json.loads(line).get("Events", [])
    return events


async def test_events_come_in_chunks_and_resume_by_index(http, running):
    await running.add_node()
    url = f"{http.url}/v1/event/stream"
    async with http.session.get(url, params={"topic": ["Job:web", "Allocation:web"]}) as reply:
        assert reply.headers["Transfer-Encoding"] == "chunked"
        await http.submit("other")
        await http.submit(count=100)
        live = await events_until(reply, lambda got: sum(e["Topic"] != "Job" for e in got) >= 100)
    assert (live[0]["Type"], live[0]["Payload"]["Job"]["ID"]) == ("JobRegistered", "web")
    placed = [event for event in live if event["Topic"] == "Allocation"]
    assert {event["Payload"]["Allocation"]["JobID"] for event in placed} == {"web"}
    await http.serving(0)

    params = {"topic": "Allocation:web", "index": placed[0]["Index"]}
    async with http.session.get(url, params=params) as reply:
        assert await events_until(reply, lambda got: len(got) >= 100) == placed


async def test_stopping_ends_open_streams_and_waits(http):
    waiting = asyncio.create_task(http.get("/v1/jobs", index=10**6))
    async with http.session.get(f"{http.url}/v1/event/stream") as reply:
        await http.serving(2)
        await http.server.stop()
        with pytest.raises(aiohttp.ClientError):
            await reply.read()
    with pytest.raises(aiohttp.ClientError):
        await waiting
    assert http.server.in_progress == 0
