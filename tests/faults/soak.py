"""Runs the simulator on many seeds: python -m tests.faults.soak --seeds 2000 --jobs 2"""

import argparse
import collections
import concurrent.futures
import gc
import sys
import time

from tests.faults import story
from tests.faults.simulator import MODES, SERVER_SEED_EVERY, SeedFailed, run_seed


def mode_of(seed):
    """Blocks of seeds take turns, so that each mode has its seeds about servers too."""
    block = seed // SERVER_SEED_EVERY
    return MODES[block // 2 % len(MODES)] if block % 2 else None


def try_seed(only, seed):
    """Its counts, its failure if any, and its seconds of CPU."""
    began = time.process_time()
    try:
        counts, failure = run_seed(seed, only).counts, None
    except SeedFailed as error:
        counts, failure = collections.Counter(), str(error)
    return counts, failure, time.process_time() - began


def soak(seeds, modes, jobs):
    counts, failures, cpu_s, began = collections.Counter(), 0, 0.0, time.monotonic()
    with concurrent.futures.ProcessPoolExecutor(jobs, initializer=gc.freeze) as pool:
        results = pool.map(try_seed, modes, seeds)
        for done, (more, failure, seconds) in enumerate(results, 1):
            counts += more
            cpu_s += seconds
            if failure:
                failures += 1
                print(failure, flush=True)
            if done % 100 == 0:
                print(f"{done} seeds, {failures} failed", flush=True)
    for name, count in sorted(counts.items()):
        print(f"{count:10,} {name.replace('_', ' ')}")
    print(
        f"{len(seeds)} seeds, {failures} failed, in {time.monotonic() - began:.0f} s;"
        f" {cpu_s / len(seeds):.2f} s of CPU a seed"
    )
    return 1 if failures else 0


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=positive, default=2000, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the seed to start from")
    parser.add_argument("--jobs", type=positive, default=1, help="how many to run at once")
    parser.add_argument("--replay", type=int, help="run one seed, with the traceback if it fails")
    parser.add_argument("--story", action="store_true", help="with --replay: print all it does")
    parser.add_argument(
        "--only", help=f"a server fault, as power_loss, or one of {', '.join(MODES)}"
    )
    parser.add_argument(
        "--all-modes", action="store_true", help="share half of the seeds among those modes"
    )
    options = parser.parse_args()
    if options.all_modes and (options.only or options.replay is not None):
        parser.error("--all-modes goes with neither --only nor --replay")
    if options.replay is None:
        seeds = range(options.first, options.first + options.seeds)
        modes = [mode_of(seed) if options.all_modes else options.only for seed in seeds]
        return soak(seeds, modes, options.jobs)
    trace = run_seed(options.replay, options.only, story.tell if options.story else None).trace
    print(f"seed {options.replay} passed, with trace {trace:08x}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
