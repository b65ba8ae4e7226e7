"""A quota specification, in HCL or in the JSON of Nomad's API, to its record."""

import math
import re
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple, TypeVar

from msgspec import Struct

from steppe_jobspec.agent_file import decode_settings, read_settings_text
from steppe_jobspec.text.json_text import looks_like_json, read_json
from steppe_jobspec.text.places import Section, Text, located
from steppe_model.errors import InvalidError, quoted
from steppe_model.state.allocation import WHOLE_DEVICE
from steppe_model.state.quota import MIB, Quota, QuotaResources
from steppe_model.validation.quotas import check_amount, check_quota, check_resources

Block = TypeVar("Block")

_REGION = "global"
_SIZE = re.compile(r"(-?[0-9]{1,20}(?:\.[0-9]{1,20})?) *(?:([kmgtp])(i?)b?|(b))?", re.IGNORECASE)
_UNSIGNED_NEGATIVE = 2**63  # Nomad's CLI sends a count of -1 as 2**64 - 1


def _only(blocks: tuple[Block, ...], name: str) -> Block:
    if len(blocks) != 1:
        raise InvalidError(f"{name} must be given once, not {len(blocks)} times")
    return blocks[0]


def _mebibytes(name: str, text: str) -> int:
    found = _SIZE.fullmatch(text.strip())
    if found is None:
        raise InvalidError(f'{name} takes MiB or a size such as "10 GiB", not {quoted(text)}')
    number, prefix, binary, plain_bytes = found.groups()
    unit = 1 if plain_bytes else MIB
    if prefix:
        unit = (1024 if binary else 1000) ** ("kmgtp".index(prefix.lower()) + 1)
    size = Decimal(number) * unit / MIB
    if 0 < size < 1:  # it would round to 0, which is no limit
        raise InvalidError(f"{name} must be at least 1 MiB, not {quoted(text)}")
    check_amount(name, math.floor(size))
    return math.floor(size)


class _Device(Struct):
    count: float
    thousandths: int | None = None  # beside a count that was rounded up for Nomad's clients

    def __post_init__(self) -> None:
        self.amount()

    def amount(self) -> int:
        if self.count < 0 or _UNSIGNED_NEGATIVE <= self.count <= 2 * _UNSIGNED_NEGATIVE:
            return 0
        check_amount("count", self.count)
        if self.thousandths is not None:
            if math.ceil(self.thousandths / WHOLE_DEVICE) != self.count:
                raise InvalidError("thousandths must round up to count; leave it out")
            return self.thousandths
        amount = Decimal(repr(self.count)) * WHOLE_DEVICE
        if amount % 1:
            raise InvalidError("count has at most three decimal places")
        return int(amount)


class _Resources(Struct):
    REFUSED: ClassVar[dict[str, str]] = {
        name: f"a quota cannot limit {name}" for name in ("disk", "network", "secrets", "numa")
    }

    cpu: int = 0
    cores: int = 0
    memory: int = 0
    memory_max: int = 0
    device: dict[str, tuple[_Device, ...]] = {}

    def __post_init__(self) -> None:
        check_resources(self.record())

    def record(self) -> QuotaResources:
        devices = {
            name: _only(blocks, f"device {quoted(name)}").amount()
            for name, blocks in self.device.items()
        }
        return QuotaResources(self.cpu, self.cores, self.memory, self.memory_max, devices)


class _Storage(Struct):
    variables: str = "0"
    host_volumes: str = "0"

    def __post_init__(self) -> None:
        self.sizes()

    def sizes(self) -> tuple[int, int]:
        return _mebibytes("variables", self.variables), _mebibytes(
            "host_volumes", self.host_volumes
        )


class _RegionLimit(_Resources):
    storage: tuple[_Storage, ...] = (_Storage(),)
    node_pool: dict[str, tuple[_Resources, ...]] = {}


