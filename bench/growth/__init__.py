"""Workloads for Steppe alone, on three servers."""
