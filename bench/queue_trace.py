"""Replay a log through the queue, and time the command.

    python -m bench.queue_trace LOG.swf [FLAGS OF SIMULATE]

Runs `steppe simulate -trace` as a user would, and prints its figures, time and memory.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description="Replay a log, and time the command.")
    parser.add_argument("log", type=Path)
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="for steppe simulate")
    options = parser.parse_args()
    command = [sys.executable, "-m", "steppe_cli", "simulate", "-json", f"-trace={options.log}"]
    began = time.monotonic()
    done = subprocess.run([*command, *options.flags], stdout=subprocess.PIPE, check=False)
    wall = time.monotonic() - began
    if done.returncode:
        sys.exit(done.returncode)
    report, used = json.loads(done.stdout), resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"jobs={report['Jobs']} left_out={sum(report['LeftOut'].values())}",
        f"mean_bounded_slowdown={report['MeanBoundedSlowdown']:.1f}",
        f"mean_wait_s={report['MeanWaitSeconds']:.0f}",
        f"longest_wait_s={report['LongestWaitSeconds']:.0f}",
        f"utilisation={report['Utilisation']:.3f}",
        f"wall_s={wall:.1f} cpu_s={used.ru_utime + used.ru_stime:.1f}",
        f"memory_mib={used.ru_maxrss // 1024}",
    )


if __name__ == "__main__":
    main()
