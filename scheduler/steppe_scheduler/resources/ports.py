"""Choosing a group's ports on one node."""

from collections.abc import Container, Iterator
from random import Random

from steppe_fsm.store.usage import Usage
from steppe_model.spec.job import Port
from steppe_model.state.allocation import AssignedPort
from steppe_model.state.node import Capacity, Node
from steppe_model.state.node_values import resolve
from steppe_scheduler.resources.amounts import Shortage

RANDOM_TRIES = 16
_NO_DYNAMIC_PORT = Shortage(
    "network: dynamic port selection failed", "too few dynamic ports are free"
)


def _numbers(capacity: Capacity, rng: Random) -> Iterator[int]:
    """A few guesses, then the whole range, so that luck never decides whether a group fits."""
    numbers = range(capacity.min_dynamic_port, capacity.max_dynamic_port + 1)
    for _ in range(min(RANDOM_TRIES, len(numbers))):
        yield numbers[int(rng.random() * len(numbers))]
    yield from numbers


def assign_ports(
    ports: tuple[Port, ...], node: Node, usage: Usage, avoided: Container[int], rng: Random
) -> tuple[AssignedPort, ...] | Shortage:
    """The ports, or why there are none. Avoided numbers are drawn only when no other is free."""
    facts = node.facts
    taken: set[tuple[str, int]] = set()
    chosen: dict[int, AssignedPort] = {}
    static_first = sorted(range(len(ports)), key=lambda position: not ports[position].static)
    for position in static_first:
        port = ports[position]
        name = resolve(port.host_network, node)
        offers = (
            (network.address, number)
            for network in facts.networks
            if network.name == name
            for number in ((port.static,) if port.static else _numbers(facts.capacity, rng))
        )
        best = None
        for offer in offers:
            if offer in usage.ports or offer in taken or offer[1] in facts.reserved.ports:
                continue
            if port.static or offer[1] not in avoided:
                best = offer
                break
            best = best or offer
        if best is None and port.static:
            return Shortage(
                f"network: reserved port collision {port.label}={port.static}",
                f'port {port.static} is taken or reserved, wanted for "{port.label}"',
            )
        if best is None:
            return _NO_DYNAMIC_PORT
        taken.add(best)
        address, number = best
        chosen[position] = AssignedPort(
            port.label, number, number if port.to < 0 else port.to, address
        )
    return tuple([chosen[position] for position in range(len(ports))])
