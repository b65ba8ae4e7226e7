"""Runs the simulator on many seeds: python -m tests.faults.soak --seeds 2000"""

import argparse
import collections
import sys
import time

from tests.faults.simulator import SeedFailed, run_seed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2000, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the seed to start from")
    parser.add_argument("--replay", type=int, help="run one seed, with the traceback if it fails")
    parser.add_argument("--only", help="inject one kind of fault, such as power_loss")
    options = parser.parse_args()
    if options.replay is not None:
        trace = run_seed(options.replay, options.only).trace
        print(f"seed {options.replay} passed, with trace {trace:08x}")
        return 0
    counts, failures = collections.Counter(), 0
    for done, seed in enumerate(range(options.first, options.first + options.seeds), 1):
        try:
            counts += run_seed(seed, options.only).counts
        except SeedFailed as failure:
            failures += 1
            print(failure, flush=True)
        if done % 100 == 0:
            print(f"{done} seeds, {failures} failed", flush=True)
    for name, count in sorted(counts.items()):
        print(f"{count:10,} {name.replace('_', ' ')}")
    print(f"{options.seeds} seeds, {failures} failed, in {time.process_time():.0f} s of CPU")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
