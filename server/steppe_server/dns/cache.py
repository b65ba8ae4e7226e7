"""Each service's passing instances, as recent as the servers can give them."""

import asyncio
import re
from collections import OrderedDict
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

import dns.name
import structlog
from msgspec.structs import replace

from steppe_model.api import services
from steppe_model.api.common import GetRequest, Read
from steppe_model.api.method import Api
from steppe_model.base import Record
from steppe_model.errors import DeniedError, SteppeError
from steppe_server.dns.names import Address

FRESH_S = 1.0  # with the TTL, well within the default shutdown delay
LEADER_WAIT_S = 0.3  # then any server's replica will do
SERVER_WAIT_S = 1.0  # then the last answer will do
MAX_SERVICES = 10_000  # with instances, and as many without
MAX_READS = 1_000  # under way, of each of the two kinds
WARN_EVERY_S = 60.0

_HOST_NAME = re.compile(r"(?=.{1,253}$)([A-Za-z0-9_-]{1,63}(\.|$))+")

Key = tuple[str, str]  # a namespace and a service

log = structlog.get_logger()


class Instance(NamedTuple):
    host: Address | dns.name.Name
    port: int
    tags: frozenset[str]  # in lower case, as is the datacenter
    datacenter: str


class Entry(Record, frozen=True):
    instances: tuple[Instance, ...]
    index: int
    read_at: float  # when the read began
    is_stale: bool  # no leader vouched for it
    is_denied: bool = False


class _Read(NamedTuple):
    task: asyncio.Task[None]
    began: float

    async def wait(self, seconds: float) -> None:
        """Counts from the read's start, so one that hangs delays only the first queries."""
        left = self.began + seconds - asyncio.get_running_loop().time()
        if left > 0:
            await asyncio.wait([self.task], timeout=left)


class ServiceCache:
    def __init__(self, api: Api) -> None:
        self.api = api
        # Kept apart, so that queries for names that do not exist push out no service.
        self._found: OrderedDict[Key, Entry] = OrderedDict()
        self._missing: OrderedDict[Key, Entry] = OrderedDict()
        self._reads: dict[bool, dict[Key, _Read]] = {False: {}, True: {}}  # by `stale`
        self._next_warning = 0.0

    async def close(self) -> None:
        tasks = [each.task for reads in self._reads.values() for each in reads.values()]
        for each in tasks:
            each.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def get(self, key: Key) -> Entry | None:
        """None if no server has ever answered for it."""
        oldest = asyncio.get_running_loop().time() - FRESH_S

        def is_settled() -> bool:
            entry = self._entry(key)
            is_telling = entry and (entry.instances or not entry.is_stale)
            return bool(entry and is_telling and entry.read_at > oldest)

        steps = (False, LEADER_WAIT_S), (True, SERVER_WAIT_S)
        for stale, seconds in steps:
            if not is_settled() and (read := self._reading(key, stale)):
                await read.wait(seconds)
        if not is_settled() and (read := self._reads[False].get(key)):
            await read.wait(LEADER_WAIT_S + SERVER_WAIT_S)  # the leader may only be slow
        return self._entry(key)

    def _entry(self, key: Key) -> Entry | None:
        return self._found.get(key) or self._missing.get(key)

    def _reading(self, key: Key, stale: bool) -> _Read | None:
        """A read outlives its queries: only its failure moves a node on to another server."""
        reads, now = self._reads[stale], asyncio.get_running_loop().time()
        if key not in reads and len(reads) < MAX_READS:
            reads[key] = _Read(asyncio.create_task(self._read(key, stale, now)), now)
        return reads.get(key)

    async def _read(self, key: Key, stale: bool, began: float) -> None:
        namespace, name = key
        try:
            request = GetRequest(name, namespace, Read(stale=stale))
            found = await self.api.call(services.RESOLVE, request)
        except SteppeError as error:
            self._warn(error)
            if isinstance(error, DeniedError):
                self._keep(key, Entry((), 0, began, stale, is_denied=True))
        else:
            instances = tuple(filter(None, map(_instance, found.instances)))
            self._keep(key, Entry(instances, found.index, began, stale))
        finally:
            del self._reads[stale][key]

    def _keep(self, key: Key, entry: Entry) -> None:
        known = self._entry(key)
        if known and entry.is_stale and not entry.is_denied:
            is_behind = entry.index <= known.index or (known.is_denied and not known.is_stale)
            if is_behind:
                entry = replace(known, read_at=entry.read_at if known.instances else known.read_at)
        self._found.pop(key, None)
        self._missing.pop(key, None)
        entries = self._found if entry.instances else self._missing
        entries[key] = entry
        if len(entries) > MAX_SERVICES:
            entries.popitem(last=False)

    def _warn(self, error: SteppeError) -> None:
        now = asyncio.get_running_loop().time()
        if now >= self._next_warning:
            self._next_warning = now + WARN_EVERY_S
            log.warning("DNS could not read a service", reason=str(error))


def _instance(found: services.ServiceInstance) -> Instance | None:
    """None if its address is neither an IP address nor a host name."""
    endpoint = found.endpoint
    tags = frozenset(each.lower() for each in endpoint.tags)
    rest = endpoint.port, tags, found.datacenter.lower()
    with suppress(ValueError):
        return Instance(ip_address(endpoint.address), *rest)
    if _HOST_NAME.fullmatch(endpoint.address):
        return Instance(dns.name.from_text(endpoint.address), *rest)
    return None
