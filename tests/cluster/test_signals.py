"""What a leader does when it is told to stop."""

import signal

from tests.support.cluster import Cluster


def test_on_sigterm_a_leader_hands_over_before_it_exits(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.start_servers(3)
        leader = cluster.leader()
        assert leader.kill(signal.SIGTERM) == 0
        assert "handed over the leadership" in leader.log
        assert cluster.leader() is not leader
