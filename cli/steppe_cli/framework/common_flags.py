"""Flags that many commands share, and `connected`, which adds those that choose a cluster."""

import functools
from collections.abc import Callable
from contextlib import closing
from typing import Any

import click

from steppe_cli.framework.flags import option, switch
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import turn_color_off

_CREDENTIALS = ("token", "ca_cert", "client_cert", "client_key")

json_flag = switch("json", "Print JSON in the shape of the HTTP API.", to="as_json")
verbose_flag = switch("verbose", "Show whole ids and more detail.")
detach_flag = switch("detach", "Return at once, without following the evaluation.")
yes_flag = switch("yes y", "Do not ask for confirmation.")


def connected(command: Callable[..., int | None]) -> Callable[..., int | None]:
    """Give a command a Session as its first argument. It is the decorator nearest the function."""

    @option("address", "LIST", "Servers' rpc addresses (default: STEPPE_ADDR, or 127.0.0.1:4647).")
    @option("namespace", "NAME", "The namespace (default: STEPPE_NAMESPACE); * lists all.")
    @option("token", "SECRET", "The ACL token (default: STEPPE_TOKEN, which ps cannot show).")
    @option("ca-cert", "FILE", "The cluster's authority (default: STEPPE_CACERT).")
    @option("client-cert", "FILE", "Your certificate (default: STEPPE_CLIENT_CERT).")
    @option("client-key", "FILE", "Its key (default: STEPPE_CLIENT_KEY).")
    @switch("stale", "Read the answering server's own copy, even with no leader.")
    @switch("no-color", "Print no colours, as NO_COLOR does.")
    @functools.wraps(command)
    def with_session(
        address: str | None, namespace: str | None, stale: bool, no_color: bool, **flags: Any
    ) -> int | None:
        if no_color:
            turn_color_off()
        credentials = {name: flags.pop(name) for name in _CREDENTIALS}
        session = Session(address, namespace, stale=stale, **credentials)
        click.get_current_context().with_resource(closing(session))
        return command(session, **flags)

    return with_session
