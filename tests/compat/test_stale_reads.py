"""What both commands can still read once the servers have lost their majority."""

import json
import re

from steppe_model.api.cluster import STATUS, StatusRequest
from tests.cli.helpers import QuickCluster, run_job
from tests.compat.conftest import Operator
from tests.compat.tables import expect
from tests.support.waiting import until


def test_a_server_without_a_leader_answers_stale_reads(stock_cli, tmp_path):
    with QuickCluster(tmp_path) as cluster:
        left, lost = cluster.start_servers(2)
        run_job(cluster, "web", "-detach")
        cluster.cli("var", "put", "db", "user=ann")
        assert cluster.cli("var", "get", "-item=user", "db", via=left).stdout == "ann"
        assert not cluster.cli("job", "status", "-stale", "web", via=left).stderr
        refused = cluster.cli("job", "stop", "-stale", "web", rc=1)
        assert "-stale does not apply: Jobs.Stop needs the leader" in refused.stderr
        lost.kill()
        until(lambda: not cluster.api.call(STATUS, StatusRequest()).leader, "the leader's end")

        for command, expected in {
            "job status": "web",
            "job status web": "Placement Failure|Summary",
            "job history web": "Version",
            "job explain web": "node",
            "eval list": "web",
            "node status": "No nodes",
            "queue": "",
            "namespace list": "default",
            "var get db": "ann",
            "operator scheduler get-config": "binpack",
            "operator raft list-peers": lost.rpc,
            "operator snapshot save left.snap": "written",
        }.items():
            done = cluster.cli(*command.split(), "-stale", via=left)
            assert re.search(expected, done.stdout), done
            assert "list-peers" in command or "knows no leader" in done.stderr
        stored = json.loads(cluster.cli("job", "inspect", "-stale", "web", via=left).stdout)
        assert not stored["Job"]["Stop"]

        table = """
            operator raft list-peers -stale -> 0 {lost}
            operator snapshot save -stale nomad.snap -> 0 written
            operator api -X GET /v1/jobs?stale -> 0 "ID":"web"
        """
        expect(Operator(left.http, tmp_path), table, lost=lost.rpc)
