"""Following a group's scaling target, with no I/O and no clock.

Start at `autoscaler.py`. `load.py` turns the nodes' figures into a group's load, and `rules.py`
turns the recent loads into a count.
"""
