"""`steppe quota`."""

import json

import click

from steppe_cli.framework import find
from steppe_cli.framework.common_flags import connected, json_flag
from steppe_cli.framework.files import read_text, reporting_os_errors
from steppe_cli.framework.flags import Group, argument, switch
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import echo, fields, heading, show_json, table, warn
from steppe_cli.views.quota import show_usage
from steppe_jobspec.quota_file import read_quota
from steppe_jobspec.text.files import STANDARD_INPUT
from steppe_jobspec.text.json_text import looks_like_json
from steppe_jobspec.text.limits import MAX_FILE_BYTES
from steppe_model.api import quotas
from steppe_model.api.common import DeleteRequest, ListRequest, Page
from steppe_model.errors import InvalidError
from steppe_model.state.quota import Quota
from steppe_nomad_json.quotas import quota_json, usage_json

command = Group(name="quota")

_EXAMPLE = """\
name        = "default-quota"
description = "What one team may hold at once"

# Attach it with: steppe namespace apply -quota default-quota NAMESPACE
limit {
  region = "global"

  # Leave a limit out, or write 0, for no limit. A negative one forbids the resource.
  region_limit {
    cpu    = 8000  # MHz
    memory = 16384 # MB

    # Here 0 forbids too. A count may be a fraction.
    device "gpu" {
      count = 2
    }

    storage {
      variables = "10 MiB"
    }
  }
}
"""


def _find(session: Session, name: str) -> Quota:
    found = session.call(quotas.LIST, ListRequest(page=Page(name))).quotas
    return find.by_name(found, "quota", name)


@command.command()
@argument("file", required=False)
@switch("json", "Write JSON, not HCL.", to="as_json")
def init(file: str | None, as_json: bool) -> None:
    """Write an example quota to spec.hcl, or to FILE. It never overwrites one.

    \b
      steppe quota init research.hcl
    """
    text, file = _EXAMPLE, file or ("spec.json" if as_json else "spec.hcl")
    if as_json:
        document = quota_json(read_quota("example", text).quota)
        del document["CreateIndex"], document["ModifyIndex"], document["Limits"][0]["Hash"]
        text = json.dumps(document, indent=2) + "\n"
    with reporting_os_errors(f"write {file}"), open(file, "x", encoding="utf-8") as written:
        written.write(text)
    echo(f"Example quota specification written to {file}")


@command.command()
@argument("file")
@switch("json", "Insist that the file is JSON.", to="as_json")
@connected
def apply(session: Session, file: str, as_json: bool) -> None:
    """Create or replace a quota, from a file in HCL or JSON, or - for standard input.

    \b
      steppe quota apply research.hcl
    """
    name, text = STANDARD_INPUT if file == "-" else file, read_text(file, MAX_FILE_BYTES)
    if as_json and not looks_like_json(text):
        raise InvalidError(f"{name} is not JSON, which -json asks for.")
    quota, warnings = read_quota(name, text)
    warn(warnings)
    session.call(quotas.PUT, quotas.PutQuotaRequest(quota))
    echo(f'Successfully applied quota "{quota.name}"')


@command.command("list")
@json_flag
@connected
def list_quotas(session: Session, as_json: bool) -> None:
    """List quotas.

    \b
      steppe quota list
    """
    found = session.call(quotas.LIST, ListRequest()).quotas
    if as_json:
        show_json([quota_json(each) for each in found])
    else:
        table("Name|Description", ((each.name, each.description) for each in found), "No quotas")


@command.command()
@click.argument("name")
@json_flag
@connected
def status(session: Session, name: str, as_json: bool) -> None:
    """Show a quota's limits, and how much of each is in use.

    \b
      steppe quota status research
    """
    found = session.call(quotas.LIST_USAGE, ListRequest(page=Page(name))).usages
    quota = find.by_name([each.quota for each in found], "quota", name)
    usage = next(each for each in found if each.quota is quota)
    if as_json:
        show_json(usage_json(usage))
        return
    namespaces = ",".join(usage.namespaces)
    fields([("Name", quota.name), ("Description", quota.description), ("Namespaces", namespaces)])
    heading("Limits")
    show_usage(usage)


@command.command()
@click.argument("name")
@json_flag
@connected
def inspect(session: Session, name: str, as_json: bool) -> None:
    """Print a quota as JSON, which `quota apply` reads.

    \b
      steppe quota inspect research > research.json
    """
    show_json(quota_json(_find(session, name)))


@command.command()
@click.argument("name")
@connected
def delete(session: Session, name: str) -> None:
    """Remove a quota that no namespace names.

    \b
      steppe quota delete research
    """
    session.call(quotas.DELETE, DeleteRequest(name))
    echo(f'Successfully deleted quota "{name}"')
