"""Go's template language. No other module knows gotpl."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import gotpl
from gotpl.funcs import sprig

from steppe_client.templates.messages import MAX_MEMORY_MB, MAX_TEXT_BYTES, Request
from steppe_model.errors import InvalidError

Functions = dict[str, Callable[..., Any]]

_BUDGET = gotpl.ExecutionBudget(max_output_chars=MAX_TEXT_BYTES, max_template_depth=100)
_MAX_MESSAGE = 500
# These would read the agent's environment or contact an address.
_OUTWARD = ("env", "expandenv", "getHostByName")
SPRIG: Functions = {k: v for k, v in sprig.text_func_map().items() if k not in _OUTWARD}


class Fields:
    """A value with exactly the fields and methods that `field` gives; no Python attribute."""

    def field(self, name: str) -> object:
        raise InvalidError(f"there is no field {name}")

    def __gotemplate_lookup__(self, name: str) -> object:
        return self.field(name)


class Struct(Fields, dict[str, Any]):
    """Unlike in a map, a misspelt field is an error."""

    def field(self, name: str) -> object:
        if name not in self:
            raise InvalidError(f"there is no field {name}; there are {', '.join(self)}")
        return self[name]


def unindexed(numbers: range) -> object:
    """Something to range over that binds values only, as a channel does."""
    return gotpl.GoSeq(numbers)


def execute(request: Request, functions: Functions) -> bytes:
    """Any failure is the template's, and so an InvalidError."""

    def execute_template(name: str, data: object = None) -> str:
        return template.render_template(name, data)

    offered = {f"sprig_{name}": function for name, function in SPRIG.items()}
    offered |= functions | {"executeTemplate": execute_template}
    try:
        template = _parse(request, offered)
        return template.render().encode(errors="surrogateescape")
    except Exception as error:
        if isinstance(error, MemoryError) or isinstance(error.__cause__, MemoryError):
            raise InvalidError(f"it needs more than {MAX_MEMORY_MB} MB of memory") from None
        raise InvalidError(_plain(str(error))) from None


def _parse(request: Request, offered: Mapping[str, Callable[..., Any]]) -> gotpl.Template:
    # Preparing a function costs more than rendering most templates, so pass only those named.
    words = set(re.findall(r"\w+", request.text))
    functions = {name: offered[name] for name in words & offered.keys()}
    return gotpl.Template(
        request.text,
        delimiters=request.delimiters,
        functions=functions,
        missing_key="error" if request.error_on_missing_key else "default",
        sandbox=gotpl.SandboxPolicy(
            allow_functions=functions, allow_custom_lookup=True, max_template_chars=MAX_TEXT_BYTES
        ),
        budget=_BUDGET,
    )


def _plain(message: str) -> str:
    place = r'^(?:template: )?template:(\d+):(\d+): (?:executing "template": )?'
    text = re.sub(place, r"line \1, column \2: ", message)
    return text[:_MAX_MESSAGE].encode(errors="replace").decode()
