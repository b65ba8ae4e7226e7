"""Where and how an agent logs."""

import logging
import sys
from functools import partial

import structlog

from steppe_cli.output.terminal import escape_controls
from steppe_wire import agent_log


def configure_logs(level: int, as_json: bool) -> None:
    console = structlog.dev.ConsoleRenderer(
        colors=False, repr_native_str=False, exception_formatter=structlog.dev.plain_traceback
    )
    rendering: list[structlog.typing.Processor] = (
        [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
        if as_json
        else [_escaped, console]
    )
    structlog.configure(
        processors=[
            partial(_publish_and_filter, level),
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso", utc=True),
            *rendering,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.DEBUG),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=max(level, logging.WARNING))


def _publish_and_filter(
    least: int, _: object, method: str, event: structlog.typing.EventDict
) -> structlog.typing.EventDict:
    """A monitor may ask for lines below the agent's own level."""
    level = structlog.processors.NAME_TO_LEVEL[method]
    agent_log.publish(level, event)
    if level < least and event["event"] != agent_log.AUDIT:
        raise structlog.DropEvent
    return event


def _escaped(_: object, __: str, event: structlog.typing.EventDict) -> structlog.typing.EventDict:
    return {
        key: escape_controls(value) if isinstance(value, str) else value
        for key, value in event.items()
    }