class _Limit(Struct):
    region: str
    region_limit: tuple[_RegionLimit, ...] = (_RegionLimit(),)
    variables_limit: int = 0  # the older name of storage.variables

    def __post_init__(self) -> None:
        if self.region != _REGION:
            raise InvalidError(
                f'there is no region {quoted(self.region)}; Steppe has only "{_REGION}"'
            )
        check_quota(self.record("", ""))

    def record(self, name: str, description: str) -> Quota:
        limit = _only(self.region_limit, "region_limit")
        variables, host_volumes = _only(limit.storage, "storage").sizes()
        if variables and self.variables_limit not in (0, variables):
            raise InvalidError("variables_limit differs from storage.variables; give only one")
        pools = {
            pool: _only(blocks, f"node_pool {quoted(pool)}").record()
            for pool, blocks in limit.node_pool.items()
        }
        variables = variables or self.variables_limit
        return Quota(name, description, limit.record(), pools, variables, host_volumes)


class _File(Struct):
    name: str
    description: str = ""
    limit: tuple[_Limit, ...] = ()

    def __post_init__(self) -> None:
        self.record()

    def record(self) -> Quota:
        limit = _only(self.limit or (_Limit(_REGION),), "limit")
        return limit.record(self.name, self.description)


class ParsedQuota(NamedTuple):
    quota: Quota
    warnings: tuple[str, ...] = ()


def read_quota(name: str, content: str) -> ParsedQuota:
    if name.endswith(".json") or looks_like_json(content):
        return quota_from_json(read_json(Text(name, content)))
    return ParsedQuota(read_settings_text(name, content, _File).record())


def quota_from_json(value: object) -> ParsedQuota:
    warnings: list[str] = []
    quota = decode_settings(_as_blocks(value, warnings), _File).record()
    return ParsedQuota(quota, tuple(warnings))


# By the API's names in lower case, since Nomad reads them in any. The others are as in HCL.
_HCL_NAMES = {
    "limits": "limit",
    "regionlimit": "region_limit",
    "variableslimit": "variables_limit",
    "memorymb": "memory",
    "memorymaxmb": "memory_max",
    "variablesmb": "variables",
    "hostvolumesmb": "host_volumes",
    "hostvolumes": "host_volumes",  # as `nomad quota init -json` writes it
    "devices": "device",
    "nodepools": "node_pool",
}
_LABELS = {"devices": "name", "nodepools": "nodepool"}  # the member that names each of a list
_SET_BY_SERVERS = ("hash", "createindex", "modifyindex")
_SENT_EMPTY = ("constraints", "affinities", "numa", "secretsmb", "diskmb", "iops", "networks")
_DEPTH = 8  # no setting lies deeper


def _as_blocks(value: Any, warnings: list[str], depth: int = _DEPTH) -> Any:
    """The API's JSON as the same specification in HCL is read."""
    if depth and isinstance(value, list):
        return [_as_blocks(each, warnings, depth - 1) for each in value]
    if not (depth and isinstance(value, dict)):
        return value
    block = Section(value.place if isinstance(value, Section) else "")
    for key, item in value.items():
        word, place = key.lower(), value.where(key) if isinstance(value, Section) else ""
        name = _HCL_NAMES.get(word, word)
        if item in (None, []) or word in _SET_BY_SERVERS or (word in _SENT_EMPTY and not item):
            continue
        if word == "nodepool" and isinstance(item, dict):  # `nomad quota init -json` writes one
            advice = 'write "NodePools": [{"NodePool": NAME, ...}]'
            warnings.append(located(place, f'"{key}" names no pool and limits nothing; {advice}'))
        elif name in block:
            raise InvalidError(located(place, f"{quoted(key)} is given twice"))
        elif word in _LABELS:
            block.put(name, _labelled(item, key, place, warnings, depth - 1), place)
        elif word in ("device", "node_pool"):  # HCL's own JSON, whose keys are labels
            block.put(name, item, place)
        else:
            block.put(name, _as_blocks(item, warnings, depth - 1), place)
    return block


def _labelled(items: Any, key: str, place: str, warnings: list[str], depth: int) -> list[Section]:
    found, member = [], _LABELS[key.lower()]
    for item in items if isinstance(items, list) else [None]:
        block = _as_blocks(item, warnings, depth)
        if not (isinstance(block, Section) and isinstance(block.get(member), str)):
            raise InvalidError(located(place, f"{quoted(key)} takes a list of objects with names"))
        found.append(Section(block.place))
        found[-1].put(block.pop(member), block, block.place)
    return found
