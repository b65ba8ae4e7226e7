"""Durations as Go writes them, such as 1h30m."""

import goduration

from steppe_model.base import Duration
from steppe_model.errors import InvalidError


def parse_duration(text: str) -> Duration:
    try:
        return int(goduration.Duration.parse(text).nanoseconds)
    except ValueError:
        raise InvalidError(f'"{text}" is not a duration such as "30s" or "1h30m"') from None


def duration_text(duration: Duration) -> str:
    return str(goduration.Duration.from_nanoseconds(duration))
