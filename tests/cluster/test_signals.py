"""What a leader does when it is told to stop."""

import json
import signal

from tests.support.cluster import Cluster


def test_on_sigterm_a_leader_hands_over_before_it_exits(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.start_servers(3, top="log_json = true")
        leader = cluster.leader()
        assert leader.kill(signal.SIGTERM) == 0
        events = [json.loads(line)["event"] for line in leader.log.splitlines()]
        assert "handed over the leadership" in events
        assert cluster.leader() is not leader
