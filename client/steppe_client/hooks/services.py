"""The services that an allocation offers now, and the checks that watch them."""

import asyncio
import hashlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import msgspec
import structlog
from msgspec.structs import replace

from steppe_client.context import UNSET, CheckTarget, TaskControl, interpolate
from steppe_client.hooks import checks
from steppe_client.waiting import cancel
from steppe_model.addresses import LAST_PORT
from steppe_model.node_protocol.calls import CheckResult
from steppe_model.spec.task import AddressMode, Check, Service
from steppe_model.state.allocation import Allocation, ServiceEndpoint

log = structlog.get_logger()


class Provider(NamedTuple):
    """A running task, or the group, with the services that it declares."""

    task: str  # empty for the group
    services: tuple[Service, ...]
    values: Mapping[str, str]
    own_address: str  # where the driver gave it one
    started_at: int  # its checks begin afresh when this changes
    control_for: Callable[[str], TaskControl]  # given the task in which a script runs
    port_map: Mapping[str, int] = {}  # a container's ports by label, in place of their `to`
    task_values: Mapping[str, Mapping[str, str]] = {}  # of the tasks that a group's services name
    serving: bool = True  # if not, its services do not pass, whatever its checks say


class Offer(NamedTuple):
    endpoint: ServiceEndpoint
    targets: tuple[CheckTarget, ...]
    started_at: int


def offers_of(provider: Provider, alloc: Allocation, node_address: str) -> Iterator[Offer]:
    def filler(task: str) -> Callable[[str], str]:
        values = {**UNSET, **provider.task_values.get(task, {}), **provider.values}
        return lambda text: interpolate(text, values)

    def locate(label: str, mode: AddressMode) -> tuple[str, int]:
        inside = mode in ("alloc", "driver") and provider.own_address
        port = next((port for port in alloc.grant.ports if port.label == label), None)
        if port is None:
            number = int(label) if label.isdecimal() and len(label) <= len(str(LAST_PORT)) else 0
            address = provider.own_address if inside else node_address
            return address, number if number <= LAST_PORT else 0
        if inside:
            mapped = provider.port_map.get(label, port.to)
            return provider.own_address, mapped if mapped > 0 else port.value
        return port.host_ip or node_address, port.value

    def target(service: Service, check: Check, service_id: str, position: int) -> CheckTarget:
        fill, fill_service = filler(check.task or service.task), filler(service.task)
        script = {"command": check.command, "args": check.args}
        check = replace(
            check,
            name=fill(check.name),
            path=fill(check.path),
            method=fill(check.method),
            body=fill(check.body),
            header={fill(name): tuple(map(fill, values)) for name, values in check.header.items()},
            tls_server_name=fill(check.tls_server_name),
            command=fill(check.command),
            args=tuple(map(fill, check.args)),
            on_update=check.on_update or service.on_update,
        )
        address, port = locate(fill(check.port or service.port), check.address_mode)
        if service.address and not check.address_mode:
            address = fill_service(service.address)
        identity = msgspec.msgpack.encode((service_id, position, check, address, port))
        return CheckTarget(
            id=hashlib.sha256(identity).hexdigest()[:32],
            check=replace(check, **script),  # its task fills that in, with what templates have set
            service=fill_service(service.name),
            task=provider.task,
            address=address,
            port=port,
            restart=check.check_restart or service.check_restart,
            control=provider.control_for(check.task or service.task),
        )

    owner = provider.task or f"group-{alloc.group}"
    ids: set[str] = set()
    for position, service in enumerate(provider.services):
        fill = filler(service.task)
        name, label = fill(service.name), fill(service.port)
        service_id = f"_nomad-task-{alloc.id}-{owner}-{name}-{label}"
        if service_id in ids:
            service_id += f"-{position}"
        ids.add(service_id)
        address, port = locate(label, service.address_mode)
        tags = service.canary_tags if alloc.canary and service.canary_tags else service.tags
        meta = service.canary_meta if alloc.canary and service.canary_meta else service.meta
        endpoint = ServiceEndpoint(
            id=service_id,
            name=name,
            address=fill(service.address) or address,
            port=port,
            tags=tuple(map(fill, tags)),
            meta={fill(key): fill(value) for key, value in meta.items()},
            passing=provider.serving,
        )
        targets = (target(service, c, service_id, n) for n, c in enumerate(service.checks))
        yield Offer(endpoint, tuple(targets), provider.started_at)


