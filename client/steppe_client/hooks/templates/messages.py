"""What the agent and its rendering process say to each other."""

from typing import Literal, NamedTuple

from steppe_model.api.services import ServiceInstance, ServiceName
from steppe_model.base import Record
from steppe_model.state.cluster import Variable

MAX_TEXT_BYTES = 8 * 1024 * 1024  # of a template, its result, or a file that it reads
MAX_QUERIES = 1000  # of one template
MAX_CPU_S = 5
MAX_MEMORY_MB = 512


class Query(NamedTuple):
    """Something that a template reads, and that can change."""

    kind: Literal["variable", "variables", "service", "any_service", "services", "file"]
    name: str = ""
    namespace: str = ""


class Answer(Record, frozen=True):
    """Only the field of its query's kind is set."""

    variable: Variable | None = None
    variables: tuple[Variable, ...] = ()
    instances: tuple[ServiceInstance, ...] = ()
    services: tuple[ServiceName, ...] = ()
    text: str | None = None
    error: str = ""


class Request(Record, frozen=True):
    text: str
    delimiters: tuple[str, str] = ("{{", "}}")
    error_on_missing_key: bool = False
    namespace: str = ""
    values: dict[str, str] = {}
    answers: tuple[tuple[Query, Answer], ...] = ()


class Rendering(Record, frozen=True):
    """The rest counts only if the request answered all of `queries`; else it was a guess."""

    queries: tuple[Query, ...] = ()
    missing: tuple[str, ...] = ()  # what must exist before there is a result
    error: str = ""
    output: bytes = b""
