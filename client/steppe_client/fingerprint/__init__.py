"""Measuring the machine. A fact must not change unless the machine did."""
