"""Drivers run tasks. Runners decide when."""
