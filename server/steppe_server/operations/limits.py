"""Checks that several operations share."""

import re

from steppe_model.errors import InvalidError

MAX_META_BYTES = 256 << 10
MAX_DESCRIPTION = 256
_SCOPE_NAME = re.compile(r"[A-Za-z0-9_-]{1,128}")


def check_meta(meta: dict[str, str]) -> None:
    if sum(len(key) + len(value) for key, value in meta.items()) > MAX_META_BYTES:
        raise InvalidError(f"meta has at most {MAX_META_BYTES} bytes")


def check_scope(noun: str, name: str, description: str = "") -> None:
    if not _SCOPE_NAME.fullmatch(name):
        raise InvalidError(f'{noun} "{name[:200]}" must be 1 to 128 letters, digits, - and _')
    if len(description) > MAX_DESCRIPTION:
        raise InvalidError(f"a {noun}'s description has at most {MAX_DESCRIPTION} characters")
