"""Decides what runs where. No I/O. Private."""
