"""Identifiers, in the form of UUIDs."""

from random import Random


def uuid_text(sixteen: bytes) -> str:
    digits = sixteen.hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def new_id(rng: Random) -> str:
    return uuid_text(rng.randbytes(16))
