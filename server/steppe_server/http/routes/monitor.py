"""An agent's log, as it is written."""

import time
from collections.abc import Sequence
from contextlib import aclosing

from steppe_model.api import cluster
from steppe_model.errors import InvalidError, SteppeError
from steppe_model.node_protocol.calls import LogLevel, LogLine
from steppe_nomad_json.agent_log import line_json, line_text
from steppe_nomad_json.values import REGION
from steppe_server.http.call import Call
from steppe_server.http.errors import shown
from steppe_server.http.replies import JSON, TEXT, Reply, Stream, encode, headers_for
from steppe_server.http.routing import Routes
from steppe_wire.agent_log import LEVEL_NAMES

routes = Routes()


@routes.get(
    "/v1/agent/monitor",
    *("log_level", "log_json", "log_include_location", "node_id", "server_id", "plain"),
)
async def follow_log(call: Call) -> Reply:
    if call.flag("log_include_location"):
        raise InvalidError('"log_include_location" is not supported: log lines have no location.')
    render = line_json if call.flag("log_json") else line_text
    plain = call.flag("plain")

    def framed(lines: Sequence[LogLine]) -> bytes:
        data = "".join(f"{render(line)}\n" for line in lines).encode()
        return data if plain else encode({"Data": data, "FileEvent": "log"} if data else {})

    async with aclosing(call.api.feed(cluster.MONITOR, _request(call))) as batches:
        # A refusal comes in place of the first batch, while a status can still be sent.
        first = await anext(batches)
        stream = await Stream.open(call, headers_for(TEXT if plain else JSON))
        await stream.send(framed(first.lines))
        try:
            async for batch in batches:
                await stream.send(framed(batch.lines))
        except SteppeError as error:  # Nomad's CLI takes a broken stream for an ended one
            last = LogLine(time.time_ns(), "error", "cannot follow the log", {"reason": str(error)})
            await stream.send(framed([last]))
            raise
    return await stream.end()


def _request(call: Call) -> cluster.MonitorRequest:
    node_id, server_id = call.text("node_id"), call.text("server_id").removesuffix(f".{REGION}")
    if not (node_id or server_id or call.agent.is_server):
        node_id = call.agent.node_id
    return cluster.MonitorRequest(_level(call.text("log_level", "info")), node_id, server_id)


def _level(name: str) -> LogLevel:
    if name.lower() not in LEVEL_NAMES:
        raise InvalidError(f'"log_level" must be {" or ".join(LEVEL_NAMES)}, not {shown(name)}.')
    return LEVEL_NAMES[name.lower()]