class Services:
    def __init__(self, passing_checks: frozenset[str], on_change: Callable[[], None]) -> None:
        self.passing_checks = passing_checks
        self._on_change = on_change
        self._offers: list[Offer] = []
        self._watchers: dict[tuple[object, ...], asyncio.Task[None]] = {}
        self._results: dict[str, CheckResult] = {}
        # After a restart of the agent, a check that passed still does until its next probe.
        self._restored = set(passing_checks)
        # A check that an update gives to a passing instance has no say until its first verdict.
        self._untried: set[str] = set()

    @property
    def results(self) -> tuple[CheckResult, ...]:
        return tuple(self._results.values())

    @property
    def endpoints(self) -> tuple[ServiceEndpoint, ...]:
        return tuple(map(self._with_health, self._offers))

    def _with_health(self, offer: Offer) -> ServiceEndpoint:
        accepted = self.passing_checks | self._untried
        waiting = [each for each in offer.targets if each.id not in accepted]
        return replace(
            offer.endpoint,
            passing=offer.endpoint.passing and not waiting,
            failing_checks=tuple(each.check.name for each in waiting if self._has_failed(each.id)),
        )

    def _has_failed(self, check_id: str) -> bool:
        return check_id in self._results and self._results[check_id].status == "failure"

    @property
    def required_checks_pass(self) -> bool:
        return all(
            target.id in self.passing_checks or target.check.on_update == "ignore"
            for offer in self._offers
            for target in offer.targets
        )

    def offer(self, providers: list[Provider], alloc: Allocation, node_address: str) -> None:
        """Make these the services on offer; checks that are the same as before run on."""
        was_passing = {
            (offer.endpoint.id, offer.started_at)
            for offer in self._offers
            if self._with_health(offer).passing
        }
        self._offers = [o for p in providers for o in offers_of(p, alloc, node_address)]
        wanted: dict[tuple[object, ...], CheckTarget] = {
            (target.id, target.restart, offer.started_at): target
            for offer in self._offers
            for target in offer.targets
        }
        for key in self._watchers.keys() - wanted.keys():
            self._watchers.pop(key).cancel()
            self._results.pop(str(key[0]), None)
            self.passing_checks -= {key[0]}
        for key in wanted.keys() - self._watchers.keys():
            self._watchers[key] = asyncio.create_task(self._watch(wanted[key]))
        self._untried = {
            target.id
            for offer in self._offers
            if (offer.endpoint.id, offer.started_at) in was_passing
            for target in offer.targets
            if target.id not in self.passing_checks
        }

    async def close(self) -> None:
        await cancel(*self._watchers.values())

    async def _watch(self, target: CheckTarget) -> None:
        try:
            await checks.watch(target, partial(self._publish, target.id))
        except Exception as error:
            log.exception("a check broke", service=target.service)
            name = target.check.name
            broken = CheckResult(
                target.id, name, target.service, status="failure", output=repr(error)
            )
            self._restored.discard(target.id)
            self._untried.discard(target.id)
            self._publish(target.id, broken)

    def _publish(self, check_id: str, result: CheckResult) -> None:
        before = self.passing_checks, self.endpoints
        if check_id in self._results and result.status != "pending":
            self._untried.discard(check_id)
        self._results[check_id] = result
        if check_id in self._restored:
            self._restored.discard(check_id)
            return
        if result.status == "success":
            self.passing_checks |= {check_id}
        else:
            self.passing_checks -= {check_id}
        if before != (self.passing_checks, self.endpoints):
            self._on_change()
