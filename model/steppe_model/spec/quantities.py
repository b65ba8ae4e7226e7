"""Amounts with a unit, such as "16 GiB", as the attributes of devices hold them."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

CACHED_QUANTITIES = 1024
NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)

_QUANTITY = re.compile(rf"({NUMBER.pattern})\s*([A-Za-z/]*)", re.ASCII)
_BYTES = {
    "B": 1,
    "kB": 1000,
    **{f"{prefix}B": 1000**power for power, prefix in enumerate("KMGTPE", 1)},
    **{f"{prefix}iB": 1024**power for power, prefix in enumerate("KMGTPE", 1)},
}
_UNITS = {  # what each measures, and its size
    "": ("", 1),
    **{unit: ("bytes", size) for unit, size in _BYTES.items()},
    **{f"{unit}/s": ("rate", size) for unit, size in _BYTES.items()},
    **{f"{prefix}Hz": ("frequency", 1000**power) for power, prefix in enumerate(("", *"kMG"))},
    **{f"{prefix}W": ("power", 1000**power) for power, prefix in enumerate(("m", "", *"kMG"))},
}


class Quantity(NamedTuple):
    measure: str  # bytes, rate, frequency or power; empty for a plain number
    amount: Decimal  # of the measure's smallest unit


@lru_cache(CACHED_QUANTITIES)
def quantity(text: str | None) -> Quantity | None:
    found = _QUANTITY.fullmatch(text or "")
    if found is None or found[2] not in _UNITS:
        return None
    measure, size = _UNITS[found[2]]
    return Quantity(measure, Decimal(found[1]) * size)


def mebibytes(text: str | None) -> int:
    """Rounded down; 0 if the text is not a size."""
    found = quantity(text)
    return max(int(found.amount) >> 20, 0) if found and found.measure == "bytes" else 0
