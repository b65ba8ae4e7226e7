"""A line of an agent's log, as `monitor` prints it."""

import json
import re

from steppe_model.node_protocol.calls import LogLine
from steppe_nomad_json.values import time_text

_PLAIN = re.compile(r"[\w.,:/@+-]+")


def line_json(line: LogLine) -> str:
    head = {"@timestamp": time_text(line.time), "@level": line.level, "@message": line.message}
    return json.dumps(head | line.fields)


def line_text(line: LogLine) -> str:
    """Users' text is quoted, so that it can neither pass for a line nor steer a terminal."""
    message = line.message if line.message.isprintable() else json.dumps(line.message)
    fields = (
        f"{name}={value if _PLAIN.fullmatch(value) else json.dumps(value)}"
        for name, value in sorted(line.fields.items())
    )
    return " ".join([time_text(line.time) or "", f"[{line.level.upper()}]", message, *fields])
