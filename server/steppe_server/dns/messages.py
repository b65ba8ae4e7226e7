"""From a query's bytes to a response's bytes. No I/O."""

import struct
from collections.abc import Iterable, Sequence
from random import Random
from typing import TypeVar

import dns.exception
import dns.message
import dns.name
import dns.rrset
from dns.edns import EDECode, EDEOption
from dns.flags import AA, QR, RD, TC
from dns.name import Name
from dns.opcode import Opcode
from dns.rcode import Rcode
from dns.rdata import Rdata
from dns.rdataclass import IN
from dns.rdatatype import RdataType
from dns.rdtypes.ANY.CNAME import CNAME
from dns.rdtypes.ANY.NS import NS
from dns.rdtypes.ANY.SOA import SOA
from dns.rdtypes.IN.A import A
from dns.rdtypes.IN.AAAA import AAAA
from dns.rdtypes.IN.SRV import SRV

from steppe_server.config import DnsConfig
from steppe_server.dns.cache import Entry, Instance
from steppe_server.dns.names import Address, EmptyName, ServiceName, meaning_of, name_of

MAX_QUERY_BYTES = 1_232
MAX_RECORDS = 1_000
MAX_TCP_BYTES = 65_535
MAX_UDP_BYTES = 1_232  # no network splits it into fragments
PLAIN_UDP_BYTES = 512  # without EDNS
_SMALLEST_RECORD_BYTES = 16

_HEADER = struct.Struct("!HH8x")
_OPCODE_BITS = 0x7800
_IP_VERSIONS = {RdataType.A: (4,), RdataType.AAAA: (6,), RdataType.ANY: (4, 6)}

Item = TypeVar("Item")


def is_query(packet: bytes) -> bool:
    """Nothing else gets a response, or two servers could answer each other for ever."""
    return len(packet) >= _HEADER.size and not _HEADER.unpack_from(packet)[1] & QR


def bare_response(packet: bytes, rcode: Rcode) -> bytes:
    """For a query that is not read beyond its header."""
    id, flags = _HEADER.unpack_from(packet)
    return _HEADER.pack(id, QR | flags & (_OPCODE_BITS | RD) | rcode)


def read_query(packet: bytes) -> dns.message.Message | Rcode:
    """The query, or why it cannot be read."""
    if _HEADER.unpack_from(packet)[1] & _OPCODE_BITS != Opcode.QUERY:
        return Rcode.NOTIMP
    if len(packet) > MAX_QUERY_BYTES:
        return Rcode.FORMERR
    try:
        query = dns.message.from_wire(packet)
    except (dns.exception.DNSException, ValueError):
        return Rcode.FORMERR
    return query if len(query.question) == 1 else Rcode.FORMERR


