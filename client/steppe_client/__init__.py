"""The node agent. Private."""
