"""A simulated machine for a node agent. Its disk outlives its boots, and its runs its agents."""

from random import Random

from steppe_client.config import NodeConfig
from steppe_client.state.identity import Identity
from steppe_model.base import SECOND
from steppe_model.levels import LEVEL
from steppe_model.state.node import (
    LEVEL_ATTRIBUTE,
    Capacity,
    DeviceGroup,
    DriverHealth,
    NumaNode,
    Topology,
)
from tests.faults.jobs import DRIVER
from tests.faults.nodes.agent import Agent
from tests.faults.nodes.disk import NodeDisk
from tests.faults.nodes.driver import Driver
from tests.faults.nodes.templates import Variable
from tests.faults.virtual_loop import now
from tests.support.records import make_facts


def facts_of(name, size):
    """Small, with few ports, cores and devices, so that jobs compete for all of them."""
    cards = tuple(f"{name}-{n}" for n in range(size))
    return make_facts(
        name,
        attributes={"kernel.name": "linux", LEVEL_ATTRIBUTE: str(LEVEL)},
        drivers={DRIVER: DriverHealth()},
        capacity=Capacity(2000 * size, 1000 * size, 100_000, 20_000, 20_000 + 4 * size),
        topology=Topology((NumaNode(cores=tuple(range(2 * size)), distances=(10,)),), 1000),
        devices=(
            DeviceGroup("acme", "gpu", "one", cards, {"memory": "8 GiB"}),
            DeviceGroup(type="licence", ids=("licence",), count=3 * size),
        ),
    )


class Host:
    def __init__(self, site, name, facts, disk=None):
        self.site, self.truth, self.name, self.address = site, site.truth, name, name
        self.rng = rng = Random(site.fleet.rng.getrandbits(64))
        self.disk = disk or NodeDisk(Identity(name, f"secret-of-{name}"))
        self.node_id = self.disk.identity.node_id
        self.config = NodeConfig(name, gc_max_allocs=rng.choice((0, 2, 1000)), gc_interval=SECOND)
        self.driver_sees_signals = rng.random() < 0.5  # a container engine cannot say
        self.disk_latency_s = rng.choice((0.002, 0.002, 0.08))
        self.boots = 0
        is_image = disk is not None and rng.random() < 0.5  # then it looks like a reboot
        self.directory = disk.identity.directory if is_image else name
        self.driver, self._stored_runs = None, ()
        self.rendered = {}  # by allocation and task: the value that its templates last wrote
        self.agent = None
        self.is_retired = False  # for good: switched off, or refused as a copy
        self.has_worked = disk is None  # a copy has, once the servers have accepted it
        self.capacities = []  # each with the time from which it held
        self.change(facts)

    @property
    def boot_id(self):
        return f"{self.name}/{self.boots}"

    @property
    def twins(self):
        """The other machines that have had this node's id."""
        return [each for each in self.site.hosts if each.node_id == self.node_id and each != self]

    def misfortune(self, chance):
        return self.site.is_stormy and self.rng.random() < chance

    def runs(self):
        return self.driver.alive() if self.driver else []

    def change(self, facts):
        self.facts = facts
        self.capacities.append((now(), facts.capacity))
        if self.agent:
            self.agent.process.call(self.agent.publish_facts)

    def set_disk_full(self, is_full):
        self.truth.tell(self.name, "disk is full:", is_full)
        self.disk.is_full = is_full
        if self.agent:
            self.agent.process.call(self.agent.measure_disk, after=self.rng.random())

    def start(self):
        """Boot if it is off, and start an agent if none runs."""
        if self.is_retired or self.agent:
            return
        self.truth.tell(self.name, "starts its agent")
        if self.driver is None:
            self.boots += 1
            self.driver = Driver(self, self._stored_runs)
        self.agent = Agent(self)

    def kill_agent(self):
        if self.agent:
            self.truth.tell(self.name, "loses its agent")
            self.agent.process.kill()
            self.agent = None

    def lose_power(self):
        self.kill_agent()
        if self.driver:
            self.truth.tell(self.name, "loses power")
            self.disk.lose_power()
            self._stored_runs, self.driver = self.driver.lose_power(), None

    def retire(self):
        self.is_retired = True
        self.lose_power()


class Site:
    """All the machines for nodes."""

    def __init__(self, fleet, truth):
        self.fleet, self.truth = fleet, truth
        self.hosts = truth.hosts
        self.is_stormy = True
        self.variable = Variable()
        self.traps = {}  # by kind of instruction: futures for the next host that gives one

    @property
    def in_use(self):
        return [host for host in self.hosts if not host.is_retired]

    def add(self, size):
        name = f"node{len(self.hosts)}"
        return self._start(Host(self, name, facts_of(name, size)))

    def clone(self, original, disk):
        name = f"{original.name}-copy"
        copy = Host(self, name, original.facts, disk)
        copy.capacities[:0] = original.capacities  # its allocations were placed by those
        return self._start(copy)

    def _start(self, host):
        self.hosts.append(host)
        host.start()
        return host
