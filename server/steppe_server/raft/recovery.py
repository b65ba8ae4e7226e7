"""Offline recovery from lost quorum."""

import asyncio
import random
from pathlib import Path

from steppe_model.errors import InvalidError
from steppe_server.raft import snapshots
from steppe_server.raft.config import RaftConfig
from steppe_server.raft.disk import Disk, FileDisk
from steppe_server.raft.joining import draw_id
from steppe_server.raft.log import roster_entry
from steppe_server.raft.roster import Roster
from steppe_server.raft.storage import GENESIS, Storage, disk_failure


def recover(raft_dir: Path) -> None:
    """Make a stopped server the only member of its cluster, keeping its whole log."""
    try:
        asyncio.run(recover_on(FileDisk(raft_dir), random.SystemRandom()))
    except OSError as error:
        raise disk_failure(error) from None


async def recover_on(disk: Disk, rng: random.Random) -> None:
    try:
        storage = Storage(disk, RaftConfig.segment_bytes, new_id="")
        log = storage.log
        me = log.roster.get(log.state.server_id)
        if me is None:
            raise InvalidError(f"{disk.describe()} does not hold the log of a cluster's member.")
        if storage.head is not GENESIS:
            await snapshots.verify_stored(storage)
        await storage.prepare()
        # Under a new id, so that the old servers are refused if they come back with their logs.
        log.pledge(draw_id(rng), "")
        term = max(log.state.term, log[-1][2]) + 1
        log.setCurrentTerm(term, None)
        log.add(roster_entry(Roster((me._replace(voter=True),))), log.last_index + 1, term)
        await storage.sync()
    finally:
        await disk.close()
