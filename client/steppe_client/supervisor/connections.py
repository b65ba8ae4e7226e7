"""The supervisor's side of one request."""

import contextlib
import json
import os
import selectors
import socket
from collections.abc import Callable
from typing import Any

from steppe_client.supervisor.protocol import MAX_MESSAGE_BYTES

SEND_TIMEOUT_S = 2.0


class Connection:
    """Reads a request, with any descriptors sent along, and stays open until it is answered."""

    def __init__(
        self,
        peer: socket.socket,
        selector: selectors.BaseSelector,
        on_request: Callable[["Connection", bytes], None],
        on_close: Callable[["Connection"], None],
    ) -> None:
        self.descriptors: list[int] = []
        self._peer = peer
        self._selector = selector
        self._on_request = on_request
        self._on_close = on_close
        self._received = b""
        peer.settimeout(SEND_TIMEOUT_S)
        selector.register(peer, selectors.EVENT_READ, self._read)

    def answer(self, **reply: Any) -> None:
        with contextlib.suppress(OSError):
            self._peer.sendall(json.dumps(reply).encode() + b"\n")
        self._close()

    def close_descriptors(self) -> None:
        while self.descriptors:
            os.close(self.descriptors.pop())

    def _read(self) -> None:
        try:
            data, descriptors, _, _ = socket.recv_fds(self._peer, 64 * 1024, 3)
        except OSError:
            data, descriptors = b"", []
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        self.descriptors += descriptors
        self._received += data
        if not data:
            self._close()
        elif len(self._received) > MAX_MESSAGE_BYTES:
            self.answer(error="the task's command and environment are too large", invalid=True)
        elif self._received.endswith(b"\n"):
            line, self._received = self._received, b""
            self._on_request(self, line)

    def _close(self) -> None:
        if self._peer.fileno() >= 0:
            self._selector.unregister(self._peer)
            self._peer.close()
            self.close_descriptors()
            self._on_close(self)
