"""Real Nomad servers, with simulated nodes."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import os
import shutil
import subprocess
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import aiohttp
import msgpack

from bench.api import Api
from bench.cluster import LOOPBACK, BenchError, SimNode, free_ports


def nomad_binary() -> str:
    binary = shutil.which(os.environ.get("NOMAD_BIN", "nomad"))
    if binary is None:
        raise BenchError("nomad not found: put it on PATH or set NOMAD_BIN")
    return binary


class NomadRpc:
    """One connection to Nomad's msgpack RPC port, one call at a time."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._unpacker = msgpack.Unpacker(raw=False, unicode_errors="replace")
        self._seq = itertools.count()
        writer.write(b"\x01")  # selects plain RPC rather than Raft, TLS or multiplexing

    async def call(self, method: str, **args: Any) -> Any:
        header = {"ServiceMethod": method, "Seq": next(self._seq)}
        self._writer.write(msgpack.packb(header) + msgpack.packb({"Region": "global", **args}))
        reply_header = await self._read()
        body = await self._read()  # a body follows even an error
        if reply_header["Error"]:
            raise BenchError(f"{method}: {reply_header['Error']}")
        return body

    async def _read(self) -> Any:
        while True:
            with contextlib.suppress(msgpack.OutOfData):
                return self._unpacker.unpack()
            chunk = await self._reader.read(65_536)
            if not chunk:
                raise BenchError("RPC connection closed")
            self._unpacker.feed(chunk)


class NomadCluster:
    """Real Nomad servers with on-disk Raft and default scheduling and durability."""

    def __init__(self, servers: int, root: Path, extra_config: Sequence[Path] = ()) -> None:
        ports = free_ports(3 * servers)
        self._http, self._rpc, self._serf = ports[0::3], ports[1::3], ports[2::3]
        self._root = root
        self._extra_config = extra_config
        self._processes: list[subprocess.Popen[bytes]] = []

    @property
    def urls(self) -> list[str]:
        return [f"http://{LOOPBACK}:{port}" for port in self._http]

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self._processes]

    async def start(self) -> None:
        for server in range(len(self._http)):
            config = self._root / f"server{server}.hcl"
            config.write_text(self._config(server))
            flags = [f"-config={path}" for path in (*self._extra_config, config)]
            with (self._root / f"server{server}.log").open("wb") as log:
                self._processes.append(
                    subprocess.Popen(
                        [nomad_binary(), "agent", *flags],
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=subprocess.STDOUT,
                        env={"PATH": os.environ.get("PATH", ""), "CHECKPOINT_DISABLE": "1"},
                    )
                )

    def _config(self, server: int) -> str:
        peers = [f"{LOOPBACK}:{port}" for port in self._serf if port != self._serf[server]]
        join = f'server_join {{\n retry_join = {json.dumps(peers)}\n retry_interval = "100ms"\n}}'
        return f"""
            name                 = "server{server}"
            data_dir             = {json.dumps(str(self._root / f"server{server}"))}
            bind_addr            = "{LOOPBACK}"
            log_level            = "WARN"
            disable_update_check = true
            ports {{
              http = {self._http[server]}
              rpc  = {self._rpc[server]}
              serf = {self._serf[server]}
            }}
            advertise {{
              http = "{LOOPBACK}"
              rpc  = "{LOOPBACK}"
              serf = "{LOOPBACK}"
            }}
            consul {{
              auto_advertise   = false
              server_auto_join = false
              client_auto_join = false
            }}
            limits {{
              http_max_conns_per_client = 0
              rpc_max_conns_per_client  = 0
            }}
            server {{
              enabled                = true
              bootstrap_expect       = {len(self._http)}
              min_heartbeat_ttl      = "2h"
              failover_heartbeat_ttl = "2h"
              client_introduction {{
                enforcement = "none"
              }}
              {join if peers else ""}
            }}
        """

    async def leader(self) -> int:
        async with aiohttp.ClientSession() as session:
            api = Api(session, self.urls[0])
            while True:
                for server, process in enumerate(self._processes):
                    if process.poll() is not None:
                        log = (self._root / f"server{server}.log").read_text()
                        raise BenchError(f"server {server} exited: {log[-1000:]}")
                with contextlib.suppress(BenchError, aiohttp.ClientError):
                    peers = (await api.get("/v1/operator/raft/configuration"))["Servers"]
                    # Node registration signs an identity, which needs the first root key.
                    keys = await api.get("/v1/operator/keyring/keys")
                    if keys and sum(peer["Voter"] for peer in peers) == len(self._rpc):
                        for peer in peers:
                            if peer["Leader"]:
                                return self._rpc.index(int(peer["Address"].rpartition(":")[2]))
                await asyncio.sleep(0.05)

    async def add_nodes(self, nodes: Sequence[SimNode]) -> None:
        port = self._rpc[await self.leader()]
        queue = iter(nodes)

        async def register() -> None:
            reader, writer = await asyncio.open_connection(LOOPBACK, port)
            with contextlib.closing(writer):
                rpc = NomadRpc(reader, writer)
                for node in queue:
                    secret = str(uuid.uuid4())
                    reply = await rpc.call("Node.Register", Node=self._wire_node(node, secret))
                    # Presenting the issued identity spares the server signing another.
                    token = reply.get("SignedIdentity") or secret
                    await rpc.call(
                        "Node.UpdateStatus", NodeID=node.id, Status="ready", AuthToken=token
                    )

        await asyncio.gather(*(register() for _ in range(min(32, len(nodes)))))

    @staticmethod
    def _wire_node(node: SimNode, secret: str) -> dict[str, Any]:
        cores = [{"ID": n, "Grade": True, "BaseSpeed": node.core_mhz} for n in range(node.cores)]
        address = {"Family": "ipv4", "Alias": "default", "Address": LOOPBACK}
        return {
            "ID": node.id,
            "SecretID": secret,
            "Name": node.name,
            "Datacenter": node.datacenter,
            "NodeClass": node.node_class,
            "Status": "initializing",
            "Meta": {"rack": node.rack},
            "Attributes": {
                "kernel.name": "linux",
                "cpu.arch": "amd64",
                "nomad.version": "1.11.3",
                "driver.raw_exec": "1",
                "unique.hostname": node.name,
            },
            "Drivers": {"raw_exec": {"Detected": True, "Healthy": True}},
            "NodeResources": {
                "Processors": {
                    "Topology": {"Nodes": b"\x00", "Distances": [b"\x0a"], "Cores": cores}
                },
                "Memory": {"MemoryMB": node.memory_mb},
                "Disk": {"DiskMB": node.disk_mb},
                "Networks": [{"Mode": "host", "Device": "lo", "IP": LOOPBACK, "MBits": 1000}],
                "NodeNetworks": [{"Mode": "host", "Device": "lo", "Addresses": [address]}],
                "MinDynamicPort": 20_000,
                "MaxDynamicPort": 32_000,
            },
            "ReservedResources": {},
        }

    def kill(self, server: int) -> None:
        self._processes[server].kill()

    async def stop(self) -> None:
        for process in self._processes:
            process.kill()
        for process in self._processes:
            process.wait()
