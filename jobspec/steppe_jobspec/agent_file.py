"""Agent files, in HCL or JSON, to the Struct that describes them."""

import re
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import msgspec

from steppe_jobspec.hcl import syntax as s
from steppe_jobspec.hcl import values as v
from steppe_jobspec.hcl.evaluate import Evaluator
from steppe_jobspec.hcl.reader import Reader, constant
from steppe_jobspec.schema import coercion
from steppe_jobspec.schema.table import Kind
from steppe_jobspec.text.files import read_text
from steppe_jobspec.text.json_text import looks_like_json, read_json
from steppe_jobspec.text.limits import MAX_NESTING
from steppe_jobspec.text.places import Diagnostics, Section, Text
from steppe_model.errors import InvalidError, quoted, suggestion

T = TypeVar("T", bound=msgspec.Struct)
PlacedValue = tuple[Any, str]  # a value and its place


def read_agent_files(paths: Sequence[Path], into: type[T]) -> T:
    """Later files override earlier ones: blocks and maps key by key, anything else whole.

    A directory stands for its *.hcl and *.json files in order of name. A Struct may have
    `REFUSED`, a class-level map from names that it does not take to what to say about them.
    A tuple of Structs takes each block by itself.
    """
    files = (file for path in paths for file in _files(path))
    return _settings(((str(file), read_text(file)) for file in files), into)


def read_settings_text(name: str, content: str, into: type[T]) -> T:
    """As `read_agent_files`, for one text that is not in a file."""
    return _settings([(name, content)], into)


def decode_settings(value: object, into: type[T]) -> T:
    """As `read_agent_files`, for JSON that is already decoded."""
    return _decoded([(value, "")], into, Diagnostics())


def _settings(texts: Iterable[tuple[str, str]], into: type[T]) -> T:
    diagnostics = Diagnostics()
    given = [_read(name, content, diagnostics) for name, content in texts]
    diagnostics.check()
    return _decoded(given, into, diagnostics)


def _decoded(given: list[PlacedValue], into: type[T], diagnostics: Diagnostics) -> T:
    settings: T = _Decoder(diagnostics).struct(into, given, "")
    diagnostics.check()
    return settings


def _files(path: Path) -> list[Path]:
    try:
        names = sorted(path.iterdir())
    except OSError:
        return [path]  # reading it will say what is wrong, if it is not simply a file
    return [
        file for file in names if file.suffix in (".hcl", ".json") and not file.name.startswith(".")
    ]


def _read(name: str, content: str, diagnostics: Diagnostics) -> PlacedValue:
    text = Text(name, content.replace("\r\n", "\n"))
    if name.endswith(".json") or looks_like_json(text.content):
        return read_json(text), text.place(0)
    reader = Reader(text, Evaluator(), diagnostics)
    return _section(reader, reader.parse(relaxed=True)), text.place(0)


def _section(reader: Reader, block: s.Block) -> Section:
    """The block as JSON would have it: a label is a key, and a repeated block is a list."""
    section = Section(reader.place(block))
    for item in block.items:
        place = reader.place(item)
        with reader.collecting(item):
            earlier = section.get(item.name, _Blocks())
            repeats_a_block = type(earlier) is _Blocks and type(item) is s.Block
            if item.name in section and not repeats_a_block:
                raise ValueError(
                    f"{quoted(item.name)} is already set at {section.where(item.name)}"
                )
            if isinstance(item, s.Attribute):
                section.put(item.name, constant(item.value, reader.evaluator), place)
                continue
            if len(item.labels) > MAX_NESTING:
                raise ValueError(f"nested deeper than the limit of {MAX_NESTING} levels")
            inner = _section(reader, item)
            for label in reversed(item.labels):
                labelled = Section(place)
                labelled.put(label, inner, place)
                inner = labelled
            earlier.append(inner)
            section.put(item.name, earlier, section.places.get(item.name, place))
    return section


class _Blocks(list[Section]):
    """The blocks of one name."""


