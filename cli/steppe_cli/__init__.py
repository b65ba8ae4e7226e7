"""The steppe command. Private."""
