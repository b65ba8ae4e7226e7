"""Records over gRPC: the protobuf bridge, TLS, and clients that retry and fail over. Private.

Start at `remote.py`. `blocking.py` is the same client for code without an event loop.
The CLI and the SDK share `settings.py`, `logs.py`, `variables.py` and `waiting.py`, and block on
them through `synchronous.py`. Servers and nodes share `agent_log.py`.
"""
