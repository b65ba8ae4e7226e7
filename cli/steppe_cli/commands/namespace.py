"""`steppe namespace`."""

import re
from contextlib import suppress

import click
from msgspec import Struct
from msgspec.structs import replace

from steppe_cli.framework import find
from steppe_cli.framework.common_flags import connected, json_flag
from steppe_cli.framework.files import read_blocks
from steppe_cli.framework.flags import Group, key_values, option
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import echo, heading, show_json, warn
from steppe_cli.views.quota import show_usage
from steppe_cli.views.scopes import show_namespace, show_namespaces, show_settings
from steppe_model.api import namespaces, quotas
from steppe_model.api.common import DeleteRequest, ListRequest, Page
from steppe_model.errors import DeniedError, InvalidError, quoted
from steppe_model.state.cluster import Guarantee, HostAccess, Namespace, NamespaceCapabilities
from steppe_model.validation.namespace_shares import check_shares
from steppe_nomad_json.cluster import namespace_json

command = Group(name="namespace")


class _GuaranteeBlock(Struct):
    cpu: int = 0
    memory: int = 0
    gpus: int = 0

    def record(self) -> Guarantee:
        return Guarantee(self.cpu, self.memory, self.gpus)


class _NamespaceFile(Struct):
    name: str
    description: str = ""
    meta: dict[str, str] = {}
    capabilities: NamespaceCapabilities = NamespaceCapabilities()
    host_access: tuple[str, ...] | None = None
    quota: str = ""
    weight: int | None = None
    guarantee: _GuaranteeBlock | None = None

    def __post_init__(self) -> None:
        check_shares(self.record())

    def record(self) -> Namespace:
        return Namespace(
            self.name,
            self.description,
            self.meta,
            capabilities=self.capabilities,
            host_access=None if self.host_access is None else HostAccess(self.host_access),
            quota=self.quota,
            weight=self.weight,
            guarantee=self.guarantee.record() if self.guarantee else None,
        )


def _parse_guarantee(text: str) -> Guarantee:
    pairs = [] if text == "none" else text.replace(" ", "").split(",")
    amounts = key_values(pairs, "-guarantee")
    if len(amounts) < len(pairs):
        raise InvalidError("-guarantee names a resource twice.")
    for name, amount in amounts.items():
        if name not in _GuaranteeBlock.__struct_fields__:
            raise InvalidError(f"-guarantee takes cpu, memory and gpus, not {quoted(name)}.")
        if not re.fullmatch("[0-9]{1,18}", amount):
            raise InvalidError(f"-guarantee takes a whole number for {name}, not {quoted(amount)}.")
    return _GuaranteeBlock(**{name: int(amount) for name, amount in amounts.items()}).record()


def _all(session: Session) -> dict[str, Namespace]:
    return {each.name: each for each in session.call(namespaces.LIST, ListRequest()).namespaces}


@command.command("list")
@json_flag
@connected
def list_namespaces(session: Session, as_json: bool) -> None:
    """List namespaces.

    \b
      steppe namespace list
    """
    found = _all(session).values()
    if as_json:
        show_json([namespace_json(each) for each in found])
    else:
        show_namespaces(found)


@command.command()
@click.argument("name")
@json_flag
@connected
def status(session: Session, name: str, as_json: bool) -> None:
    """Show a namespace.

    \b
      steppe namespace status -json payments
    """
    found = find.by_name(_all(session).values(), "namespace", name)
    if as_json:
        show_json(namespace_json(found))
        return
    show_namespace(found)
    if found.quota:
        _show_quota(session, found.quota)


def _show_quota(session: Session, name: str) -> None:
    with suppress(DeniedError):  # a policy may deny quotas, and allow the namespace
        for usage in session.call(quotas.LIST_USAGE, ListRequest(page=Page(name, limit=1))).usages:
            if usage.quota.name == name:
                heading("Quota Limits")
                show_usage(usage)


@command.command()
@click.argument("name", metavar="NAME|FILE")
@option("description", "TEXT", "What it is for.")
@option(
    "host-access", "KINDS", "What its tasks may have of their nodes: all, none, or a,b.", to="kinds"
)
@option("quota", "NAME", 'The quota that limits it; "" for none.')
@option("weight", "N", "Its weight in fair share; at first 1.", type=int)
@option("guarantee", "AMOUNTS", "What it can always have: cpu=MHZ,memory=MB,gpus=N, or none.")
@connected
def apply(
    session: Session,
    name: str,
    description: str | None,
    kinds: str | None,
    *,
    quota: str | None,
    weight: int | None,
    guarantee: str | None,
) -> None:
    """Create or change a namespace.

    A FILE, or - for standard input, sets name, description, meta, capabilities, host_access,
    quota, weight and guarantee.

    \b
      steppe namespace apply -description Payments payments
      steppe namespace apply -host-access paths,network monitoring
      steppe namespace apply -quota research -weight 3 -guarantee gpus=4 vision
    """
    if name == "-" or "." in name or "/" in name:  # no namespace's name has these
        wanted = read_blocks(name, _NamespaceFile).record()
    else:
        present = _all(session).get(name, Namespace(name))
        wanted = Namespace(name, present.description, present.meta)
    if description is not None:
        wanted = replace(wanted, description=description)
    if kinds is not None:
        allowed = () if kinds == "none" else tuple(each.strip() for each in kinds.split(","))
        wanted = replace(wanted, host_access=HostAccess(allowed))
    if quota is not None:
        wanted = replace(wanted, quota=quota)
    if weight is not None:
        wanted = replace(wanted, weight=weight)
    if guarantee is not None:
        wanted = replace(wanted, guarantee=_parse_guarantee(guarantee))
    check_shares(wanted)
    warn(session.call(namespaces.PUT, namespaces.PutNamespaceRequest(wanted)).warnings)
    echo(f'Successfully applied namespace "{wanted.name}"')
    show_settings(_all(session)[wanted.name])


@command.command()
@click.argument("name")
@connected
def delete(session: Session, name: str) -> None:
    """Remove a namespace that holds no live job and no variable.

    \b
      steppe namespace delete payments
    """
    session.call(namespaces.DELETE, DeleteRequest(name))
    echo(f'Successfully deleted namespace "{name}"')
