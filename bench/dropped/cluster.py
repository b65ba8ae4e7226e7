"""Three servers and two nodes of Steppe or Nomad, with default settings, on loopback."""

import contextlib
import json
import os
import signal
import subprocess
import urllib.request
from pathlib import Path
from typing import Any

import psutil

from bench.cluster import LOOPBACK, BenchError, free_ports
from bench.dropped.waiting import TIMEOUT_S, until
from bench.nomad_target import nomad_binary
from bench.target import STEPPE
from steppe_client.mounts import unmount_beneath

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
SERVERS, NODES = ("server0", "server1", "server2"), ("east", "west")


class Cluster:
    """Use it in a `with`. With an agent file for Nomad, it is a cluster of Nomad."""

    def __init__(self, folder: Path, nomad_config: Path | None = None) -> None:
        self.folder, self._nomad_config = folder, nomad_config
        self.program = nomad_binary() if nomad_config else str(STEPPE)
        ports = iter(free_ports(3 * len(SERVERS + NODES)))
        self._ports = {
            name: {kind: next(ports) for kind in ("http", "rpc", "serf")}
            for name in SERVERS + NODES
        }
        self._agents: dict[str, subprocess.Popen[bytes]] = {}
        self.url = f"http://{self._address(NODES[0], 'http')}"  # as for a proxy on that node

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        roots = [each.pid for each in self._agents.values() if each.poll() is None]
        family = [process for pid in roots for process in _with_children(pid)]
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for pid_file in self.folder.glob("*/client/state/supervisor/pid"):
            with contextlib.suppress(psutil.NoSuchProcess):  # it exits when it has no task
                supervisor = psutil.Process(int(pid_file.read_text()))
                if str(self.folder) in " ".join(supervisor.cmdline()):
                    supervisor.terminate()  # it kills its tasks, and removes their cgroups
                    family.append(supervisor)
        psutil.wait_procs(family, timeout=10)
        unmount_beneath(self.folder)

    @property
    def is_nomad(self) -> bool:
        return self._nomad_config is not None

    def start(self) -> None:
        for name in SERVERS + NODES:
            config = self.folder / f"{name}.hcl"
            config.write_text(self._config(name))
            files = [f"-config={each}" for each in (self._nomad_config, config) if each]
            with (self.folder / f"{name}.log").open("wb") as log:
                self._agents[name] = subprocess.Popen(
                    [self.program, "agent", *files], stdout=log, stderr=log, env=self._environment()
                )
        until(self._is_ready, "the nodes")

    def cli(self, *arguments: str, code: int = 0) -> None:
        done = subprocess.run(
            [self.program, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
            env=self._environment(),
            check=False,
        )
        if done.returncode != code:
            raise BenchError(f"{arguments} exited {done.returncode}: {done.stdout}{done.stderr}")

    def get(self, path: str) -> Any:
        with DIRECT.open(self.url + path, timeout=TIMEOUT_S) as reply:
            return json.load(reply)

    def kill_leader(self) -> None:
        leader = self.get("/v1/status/leader")
        (name,) = (each for each in SERVERS if self._address(each, "rpc") == leader)
        self._agents[name].send_signal(signal.SIGKILL)

        def has_another() -> bool:
            with contextlib.suppress(OSError):
                return self.get("/v1/status/leader") not in ("", leader)
            return False

        until(has_another, "a new leader")

    def _is_ready(self) -> bool:
        for name, agent in self._agents.items():
            if agent.poll() is not None:
                raise BenchError((self.folder / f"{name}.log").read_text()[-1000:])
        with contextlib.suppress(OSError):
            ready = [each for each in self.get("/v1/nodes") if each["Status"] == "ready"]
            peers = self.get("/v1/operator/raft/configuration")["Servers"]
            voters = [each for each in peers if each["Voter"]]
            return (len(ready), len(voters)) == (len(NODES), len(SERVERS))
        return False

    def _address(self, name: str, kind: str) -> str:
        return f"{LOOPBACK}:{self._ports[name][kind]}"

    def _environment(self) -> dict[str, str]:
        servers = ",".join(self._address(each, "rpc") for each in SERVERS)
        address = {"NOMAD_ADDR": self.url} if self.is_nomad else {"STEPPE_ADDR": servers}
        return {"PATH": os.environ["PATH"], "CHECKPOINT_DISABLE": "1"} | address

    def _config(self, name: str) -> str:
        kinds = ("http", "rpc", "serf") if self.is_nomad else ("http", "rpc")
        ports = "\n".join(f"{kind} = {self._ports[name][kind]}" for kind in kinds)
        peers = [self._address(each, kinds[-1]) for each in SERVERS]
        role = f"""server {{
            enabled          = true
            bootstrap_expect = {len(SERVERS)}
            server_join {{
              retry_join     = {json.dumps(peers)}
              retry_interval = "1s"
            }}
        }}"""
        if name in NODES:
            role = f"""client {{
                enabled           = true
                servers           = {json.dumps([self._address(each, "rpc") for each in SERVERS])}
                network_interface = "lo"
                {"" if self.is_nomad else "allow_unenforced_limits = true"}
            }}
            plugin "raw_exec" {{
              config {{ enabled = true }}
            }}"""
        return f"""
            name      = "{name}"
            data_dir  = {json.dumps(str(self.folder / name))}
            bind_addr = "{LOOPBACK}"
            ports {{\n{ports}\n}}
            {role}
        """


def _with_children(pid: int) -> list[psutil.Process]:
    try:
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []
