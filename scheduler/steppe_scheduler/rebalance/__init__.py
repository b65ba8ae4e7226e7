"""Rebalancing: which running allocations should change nodes, and when each move may begin.

Start with `planner.py`. `standing.py` has the quantity that moves improve, which is why they come
to an end. `progress.py` makes a plan's moves, and `keeping.py` plans for jobs that ask for it.
"""
