"""The log's route, whose answer never ends."""

from steppe_wire import agent_log
from tests.support.waiting import eventually


async def test_plain_gives_bare_lines_and_a_reader_that_leaves_is_forgotten(http):
    async with http.session.get(f"{http.url}/v1/agent/monitor?plain=true") as reply:
        assert reply.content_type == "text/plain"
        assert b"Z [INFO] following the log server=" in await reply.content.readline()
        assert len(agent_log._readers) == 1
    await eventually(lambda: not agent_log._readers, "the reader to go")


async def test_nonsense_is_refused(http, running):
    await running.add_node("old")
    for name in ("log_level", "log_json", "node_id", "server_id", "plain"):
        for text in ("é\n\0", "9" * 19, "*", "old"):
            reply = await http.send("GET", "/v1/agent/monitor", **{name: text})
            assert reply.status in (400, 404), reply.text
    assert "first release" in (await http.send("GET", "/v1/agent/monitor", node_id="old")).text
