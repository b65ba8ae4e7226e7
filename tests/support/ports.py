"""Ports for tests' servers."""

import os
import random
import socket

# Below the dynamic ports that nodes hand out, and those of outgoing connections.
# Each test process has its own, since a port stays free until its agent has started.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
RANGE = range(10_000 + _WORKER % 4, 20_000, 4)
_given = set()


def free_port():
    for port in random.SystemRandom().sample(RANGE, 1000):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _given:
            _given.add(port)
            return port
    raise RuntimeError("no free port")
