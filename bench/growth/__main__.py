"""Run workloads for Steppe alone, on three servers.

python -m bench.growth -r 3                # all but the million
python -m bench.growth size:nodes=10000,allocs=1000000
"""

import argparse
import asyncio

from bench.growth.backlog import backlog
from bench.growth.command import command
from bench.growth.features import features
from bench.growth.questions import questions
from bench.growth.queue import queue
from bench.growth.servers import SERVERS, TIMEOUT_S
from bench.growth.size import size
from bench.growth.streams import streams
from bench.report import Result, report
from bench.sizes import sized

WORKLOADS = {
    each.__name__: each for each in (size, features, streams, questions, command, backlog, queue)
}
DEFAULT = (
    "size",
    "size:nodes=10000,allocs=100000",
    "features",
    "streams",
    "questions",
    "command",
    "backlog:blocked=0",
    "backlog",
    "backlog:varied=1",
    "queue",
    "queue:kind=1",
    "queue:kind=2",
)
FAULTS = ("elections", "marked_down")


async def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", default=DEFAULT, metavar="WORKLOAD[:SIZE=N,...]")
    parser.add_argument("-r", "--repeat", type=int, default=1, help="runs of each")
    args = parser.parse_args()
    try:
        workloads = {spec: sized(spec, WORKLOADS) for spec in args.workloads}
    except (ValueError, TypeError) as error:
        parser.error(str(error))
    results = []
    try:
        # They take turns, so that a drift in the machine's speed hits them alike.
        for spec, workload in [*workloads.items()] * args.repeat:
            async with asyncio.timeout(TIMEOUT_S):
                results.append(Result(spec, SERVERS, "steppe", await workload()))
    finally:
        print(report(results))
    if any(each.figures.get(fault) for each in results for fault in FAULTS):
        raise SystemExit("There was an unprovoked election, or a live node was marked down.")


if __name__ == "__main__":
    asyncio.run(main())
