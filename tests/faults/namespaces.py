"""Server processes, each in a network namespace of its own, joined by a bridge in ours."""

import json
import os
import signal
import subprocess

from tests.support.cluster import STEPPE, clean_environment
from tests.support.waiting import until

SUBNET = "10.77.0"  # seen only inside the namespaces


def run(*command):
    subprocess.run([str(part) for part in command], check=True)


def make_bridge():
    links = json.loads(subprocess.check_output(["ip", "-json", "link"]))
    assert not [each for each in links if "UP" in each["flags"]], "not a new network namespace"
    run("ip", "link", "add", "name", "hub", "type", "bridge")
    run("ip", "address", "add", f"{SUBNET}.254/24", "dev", "hub")
    run("ip", "link", "set", "dev", "hub", "up")


class Host:
    def __init__(self, number, count, folder):
        self.name, self.ip = f"server{number}", f"{SUBNET}.{number}"
        self.rpc, self.folder, self.process = f"{self.ip}:4647", folder / self.name, None
        # It holds the namespace between the server's runs, and ends when we do.
        self.holder = subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
        namespace = f"/proc/{self.holder.pid}/ns/net"
        until(lambda: os.readlink(namespace) != os.readlink("/proc/self/ns/net"), "a namespace")
        self.enter = ["nsenter", f"--net={namespace}"]
        pair = ["type", "veth", "peer", "name", "eth0", "netns", self.holder.pid]
        run("ip", "link", "add", "name", self.name, *pair)
        run("ip", "link", "set", "dev", self.name, "master", "hub", "up")
        run(*self.enter, "ip", "address", "add", f"{self.ip}/24", "dev", "eth0")
        for device in ("eth0", "lo"):
            run(*self.enter, "ip", "link", "set", "dev", device, "up")
        self._nft("add table ip cut; add chain ip cut in { type filter hook input priority 0; }")
        join = json.dumps([f"{SUBNET}.{each}:4647" for each in range(1, count + 1)])
        self.folder.mkdir()
        (self.folder / "agent.hcl").write_text(f"""
            name      = "{self.name}"
            bind_addr = "{self.ip}"
            server {{
              enabled          = true
              bootstrap_expect = {count}
              server_join {{ retry_join = {join} }}
            }}""")

    def start(self):
        flags = ["-config", self.folder / "agent.hcl", "-data-dir", self.folder / "data"]
        with (self.folder / "agent.log").open("ab") as log:
            self.process = subprocess.Popen(
                [*self.enter, STEPPE, "agent", "-insecure", *flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=clean_environment(),
            )

    def kill(self):
        assert self.process.poll() is None, f"{self.name} exited:\n{self.log}"
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def ignore(self, other):
        self._nft(f"add rule ip cut in ip saddr {other.ip} drop")

    def heal(self):
        self._nft("flush chain ip cut in")

    @property
    def log(self):
        return (self.folder / "agent.log").read_text()

    def _nft(self, script):
        run(*self.enter, "nft", script)
