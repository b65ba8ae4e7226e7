"""Broken packets, and the limits of the port."""

import asyncio
import random
import socket

import dns.asyncquery
import dns.message
import pytest
from dns.rcode import Rcode

from steppe_server.dns import server as dns_server
from tests.server.dns.conftest import offer, shop

QUERY = dns.message.make_query("shop.service.steppe", "SRV", use_edns=0, id=7)
WIRE = QUERY.to_wire()
PROBE = dns.message.make_query("steppe", "SOA", id=0xFFFF).to_wire()


@pytest.fixture
async def udp(resolver):
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.setblocking(False)
        sock.connect(("127.0.0.1", resolver.port))
        yield sock


async def received(sock):
    wire = await asyncio.wait_for(asyncio.get_running_loop().sock_recv(sock, 65_535), 30)
    return dns.message.from_wire(wire)


def framed(wire):
    return len(wire).to_bytes(2) + wire


async def next_on(reader):
    length = int.from_bytes(await reader.readexactly(2))
    return dns.message.from_wire(await reader.readexactly(length))


@pytest.mark.parametrize(
    "packet",
    [
        WIRE[:20],
        WIRE + b"more",
        WIRE[:12] + b"\xc0\x0c\x00\x01\x00\x01",  # a name that points at itself
        WIRE[:4] + b"\xff\xff" + WIRE[6:],
        dns.message.make_query("steppe", "A", use_edns=0, id=7, pad=2000).to_wire(max_size=4000),
    ],
    ids=["cut", "trailing", "loop", "count", "long"],
)
async def test_a_broken_query_gets_formerr(udp, packet):
    udp.send(packet)
    reply = await received(udp)
    assert (reply.id, reply.rcode()) == (7, Rcode.FORMERR)


@pytest.mark.parametrize("packet", [b"", WIRE[:11], dns.message.make_response(QUERY).to_wire()])
async def test_what_is_no_query_gets_no_response(udp, packet):
    udp.send(packet)
    udp.send(PROBE)
    assert (await received(udp)).id == 0xFFFF


async def test_every_damaged_query_gets_a_valid_response(server, udp):
    await offer(server, shop("10.0.0.1"))
    rng, seen = random.Random(0), set()
    for _ in range(2000):
        packet = bytearray(WIRE)
        for _ in range(rng.randint(1, 3)):
            packet[rng.randrange(3, len(packet))] = rng.randrange(256)
        udp.send(packet)
        seen.add((await received(udp)).rcode())
    assert seen == {Rcode.NOERROR, Rcode.NXDOMAIN, Rcode.FORMERR, Rcode.REFUSED, Rcode.BADVERS}


async def test_a_zone_transfer_is_refused(resolver):
    query = dns.message.make_query("steppe", "AXFR")
    reply = await dns.asyncquery.tcp(query, "127.0.0.1", port=resolver.port)
    assert reply.rcode() == Rcode.REFUSED


async def test_a_connection_takes_several_queries_in_any_pieces(server, resolver):
    await offer(server, shop("10.0.0.1"))
    reader, writer = await asyncio.open_connection("127.0.0.1", resolver.port)
    writer.write(framed(WIRE) + framed(WIRE[:20]) + framed(PROBE)[:1])
    assert [len((await next_on(reader)).answer) for _ in range(2)] == [1, 0]
    writer.write(framed(PROBE)[1:])
    writer.write_eof()
    assert (await next_on(reader)).id == 0xFFFF
    assert await reader.read() == b""
    writer.close()


async def test_a_connection_that_stalls_is_closed(resolver, monkeypatch):
    monkeypatch.setattr(dns_server, "IDLE_S", 0.05)
    reader, writer = await asyncio.open_connection("127.0.0.1", resolver.port)
    writer.write(framed(WIRE)[:5])
    assert await asyncio.wait_for(reader.read(), 30) == b""
    writer.close()


async def test_a_connection_past_the_limit_is_closed_and_the_others_go_on(resolver, monkeypatch):
    monkeypatch.setattr(dns_server, "MAX_CONNECTIONS", 1)
    monkeypatch.setattr(dns_server, "IDLE_S", 600)
    reader, writer = await asyncio.open_connection("127.0.0.1", resolver.port)
    refused, second = await asyncio.open_connection("127.0.0.1", resolver.port)
    assert await asyncio.wait_for(refused.read(), 30) == b""
    writer.write(framed(PROBE))
    assert (await next_on(reader)).answer
    writer.close()
    second.close()


async def test_a_query_past_the_limit_gets_servfail(udp, monkeypatch):
    monkeypatch.setattr(dns_server, "MAX_WAITING", 0)
    udp.send(PROBE)
    assert (await received(udp)).rcode() == Rcode.SERVFAIL
