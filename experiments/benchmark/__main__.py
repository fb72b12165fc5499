"""Rerun the speed table: python -m experiments.benchmark [--device cuda] [--only REGEX]"""

import argparse
import importlib
import re
import time
from collections.abc import Callable
from functools import partial

import torch
from threadpoolctl import threadpool_limits

from experiments.benchmark.workload import Workload

MODULES = ("svm", "regression", "network", "modules")


def timed(side: Callable[[int], float], trials: int, clock: Callable[[], float]) -> tuple[float, float]:
    """Seconds per trial, and the side's accuracy figure."""
    start = clock()
    accuracy = side(trials)
    return (clock() - start) / trials, accuracy


def row(workload: Workload, device: str, repeats: int, clock: Callable[[], float]) -> str:
    sides = [(workload.peer, workload.peer_trials)]
    for ours in filter(None, (workload.ours, workload.same_test_set)):
        sides.append((partial(lambda run, trials: run(trials, device), ours), workload.trials))
    for side, trials in sides:
        side(trials if workload.compiles else 2)
    # The sides take turns, so that a slow spell of the machine falls on all of them.
    rounds = [[timed(side, trials, clock) for side, trials in sides] for _ in range(repeats)]
    (peer, peer_accuracy), (seconds, accuracy), *others = map(min, zip(*rounds, strict=True))
    ratio = peer / seconds
    cells = [
        workload.name,
        workload.peer_name,
        f"{1e3 * seconds:.3g}",
        f"{1e3 * peer:.3g}",
        f"**{ratio:.{1 if ratio < 20 else 0}f}×**"
        + (f" (short of {workload.floor:g}×)" if ratio < workload.floor else ""),
        f"{peer / others[0][0]:.0f}×" if others else "",
        f"{workload.accuracy} {accuracy:.4f}, {peer_accuracy:.4f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default="", help="run the rows whose module, name and peer match this")
    parser.add_argument("--repeats", type=int, default=3, help="each side's best of this many counts")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine: CPU time, not wall time")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    torch.set_num_threads(1)
    print("| Workload | Peer | ms a trial | Peer's ms | Ratio | Same test set | Ours, peer's |")
    print("|---|---|--:|--:|--:|--:|---|")
    for module in MODULES:
        for workload in importlib.import_module(f"experiments.benchmark.{module}").WORKLOADS:
            if re.search(arguments.only, f"{module} {workload.name} {workload.peer_name}"):
                with threadpool_limits(1):
                    print(row(workload, arguments.device, arguments.repeats, clock), flush=True)


if __name__ == "__main__":
    main()
