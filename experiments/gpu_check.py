"""Check pacexp on a GPU: the `cuda` tests, every experiment in small, and a table of speeds.

python -m experiments.gpu_check [--device cuda:1] [--only tests|experiments|table]
"""

import argparse
import contextlib
import importlib
import io
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import yaml

import pacexp
import pacexp.cli
from experiments.benchmark import jax_peer
from experiments.benchmark.__main__ import MODULES
from experiments.benchmark.workload import Workload
from pacexp.engine.devices import resolve_device

ROOT = Path(__file__).parents[1]
#: A GPU needs more trials than the benchmark gives a CPU, to keep all its cores busy.
GPU_TRIALS = 1024
CPU_THREADS = 2
#: No row of the table starts after this many seconds, so that the whole check ends within five minutes.
LAST_START = 270


def run_tests() -> list[str]:
    status = subprocess.run([sys.executable, "-m", "pytest", "--quiet", "-m", "cuda"], cwd=ROOT).returncode
    return ["the cuda tests"] if status else []


def run_experiment(name: str, overrides: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        if status := pacexp.cli.main([f"+exp={name}", *overrides, f"hydra.run.dir={folder}/run"]):
            raise RuntimeError(f"it ended with status {status}")
        if name != "refute" and "violated" in set(pacexp.load(f"{folder}/run").audit["verdict"]):
            raise RuntimeError("it violates a bound")


def run_experiments(device: str) -> list[str]:
    small, failed = yaml.safe_load((ROOT / "tests/experiments/small_runs.yaml").read_bytes()), []
    for name, overrides in small.items():
        try:
            run_experiment(name, [*overrides.split(), f"device={device}"])
        except Exception as error:
            print(f"+exp={name} failed: {error!r}", flush=True)
            failed.append(f"+exp={name}")
    print(f"{len(small) - len(failed)} of {len(small)} experiments ran on {device}.", flush=True)
    return failed


def milliseconds(side: Callable[[int], float], trials: int, warm_up: int) -> tuple[float, float]:
    """Return the time for each trial, and the accuracy figure. Reading that figure waits for the GPU."""
    side(warm_up)
    start = time.perf_counter()
    accuracy = side(trials)
    return 1e3 * (time.perf_counter() - start) / trials, accuracy


def table_row(workload: Workload, device: str, least_trials: int) -> str:
    def ours(where: str, trials: int) -> float:
        return workload.ours(trials, where)

    many = max(workload.trials, least_trials)
    gpu, gpu_accuracy = milliseconds(partial(ours, device), many, many if workload.compiles else 2)
    few = workload.trials
    cpu, cpu_accuracy = milliseconds(partial(ours, "cpu"), few, few if workload.compiles else 2)
    against_jax = ["", ""]
    if workload.peer_name == jax_peer.NAME:
        jax, _ = milliseconds(workload.peer, many, many)
        against_jax = [f"{jax:.3g}", f"{jax / gpu:.1f}×"]
    accuracy = f"{workload.accuracy} {gpu_accuracy:.4f}, {cpu_accuracy:.4f}"
    cells = [workload.name, f"{gpu:.3g}", f"{cpu:.3g}", f"{cpu / gpu:.1f}×", *against_jax, accuracy]
    return f"| {' | '.join(cells)} |"


def print_table(device: torch.device, deadline: float) -> list[str]:
    on_gpu, jax_place = device.type == "cuda", "is not installed"
    if jax_peer.INSTALLED:
        # JAX takes a GPU if it has the plugin for one, leaves torch some memory, and maps all trials at once.
        os.environ |= {"JAX_PLATFORMS": "", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        import jax

        jax_place = f"{jax.__version__} runs on {jax.devices()[0].device_kind}"
        if jax.default_backend() != "cpu":
            jax_peer.GROUP = GPU_TRIALS
    torch.set_num_threads(CPU_THREADS)
    card = torch.cuda.get_device_name(device) if on_gpu else device
    print(f"\nMilliseconds a trial on {card}, with torch {torch.__version__}. JAX {jax_place}.\n")
    print(f"| Workload | GPU | CPU, {CPU_THREADS} threads | Ratio | JAX | Ratio | GPU's, CPU's |")
    print("|---|--:|--:|--:|--:|--:|---|")
    failed = []
    # The networks, from which a GPU should gain most, come last in the benchmark and first here.
    for module in reversed(MODULES):
        for workload in importlib.import_module(f"experiments.benchmark.{module}").WORKLOADS:
            line = f"| {workload.name} | skipped for time; `--only table` has more |"
            try:
                if time.monotonic() < deadline:
                    line = table_row(workload, str(device), GPU_TRIALS if on_gpu else 0)
            except Exception as error:
                line = f"| {workload.name} | failed: {error!r} |"
                failed.append(workload.name)
            print(line, flush=True)
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu rehearses the check itself")
    parser.add_argument("--only", choices=["tests", "experiments", "table"])
    arguments, deadline = parser.parse_args(), time.monotonic() + LAST_START
    try:
        device = resolve_device(arguments.device)
    except pacexp.InputError as error:
        sys.exit(f"Nothing was checked, as {str(error).partition('; use')[0].partition(': ')[2] or error}.")
    # A fall back to torch would pass for a kernel's result.
    warnings.filterwarnings("error", "the Triton kernel")
    parts = {
        "tests": run_tests,
        "experiments": partial(run_experiments, arguments.device),
        "table": partial(print_table, device, deadline),
    }
    failed = [each for name, part in parts.items() if arguments.only in (None, name) for each in part()]
    if failed:
        sys.exit(f"Failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
