"""Carrying out allocations: pure rules decide, runners act."""
