"""Start Hydra, hand each job on, and turn bad input into one line and an exit status."""

import argparse
import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig

from pacexp._core.errors import InputError
from pacexp.cli.arguments import Command
from pacexp.cli.catalogue import built_in_folder, help_text
from pacexp.cli.printing import REFUSALS, one_line, print_where
from pacexp.cli.resuming import folder_before_requeue


class _Failed(BaseException):
    """Carries a single run's error past Hydra, which would print a line of its own for an `Exception`."""


class SweepFolder(Callback):
    """Notes the folder of a sweep, which Hydra names and does not return."""

    path: Path | None = None

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        SweepFolder.path = Path(config.hydra.sweep.dir)


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name, None)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def _run_hydra(command: Command, arguments: Sequence[str]) -> None:
    def run_job(composed: DictConfig) -> None:
        from pacexp.cli.job import Job

        try:
            Job(composed, arguments).run()
        except (*REFUSALS, OSError) as error:
            # In a sweep, the other jobs go on, and Hydra's line tells which one failed.
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                raise
            raise _Failed from error

    callback = f"+hydra.callbacks.sweep_folder._target_={__name__}.SweepFolder"
    with (
        _replaced(sys, "argv", ["pacexp", callback, *command.for_hydra()]),
        # Python 3.14 checks help strings, and one of Hydra 1.3's is not a string.
        _replaced(argparse.ArgumentParser, "_check_help", lambda *_: None),
        # Hydra then lets exceptions through, for `main` to report.
        env_override({"HYDRA_FULL_ERROR": "1"}),
    ):
        hydra.main(str(built_in_folder()), "config", version_base="1.3")(run_job)()


def _run(command: Command, arguments: Sequence[str]) -> None:
    """A sweep ends with its joint report, whatever became of its jobs. So does the resuming of one."""
    SweepFolder.path = None
    if folder := folder_before_requeue(arguments, command.multirun):
        command.overrides.setdefault("hydra.sweep.dir" if command.multirun else "hydra.run.dir", str(folder))
    try:
        _run_hydra(command, arguments)
        if command.resumed is not None and (command.resumed.parent / "multirun.yaml").exists():
            SweepFolder.path = command.resumed.parent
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
