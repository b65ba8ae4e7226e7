"""`steppe agent`: its settings, its data directory, and the wiring of its parts."""
