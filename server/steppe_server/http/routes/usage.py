"""What tasks and nodes use now."""

from typing import cast

from steppe_model.api import usage
from steppe_model.literals import choices
from steppe_nomad_json.usage import top_json
from steppe_server.http.call import Call
from steppe_server.http.replies import Reply, json_reply
from steppe_server.http.routing import Routes

routes = Routes()


@routes.get("/v1/top", "job", "node", "sort", "reverse", "limit")
async def top(call: Call) -> Reply:
    request = usage.TopRequest(
        namespace=call.namespace,
        job_id=call.text("job"),
        node_id=call.text("node"),
        sort=cast(usage.TopSort, call.choice("sort", *choices(usage.TopSort))),
        reverse=call.flag("reverse"),
        limit=call.number("limit", least=1) or usage.DEFAULT_TOP_ROWS,
        read=call.read,
    )
    found = await call.api.call(usage.TOP, request)
    return await json_reply(call, top_json(found), found.index)
