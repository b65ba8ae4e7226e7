"""Simulated nodes that hold real gRPC streams, heartbeat, and report their tasks as running."""

import asyncio
import contextlib
import itertools
import random

from bench.cluster import SimNode
from bench.target import registration
from steppe_model.allocation import AllocationReport, TaskState
from steppe_model.api import nodes
from steppe_model.base import SECOND
from steppe_model.errors import SteppeError
from steppe_model.node_link import FromNode, Registration
from steppe_wire import bridge
from steppe_wire.remote import Remote

RECONNECT_S = 0.2, 2.0


class StreamingNode:
    """Each has a connection of its own, and so a TLS handshake of its own."""

    def __init__(self, node: SimNode, addresses, tls) -> None:
        self._registration = bridge.decode(registration(node).SerializeToString(), Registration)
        self._remote = Remote(random.sample(addresses, len(addresses)), tls=tls)
        self._reports: dict[str, AllocationReport] = {}
        self._unsent: dict[str, AllocationReport] = {}
        self._news = asyncio.Event()
        self._interval_s = 10.0
        self.connected = asyncio.Event()

    async def run(self) -> None:
        try:
            while True:
                with contextlib.suppress(SteppeError):
                    async for message in self._remote.duplex(nodes.CONNECT, self._messages()):
                        self._take(message)
                self.connected.clear()
                await asyncio.sleep(random.uniform(*RECONNECT_S))
        finally:
            await self._remote.close()

    async def _messages(self):
        self._unsent = {}
        yield FromNode(1, self._registration, tuple(self._reports.values()))
        for sequence in itertools.count(2):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), self._interval_s * 0.8)
            self._news.clear()
            reports, self._unsent = tuple(self._unsent.values()), {}
            yield FromNode(sequence, reports=reports)

    def _take(self, message) -> None:
        self.connected.set()
        self._interval_s = message.heartbeat_interval / SECOND
        for each in message.allocations:
            if each.ended:
                continue
            runs = each.desired_status == "run"
            states = {task: TaskState("running" if runs else "dead") for task in each.grant.tasks}
            status = "running" if runs else "complete"
            report = AllocationReport(each.id, status, "", states, runs or None, each.deployment_id)
            if report != self._reports.get(each.id):
                self._reports[each.id] = self._unsent[each.id] = report
                self._news.set()