class Response:
    """If it has a `service`, give it that service's entry by `add_service` before `to_wire`."""

    def __init__(self, query: dns.message.Message, config: DnsConfig, over_tcp: bool) -> None:
        self._config, self._over_tcp = config, over_tcp
        self._domain = dns.name.from_text(config.domain)
        self._message = dns.message.make_response(query, our_payload=MAX_UDP_BYTES, pad=0)
        (question,) = query.question
        self._name, self._type = question.name, question.rdtype
        udp_bytes = min(max(query.payload, PLAIN_UDP_BYTES), MAX_UDP_BYTES)
        self._max_bytes = MAX_TCP_BYTES if over_tcp else udp_bytes
        self.service: ServiceName | None = None
        if query.edns > 0:
            self._message.set_rcode(Rcode.BADVERS)
        elif question.rdclass != IN or self._type in (RdataType.AXFR, RdataType.IXFR):
            self._fail(Rcode.REFUSED, EDECode.NOT_SUPPORTED)
        elif not self._name.is_subdomain(self._domain):
            self._fail(Rcode.REFUSED, EDECode.NOT_AUTHORITATIVE)
        elif self._name == self._domain:
            self._answer(each for each in self._zone_records() if each.rdtype == self._type)
        else:
            self._answer_beneath_domain()

    def _answer_beneath_domain(self) -> None:
        meaning = meaning_of(self._name.relativize(self._domain))
        if isinstance(meaning, ServiceName):
            self.service = meaning
        elif meaning is None or isinstance(meaning, EmptyName):
            self._answer((), exists=meaning is not None)
        else:
            is_wanted = meaning.version in _IP_VERSIONS.get(self._type, ())
            self._answer([_address_record(meaning)] if is_wanted else ())

    def add_service(self, entry: Entry | None, rng: Random) -> None:
        assert self.service is not None
        if entry and entry.is_denied:
            self._fail(Rcode.REFUSED, EDECode.PROHIBITED)
            return
        # A replica with no leader may lack the service only because it is behind.
        if entry is None or (entry.is_stale and not entry.instances):
            self._fail(Rcode.SERVFAIL, EDECode.NO_REACHABLE_AUTHORITY)
            return
        tag, datacenter = self.service.tag, self.service.datacenter
        near = [each for each in entry.instances if datacenter in ("", each.datacenter)]
        instances = [each for each in near if not tag or tag in each.tags]
        if not instances:
            has_longer_tag = any(it.endswith(f".{tag}") for each in near for it in each.tags)
            self._answer((), exists=bool(tag) and has_longer_tag)
        elif self._type == RdataType.SRV:
            self._answer_with_ports(instances, rng)
        else:
            self._answer_with_addresses(instances, rng)

    def _answer_with_ports(self, instances: list[Instance], rng: Random) -> None:
        chosen = self._shuffled([(it.host, it.port) for it in instances if it.port], rng)
        targets = {host: self._target(host) for host, _ in chosen}
        self._answer(SRV(IN, RdataType.SRV, 1, 1, port, targets[host]) for host, port in chosen)
        self._message.additional = [
            self._rrset(target, _address_record(host))
            for host, target in targets.items()
            if not isinstance(host, Name)
        ]

    def _answer_with_addresses(self, instances: list[Instance], rng: Random) -> None:
        versions = _IP_VERSIONS.get(self._type, ())
        addresses = [each.host for each in instances if not isinstance(each.host, Name)]
        if versions and not addresses:
            self._answer([CNAME(IN, RdataType.CNAME, rng.choice(instances).host)])
        else:
            wanted = [each for each in addresses if each.version in versions]
            self._answer(map(_address_record, self._shuffled(wanted, rng)))

    def _shuffled(self, items: Sequence[Item], rng: Random) -> list[Item]:
        """Most callers take the first. More are chosen than UDP can hold, so truncation shows."""
        distinct = list(dict.fromkeys(items))
        most = min(MAX_RECORDS, self._max_bytes // _SMALLEST_RECORD_BYTES)
        return rng.sample(distinct, min(len(distinct), most))

    def _target(self, host: Address | Name) -> Name:
        return host if isinstance(host, Name) else name_of(host, self._domain)

    def _zone_records(self) -> tuple[Rdata, Rdata]:
        """Nothing transfers the zone, so of the SOA only the TTL of an absence counts."""
        server = name_of(self._config.addresses[0], self._domain)
        mailbox = Name(("hostmaster", *self._domain.labels))
        soa = SOA(IN, RdataType.SOA, server, mailbox, 1, 3600, 600, 86400, self._config.ttl_s)
        return soa, NS(IN, RdataType.NS, server)

    def _answer(self, records: Iterable[Rdata], exists: bool = True) -> None:
        message = self._message
        message.flags |= AA
        # dnspython truncates between sets. With one for each record, UDP carries what fits.
        message.answer = [self._rrset(self._name, each) for each in records]
        if not message.answer:
            message.set_rcode(Rcode.NOERROR if exists else Rcode.NXDOMAIN)
            message.authority = [self._rrset(self._domain, self._zone_records()[0])]

    def _rrset(self, name: Name, record: Rdata) -> dns.rrset.RRset:
        return dns.rrset.from_rdata(name, self._config.ttl_s, record)

    def _fail(self, rcode: Rcode, reason: EDECode) -> None:
        if self._message.edns == 0:
            self._message.use_edns(payload=MAX_UDP_BYTES, options=[EDEOption(reason)])
        self._message.set_rcode(rcode)

    def to_wire(self) -> bytes:
        wire = self._message.to_wire(max_size=self._max_bytes, prefer_truncation=True)
        if not self._over_tcp:
            return wire
        flags = int.from_bytes(wire[2:4]) & ~int(TC)  # there is no larger transport to try
        return wire[:2] + flags.to_bytes(2) + wire[4:]


def _address_record(address: Address) -> Rdata:
    if address.version == 4:
        return A(IN, RdataType.A, address.packed)
    return AAAA(IN, RdataType.AAAA, address.packed)
