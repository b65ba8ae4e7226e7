"""What every record is built from."""

from typing import Annotated

import msgspec

Duration = Annotated[int, "duration"]  # nanoseconds
Timestamp = Annotated[int, "timestamp"]  # nanoseconds since the Unix epoch; 0 means never

MILLISECOND = 1_000_000
SECOND = 1000 * MILLISECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE

DEFAULT_NAMESPACE = "default"
DEFAULT_POOL = "default"
ALL_POOLS = "all"

JobKey = tuple[str, str]  # namespace, job id


class Record(msgspec.Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    """An immutable value.

    Stored forms leave out defaults, so a default never changes. A field from a newer release is
    refused, since dropping it would be a silent misread.
    """
