"""`steppe agent`."""

from pathlib import Path
from typing import Any

import click

from steppe_cli.agent.settings import Flags, read_settings
from steppe_cli.framework.flags import DURATION, Command, option, switch


@click.command("agent", cls=Command)
@switch("dev", "Run a server and a node with temporary state; Ctrl-C stops their tasks.")
@switch("server", "Run a server.", default=None)
@switch("client", "Run a node.", default=None)
@switch("dns", "Answer DNS queries for services (default: on 127.0.0.1:8600).", default=None)
@option("config", "PATH", "An agent file, or a directory of them. Later ones win.", multiple=True)
@option("data-dir", "DIR", "Where state is kept.")
@option("bind", "ADDRESS", "The address to listen on (default 127.0.0.1).")
@switch("insecure", "Allow an address other than loopback without TLS and ACLs.")
@option("node", "NAME", "This agent's name (default: the host's).")
@option("dc", "NAME", "This agent's datacenter (default dc1).")
@option("bootstrap-expect", "N", "How many servers found the cluster.", type=click.INT)
@option(
    "retry-join join", "ADDRESS", "A server's rpc address, for a server to join.", multiple=True
)
@option("retry-interval", "DURATION", "The pause between attempts to join.", type=DURATION)
@option("servers", "LIST", "Servers' rpc addresses for a node, separated by commas.")
@option("meta", "KEY=VALUE", "A node's metadata.", multiple=True)
@option("node-class", "NAME", "A node's class.")
@option("node-pool", "NAME", "A node's pool.")
@option("network-interface", "NAME", "The interface whose address tasks get.")
@option("log-level", "LEVEL", "debug, info (the default), warn or error.")
@switch("log-json", "Log one JSON object per line.", default=None)
def command(config: tuple[str, ...], **flags: Any) -> None:
    """Run a server, a node, or both. Flags win over agent files.

    \b
      steppe agent -dev
      steppe agent -config server.hcl
      steppe agent -client -data-dir /var/lib/steppe -servers 127.0.0.1:4647
    """
    settings = read_settings([Path(path) for path in config], Flags(**flags))
    from steppe_cli.agent.run import run_agent  # a mistake in the settings is reported sooner

    run_agent(settings)
