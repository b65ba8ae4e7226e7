"""Real Steppe servers with default durability, and nodes registered through the public gRPC API."""

import asyncio
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import grpc

from bench.cluster import LOOPBACK, BenchError, SimNode, free_ports
from steppe_proto.v1 import (
    cluster_service_pb2,
    cluster_service_pb2_grpc,
    node_link_pb2,
    nodes_service_pb2_grpc,
)
from steppe_wire.tls import dial

STEPPE = Path(sys.executable).with_name("steppe")
REGISTRARS = 32
_OPTIONS = (("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1))


def registration(node: SimNode) -> node_link_pb2.Registration:
    facts = {
        "name": node.name,
        "datacenter": node.datacenter,
        "node_class": node.node_class,
        "meta": {"rack": node.rack},
        "attributes": {"kernel.name": "linux", "cpu.arch": "amd64", "unique.hostname": node.name},
        "drivers": {"raw_exec": {"healthy": True}},
        "networks": [{"device": "lo", "address": LOOPBACK}],
        "capacity": {"cpu": node.cpu_mhz, "memory_mb": node.memory_mb, "disk_mb": node.disk_mb},
        "topology": {
            "core_mhz": node.core_mhz,
            "numa_nodes": [{"cores": range(node.cores), "distances": [10]}],
        },
    }
    return node_link_pb2.Registration(node_id=node.id, secret=f"secret-{node.id}", facts=facts)


class SteppeCluster:
    """The one setting off its default is the heartbeat TTL, since these nodes send none."""

    heartbeat_ttl = "2h"
    tls = None

    def __init__(self, servers: int, root: Path) -> None:
        ports = free_ports(2 * servers)
        self._http = ports[0::2]
        self.addresses = [f"{LOOPBACK}:{port}" for port in ports[1::2]]
        self.root = root
        self._processes: dict[int, subprocess.Popen[bytes]] = {}

    @property
    def urls(self) -> list[str]:
        return [f"http://{LOOPBACK}:{port}" for port in self._http]

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self._processes.values()]

    async def start(self) -> None:
        for server in range(len(self._http)):
            self.spawn(server)

    def spawn(self, server: int) -> None:
        config = self.root / f"server{server}.hcl"
        config.write_text(self.config(server))
        with (self.root / f"server{server}.log").open("ab") as log:
            self._processes[server] = subprocess.Popen(
                [STEPPE, "agent", "-config", config],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def config(self, server: int) -> str:
        return f"""
            name     = "server{server}"
            data_dir = {json.dumps(str(self.root / f"server{server}"))}
            ports {{
              http = {self._http[server]}
              rpc  = {self.addresses[server].rpartition(":")[2]}
            }}
            server {{
              enabled           = true
              bootstrap_expect  = {len(self._http)}
              min_heartbeat_ttl = "{self.heartbeat_ttl}"
              server_join {{
                retry_join     = {json.dumps(self.addresses)}
                retry_interval = "100ms"
              }}
            }}
        """

    def channel(self, server: int) -> grpc.aio.Channel:
        return dial(grpc.aio, self.tls, self.addresses[server], _OPTIONS)

    async def leader(self) -> int:
        while True:
            for server, process in self._processes.items():
                if process.poll() is not None:
                    log = (self.root / f"server{server}.log").read_text()
                    raise BenchError(f"server {server} exited: {log[-1000:]}")
            try:
                async with self.channel(0) as channel:
                    stub = cluster_service_pb2_grpc.ClusterStub(channel)
                    status = await stub.Status(cluster_service_pb2.StatusRequest())
            except grpc.RpcError:
                status = cluster_service_pb2.ClusterStatus()
            if status.leader and sum(each.voter for each in status.servers) == len(self._http):
                return self.addresses.index(status.leader)
            await asyncio.sleep(0.05)

    async def add_nodes(self, nodes: Sequence[SimNode]) -> None:
        queue = iter(nodes)
        async with self.channel(await self.leader()) as channel:
            stub = nodes_service_pb2_grpc.NodesStub(channel)

            async def register() -> None:
                for node in queue:
                    await stub.Register(registration(node))

            await asyncio.gather(*(register() for _ in range(REGISTRARS)))

    def kill(self, server: int) -> None:
        self._processes[server].kill()

    async def stop(self) -> None:
        for process in self._processes.values():
            process.kill()
        for process in self._processes.values():
            process.wait()
