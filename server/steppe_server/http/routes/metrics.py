"""Metrics for Prometheus."""

import psutil
from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, generate_latest

from steppe_model.api import cluster
from steppe_model.api.common import Empty
from steppe_server.http.call import Call
from steppe_server.http.replies import Reply, text_reply
from steppe_server.http.rights import agent_read, cluster_status
from steppe_server.http.routing import Routes
from steppe_server.http.workload_metrics import workload_metrics
from steppe_wire.tls import Tls

routes = Routes()

_HEADERS = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}


@routes.get("/v1/metrics", "format")
async def read_metrics(call: Call) -> Reply:
    call.choice("format", "prometheus")
    text = ""
    if call.agent.is_server:
        text = (await call.api.call(cluster.METRICS, Empty())).text
        acl_enabled = True  # its own gateway says at no cost what the caller may read
    else:
        acl_enabled = (await cluster_status(call, agent_read)).acl_enabled
    if call.agent.node_id or not call.agent.is_server:
        text += _node_metrics(with_process=not call.agent.is_server)
    text += await workload_metrics(call, acl_enabled)
    if call.agent.tls:
        text += expiry_metrics(call.agent.tls)
    return text_reply(200, text, _HEADERS)


def expiry_metrics(tls: Tls) -> str:
    registry = CollectorRegistry()
    name, meaning = "steppe_certificate_expiry_timestamp_seconds", "When it expires, in Unix time."
    gauge = Gauge(name, meaning, ["certificate"], registry=registry)
    for which, end in tls.expiries().items():
        gauge.labels(which).set(end.timestamp())
    return generate_latest(registry).decode()


def _node_metrics(with_process: bool) -> str:
    """A node's agent speaks of itself and its machine; each server is scraped on its own."""
    registry = CollectorRegistry()
    if with_process:
        ProcessCollector(registry=registry)
    memory = psutil.virtual_memory()
    for name, meaning, value in (
        ("memory_total_bytes", "The machine's memory.", memory.total),
        ("memory_available_bytes", "What of it can be had without swapping.", memory.available),
        ("load1", "The load average over one minute.", psutil.getloadavg()[0]),
    ):
        Gauge(f"steppe_node_{name}", meaning, registry=registry).set(value)
    return generate_latest(registry).decode()
