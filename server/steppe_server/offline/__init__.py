"""What the `steppe` command does with no running server.

`data_dir.py` works on a stopped server's log, and `snapshots.py` checks a saved file.
`restore_preview.py` and `simulation.py` load a snapshot's state. `trace.py` replays a site's log,
which `swf.py` reads. They are apart so that a command imports only what it needs.
"""
