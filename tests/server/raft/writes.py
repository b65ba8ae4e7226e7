"""Writers that remember what was acknowledged."""

import asyncio
import contextlib
import itertools

from steppe_model.errors import UnavailableError

SMALL = {
    "batch_bytes": 2_000,
    "window_bytes": 8_000,
    "segment_bytes": 4_000,
    "snapshot_after_bytes": 20_000,
    "trailing_bytes": 3_000,
}


async def write(machine, *commands):
    for command in commands:
        await machine.ask(machine.node.propose(command))


async def read(machine):
    await machine.ask(machine.node.read_barrier())
    return list(machine.state.entries)


def numbered(count, prefix=b"w"):
    return [b"%s%d" % (prefix, number) for number in range(count)]


@contextlib.asynccontextmanager
async def steady_writes(fleet, writers=3):
    """Write through random servers meanwhile; yields the list of acknowledged commands."""
    acknowledged, numbers = [], itertools.count()

    async def keep_writing():
        while True:
            await asyncio.sleep(0.02)
            if running := [machine for machine in fleet.machines if machine.up]:
                command = b"steady%d" % next(numbers)
                with contextlib.suppress(UnavailableError):
                    await write(fleet.rng.choice(running), command)
                    acknowledged.append(command)

    tasks = [asyncio.create_task(keep_writing()) for _ in range(writers)]
    try:
        yield acknowledged
    finally:
        for task in tasks:
            assert task.cancel(), task.exception()


async def assert_all_hold(machines, acknowledged):
    assert acknowledged
    await asyncio.sleep(1)
    for machine in machines:
        assert set(acknowledged) <= set(await read(machine))
        assert machine.state.entries == machines[0].state.entries
