"""Consensus. Only this package touches pysyncobj."""
