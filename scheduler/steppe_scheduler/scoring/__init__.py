"""The score stage: which of the feasible nodes with room is the best.

Start with `node_scorer.py`. A score is made of `binpack.py` and the `terms/` that apply.
"""
