"""The status code of each error."""

from steppe_model.errors import (
    ConflictError,
    DeniedError,
    InvalidError,
    NotFoundError,
    OverloadedError,
    SteppeError,
    UnavailableError,
)

_STATUSES = {
    InvalidError: 400,
    DeniedError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    OverloadedError: 429,
    UnavailableError: 503,
}


class HttpError(Exception):
    """A refusal that only HTTP has, such as a wrong method."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers or {}


def status_of(error: SteppeError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)


def shown(text: str) -> str:
    """A user's text, quoted and short enough for a sentence."""
    return f'"{text}"' if len(text) <= 80 else f'"{text[:77]}..."'
