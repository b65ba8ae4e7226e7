"""What a product must provide to be measured."""

from __future__ import annotations

import random
import socket
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

LOOPBACK = "127.0.0.1"
MIB = 1 << 20


class BenchError(Exception):
    """A target refused a request or produced a wrong result."""


@dataclass(frozen=True)
class SimNode:
    """A node that advertises capacity and a healthy raw_exec driver."""

    id: str
    name: str
    datacenter: str
    rack: str
    node_class: str
    cores: int = 32
    core_mhz: int = 2500
    memory_mb: int = 65_536
    disk_mb: int = 1_000_000

    @property
    def cpu_mhz(self) -> int:
        return self.cores * self.core_mhz

    @classmethod
    def numbered(cls, n: int) -> SimNode:
        """Node `n` of a fleet with 3 datacenters, 20 racks and 3 classes."""
        return cls(
            id=str(uuid.uuid5(uuid.NAMESPACE_OID, f"node-{n}")),
            name=f"node-{n}",
            datacenter=f"dc{n % 3 + 1}",
            rack=f"r{n % 20}",
            node_class=("general", "compute", "storage")[n // 60 % 3],
        )


class Cluster(Protocol):
    """The servers of one product. Servers are addressed by position."""

    @property
    def urls(self) -> Sequence[str]:
        """Base URL of each server's HTTP API."""

    @property
    def pids(self) -> Sequence[int]:
        """Process id of each server. Child processes are metered with it."""

    async def start(self) -> None:
        """Spawn the servers and return without waiting for them."""

    async def leader(self) -> int:
        """Wait until every server is a voter and one leads; return its position."""

    async def add_nodes(self, nodes: Sequence[SimNode]) -> None:
        """Register the nodes and return once all are ready. They must stay ready."""

    def kill(self, server: int) -> None:
        """Send SIGKILL to one server."""

    async def stop(self) -> None:
        """End every process. Also called when `start` failed."""


Target = Callable[[int, Path], Cluster]


def free_ports(count: int) -> list[int]:
    """Ports free for TCP and UDP, below the range that outgoing connections use."""
    ports: list[int] = []
    for port in random.sample(range(20_000, 30_000), 1000):
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            try:
                tcp.bind((LOOPBACK, port))
                udp.bind((LOOPBACK, port))
            except OSError:
                continue
        ports.append(port)
        if len(ports) == count:
            return ports
    raise BenchError("no free ports")
