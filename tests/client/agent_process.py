"""Runs a node agent until it is killed: DATA_DIR SERVER."""

import asyncio
import sys
from pathlib import Path

from steppe_client.agent import NodeAgent
from steppe_wire.remote import Remote
from tests.client.harness import node_config


async def main(data_dir, server):
    agent = NodeAgent(node_config(Path(data_dir)), Remote([server]), lambda _: None)
    await agent.start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
