"""The adapter alone under the simulator's faults, with far more writes and reads than there."""

import asyncio
import contextlib

import pytest

from steppe_model.errors import UnavailableError
from tests.faults.machines import Fleet, simulate
from tests.faults.nemesis import Nemesis
from tests.faults.witness import Witness
from tests.server.raft.ledger import Ledger
from tests.server.raft.writes import SMALL, assert_all_hold, steady_writes


async def keep_reading(fleet, acknowledged):
    async def read(machine, command):
        await machine.node.read_barrier()
        assert command in machine.state.entries, "a read missed an acknowledged write"

    while True:
        await asyncio.sleep(0.05)
        if acknowledged and (machine := fleet.rng.choice(fleet.machines)).up:
            with contextlib.suppress(UnavailableError):
                await machine.ask(read(machine, acknowledged[-1]))


async def storm(seed):
    witness = Witness()
    fleet = Fleet(seed, lambda: witness.watch(Ledger()), **SMALL)
    await fleet.found(fleet.rng.choice(("a", "abc", "abc", "abcde")))
    nemesis = Nemesis(fleet)
    async with steady_writes(fleet, writers=4) as acknowledged:
        readers = [asyncio.create_task(keep_reading(fleet, acknowledged)) for _ in range(2)]
        await asyncio.sleep(0.1)
        await nemesis.rage(15)
    for reader in readers:
        assert reader.cancel(), reader.exception()
    await assert_all_hold(nemesis.members, acknowledged)
    fleet.assert_no_server_failed()
    return fleet.switch.trace


@pytest.mark.parametrize("seed", range(10))
def test_nothing_acknowledged_is_lost_and_no_read_is_stale(seed):
    simulate(storm(seed))
