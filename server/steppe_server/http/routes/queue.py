"""The queue of batch jobs. Nomad's `/v1/queue/jobs` and `/v1/queue/status` are something else."""

from steppe_model.api import queue
from steppe_nomad_json.queue import queue_json
from steppe_server.http.call import Call
from steppe_server.http.replies import Reply, json_reply
from steppe_server.http.routing import Routes

routes = Routes()


@routes.get("/v1/queue", "job", "per_page", "next_token")
async def list_queue(call: Call) -> Reply:
    request = queue.QueueRequest(call.namespace, call.text("job"), call.page, call.read)
    page = await call.api.call(queue.LIST, request)
    return await json_reply(call, queue_json(page), page.index, page.next_token)