class _Decoder:
    def __init__(self, diagnostics: Diagnostics) -> None:
        self._diagnostics = diagnostics
        self._failures = 0

    def _fail(self, place: str, message: str) -> None:
        self._failures += 1
        self._diagnostics.add(place, message)

    def struct(self, kind: type[msgspec.Struct], given: list[PlacedValue], path: str) -> Any:
        failures = self._failures
        fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
        members = self._checked_members(given, path)
        values = {}
        for name, settings in members.items():
            if name in fields:
                inner = f"{path}.{name}" if path else name
                values[fields[name].name] = self._value(fields[name].type, settings, inner)
                continue
            inside = f' in "{path}"' if path else ""
            message = getattr(kind, "REFUSED", {}).get(name)
            message = message or f"unknown setting {quoted(name)}{inside}{suggestion(name, fields)}"
            for _, place in settings:
                self._fail(place, message)
        place = given[-1][1] if given else ""
        for name, field in fields.items():
            if field.required and name not in members:
                self._fail(place, f'"{path or "the file"}" needs "{name}"')
        if self._failures == failures:
            try:
                return kind(**values)
            except (InvalidError, ValueError) as error:
                self._fail(_place_named(str(error), members) or place, str(error))
        return None

    def _checked_members(self, given: list[PlacedValue], path: str) -> dict[str, list[PlacedValue]]:
        for block, place in _blocks(given):
            if not isinstance(block, dict):
                self._fail(place, f'"{path or "the file"}": {v.mismatch("a block", block)}')
        return _members(given)

    def _value(self, kind: Any, given: list[PlacedValue], path: str) -> Any:
        kind = _without_none(kind)
        if _is_struct(kind):
            return self.struct(kind, given, path)
        if get_origin(kind) is tuple and _is_struct(each := get_args(kind)[0]):
            return tuple(self.struct(each, [block], path) for block in _blocks(given))
        if get_origin(kind) is dict:
            return {
                key: self._value(get_args(kind)[1], settings, f"{path}.{quoted(key)[1:-1]}")
                for key, settings in self._checked_members(given, path).items()
            }
        convert = _converter(kind)
        result = None
        for value, place in given:
            try:
                if isinstance(value, _Blocks):
                    raise ValueError('it is not a block; set it with "="')
                result = convert(value)
            except ValueError as error:
                self._fail(place, f'"{path}": {error}')
        return result


def _blocks(given: list[PlacedValue]) -> Iterator[PlacedValue]:
    for value, place in given:
        for block in v.wrap_in_list(value):
            yield block, block.place if isinstance(block, Section) else place


def _members(given: list[PlacedValue]) -> dict[str, list[PlacedValue]]:
    """Each key of the given blocks, with every value that it was given."""
    members: dict[str, list[PlacedValue]] = {}
    for block, place in _blocks(given):
        if not isinstance(block, dict):
            continue
        for key, item in block.items():
            where = block.where(key) if isinstance(block, Section) else place
            if item is not None:
                members.setdefault(key, []).append((item, where))
    return members


def _place_named(message: str, members: dict[str, list[PlacedValue]]) -> str:
    """The place of the first setting that a message names, or of one inside it named later."""
    place = ""
    for word in re.findall(r"[\w-]+", message):
        if word in members:
            given = members[word]
            place = given[-1][1]
            members = _members(given)
    return place


def _is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def _without_none(kind: Any) -> Any:
    if get_origin(kind) in (Union, types.UnionType):
        (kind,) = (member for member in get_args(kind) if member is not types.NoneType)
    return kind


def _converter(kind: Any) -> Callable[[Any], Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _duration if "duration" in arguments else _converter(arguments[0])
    if origin in (tuple, list):
        each = _converter(arguments[0])
        return lambda value: origin(each(item) for item in v.to_list(value))
    return _CONVERTERS[kind]


def _duration(value: Any) -> Any:
    """A bare number would mean nanoseconds, which nobody means in an agent file."""
    return v.to_duration(v.to_text(value))


_CONVERTERS: dict[Any, Callable[[Any], Any]] = {
    str: coercion.SIMPLE[Kind.TEXT],
    int: v.to_integer,
    bool: v.to_bool,
    float: coercion.SIMPLE[Kind.NUMBER],
}
