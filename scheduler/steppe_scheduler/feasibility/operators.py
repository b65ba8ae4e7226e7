"""The operators of constraints and affinities. A missing value is None."""

import operator
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

import re2

from steppe_model.spec.quantities import NUMBER
from steppe_scheduler.feasibility.versions import in_range

EQUAL = ("=", "==", "is")
UNEQUAL = ("!=", "not")
ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
CACHED_PATTERNS = 256


def _ordered(order: Callable[[Any, Any], bool], left: str, right: str) -> bool:
    if NUMBER.fullmatch(left) and NUMBER.fullmatch(right):
        return order(Decimal(left), Decimal(right))
    return order(left, right)


@lru_cache(CACHED_PATTERNS)
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error:  # a pattern read from a node's meta has passed no validation
        return None


def _regexp(text: str, pattern: str) -> bool:
    compiled = _compiled(pattern)
    return compiled is not None and compiled.search(text) is not None


def members(listed: str) -> set[str]:
    return {each.strip() for each in listed.split(",")}


_ON_PRESENT: dict[str, Callable[[str, str], bool]] = {
    **dict.fromkeys(EQUAL, operator.eq),
    **{sign: partial(_ordered, order) for sign, order in ORDERS.items()},
    "regexp": _regexp,
    "version": partial(in_range, semver=False),
    "semver": partial(in_range, semver=True),
    "set_contains": lambda left, right: members(left) >= members(right),
    "set_contains_all": lambda left, right: members(left) >= members(right),
    "set_contains_any": lambda left, right: bool(members(left) & members(right)),
}


def holds(left: str | None, sign: str, right: str | None) -> bool:
    if sign in UNEQUAL:
        return left != right
    if sign == "is_set":
        return left is not None
    if sign == "is_not_set":
        return left is None
    return left is not None and right is not None and _ON_PRESENT[sign](left, right)
