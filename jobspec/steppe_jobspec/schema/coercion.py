"""Values from HCL or JSON to the types that settings have. A mismatch raises ValueError."""

from collections.abc import Callable
from typing import Any

from steppe_jobspec.hcl import values as v
from steppe_jobspec.schema.table import Kind
from steppe_jobspec.text.limits import MAX_NESTING
from steppe_jobspec.text.places import Section


def _text(value: Any) -> str:
    return v.valid_text(v.to_text(value))


def _texts(value: Any) -> list[str]:
    return [_text(item) for item in v.to_list(value)]


def plain(value: Any, depth: int = 0) -> Any:
    """A copy made only of what JSON, MessagePack and protobuf all hold."""
    if isinstance(value, str):
        return v.valid_text(value)
    if value is None or isinstance(value, bool):
        return value
    if v.is_number(value):
        number = v.to_number(value)
        if not -1e308 < number < 1e308:
            raise ValueError("the number is too large")
        return number if isinstance(number, int) and abs(number) < 2**63 else float(number)
    if depth >= MAX_NESTING:
        raise ValueError(f"nested deeper than the limit of {MAX_NESTING} levels")
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    return {_text(key): plain(item, depth + 1) for key, item in v.to_map(value).items()}


def map_section(value: Any, place: str, convert: Callable[[Any], Any]) -> Section:
    section = Section(place)
    for key, item in v.to_map(value).items():
        try:
            section[_text(key)] = convert(item)
        except ValueError as error:
            raise ValueError(f"under {v.describe(key)}, {error}") from None
    if isinstance(value, Section):
        section.places = value.places
    return section


def _elements(value: Any) -> list[dict[str, str]]:
    found = []
    for index, item in enumerate(v.to_list(value)):
        try:
            found.append(dict(map_section(item, "", _text)))
        except ValueError as error:
            raise ValueError(f"in element {index}, {error}") from None
    if not found:
        raise ValueError("it needs at least one element")
    return found


def _dependency(value: Any) -> dict[str, str]:
    if not isinstance(value, dict):
        return {"Name": _text(value), "Condition": "succeeded"}
    given = {"Condition": "succeeded"} | {key.title(): _text(item) for key, item in value.items()}
    if given.keys() != {"Name", "Condition"}:
        raise ValueError('expected a name, or { name = "...", condition = "..." }')
    return {"Name": given["Name"], "Condition": given["Condition"]}


SIMPLE: dict[Kind, Callable[[Any], Any]] = {
    Kind.TEXT: _text,
    Kind.INTEGER: v.to_integer,
    Kind.NUMBER: lambda value: float(plain(v.to_number(value))),
    Kind.FLAG: v.to_bool,
    Kind.DURATION: v.to_duration,
    Kind.TEXTS: _texts,
    Kind.INTEGERS: lambda value: [v.to_integer(item) for item in v.to_list(value)],
    Kind.ANYTHING: plain,
    Kind.ELEMENTS: _elements,
    Kind.DEPENDENCIES: lambda value: [_dependency(item) for item in v.to_list(value)],
}
MAP_VALUES: dict[Kind, Callable[[Any], Any]] = {
    Kind.MAP: _text,
    Kind.HEADERS: _texts,
    Kind.OPAQUE: plain,
}


def coerce(kind: Kind, value: Any, place: str) -> Any:
    convert = SIMPLE.get(kind)
    return convert(value) if convert else map_section(value, place, MAP_VALUES[kind])
