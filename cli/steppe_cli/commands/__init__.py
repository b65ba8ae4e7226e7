"""One module for each command group. Each names its top command `command`."""
