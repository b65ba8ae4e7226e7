"""`steppe operator snapshot`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from steppe_cli.framework.common_flags import connected, yes_flag
from steppe_cli.framework.files import replacing, reporting_os_errors
from steppe_cli.framework.flags import Group, argument, switch
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import confirm, echo, echo_stderr, fields, show_json
from steppe_cli.output.units import size
from steppe_model.api import cluster
from steppe_model.api.common import Read
from steppe_model.errors import UnavailableError

if TYPE_CHECKING:
    from steppe_server.offline.snapshots import SnapshotInfo

snapshot = Group(name="snapshot", help="Back up and restore the cluster's state.")

_CHUNK_BYTES = 1 << 20


def _verified(path: Path) -> "SnapshotInfo":
    from steppe_server.offline import snapshots

    return snapshots.inspect(path)


@snapshot.command()
@argument("file", type=click.Path(path_type=Path, readable=False))
@connected
def save(session: Session, file: Path) -> None:
    """Write the whole state to FILE, which is replaced only by a complete, verified copy.

    \b
      steppe operator snapshot save backup.snap
    """
    chunks = (chunk.data for chunk in session.feed(cluster.SAVE, Read()))
    with replacing(file, chunks) as draft:
        found = _verified(draft)
    echo(f"State at index {found.index} written to {file}")


def _chunks(file: BinaryIO, without_keys: bool) -> Iterator[cluster.SnapshotChunk]:
    while data := file.read(_CHUNK_BYTES):
        yield cluster.SnapshotChunk(data, without_keys)


def _preview(session: Session, file: Path) -> bool:
    """Returns whether the cluster has jobs or variables now."""
    from steppe_cli.commands.operator import restore_preview
    from steppe_server.offline.restore_preview import preview_restore

    present = (chunk.data for chunk in session.feed(cluster.SAVE, Read()))
    preview = preview_restore(file, present)
    restore_preview.show(preview, file.stat().st_mtime_ns)
    return preview.has_contents


@snapshot.command()
@argument("file", type=click.Path(path_type=Path, readable=False))
@switch("without-keys", "Go on even if the servers cannot open its variables.")
@yes_flag
@connected
def restore(session: Session, file: Path, without_keys: bool, yes: bool) -> None:
    """Replace the cluster's whole state with a snapshot. The servers stay as they are.

    It shows what would change, and asks. Without a terminal it needs -yes, unless the cluster has
    no jobs and no variables to lose.

    \b
      steppe operator snapshot restore backup.snap
    """
    _verified(file)
    has_contents = _preview(session, file)
    if not yes and (has_contents or sys.stdin.isatty()):
        confirm("Replace the cluster's state with this snapshot?")
    with reporting_os_errors(f"read {file}"), open(file, "rb") as content:
        confirmations = list(session.duplex(cluster.RESTORE, _chunks(content, without_keys)))
    if not confirmations:
        raise UnavailableError("The server did not confirm the restore.")
    echo("Snapshot restored")
    echo_stderr("Scheduling resumes once the servers know what each node runs, or that it is down.")


@snapshot.command()
@argument("file", type=click.Path(path_type=Path, readable=False))
@switch("json", "Print JSON.", to="as_json")
def inspect(file: Path, as_json: bool) -> None:
    """Verify a snapshot's checksums and describe it. Contacts no server.

    \b
      steppe operator snapshot inspect backup.snap
    """
    found = _verified(file)
    rows = {"Version": found.format, "Index": found.index, "Term": found.term}
    if as_json:
        show_json(rows | {"Size": found.size})
    else:
        fields([*rows.items(), ("Size", size(found.size))])
