"""Rerun the scale table: python -m experiments.benchmark.scale [--only REGEX] (Linux, on an idle machine)"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from pacexp import learning_curve
from pacexp.data import read_table
from pacexp.distributions import XOR, BallHalfspace, TwoGaussians
from pacexp.learners import (
    HardSVM,
    HingeMinimizer,
    LeastSquares,
    Logistic,
    ModuleLearner,
    Network,
    Perceptron,
    SoftSVM,
)
from pacexp.learners.module import tanh_network

GAUSSIANS = TwoGaussians(dim=5, distance=2.0)
SIZES = [2**power for power in range(4, 13)]
LINEAR = {
    "soft-SVM, gd": SoftSVM(lam=0.01, bias="none"),
    "soft-SVM, dual": SoftSVM(lam=0.01, bias="none", solver="dual"),
    "logistic": Logistic(lam=0.01, bias="none"),
    "hinge minimiser": HingeMinimizer(),
    "least squares": LeastSquares(),
}
SEPARATORS = {"perceptron": Perceptron(), "hard SVM": HardSVM()}
#: Each pair of runs takes turns until at least this many seconds have passed.
SECONDS = 20

Run = Callable[[], object]
#: A row's name, the call that measures it, and its aim.
Row = tuple[str, Callable[[], str], str]
svm_curve = partial(learning_curve, GAUSSIANS, LINEAR["soft-SVM, gd"], bounds=[], device="cpu")


def seconds(run: Run, threads: int) -> float:
    torch.set_num_threads(threads)
    with threadpool_limits(threads):
        start = time.perf_counter()
        run()
        return time.perf_counter() - start


def ratio(slow: Run, quick: Run, quick_threads: int = 1, least_turns: int = 3) -> str:
    """The best times of two runs that take turns, the first on one thread."""
    rounds: list[tuple[float, float]] = []
    while len(rounds) < least_turns or sum(map(sum, rounds)) < SECONDS:
        rounds.append((seconds(slow, 1), seconds(quick, quick_threads)))
    slower, quicker = map(min, zip(*rounds, strict=True))
    return f"{slower / quicker:.2f}× ({slower:.2f} s, {quicker:.2f} s)"


def peak_memory(*overrides: str) -> str:
    """Of a whole run of the main job, with every bound, its run folder and its figures."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pacexp", "+exp=svm", "device=cpu", f"hydra.run.dir={folder}"]
        start = time.perf_counter()
        process = subprocess.Popen([*command, *overrides], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB ({time.perf_counter() - start:.0f} s)"


def over_import(*overrides: str, status: int = 0, turns: int = 10) -> str:
    """The main job's time over that of importing torch, on two threads, with all compiled code cached."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    environment["OMP_NUM_THREADS"] = "2"

    def python(*arguments: str, expected: int = 0) -> None:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, *arguments]
            if (
                subprocess.run(command, cwd=folder, env=environment, capture_output=True).returncode
                != expected
            ):
                raise RuntimeError(f"{' '.join(command)} did not exit with {expected}")

    ours = partial(python, "-m", "pacexp", "+exp=svm", *overrides, expected=status)
    # A process's time varies by half from run to run, so the best of three is often not the best.
    return ratio(ours, partial(python, "-c", "import torch"), least_turns=turns)


def reading(slow: tuple[int, int], quick: tuple[int, int]) -> str:
    """The time to read a CSV file of one shape over that of another."""
    with tempfile.TemporaryDirectory() as folder:
        files = {f"{folder}/{rows}x{columns}.csv": (rows, columns) for rows, columns in (slow, quick)}
        for file, (rows, columns) in files.items():
            features = pd.DataFrame(np.random.default_rng(0).standard_normal((rows, columns)).round(4))
            features.add_prefix("x").assign(label=np.arange(rows) % 2).to_csv(file, index=False)
        first, second = (partial(read_table, file) for file in files)
        return ratio(first, second)


def whole_runs() -> Iterator[Row]:
    # A child's peak counts its parent's memory at the fork, so these go first.
    many, large = ("sizes=[64]", "trials=1e6"), ("sizes=[1e6]", "trials=20")
    yield "Peak memory, 1,000,000 trials at m = 64", partial(peak_memory, *many), "< 2 GB"
    yield "Peak memory, 20 trials at m = 1,000,000", partial(peak_memory, *large), "< 2 GB"
    yield "The main job over `import torch`", partial(over_import, turns=5), "≤ 5×"
    yield "A tiny run over `import torch`", partial(over_import, "trials=10", "sizes=[16]"), "≤ 2.7×"
    yield "A misspelt key over `import torch`", partial(over_import, "trails=10", status=2), "< 1×"


def two_cores() -> Iterator[Row]:
    # These are the settings of conf/exp/svm.yaml.
    noisy, sizes = BallHalfspace(dim=10, noise=0.1, profile="even"), [*SIZES, 8192]
    network = Network(hidden=[16], activation="sigmoid", steps=300)
    module = ModuleLearner(tanh_network)
    samples = XOR().sample(256, (1000,), torch.Generator().manual_seed(0))
    runs = {
        "the main job's computation": partial(
            learning_curve, noisy, SoftSVM(lam=0.01, tol=1e-5), sizes, 1000, device="cpu"
        ),
        "the soft-SVM curve, 1,000 trials": partial(svm_curve, SIZES, 1000),
        "the soft-SVM curve, 5,000 trials": partial(svm_curve, SIZES, 5000),
        "1,000 networks": partial(learning_curve, XOR(), network, [256], 1000, bounds=[], device="cpu"),
        "1,000 modules": partial(learning_curve, XOR(), module, [256], 1000, bounds=[], device="cpu"),
        "1,000 networks, fit alone": partial(network.fit, *samples),
    }
    for name, run in runs.items():
        yield f"One core over two, {name}", partial(ratio, run, run, quick_threads=2), "≥ 1.7×"


def growth() -> Iterator[Row]:
    wide = 100, 20_000
    yield (
        "Reading 100 rows of 20,000 columns over 2,000 columns",
        partial(reading, wide, (100, 2000)),
        "≤ 12×",
    )
    yield "Reading that file over its transpose", partial(reading, wide, wide[::-1]), ""
    bounded, plain = (partial(svm_curve, SIZES, 1000, bounds=bounds) for bounds in ("all", []))
    yield "The soft-SVM curve with all bounds and the audit over none", partial(ratio, bounded, plain), "≤ 2×"
    many, few = (partial(svm_curve, [64], trials) for trials in (200_000, 20_000))
    yield "200,000 trials over 20,000, m = 64", partial(ratio, many, few), "≤ 12×"
    for distribution, learners in ((GAUSSIANS, LINEAR), (BallHalfspace(dim=5), SEPARATORS)):
        for name, learner in learners.items():
            run = partial(learning_curve, distribution, learner, trials=20, bounds=[], device="cpu")
            large, small = (partial(run, sizes=[m]) for m in (1_000_000, 100_000))
            yield f"m = 1,000,000 over 100,000, {name}", partial(ratio, large, small), "≤ 12×"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="measure the rows whose name matches this")
    only = parser.parse_args().only
    print("| Measure | Result | Aim |\n|---|--:|--:|")
    for name, measure, aim in itertools.chain(whole_runs(), two_cores(), growth()):
        if re.search(only, name):
            print(f"| {name} | {measure()} | {aim} |", flush=True)


if __name__ == "__main__":
    main()
