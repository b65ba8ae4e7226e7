"""Rules on how allocations lie: `distinct_*`, spread, balance, and affinity between jobs.

Start with `rule.py`, the one interface that placing, waking, surplus and explain all use. Each
rule is a file in `rules/`.
"""
