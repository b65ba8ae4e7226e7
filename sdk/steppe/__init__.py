"""Steppe's Python API."""
