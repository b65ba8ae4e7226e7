"""The state as a sequence of MessagePack parts: a header, then rows by table."""

from collections.abc import Container, Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from steppe_fsm.codec.interning import AllocationInterner
from steppe_fsm.commands import encode
from steppe_fsm.store.state import State
from steppe_model.base import Record
from steppe_model.errors import InvalidError
from steppe_model.levels import LEVEL

FORMAT = LEVEL  # the newest; a snapshot's format is the level of its state
# An older release refuses even the name of a later table.
TABLE_LEVELS = {"clusters": 2, "roles": 2, "revocations": 2, "keys": 2, "collected_jobs": 2}
TABLE_LEVELS |= {"results": 2, "uploads": 2, "quotas": 2, "recent_usage": 2, "rebalances": 2}
PART_BYTES = 256 << 10
PART_ROWS = 500
# Allocations alone are larger here than in the log, which abridges them.
SMALL_ALLOCATION_BYTES = 400


class Format(msgspec.Struct):
    """Read alone first, since a newer header may have anything else."""

    format: int


class Header(Record, frozen=True):
    format: int
    index: int
    tables: dict[str, tuple[int, int, int]]  # rows, last write, last delete


class Rows(Record, frozen=True):
    table: str
    rows: list[msgspec.Raw]


def capture(state: State) -> Iterator[bytes]:
    """Rows are frozen, so copying the lists now fixes the moment; encoding can wait."""
    tables = {
        name: table
        for name, table in state.tables.items()
        if TABLE_LEVELS.get(name, 1) <= state.level
    }
    marks = {name: (len(each), each.index, each.delete_index) for name, each in tables.items()}
    rows = {name: list(each.values()) for name, each in tables.items()}
    return _parts(Header(state.level, state.index, marks), rows)


def estimated_size(state: State) -> int:
    return SMALL_ALLOCATION_BYTES * len(state.allocs)


def _parts(header: Header, tables: dict[str, list[Any]]) -> Iterator[bytes]:
    yield encode(header)
    for name, rows in tables.items():
        part: list[msgspec.Raw] = []
        size = 0
        for row in rows:
            encoded = encode(row)
            part.append(msgspec.Raw(encoded))
            size += len(encoded)
            if size >= PART_BYTES or len(part) == PART_ROWS:
                yield encode(Rows(name, part))
                part, size = [], 0
        if part:
            yield encode(Rows(name, part))


def load(parts: Iterable[bytes], only: Container[str] | None = None) -> State:
    """With `only`, the other tables are left out."""
    try:
        return _load(iter(parts), only)
    except (msgspec.DecodeError, KeyError) as error:
        raise InvalidError(f"the snapshot's state cannot be read: {error}") from error


def _load(parts: Iterator[bytes], only: Container[str] | None) -> State:
    first = next(parts, b"")
    found = msgspec.msgpack.decode(first, type=Format).format
    if found > FORMAT:
        raise InvalidError(
            f"the snapshot's state has format {found}, but this release reads up to {FORMAT};"
            " open it with the newer release that wrote it"
        )
    header = msgspec.msgpack.decode(first, type=Header)
    state, interner = State(), AllocationInterner()
    state.index = header.index
    tables = state.tables
    for part in parts:
        batch = msgspec.msgpack.decode(part, type=Rows)
        if only and batch.table not in only:
            continue
        table = tables[batch.table]
        decode = msgspec.msgpack.Decoder(table.row_type).decode
        for raw in batch.rows:
            row = decode(raw)
            if table is state.allocs:
                row = interner.intern(row)
            elif table is state.jobs:
                version = state.versions[*row.key, row.revision]
                row = replace(row, job=version.job, source=version.source)
            table.write(table.key_of(row), row)
    for name, (rows, index, delete_index) in header.tables.items():
        table = tables[name]
        table.index, table.delete_index = index, delete_index
        if len(table) != rows and (not only or name in only):
            raise InvalidError(f"the snapshot has {len(table)} of its {rows} {name}")
    return state
