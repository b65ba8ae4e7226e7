"""`python -m steppe_cli`, the same as the `steppe` command."""

from steppe_cli.main import main

main()
