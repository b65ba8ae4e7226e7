"""Request bodies, read as Go reads JSON: names in any case, and null for a default."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Annotated, Any, TypeVar

import msgspec
from aiohttp import web

from steppe_model.errors import InvalidError, OverloadedError, suggestion
from steppe_server.http import limits
from steppe_server.http.errors import HttpError, shown
from steppe_server.http.values import MAX_INT, parse_duration

T = TypeVar("T")
_Int64 = Annotated[int, msgspec.Meta(ge=-MAX_INT, le=MAX_INT)]


class Fields:
    """A JSON object. A field that is not `known` is refused if it carries a value."""

    def __init__(self, data: object, known: Iterable[str], path: str = "") -> None:
        if not isinstance(data, dict):
            place = f'The field "{path[:-1]}"' if path else "The request body"
            raise InvalidError(f"{place} must be a JSON object.")
        names = {name.lower(): name for name in known}
        self._path = path
        self._values: dict[str, Any] = {}
        for key, value in data.items():
            name = names.get(key.lower())
            if name is None:
                if value:
                    hint = suggestion(key[:80], names.values()) or "."
                    raise InvalidError(f"The field {shown(path + key)} is not supported{hint}")
            elif name in self._values:
                raise InvalidError(f'The field "{path}{name}" is given twice.')
            elif value is not None:
                self._values[name] = value

    def raw(self, name: str) -> Any:
        return self._values.get(name)

    def require(self, *names: str) -> None:
        for name in names:
            if name not in self._values:
                raise InvalidError(f'The request body lacks the field "{self._path}{name}".')

    def _get(self, name: str, kind: Any, wanted: str, default: T) -> T:
        if name not in self._values:
            return default
        try:
            value: T = msgspec.convert(self._values[name], kind)
        except msgspec.ValidationError:
            raise InvalidError(f'The field "{self._path}{name}" must be {wanted}.') from None
        return value

    def text(self, name: str) -> str:
        return self._get(name, str, "a string", "")

    def flag(self, name: str, default: bool = False) -> bool:
        return self._get(name, bool, "true or false", default)

    def number(self, name: str) -> int:
        return self._get(name, _Int64, "a whole number of at most 63 bits", 0)

    def optional_number(self, name: str) -> int | None:
        return self.number(name) if name in self._values else None

    def duration(self, name: str) -> int:
        """Nanoseconds, or text such as "15s"."""
        value = self._values.get(name)
        if isinstance(value, str):
            return parse_duration(value or "0", f'The field "{self._path}{name}"')
        return self.number(name)

    def texts(self, name: str) -> tuple[str, ...]:
        return self._get(name, tuple[str, ...], "a list of strings", ())

    def text_map(self, name: str) -> dict[str, str]:
        return self._get(name, dict[str, str], "an object of strings", {})

    def any_map(self, name: str) -> dict[str, Any]:
        return self._get(name, dict[str, Any], "an object", {})

    def nullable_text_map(self, name: str) -> dict[str, str | None]:
        return self._get(name, dict[str, str | None], "an object of strings and nulls", {})

    def base64(self, name: str) -> bytes:
        return self._get(name, bytes, "a string in base64", b"")

    def block(self, name: str, *known: str) -> "Fields":
        return Fields(self._values.get(name, {}), known, f"{self._path}{name}.")

    def blocks(self, name: str, *known: str) -> list["Fields"]:
        items: list[Any] = self._get(name, list[Any], "a list of objects", [])
        return [Fields(each, known, f"{self._path}{name}[{n}].") for n, each in enumerate(items)]


def decode_json(data: bytes | bytearray | str, what: str) -> object:
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError) as error:
        reason = str(error).removeprefix("JSON is malformed: ")
        raise InvalidError(f"{what} is not valid JSON: {reason}.") from None
    except RecursionError:
        raise InvalidError(f"{what} is nested too deeply.") from None


class BodyBudget:
    """The bytes of request bodies that one server holds."""

    def __init__(self) -> None:
        self._held = 0

    def take(self, size: int) -> None:
        if self._held + size > limits.MAX_HELD_BODY_BYTES:
            most = limits.MAX_HELD_BODY_BYTES // limits.MIB
            raise OverloadedError(f"The agent already holds {most} MiB of request bodies.")
        self._held += size

    def give_back(self, size: int) -> None:
        self._held -= size


def check_body_size(size: int, limit: int) -> None:
    if size > limit:
        most = limit // limits.MIB
        raise HttpError(413, f"The request body is larger than the limit of {most} MiB.")


async def body_chunks(request: web.BaseRequest) -> AsyncIterator[bytes]:
    if request.headers.get("Expect", "").lower() == "100-continue":  # curl's way with a large body
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # the answer itself has not begun
    content = request.content
    while not content.at_eof():
        try:
            chunk = content.read_nowait()
            if not chunk:
                async with asyncio.timeout(limits.STALL_TIMEOUT_S):
                    chunk = await content.readany()
        except TimeoutError:
            raise HttpError(408, "The rest of the request body did not arrive.") from None
        except web.RequestPayloadError:
            raise InvalidError("The request body does not match its stated encoding.") from None
        yield chunk
