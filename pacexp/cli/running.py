"""Run a job's studies into its run folder, with a progress bar."""

import inspect
import json
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from pacexp._core.errors import ConvergenceWarning, InputError, as_list
from pacexp._core.monitor import Monitor
from pacexp._core.resources import with_cpu_default
from pacexp.backends.cpu.jit import on_first_compile
from pacexp.cli.training_log import TrainingLog
from pacexp.engine.sweep import sweep_columns
from pacexp.report.figures import has_data
from pacexp.report.joining import combine
from pacexp.report.recorder import Recorder
from pacexp.report.result import Result
from pacexp.store.folder import read_record, write_bytes
from pacexp.store.layout import Figure
from pacexp.store.names import PROGRESS_FILE


class WatchedRecorder(Recorder, TrainingLog):
    """Shows the run's progress, and says and records which device it is on."""

    def __init__(self, folder: Path, info: dict[str, Any], resume: bool) -> None:
        super().__init__(folder, info, resume)
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
        self.progress = Progress(*columns, "trials", TimeElapsedColumn(), console=Console(stderr=True))
        self._task = self.progress.add_task("starting", total=None, visible=False)
        self._trials = 0
        #: Each device that the run has taken, with what is still to be said of it.
        self._devices: dict[str, str] = {}

    def device_chosen(self, device: str, reason: str) -> None:
        if device not in self._devices:
            choice = reason if device == "auto" else f"{device}, as {reason}"
            self._devices[device] = f"device=auto: {choice}." if reason else ""
            # Studies on different devices choose again when they are resumed.
            self.info["device"] = device if len(self._devices) == 1 else "auto"
            record = read_record(self.folder) | {"device": self.info["device"]}
            write_bytes(self.folder / "run.json", json.dumps(record, indent=2).encode())

    def begin(self, trials: int) -> None:
        # Not before now, so that a refused run prints only its refusal.
        for line in filter(None, self._devices.values()):
            print(line)
        self._devices = dict.fromkeys(self._devices, "")
        self._trials += trials
        self.progress.update(self._task, total=self._trials, visible=True)

    def advance(self, trials: int, label: str) -> None:
        self.progress.update(self._task, advance=trials, description=label)
        counts = {"done": int(self.progress.tasks[0].completed), "total": self._trials, "label": label}
        write_bytes(self.folder / PROGRESS_FILE, json.dumps(counts).encode())


class _Ready(Exception):
    """A protocol has checked its arguments, and is about to run its first trial."""


class _Rehearsal(Monitor):
    """Stops a protocol before its first trial, and notes the size of the models that it would keep."""

    model_bytes = 0

    def require_room_for_models(self, size: int) -> None:
        self.model_bytes = size

    def begin(self, trials: int) -> None:
        raise _Ready


def _planned_values(call: partial[Result]) -> dict[str, list[Any]]:
    """Return the values that a protocol's call will give to m and to each swept key."""
    arguments = {name: each.default for name, each in inspect.signature(call).parameters.items()}
    sweep = arguments["sweep"] if isinstance(arguments.get("sweep"), dict) else {}
    planned = dict(zip(sweep_columns(sweep), sweep.values(), strict=True))
    planned["m"] = arguments.get("sizes", arguments.get("m"))
    return {key: as_list(values) for key, values in planned.items() if values is not None}


def _assembled(results: dict[str, Result], figures: list[Figure]) -> Result:
    """Join the studies into one result. The exp file's figures come first, and replace any namesakes."""
    result = results[""] if "" in results else combine(results)
    names = [figure.name for figure in figures]
    return replace(result, figures=figures + [each for each in result.figures if each.name not in names])


@dataclass(frozen=True)
class Studies:
    """Holds the protocol call of each study, and the exp file's figures."""

    calls: dict[str, partial[Result]]
    figures: list[Figure]

    @with_cpu_default
    def run(
        self, recorder: WatchedRecorder, device: str, workers: int | None, scheduler: str | None
    ) -> Result:
        results: dict[str, Result] = {}
        notice = on_first_compile(lambda: print("Compiling solvers for this machine; later runs reuse them."))
        with recorder.progress, notice, warnings.catch_warnings():
            # The result's notes say the same.
            warnings.simplefilter("ignore", ConvergenceWarning)
            # A later study's refusal should not wait for the earlier ones to run.
            later = {study: _Rehearsal() for study in list(self.calls)[1:]}
            for study, rehearsal in later.items():
                with suppress(_Ready):
                    self._call(study, device="cpu" if scheduler else device, workers=1, monitor=rehearsal)
            if later_bytes := sum(each.model_bytes for each in later.values()):
                recorder.require_room_for_models(later_bytes)
            for study in self.calls:
                later.pop(study, None)
                recorder.later_model_bytes = sum(each.model_bytes for each in later.values())
                recorder.complete = partial(self._so_far, results, study)
                recorder.planned[study] = _planned_values(self.calls[study])
                results[study] = self._call(
                    study, device=device, workers=workers, scheduler=scheduler, monitor=recorder
                )
        # Another learner or sweep can leave an exp file's figure with nothing to show.
        whole = _assembled(results, [])
        return recorder.finish(_assembled(results, [each for each in self.figures if has_data(whole, each)]))

    def _so_far(self, results: dict[str, Result], study: str, unfinished: Result) -> Result:
        return _assembled(results | {study: unfinished}, self.figures)

    def _call(self, study: str, **options: Any) -> Result:
        try:
            return self.calls[study](**options)
        except InputError as error:
            if not study:
                raise
            hint = f"its keys are under studies.{study}, and studies.{study}=null drops it"
            raise InputError(f"in the study {study} ({hint}): {error}") from error
