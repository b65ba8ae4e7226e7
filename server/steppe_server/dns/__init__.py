"""The service catalogue over DNS.

Start at `server.py`, which holds the sockets. `names.py` says what a name asks for, `cache.py`
reads that from the servers, and `messages.py` writes the answer. It reaches the state only through
an operation, so a node agent can serve it too.
"""
