"""`nomad monitor` and `steppe monitor`, on two servers and a node with ACLs."""

import json
import signal
import subprocess
from contextlib import ExitStack, closing
from itertools import count

import pytest

from steppe_model.api.nodes import CALL
from steppe_model.errors import DeniedError
from steppe_model.node_protocol.calls import Monitor, NodeCall
from steppe_server.keys.key_file import new_key
from steppe_wire.blocking import BlockingRemote
from tests.cli.helpers import QuickCluster, one_sentence
from tests.compat.conftest import Operator
from tests.compat.tables import expect
from tests.support.cluster import STEPPE, clean_environment
from tests.support.waiting import until

ACL = "acl { enabled = true }"
RELOADED = "[WARN] SIGHUP"


class Secured(QuickCluster):
    def start(self):
        (self.folder / "key").write_text(new_key())
        self.start_servers(2, f'encryption_key_file = "{self.folder}/key"', ACL)
        self.node = self.start_node("worker", top=ACL, wait=False)
        self.root = json.loads(self.cli("acl", "bootstrap", "-json").stdout)["SecretID"]
        (found,) = until(lambda: json.loads(self.manage("node", "status", "-json")), "the node")
        self.worker_id = found["ID"]
        until(lambda: "agent started" in self.node.log, "the node's port")

    def manage(self, *args):
        return self.cli(*args, f"-token={self.root}").stdout

    def token(self, kind):
        (self.folder / "rules.hcl").write_text(f'{kind} {{ policy = "read" }}')
        self.manage("acl", "policy", "apply", kind, "rules.hcl")
        return json.loads(self.manage("acl", "token", "create", "-json", "-policy", kind))


@pytest.fixture
def cluster(stock_cli, tmp_path):
    with Secured(tmp_path) as cluster:
        cluster.start()
        yield cluster


class Follower:
    def __init__(self, stack, path, program, agent, token, flags):
        self._path = path
        env = clean_environment(STEPPE_ADDR=agent.rpc, NOMAD_ADDR=agent.http)
        command = [program, "monitor", f"-token={token}", *flags]
        with path.open("wb") as out:
            self.process = subprocess.Popen(command, stdout=out, stderr=out, env=env)
        stack.enter_context(self.process)
        stack.callback(self.process.kill)
        self.first = self.wait_for("following the log")

    @property
    def text(self):
        return self._path.read_text()

    def wait_for(self, words):
        def probe():
            has_ended, text = self.process.poll() is not None, self.text
            assert words in text or not has_ended, text
            return [line for line in text.splitlines() if words in line]

        return until(probe, words)[0]

    def ends_with(self, reason):
        """Nomad's command exits 0 however its stream ends."""
        assert self.process.wait(30) == (self.process.args[0] == STEPPE)
        assert reason in self.text.splitlines()[-1]


@pytest.fixture(params=["nomad", STEPPE], ids=["nomad", "steppe"])
def follow(request, tmp_path):
    numbers = count()
    with ExitStack() as stack:
        yield lambda agent, token, *flags: Follower(
            stack, tmp_path / f"monitor{next(numbers)}", request.param, agent, token, flags
        )


def test_any_agent_is_followed_through_any_server(cluster, follow):
    one, other = cluster.servers
    reader = cluster.token("agent")
    own = follow(one, cluster.root, "-json")
    far = follow(one, reader["SecretID"], f"-server-id={other.name}", "-log-level=DEBUG")
    leader = follow(one, cluster.root, "-server-id=leader")
    nodes = [follow(it, cluster.root, f"-node-id={cluster.worker_id[:8]}") for it in (one, other)]
    assert json.loads(own.first)["server"] == one.name
    assert far.first.endswith(f"[INFO] following the log server={other.name}")
    assert leader.first.endswith(f"server={cluster.leader().name}")

    cluster.node.process.send_signal(signal.SIGHUP)
    assert all(each.wait_for(RELOADED) for each in nodes)
    for server in (one, other):
        cluster.cli("var", "put", f"-token={cluster.root}", "-force", "db", "a=hunter2", via=server)
        server.process.send_signal(signal.SIGHUP)
    assert json.loads(own.wait_for('"audit"'))["path"] == "db"
    far.wait_for("reloaded the encryption keys")
    assert "audit" not in far.text
    assert "hunter2" not in own.text and cluster.root not in own.text

    cluster.manage("acl", "token", "delete", reader["AccessorID"])
    far.ends_with("Permission denied")
    cluster.node.kill()
    for each in nodes:
        each.ends_with("was cut off")
    other.kill()
    assert follow(one, cluster.root).first.endswith(f"server={one.name}")  # with no leader
    assert one.kill(signal.SIGTERM) == 0


def test_a_nodes_log_needs_agent_read_and_bad_requests_are_refused(cluster, tmp_path):
    reader, stranger = (cluster.token(kind)["SecretID"] for kind in ("agent", "node"))
    node_flag = f"-node-id={cluster.worker_id}"
    with ExitStack() as stack:
        routes = [(STEPPE, each, [node_flag]) for each in cluster.servers]
        for number, (program, agent, flags) in enumerate([*routes, ("nomad", cluster.node, [])]):
            follower = Follower(stack, tmp_path / str(number), program, agent, reader, flags)
            assert follower.first.endswith("node=worker")

    for flags in ([], [node_flag]):
        done = cluster.cli("monitor", f"-token={stranger}", *flags, rc=1)
        assert "needs agent:read" in one_sentence(done)
    direct = NodeCall(cluster.worker_id, monitor=Monitor())
    with (
        closing(BlockingRemote([cluster.servers[0].rpc], token=stranger)) as remote,
        pytest.raises(DeniedError, match="agent:read"),
    ):
        next(remote.duplex(CALL, [direct]))

    table = """
        monitor -token={stranger} -> 1 403
        monitor -token={root} -log-level=loud -> 1 400.*log_level
        monitor -token={root} -log-include-location -> 1 400.*log_include_location
        monitor -token={root} -server-id=absent -> 1 404
        monitor -token={root} -server-id=leader {node} -> 1 400.*not both"""
    op = Operator(cluster.node.http, tmp_path)
    expect(op, table, root=cluster.root, stranger=stranger, node=node_flag)
