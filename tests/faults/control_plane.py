"""Simulated machines that run the whole control plane, and a client for them."""

import asyncio
import contextlib
import itertools

from msgspec.structs import replace

from steppe_model.api import acl
from steppe_model.base import SECOND
from steppe_model.errors import SteppeError, UnavailableError
from steppe_server.config import LeaderConfig
from steppe_server.control_plane import ControlPlane
from tests.faults.fake_results import ResultDisk
from tests.faults.fake_streams import Remote
from tests.faults.machines import Machine

EPOCH = 1_800_000_000 * SECOND
CONFIG = LeaderConfig(
    acl_enabled=True,
    workers=3,
    min_heartbeat_ttl=2 * SECOND,
    heartbeat_grace=1 * SECOND,
    failover_heartbeat_ttl=8 * SECOND,
    eval_gc_threshold=12 * SECOND,
    deployment_gc_threshold=12 * SECOND,
    autoscaling_interval=2 * SECOND,
)
MAX_ATTEMPTS = 300
TOKEN = "5e1f0000-0000-4000-8000-000000000001"


def true_time():
    return EPOCH + int(asyncio.get_running_loop().time() * SECOND)


class Server(Machine):
    clock_error = 0

    def wipe(self):
        super().wipe()
        self.results = ResultDisk(lambda: sum(each.voter for each in self.node.members) == 1)
        self.fleet.result_disks.append(self.results)

    async def boot(self):
        try:
            await super().boot()
        except SteppeError as error:
            raise AssertionError(f"a server cannot start from its own disk: {error}") from error

    def history_database(self):
        """Only `test_history.py` pays for one."""
        return None

    async def serve(self):
        def clock():
            return true_time() + self.clock_error

        def peer(address):
            return Remote(self.fleet, self, address)

        database = self.history_database()
        self.control_plane = ControlPlane(
            self.state, self.node, CONFIG, clock, self.rng, peer, self.results, database
        )
        if database:
            await self.control_plane.history.open()
        await self.node.start()
        self.control_plane.start()


class Client:
    """Tries random servers until one answers, with one request id, as the SDK does."""

    def __init__(self, fleet):
        self.fleet = fleet
        self.acknowledged = []  # request ids
        self._numbers = itertools.count()

    async def log_in(self):
        await self.call(acl.BOOTSTRAP, acl.BootstrapRequest(TOKEN))
        self.acknowledged.pop()  # only a token's writes are looked for

    async def call(self, method, request):
        request_id = f"request-{next(self._numbers)}"
        if is_write := hasattr(request, "request_id"):
            request = replace(request, request_id=request_id)
        response = await self.on_any_server(lambda api: api.call(method, request))
        self.acknowledged += [request_id] * is_write
        return response

    async def on_any_server(self, attempt):
        for _ in range(MAX_ATTEMPTS):
            if running := [server for server in self.fleet.machines if server.up]:
                server = self.fleet.rng.choice(running)
                with contextlib.suppress(UnavailableError, TimeoutError):
                    async with asyncio.timeout(3):  # the attempt itself goes on
                        return await server.ask(attempt(server.control_plane.acting_as(TOKEN)))
            await asyncio.sleep(0.3)
        raise AssertionError("no server answered")
