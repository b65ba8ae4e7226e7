"""PyTorch over two hosts: this network namespace, and a second at the far end of a veth pair."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from tests.cli.helpers import EXAMPLES, QuickCluster
from tests.cluster.network_stories import ip
from tests.support.cluster import STEPPE, Agent
from tests.support.needs import ROOT
from tests.support.waiting import until

TORCH = ROOT / ".tools/torch/bin"
NEAR, FAR = "10.77.0.1", "10.77.0.2"
EXAMPLE = EXAMPLES / "gang.nomad.hcl"


@contextlib.contextmanager
def far_host():
    """Yields the words that run a command there."""
    holder = subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
    with holder:
        namespace = f"/proc/{holder.pid}/ns/net"
        until(lambda: os.readlink(namespace) != os.readlink("/proc/self/ns/net"), "the namespace")
        ip(f"link add near type veth peer name far netns {holder.pid}")
        ip(f"address add {NEAR}/24 dev near", "link set near up")
        enter = ["nsenter", f"--net={namespace}"]
        for command in (f"address add {FAR}/24 dev far", "link set far up", "link set lo up"):
            subprocess.run([*enter, "ip", *command.split()], check=True)
        yield enter


def start_agent(cluster, name, settings, enter=()):
    program = cluster.folder / f"start-{name}"
    unenforced = ROOT / "tests/support/unenforced.hcl"
    program.write_text(
        f'#!/bin/sh\nexec {" ".join(enter)} {STEPPE} "$@" -insecure -config {unenforced}\n'
    )
    program.chmod(0o755)
    raw_exec = 'plugin "raw_exec" {\n config { enabled = true }\n}'
    agent = Agent(name, cluster.folder, program=str(program))
    cluster.nodes.append(agent.configure(f"{settings}\n{raw_exec}").start())
    return agent


def start_hosts(cluster, enter):
    server = "server {\n enabled = true\n bootstrap_expect = 1\n}"
    client = 'client {{\n enabled = true\n network_interface = "{}"\n {}\n}}'
    both = f'bind_addr = "{NEAR}"\n{server}\n{client.format("near", "")}'
    near = start_agent(cluster, "near", both)
    near.rpc = f"{NEAR}:{near.rpc_port}"
    cluster.servers.append(near)
    far = start_agent(cluster, "far", client.format("far", f'servers = ["{near.rpc}"]'), enter)
    until(lambda: "agent started" in near.log or not near.alive, "the server")
    cluster.node_id(near)
    cluster.node_id(far)
    return far


def summing_members(cluster, attempt):
    """Waits until both members of an attempt have the right sum."""

    def members():
        found = [each for each in cluster.allocs("gang") if each.gang_attempt == attempt]
        assert not any(each.ended for each in found), [printed(each, "-stderr") for each in found]
        sums = (f"rank {each.index} of 2 has the sum 3\n" in printed(each) for each in found)
        return len(found) == 2 and all(sums) and found

    def printed(member, *flags):
        return cluster.cli("alloc", "logs", *flags, member.id, rc=None).stdout

    return until(members, f"the sums of attempt {attempt}", timeout=120)


def python_through_a_kill(cluster, far):
    flags = "-var", f"program={TORCH / 'python'}", "-var", "steps=100000"
    cluster.cli("job", "run", "-detach", *flags, EXAMPLE)
    first = summing_members(cluster, 1)
    assert len({each.node_id for each in first}) == 2
    (worker,) = (each for each in far.descendants() if "local/allreduce.py" in each.cmdline())
    worker.kill()
    second = summing_members(cluster, 2)
    assert len({each.node_id for each in second}) == 2
    assert len(cluster.allocs("gang")) == 4
    assert not any(s.restarts for each in cluster.allocs("gang") for s in each.task_states.values())


def torchrun_to_its_end(cluster):
    done = cluster.cli("job", "run", "-wait", "-var", f"program={TORCH / 'torchrun'}", EXAMPLE)
    assert sorted(done.stdout.splitlines()) == [
        f"workers[{rank}]/train: step {step}: rank {rank} of 2 has the sum 3"
        for rank in range(2)
        for step in range(5)
    ]


def main(folder):
    links = json.loads(subprocess.check_output(["ip", "-json", "link"]))
    assert [each["ifname"] for each in links if "UP" in each["flags"]] == ["lo"], "not isolated"
    # As Debian names a host. Left to itself, gloo would offer this address to its peers.
    hosts = f"127.0.0.1 localhost\n127.0.1.1 {socket.gethostname()}\n"
    for name, text in (("hosts", hosts), ("resolv.conf", "nameserver 127.0.0.1\n")):
        (folder / name).write_text(text)
        subprocess.run(["mount", "--bind", folder / name, f"/etc/{name}"], check=True)
    with far_host() as enter, QuickCluster(folder) as cluster:
        far = start_hosts(cluster, enter)
        python_through_a_kill(cluster, far)
        torchrun_to_its_end(cluster)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
