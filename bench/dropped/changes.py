"""The changes, in the order in which they are made to one running service."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from bench.cluster import BenchError
from bench.dropped.cluster import Cluster
from bench.dropped.traffic import Page, traffic
from bench.dropped.waiting import until

JOB_FILE, APP = Path(__file__).with_name("shop.nomad.hcl"), Path(__file__).with_name("app.py")
STEADY = 60  # answers in a row, which take longer than Traefik's throttle


class Count(NamedTuple):
    failed: int
    sent: int


class Shop:
    def __init__(self, cluster: Cluster, pages: list[Page | None]) -> None:
        self.cluster, self._pages = cluster, pages
        self.version, self.password, self.count = "v1", "first", 2
        self._processes: set[str] = set()

    def measure(self, change: "Callable[[Shop], None]") -> Count:
        first = len(self._pages)
        change(self)
        during = self._pages[first:]
        return Count(during.count(None), len(during))

    def run(self, version: str, *flags: str, code: int = 0) -> None:
        variables = f"-var=python={sys.executable}", f"-var=app={APP}", f"-var=version={version}"
        self.cluster.cli("job", "run", *variables, *flags, str(JOB_FILE), code=code)

    def store_password(self) -> None:
        self.cluster.cli("var", "put", "-force", "nomad/jobs/shop", f"password={self.password}")

    def allocations(self) -> list[dict[str, Any]]:
        found = self.cluster.get("/v1/job/shop/allocations")
        return [each for each in found if each["ClientStatus"] in ("pending", "running")]

    def settle(self, new_processes: int | None) -> None:
        """Until just the wanted instances answer, of which so many have started since last time."""
        first = len(self._pages)

        def is_steady() -> bool:
            latest = self._pages[first:][-STEADY:]
            pages = {each for each in latest if each}
            if len(latest) < STEADY or None in latest or len(pages) != self.count:
                return False
            if {(each.version, each.password) for each in pages} != {(self.version, self.password)}:
                return False
            processes = {each.process for each in pages}
            if new_processes not in (None, len(processes - self._processes)):
                return False
            if len(self.allocations()) != self.count:
                return False
            self._processes = processes
            return True

        until(is_steady, f"{self.count} instances of {self.version} with {self.password}")

    def drain(self) -> None:
        """The node of the first instance, which takes work again afterwards."""
        node_id = self.allocations()[0]["NodeID"]
        leaving = sum(each["NodeID"] == node_id for each in self.allocations())
        self.cluster.cli("node", "drain", "-enable", "-yes", node_id)
        self.settle(new_processes=leaving)
        self.cluster.cli("node", "eligibility", "-enable", node_id)


@contextlib.contextmanager
def running_shop(folder: Path, nomad_config: Path | None = None) -> Iterator[Shop]:
    with Cluster(folder, nomad_config) as cluster:
        cluster.start()
        with traffic(folder, cluster.url) as pages:
            shop = Shop(cluster, pages)
            shop.store_password()
            shop.run(shop.version)
            shop.settle(new_processes=2)
            yield shop


def rolling_update(shop: Shop) -> None:
    shop.version = "v2"
    shop.run(shop.version)
    shop.settle(new_processes=2)


def canary(shop: Shop) -> None:
    shop.version = "v3"
    shop.run(shop.version, "-var=canary=1")
    shop.settle(new_processes=2)


def bad_release(shop: Shop) -> None:
    shop.run("bad", code=1)

    def has_reverted() -> bool:
        return bool(shop.cluster.get("/v1/job/shop/deployment")["Status"] == "successful")

    until(has_reverted, "the revert")
    shop.settle(new_processes=None)


def job_restart(shop: Shop) -> None:
    shop.cluster.cli("job", "restart", "-yes", "-on-error=fail", "shop")
    shop.settle(new_processes=2)


def changed_variable(shop: Shop) -> None:
    shop.password = "second"
    shop.store_password()
    shop.settle(new_processes=2)


def drain(shop: Shop) -> None:
    shop.drain()


def rebalance(shop: Shop) -> None:
    """The drain has left both instances on one node."""
    shop.cluster.cli("rebalance", "-yes", "shop")
    shop.settle(new_processes=1)
    if len({each["NodeID"] for each in shop.allocations()}) != 2:
        raise BenchError("the instances still share a node")


def leader_kill(shop: Shop) -> None:
    """In the middle of a rolling update."""
    before = {each["ID"] for each in shop.allocations()}
    shop.version = "v4"
    shop.run(shop.version, "-detach")
    until(lambda: {each["ID"] for each in shop.allocations()} - before, "the update to begin")
    shop.cluster.kill_leader()
    shop.settle(new_processes=2)
    until(lambda: shop.cluster.get("/v1/job/shop/deployment")["Status"] == "successful", "its end")


def drain_of_one_instance(shop: Shop) -> None:
    """It includes scaling down to one."""
    shop.count = 1
    shop.cluster.cli("job", "scale", "shop", "1")
    shop.settle(new_processes=0)
    shop.drain()


CHANGES = (
    *(rolling_update, canary, bad_release, job_restart, changed_variable),
    *(drain, rebalance, leader_kill, drain_of_one_instance),
)
NOT_IN_NOMAD = (rebalance,)
