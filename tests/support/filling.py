"""Records with every field drawn at random, found by reflection so that none is forgotten."""

import types
import typing

import msgspec

TEXTS = ("", "a", "web", "naïve ☃", "x/y", 'q"\\\n', "${attr.kernel.name}")
MAX_DEPTH = 7


def filled(hint, rng, depth=0):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    size = rng.choice((0, 1, 1, 2)) if depth < MAX_DEPTH else 0
    if origin is typing.Annotated:
        return filled(arguments[0], rng, depth)
    if origin in (typing.Union, types.UnionType):
        return filled(rng.choice(arguments), rng, depth)
    if origin is tuple:
        hints = arguments[:1] * size if arguments[-1] is Ellipsis else arguments
        return tuple(filled(each, rng, depth + 1) for each in hints)
    if origin is dict:
        return {rng.choice(TEXTS): filled(arguments[1], rng, depth + 1) for _ in range(size)}
    if hint is typing.Any:
        return rng.choice(("text", 7, 1.5, True, ["a", 2], {"nested": [{"deep": False}]}, [], {}))
    if issubclass(hint, msgspec.Struct):
        fields = msgspec.structs.fields(hint)
        return hint(**{each.name: filled(each.type, rng, depth + 1) for each in fields})
    choices = {
        type(None): (None,),
        str: TEXTS,
        int: (0, 1, -1, 50, 2**62),
        bool: (False, True),
        float: (0.0, -0.25, 1e300),
        bytes: (b"", b"\x00\xff"),
    }
    return rng.choice(choices[hint])


def record_types(*roots):
    """The roots and every record type that they can hold."""
    found, waiting = {}, list(roots)
    while waiting:
        hint = waiting.pop()
        waiting += typing.get_args(hint)
        if isinstance(hint, type) and issubclass(hint, msgspec.Struct) and hint not in found:
            found[hint] = None
            waiting += [each.type for each in msgspec.structs.fields(hint)]
    return sorted(found, key=lambda each: each.__name__)
