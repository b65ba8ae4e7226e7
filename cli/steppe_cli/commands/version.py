"""`steppe version`."""

from importlib.metadata import version

import click

from steppe_cli.flags import Command


@click.command("version", cls=Command)
def command() -> None:
    """Print the version."""
    print(f"Steppe v{version('steppe')}")
