"""The GPU packing benchmark, on made-up traces."""

import re
from random import Random

from bench.gpu_packing import NODES_FILE, TASKS_FILE, Machine, Pod, arrivals, by_steppe
from tests.bench.test_runs import run


def write_trace(folder, rng):
    nodes = ["sn,cpu_milli,memory_mib,gpu,model"]
    for number in range(30):
        gpus = rng.choice((2, 4, 8))
        nodes.append(f"n{number},{gpus * rng.choice((8000, 14000))},{gpus * 50_000},{gpus},T4")
    tasks = ["name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec"]
    sizes = [(0, 0), (1, 200), (1, 300), (1, 500), (1, 700), (1, 1000), (1, 1000), (2, 1000)]
    for number in range(100):
        gpus, share = rng.choice(sizes)
        cpu = (gpus * share or 500) * rng.choice((3, 6, 13))
        tasks.append(f"p{number},{cpu},{cpu * 3},{gpus},{share},")
    (folder / NODES_FILE).write_text("\n".join(nodes))
    (folder / TASKS_FILE).write_text("\n".join(tasks))


def test_the_default_policy_beats_best_fit_and_bin_packing(tmp_path):
    write_trace(tmp_path, Random(0))
    mean = run("bench.gpu_packing", str(tmp_path), "--seeds", "2").splitlines()[-1]
    figures = {name: float(value) for name, value in re.findall(r"(\w+)=(\S+)", mean)}
    assert 100 >= figures["steppe"] > max(figures["best_fit"], figures["bin_packing"]) + 2


def test_tasks_arrive_up_to_130_percent_and_keep_to_their_models():
    machines = [Machine(8000, 8000, 5, "T4"), Machine(8000, 8000, 5, "V100")]
    arriving = list(arrivals(machines, [Pod(100, 100, 1, 500, ("V100", "A10"))], seed=0))
    assert len(arriving) == 26
    assert by_steppe(machines, arriving) == 5000
