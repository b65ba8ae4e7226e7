"""What only the leader does. All of it starts from the state alone."""
