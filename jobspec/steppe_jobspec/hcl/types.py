"""Type expressions, such as `list(string)`, as functions that convert a value to the type."""

from collections.abc import Callable

from steppe_jobspec.hcl import syntax as s
from steppe_jobspec.hcl import values as v
from steppe_jobspec.hcl.syntax import HclError
from steppe_jobspec.hcl.values import Value
from steppe_model.errors import quoted, suggestion

Converter = Callable[[Value], Value]

_SIMPLE: dict[str, Converter] = {
    "string": v.to_text,
    "number": v.to_number,
    "bool": v.to_bool,
    "any": lambda value: value,
}
_FORMS = "string, number, bool, any, list(T), set(T), map(T), tuple([...]) or object({...})"


def converter(node: s.Node) -> Converter:
    convert = _for_present_value(node)
    return lambda value: None if value is None else convert(value)


def _for_present_value(node: s.Node) -> Converter:
    match node:
        case s.Reference(name=name, keys=[]) if name in _SIMPLE:
            return _SIMPLE[name]
        case s.Call(name="list", arguments=[inner]):
            each = converter(inner)
            return lambda value: v.unified([each(item) for item in v.to_list(value)])
        case s.Call(name="set", arguments=[inner]):
            each = converter(inner)
            return lambda value: v.ValueSet.of(each(item) for item in v.to_list(value))
        case s.Call(name="map", arguments=[inner]):
            each = converter(inner)
            return lambda value: {key: each(item) for key, item in v.to_map(value).items()}
        case s.Call(name="tuple", arguments=[s.ListOf(items=items)]):
            return _tuple([converter(item) for item in items])
        case s.Call(name="object", arguments=[s.ObjectOf(keys=keys, values=types)]):
            names = [str(key.value) for key in keys if isinstance(key, s.Literal)]
            if len(names) == len(keys):
                return _object(dict(zip(names, map(converter, types), strict=True)))
    hint = suggestion(node.name, _SIMPLE) if isinstance(node, s.Reference) else ""
    raise HclError(node.at, f"a type is one of {_FORMS}, without quotes{hint}")


def _tuple(converters: list[Converter]) -> Converter:
    def convert(value: Value) -> Value:
        items = v.to_list(value)
        if len(items) != len(converters):
            raise ValueError(f"expected {len(converters)} elements, but found {len(items)}")
        return [each(item) for each, item in zip(converters, items, strict=True)]

    return convert


def _object(converters: dict[str, Converter]) -> Converter:
    def convert(value: Value) -> Value:
        members = v.to_map(value)
        for name in converters:
            if name not in members:
                raise ValueError(f"the attribute {quoted(name)} is missing")
        return {name: each(members[name]) for name, each in converters.items()}

    return convert


def converter_like(example: Value) -> Converter:
    """For a variable without a type, which takes that of its default."""
    convert = _SIMPLE["any"]
    if isinstance(example, str):
        convert = v.to_text
    elif isinstance(example, bool):
        convert = v.to_bool
    elif v.is_number(example):
        convert = v.to_number
    elif example is not None:
        convert = v.to_list if isinstance(example, list) else v.to_map
    return lambda value: None if value is None else convert(value)
