"""Keeps the answers to a task's template queries current, with one blocking read for each."""

import asyncio
import random
from collections.abc import Collection

from msgspec.structs import replace

from steppe_client import confined
from steppe_client.context import TaskContext
from steppe_client.hooks.templates.messages import MAX_TEXT_BYTES, Answer, Query
from steppe_model.api import services, variables
from steppe_model.api.common import GetRequest, ListRequest, Page, Read
from steppe_model.errors import DeniedError, InvalidError, NotFoundError, SteppeError

FILE_POLL_S = 2.0
MIN_GAP_S = 0.05  # between two reads of one query
MAX_RETRY_S = 5.0


class Sources:
    def __init__(self, context: TaskContext, tasks: asyncio.TaskGroup) -> None:
        self._context = context
        self._tasks = tasks
        self._followers: dict[Query, asyncio.Task[None]] = {}
        self.answers: dict[Query, Answer] = {}
        self.outages: dict[Query, str] = {}  # why the latest read failed
        self.changed = asyncio.Event()

    def follow(self, queries: Collection[Query]) -> None:
        """Follow these and no others."""
        for query in self._followers.keys() - queries:
            self._followers.pop(query).cancel()
            self.answers.pop(query, None)
            self.outages.pop(query, None)
        for query in set(queries) - self._followers.keys():
            self._followers[query] = self._tasks.create_task(self._follow(query))

    async def _follow(self, query: Query) -> None:
        index, retry_s = 0, MIN_GAP_S
        while True:
            try:
                answer, index = await self._read(query, Read(index=index))
            except (InvalidError, DeniedError, NotFoundError) as error:
                answer, index = Answer(error=str(error)), 0
            except SteppeError as error:
                self.outages[query] = str(error)
                self.changed.set()
                retry_s = min(2 * retry_s, MAX_RETRY_S)
                await asyncio.sleep(retry_s * random.uniform(0.5, 1))
                continue
            retry_s = MIN_GAP_S
            self.outages.pop(query, None)
            if self.answers.get(query) != answer:
                self.answers[query] = answer
                self.changed.set()
            await asyncio.sleep(FILE_POLL_S if answer.error or query.kind == "file" else MIN_GAP_S)

    async def _read(self, query: Query, read: Read) -> tuple[Answer, int]:
        api = self._context.api
        one = GetRequest(id=query.name, namespace=query.namespace, read=read)
        many = ListRequest(namespace=query.namespace, page=Page(prefix=query.name), read=read)
        match query.kind:
            case "variable":
                variable = await api.call(variables.GET, one)
                return Answer(variable=variable.variable), variable.index
            case "variables":
                paths = await api.call(variables.LIST, many)
                return Answer(variables=paths.variables), paths.index
            case "service" | "any_service":
                request = replace(one, all=query.kind == "any_service")
                service = await api.call(services.GET, request)
                return Answer(instances=service.instances), service.index
            case "services":
                names = await api.call(services.LIST, many)
                return Answer(services=names.services), names.index
            case "file":
                return Answer(text=await asyncio.to_thread(read_text, self._context, query.name)), 0


def read_text(context: TaskContext, path: str) -> str | None:
    """A text file in the allocation; None if there is none."""
    try:
        data = confined.read(context.dirs.root, context.host_path(path), MAX_TEXT_BYTES)
        return data.decode("utf-8-sig")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InvalidError(f'"{path}" cannot be read: {error.strerror}') from None
    except UnicodeDecodeError:
        raise InvalidError(f'"{path}" is not UTF-8 text') from None
