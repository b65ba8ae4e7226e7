"""`steppe operator snapshot`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from steppe_cli.files import explained, replacing
from steppe_cli.flags import Group, argument, switch
from steppe_cli.session import Session, connected
from steppe_cli.terminal import fields, say, show_json
from steppe_cli.units import size
from steppe_model.api import cluster
from steppe_model.api.common import Read
from steppe_model.errors import UnavailableError

if TYPE_CHECKING:
    from steppe_server.raft.snapshot_file import SnapshotInfo

snapshot = Group(name="snapshot", help="Back up and restore the cluster's state.")

_CHUNK_BYTES = 1 << 20


def _verified(path: Path) -> "SnapshotInfo":
    from steppe_server.raft import snapshot_file

    return snapshot_file.inspect(path)


@snapshot.command()
@argument("file", type=click.Path(path_type=Path, readable=False))
@switch("stale", "Take the answering server's state, even with no leader.")
@connected
def save(session: Session, file: Path, stale: bool) -> None:
    """Write the whole state to FILE, which is replaced only by a complete, verified copy.

    \b
      steppe operator snapshot save backup.snap
    """
    chunks = (chunk.data for chunk in session.feed(cluster.SAVE, Read(stale=stale)))
    with replacing(file, chunks) as draft:
        found = _verified(draft)
    say(f"State at index {found.index} written to {file}")


def _chunks(file: BinaryIO) -> Iterator[cluster.SnapshotChunk]:
    while data := file.read(_CHUNK_BYTES):
        yield cluster.SnapshotChunk(data)


@snapshot.command()
@argument("file", type=click.Path(path_type=Path, readable=False))
@connected
def restore(session: Session, file: Path) -> None:
    """Replace the cluster's whole state with a snapshot. The servers stay as they are.

    \b
      steppe operator snapshot restore backup.snap
    """
    _verified(file)
    with explained(f"read {file}"), open(file, "rb") as content:
        if not list(session.duplex(cluster.RESTORE, _chunks(content))):
            raise UnavailableError("The server did not confirm the restore.")
    say("Snapshot restored")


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
