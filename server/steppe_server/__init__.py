"""The control plane. Private."""
