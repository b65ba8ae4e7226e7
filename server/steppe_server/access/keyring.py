"""Seals variables before they reach the log. The keys stay in a file outside it."""

import base64
import hashlib
import os
from pathlib import Path

import msgspec
from msgspec.structs import replace

from steppe_model.cluster import Variable
from steppe_model.errors import InvalidError, SteppeError

KEY_BYTES = 32
FORMAT = b"\x01"  # then the key's id, a nonce, and AES-256-GCM of the items
ID_BYTES, NONCE_BYTES = 4, 12


def new_key() -> str:
    return base64.b64encode(os.urandom(KEY_BYTES)).decode()


class Keyring:
    """One base64 key a line: the first seals, and all open. With no file, nothing is sealed."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._keys: dict[bytes, bytes] = {}
        self.reload()

    def reload(self) -> None:
        if self._path is None:
            return
        try:
            words = self._path.read_text(encoding="utf-8-sig").split()
            keys = [base64.b64decode(word, validate=True) for word in words]
        except OSError as error:
            raise InvalidError(f"cannot read {self._path}: {error.strerror}") from None
        except ValueError:
            keys = []
        if {len(key) for key in keys} != {KEY_BYTES}:
            raise InvalidError(f"{self._path} must have one {KEY_BYTES}-byte key a line, in base64")
        self._keys = {hashlib.sha256(key).digest()[:ID_BYTES]: key for key in keys}

    def seal(self, variable: Variable) -> Variable:
        if not (self._keys and variable.items):
            return replace(variable, sealed=b"")
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # 6 MB, so only if needed

        key_id, key = next(iter(self._keys.items()))
        nonce = os.urandom(NONCE_BYTES)
        box = AESGCM(key).encrypt(nonce, msgspec.msgpack.encode(variable.items), _label(variable))
        return replace(variable, items={}, sealed=FORMAT + key_id + nonce + box)

    def open(self, variable: Variable) -> Variable:
        if not variable.sealed:
            return variable
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        head, rest = variable.sealed[: 1 + ID_BYTES], variable.sealed[1 + ID_BYTES :]
        try:
            key = self._keys[head.removeprefix(FORMAT)]
            plain = AESGCM(key).decrypt(rest[:NONCE_BYTES], rest[NONCE_BYTES:], _label(variable))
        except (KeyError, InvalidTag):
            raise SteppeError(
                f'this server lacks the key that sealed the variable "{variable.path}";'
                " add it to the server's encryption_key_file"
            ) from None
        return replace(
            variable, items=msgspec.msgpack.decode(plain, type=dict[str, str]), sealed=b""
        )


def _label(variable: Variable) -> bytes:
    """Binds the items to their path, so that they cannot be moved to one that others may read."""
    return f"{variable.namespace}\0{variable.path}".encode()
