"""Choosing a group's cores and devices on one node."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from steppe_fsm.store.usage import Usage
from steppe_model.base import Record
from steppe_model.spec.task import DeviceRequest, Resources, Task
from steppe_model.state.allocation import WHOLE_DEVICE, AssignedDevice
from steppe_model.state.node import DeviceGroup, NodeFacts, NumaNode
from steppe_scheduler.feasibility.devices import (
    group_meets,
    instance_meets,
    least_thousandths,
    suitable,
    thousandths_in,
)
from steppe_scheduler.resources.amounts import Shortage

LOCAL_DISTANCE = 10
REMOTE_DISTANCE = 20  # where the node reported none
MAX_TRIES = 200  # of the search through NUMA nodes and device groups


_NO_CORES = Shortage("cores", "too few free cores lie together on a NUMA node")


class HardwareChoice(Record, frozen=True):
    """One task's cores, or one of its device requests' instances."""

    cores: tuple[int, ...] = ()
    devices: AssignedDevice | None = None
    home: NumaNode | None = None  # set when all the cores had to be on one NUMA node


class HardwareRequest(NamedTuple):
    task: Task
    request: int | None  # which of its device requests; None for its cores


Hardware = dict[str, tuple[tuple[int, ...], tuple[AssignedDevice, ...]]]  # by task
Offer = tuple[DeviceGroup, list[str]]  # and those of its instances that suit a request


def _affinity(resources: Resources) -> str:
    return resources.numa.affinity if resources.numa else "none"


def _shortage(part: HardwareRequest) -> Shortage:
    if part.request is None:
        return _NO_CORES
    resources = part.task.resources
    request = resources.devices[part.request]
    if request.is_share:
        share = f"{request.memory_mb} MB" if request.memory_mb else f"{request.fraction:g}"
        detail = f'no single suitable "{request.name}" has {share} free'
    else:
        detail = f'too few suitable "{request.name}" are wholly free'
    if resources.numa and request.name in resources.numa.devices:
        detail += " beside the cores"
    return Shortage("devices", detail)


def _distance(numa_nodes: tuple[NumaNode, ...], start: int, end: int) -> int:
    distances = numa_nodes[start].distances
    if end < len(distances):
        return distances[end]
    return LOCAL_DISTANCE if start == end else REMOTE_DISTANCE


def _fill(free: list[list[int]], order: list[int], count: int) -> dict[int, list[int]]:
    taken = {}
    for position in order:
        if count and free[position]:
            taken[position] = free[position][:count]
            count -= len(taken[position])
    return taken


def _nearest(
    numa_nodes: tuple[NumaNode, ...], free: list[list[int]], starts: list[int], count: int
) -> dict[int, list[int]]:
    """Grow outwards from each NUMA node, and keep the cores with the least total distance."""

    def around(start: int) -> dict[int, list[int]]:
        order = sorted(
            starts,
            key=lambda end: (end != start, _distance(numa_nodes, start, end), -len(free[end])),
        )
        return _fill(free, order, count)

    def total_distance(taken: dict[int, list[int]]) -> int:
        return sum(
            len(taken[a]) * len(taken[b]) * _distance(numa_nodes, a, b)
            for a in taken
            for b in taken
        )

    return min(map(around, starts), key=total_distance)


class _Search:
    """Backtracks, so that an early choice does not cost a later task the only one it has."""

    def __init__(self, facts: NodeFacts, usage: Usage) -> None:
        self._facts = facts
        self._numa_nodes = facts.topology.numa_nodes if facts.topology else ()
        self._cores = {*usage.cores, *facts.reserved.cores}
        self._devices = Counter(usage.devices)  # the thousandths that are taken
        self._homes: dict[str, NumaNode | None] = {}
        self._tries = 0
        self.lacking: Shortage | None = None

    def solutions(self, parts: list[HardwareRequest]) -> Iterator[list[HardwareChoice]]:
        chosen: list[HardwareChoice] = []
        options = [self._options(parts, 0)]
        while options and self._tries < MAX_TRIES:
            choice = next(options[-1], None)
            if choice is None:
                self.lacking = self.lacking or _shortage(parts[len(chosen)])
                self._tries += 1
                options.pop()
                if chosen:
                    self._give_back(chosen.pop())
                continue
            if choice.cores:
                self._homes[parts[len(chosen)].task.name] = choice.home
            self._take(choice)
            chosen.append(choice)
            if len(chosen) < len(parts):
                options.append(self._options(parts, len(chosen)))
            else:
                yield chosen
                self._tries += 1
                self._give_back(chosen.pop())

    def _take(self, choice: HardwareChoice) -> None:
        self._cores.update(choice.cores)
        if choice.devices:
            self._devices.update(dict.fromkeys(choice.devices.ids, choice.devices.thousandths))

    def _give_back(self, choice: HardwareChoice) -> None:
        self._cores.difference_update(choice.cores)
        if choice.devices:
            self._devices.subtract(dict.fromkeys(choice.devices.ids, choice.devices.thousandths))

    def _options(self, parts: list[HardwareRequest], position: int) -> Iterator[HardwareChoice]:
        task, request = parts[position]
        if request is None:
            return self._core_options(task.resources)
        later = [t.resources.devices[r] for t, r in parts[position + 1 :] if r is not None]
        return self._device_options(task, task.resources.devices[request], later)

    def _core_options(self, resources: Resources) -> Iterator[HardwareChoice]:
        numa_nodes, count, held = self._numa_nodes, resources.cores, self._cores
        free = [[core for core in each.cores if core not in held] for each in numa_nodes]
        fullest_first = sorted(range(len(free)), key=lambda position: len(free[position]))
        if _affinity(resources) == "require":
            for position in fullest_first:
                if len(free[position]) >= count:
                    yield HardwareChoice(tuple(free[position][:count]), home=numa_nodes[position])
        elif sum(map(len, free)) >= count:
            if _affinity(resources) == "prefer":
                taken = _nearest(numa_nodes, free, fullest_first, count)
            else:
                taken = _fill(free, fullest_first, count)
            yield HardwareChoice(tuple(sorted(core for cores in taken.values() for core in cores)))

    def _device_options(
        self, task: Task, request: DeviceRequest, later: list[DeviceRequest]
    ) -> Iterator[HardwareChoice]:
        numa, groups = task.resources.numa, self._facts.devices
        bound = numa is not None and request.name in numa.devices and len(self._numa_nodes) > 1
        home = self._homes.get(task.name) if bound else None
        if request.affinities:
            groups = tuple(sorted(groups, key=lambda group: -_affinity_weight(group, request)))
        offers = [
            (group, [it for it in ids if home is None or group.numa_nodes.get(it) == home.id])
            for group in groups
            if (ids := suitable(group, request))
        ]
        choose = self._shares if request.is_share else self._wholes
        return (HardwareChoice(devices=each) for each in choose(offers, request, later))

    def _wholes(
        self, offers: list[Offer], request: DeviceRequest, later: list[DeviceRequest]
    ) -> Iterator[AssignedDevice]:
        for group, instances in offers:
            if group.count:
                wanted = thousandths_in(group, request)
                for each in instances:
                    if self._devices[each] + wanted <= group.thousandths:
                        yield _assigned(group, [each], wanted)
                continue
            free = [each for each in instances if not self._devices.get(each)]
            if len(free) < request.count:
                continue
            if later or request.affinities:
                free = _by_preference(free, group, request, later)
            yield _assigned(group, free[: request.count], WHOLE_DEVICE)

    def _shares(
        self, offers: list[Offer], request: DeviceRequest, later: list[DeviceRequest]
    ) -> Iterator[AssignedDevice]:
        """Those that affinities name come first, then the fullest, which keeps others whole."""
        found: dict[Hashable, tuple[tuple[int, int, int], AssignedDevice]] = {}
        for group, instances in offers:
            wanted, weight = thousandths_in(group, request), _affinity_weight(group, request)
            rivals = [set(suitable(group, each)) for each in later]
            for each in instances:
                taken = self._devices[each]
                if taken + wanted > WHOLE_DEVICE:
                    continue
                order = -weight, -_instance_weight(each, request), -taken
                # Of instances that nothing tells apart, trying one is enough.
                kind = id(group), order, group.numa_nodes.get(each), *(each in it for it in rivals)
                if kind not in found:
                    found[kind] = order, _assigned(group, [each], wanted)
        return (device for _, device in sorted(found.values(), key=itemgetter(0)))


def _assigned(group: DeviceGroup, ids: list[str], thousandths: int) -> AssignedDevice:
    device = AssignedDevice(group.vendor, group.type, group.model, tuple(ids))
    # Level 1 stores no `thousandths`, and only the default object itself is left out.
    return device if thousandths == WHOLE_DEVICE else replace(device, thousandths=thousandths)


def _instance_weight(instance: str, request: DeviceRequest) -> int:
    return sum(each.weight for each in request.affinities if instance_meets(instance, each))


def _affinity_weight(group: DeviceGroup, request: DeviceRequest) -> int:
    return sum(each.weight for each in request.affinities if group_meets(group, each))


def _by_preference(
    free: list[str], group: DeviceGroup, request: DeviceRequest, later: list[DeviceRequest]
) -> list[str]:
    """Instances that later requests cannot use come first, then those that affinities name."""
    rivals = [set(suitable(group, each)) for each in later]

    def preference(instance: str) -> tuple[int, int]:
        return sum(instance in each for each in rivals), -_instance_weight(instance, request)

    return sorted(free, key=preference)


def hardware_parts(tasks: tuple[Task, ...]) -> list[HardwareRequest]:
    """What must be chosen, the least flexible first."""
    parts = []
    for task in tasks:
        if task.resources.cores:
            parts.append(HardwareRequest(task, None))
        parts += [
            HardwareRequest(task, position) for position in range(len(task.resources.devices))
        ]

    def flexibility(part: HardwareRequest) -> tuple[int, int, int]:
        resources = part.task.resources
        strictness = ("require", "prefer", "none").index(_affinity(resources))
        if part.request is None:
            return strictness, 0, 0
        request = resources.devices[part.request]
        is_bound = resources.numa and request.name in resources.numa.devices
        # Whole devices, then the largest shares: the small ones fit in what those leave.
        size = (request.memory_mb or least_thousandths(request)) if request.is_share else 0
        return strictness if is_bound else 3, 1 + request.is_share, -size

    return sorted(parts, key=flexibility)


def assign_hardware(
    parts: list[HardwareRequest],
    facts: NodeFacts,
    usage: Usage,
    veto: Callable[[Hardware], Shortage | None] | None = None,
) -> Hardware | Shortage:
    """Each task's cores and devices, or what is lacking. After a `veto`, other models are tried."""
    search, vetoed = _Search(facts, usage), None
    for choices in search.solutions(parts):
        hardware = _by_task(parts, choices)
        objection = veto(hardware) if veto else None
        if objection is None:
            return hardware
        vetoed = vetoed or objection
    lacking = vetoed or search.lacking
    assert lacking is not None
    return lacking


def _by_task(parts: list[HardwareRequest], choices: list[HardwareChoice]) -> Hardware:
    hardware: Hardware = {}
    for part, choice in zip(parts, choices, strict=True):
        cores, devices = hardware.get(part.task.name, ((), ()))
        more = (choice.devices,) if choice.devices else ()
        hardware[part.task.name] = cores + choice.cores, devices + more
    return hardware
