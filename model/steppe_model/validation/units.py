"""Durations so short that their author must have meant another unit."""

from collections.abc import Iterator
from functools import cache
from typing import get_args, get_origin

import msgspec

from steppe_model.base import MILLISECOND, Duration
from steppe_model.durations import duration_fields, duration_text
from steppe_model.errors import Problem

# Nomad reads 0 as the default in some of these waits, so its job files say "1ns" for none.
_MAY_BE_AN_INSTANT = (
    *("delay", "grace", "min", "min_healthy_time", "shutdown_delay", "splay", "stagger"),
)


def unit_problems(record: msgspec.Struct, path: tuple[str | int, ...] = ()) -> Iterator[Problem]:
    """Only a submission is refused for these. A job that was stored with one stays usable."""
    for name in duration_fields(type(record)):
        value: Duration = getattr(record, name) or 0
        if 0 < value < MILLISECOND and not (value == 1 and name in _MAY_BE_AN_INSTANT):
            yield Problem(
                (*path, name),
                f"{name} is {duration_text(value)}, but must be at least 1ms; a bare number "
                f'counts nanoseconds, so for seconds write "{value}s", '
                f"or in Python {value} * steppe.SECOND",
            )
    for name in _inner_fields(type(record)):
        inner = getattr(record, name)
        if isinstance(inner, tuple):
            for position, each in enumerate(inner):
                yield from unit_problems(each, (*path, name, position))
        elif inner is not None:
            yield from unit_problems(inner, (*path, name))


@cache
def _inner_fields(kind: type[msgspec.Struct]) -> tuple[str, ...]:
    """Those that hold a record, or a tuple of them."""

    def holds_record(hint: object) -> bool:
        if isinstance(hint, type) and issubclass(hint, msgspec.Struct):
            return True
        return get_origin(hint) is not dict and any(map(holds_record, get_args(hint)))

    return tuple(each.name for each in msgspec.structs.fields(kind) if holds_record(each.type))
