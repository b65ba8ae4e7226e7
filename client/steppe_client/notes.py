"""A small value that a task's helpers keep across restarts of the agent."""

from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from steppe_model.errors import InvalidError

FORMAT = 1
Value = TypeVar("Value")


class _Envelope(msgspec.Struct):
    format: int
    value: msgspec.Raw


class Notes(Generic[Value]):
    """Not synced to disk: a crash of the machine also ends the task that they describe."""

    def __init__(self, path: Path, kind: type[Value]) -> None:
        self._path = path
        self._kind = kind

    def read(self) -> Value | None:
        try:
            envelope = msgspec.json.decode(self._path.read_bytes(), type=_Envelope)
        except (FileNotFoundError, msgspec.DecodeError):
            return None
        if envelope.format > FORMAT:
            raise InvalidError(f"{self._path} was written by a newer version of Steppe")
        return msgspec.json.decode(envelope.value, type=self._kind)

    def write(self, value: Value) -> None:
        draft = self._path.with_suffix(".new")
        draft.write_bytes(msgspec.json.encode({"format": FORMAT, "value": value}))
        draft.replace(self._path)
