"""Start Hydra, carry out each run, and turn bad input into one line and an exit status."""

import argparse
import io
import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, RangeSweep
from hydra.core.utils import env_override
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from pacexp._core.errors import InputError
from pacexp.cli.arguments import OUR_CALLBACK, Command
from pacexp.cli.catalogue import built_in_folder, help_text, registered_in
from pacexp.cli.printing import REFUSALS, one_line, print_where, shortened
from pacexp.cli.resuming import folder_before_requeue, is_requeued
from pacexp.store.locks import writing_to
from pacexp.store.names import SWEEP_FILE, is_sweep, legal_name, sweep_of

#: Hydra lists and composes every job of a sweep before it starts the first.
MOST_JOBS = 10_000

# A launcher's workers name their jobs' folders, and import this module to run them.
OmegaConf.register_new_resolver("pacexp_legal_name", lambda value: legal_name(str(value)), replace=True)


class _Failed(BaseException):
    """Carries an error past Hydra, which would catch an `Exception` and print a line of its own."""


class SweepFolder(Callback):
    """Checks and locks a sweep's folder before the first job, and records it, as Hydra does not return it."""

    path: Path | None = None
    lock = ExitStack()

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        folder = Path(config.hydra.sweep.dir)
        try:
            if is_grid := config.hydra.sweeper._target_.endswith(".BasicSweeper"):
                _check_grid(config)
            if config.resume is not None:
                _require_same_jobs(config, folder, is_grid)
            elif is_sweep(folder) and any(folder.rglob("run.json")) and not is_requeued():
                raise InputError(
                    f"{folder} holds another sweep, which is never overwritten: "
                    f"name a new folder, or finish that sweep with resume={folder}"
                )
            SweepFolder.lock.enter_context(writing_to(folder))
            # Only Hydra's grid writes this file by itself.
            OmegaConf.save(config, folder / SWEEP_FILE)
        except (*REFUSALS, OSError) as error:
            raise _Failed from error
        SweepFolder.path = folder


def _require_same_jobs(config: DictConfig, folder: Path, is_grid: bool) -> None:
    if not is_grid:
        raise InputError(
            f"resume: the sweeper of {folder} would choose other jobs, so resume each job's folder"
        )
    if OmegaConf.load(folder / SWEEP_FILE).hydra.sweeper.params != config.hydra.sweeper.params:
        raise InputError(f"resume: hydra.sweeper.params differs from that of {folder}")


def _check_grid(config: DictConfig) -> None:
    """Let typed keys replace those of `hydra.sweeper.params`, and refuse too many jobs."""
    typed, parser = list(config.hydra.overrides.task), OverridesParser.create()
    keys = {each.partition("=")[0].lstrip("+") for each in typed}
    grid = config.hydra.sweeper.params or {}
    # Hydra takes ++key and key for two keys, and would run the typed value once for each of the grid's.
    for key in [key for key in grid if key.lstrip("+") in keys]:
        with read_write(config), open_dict(config):
            del grid[key]
    overrides = parser.parse_overrides([*typed, *(f"{key}={values}" for key, values in grid.items())])
    if math.prod(_count_values(each.value()) for each in overrides) > MOST_JOBS:
        raise InputError(
            f"this sweep has more than the limit of {MOST_JOBS:,} jobs; "
            "trials= and sweep= repeat and vary an experiment within one run"
        )


def _count_values(value: Any) -> int:
    """Count the values that one override sweeps, but stop just past the limit."""
    if isinstance(value, RangeSweep):
        return len(list(itertools.islice(value.range(), MOST_JOBS + 1)))
    return len(value.list) if isinstance(value, ChoiceSweep) else 1


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name, None)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def _run_hydra(command: Command, arguments: Sequence[str]) -> None:
    def run_job(composed: DictConfig) -> float | None:
        from pacexp.cli.configured_run import ConfiguredRun

        try:
            return ConfiguredRun(composed, arguments).run()
        except (*REFUSALS, OSError) as error:
            # In a sweep, the other jobs go on, and Hydra's line tells which one failed.
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                raise
            raise _Failed from error

    for name, found in registered_in(command.config_dirs).items():
        ConfigStore.instance().store(name, {"_target_": found.address}, group="distribution")
    callback = f"+{OUR_CALLBACK}._target_={__name__}.SweepFolder"
    with (
        SweepFolder.lock,
        _replaced(sys, "argv", ["pacexp", callback, *command.for_hydra()]),
        # Python 3.14 checks help strings, and one of Hydra 1.3's is not a string.
        _replaced(argparse.ArgumentParser, "_check_help", lambda *_: None),
        # Hydra then lets exceptions through, for `main` to report.
        env_override({"HYDRA_FULL_ERROR": "1"}),
    ):
        hydra.main(str(built_in_folder()), "config", version_base="1.3")(run_job)()


def _run(command: Command, arguments: Sequence[str]) -> None:
    """Run the command. A sweep, or a resumed job of one, ends with the joint report even if jobs failed."""
    SweepFolder.path = None
    if folder := folder_before_requeue(arguments, command.multirun):
        command.overrides.setdefault("hydra.sweep.dir" if command.multirun else "hydra.run.dir", str(folder))
    try:
        _run_hydra(command, arguments)
        if command.resumed is not None and (sweep := sweep_of(command.resumed)):
            SweepFolder.path = shortened(sweep)
    finally:
        if SweepFolder.path is not None and any(SweepFolder.path.rglob("summary.csv")):
            _report_sweep(SweepFolder.path)


def _report_sweep(folder: Path) -> None:
    from pacexp.report.sweeps import report_sweep

    print()
    try:
        report_sweep(folder)
    except InputError as error:
        print(f"pacexp: warning: the runs are not joined: {error}", file=sys.stderr)
    print_where("Sweep folder", folder)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `python -m pacexp` with these arguments, and return its exit status.

    >>> main(["+exp=none_such"])
    2
    """
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An ASCII locale or a Windows code page has no δ, which should not cost the report.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command = Command.parse(arguments)
        if {"-h", "--help"} & set(command.flags) or not (command.overrides or command.flags):
            print(help_text(command.config_dirs))
            return 0
        command.inherit_from_resumed_run()
        command.check_names()
        _run(command, list(arguments))
    except _Failed as failure:
        return _fail(failure.__cause__ or failure)
    except (*REFUSALS, OSError, KeyboardInterrupt) as error:
        return _fail(error)
    return 0


def _fail(error: BaseException) -> int:
    print(f"pacexp: {one_line(error)}", file=sys.stderr)
    if isinstance(error, KeyboardInterrupt):
        return 130
    return 1 if isinstance(error, OSError) else 2
