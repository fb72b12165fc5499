"""Keep a run in its folder as it goes, so that an interruption loses nothing."""

import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar

from pacexp._core.errors import InputError
from pacexp._core.monitor import Arrays, Monitor
from pacexp.report.events import EventWriter
from pacexp.report.figures import write_figures
from pacexp.report.page import write_page
from pacexp.store import models
from pacexp.store.chunks import ChunkFiles
from pacexp.store.data import ResultData
from pacexp.store.folder import (
    delete_unlisted_models,
    is_from_another_version,
    read_record,
    write_record,
    write_tables,
)
from pacexp.store.locks import writing_to
from pacexp.store.names import PROGRESS_FILE

_RUN_ENTRIES = (
    *("run.json", "summary.csv", "audit.csv", "trials.parquet"),
    *("report.html", "figures", "tensorboard", "chunks"),
)
_SECONDS_BETWEEN_UPDATES = 5.0
#: Partial tables are rewritten whole, so they get at most about this share of the run's time.
_UPDATE_SHARE = 0.03
#: An update is taken to last this long until one has been timed, so a tiny run writes its tables only once.
_SECONDS_OF_FIRST_UPDATE = 0.1
_Data = TypeVar("_Data", bound=ResultData)


class Recorder(Monitor):
    """Locks a run folder, and writes the run's chunks, tables and report to it. `info` goes into run.json."""

    def __init__(self, folder: Path, info: dict[str, Any], resume: bool = False) -> None:
        self.folder, self.info, self.resume = folder, info, resume
        #: Adds the studies that have finished to the partial result of the one that is running.
        self.complete: Callable[[Any], ResultData] = lambda partial: partial
        self._chunks = ChunkFiles(folder / "chunks")
        #: For each study, the values that m and the swept keys will take. The live charts need them.
        self.planned: dict[str, dict[str, list[Any]]] = {}
        #: The bytes of the models that the studies after the running one will keep.
        self.later_model_bytes = 0
        self._update_ended = time.monotonic()
        self._update_began = self._update_ended - _SECONDS_OF_FIRST_UPDATE

    def __enter__(self) -> Self:
        with ExitStack() as lock:
            lock.enter_context(writing_to(self.folder))
            if not self.resume:
                if taken := [name for name in _RUN_ENTRIES if (self.folder / name).exists()]:
                    raise InputError(
                        f"{self.folder} already holds {taken[0]}, and a run is never overwritten: "
                        "choose another folder, or finish an interrupted run with resume=FOLDER"
                    )
                write_record(ResultData(info=self.info, finished=False), self.folder)
            elif is_from_another_version(read_record(self.folder)):
                # Everything is computed again, and the new curves would be appended to the old ones.
                shutil.rmtree(self.folder / "tensorboard", ignore_errors=True)
            self._events = EventWriter(self.folder, self.folder / "tensorboard")
            self._lock = lock.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        refused = kind is not None and not self.resume and not self.has_work
        with self._lock:
            if refused:
                # With nothing to resume, the corrected command may have the same folder.
                (self.folder / "run.json").unlink(missing_ok=True)
            if refused or kind is None:
                (self.folder / PROGRESS_FILE).unlink(missing_ok=True)

    @property
    def has_work(self) -> bool:
        return self._chunks.folder.exists() or (self.folder / "trials.parquet").exists()

    def require_room_for_models(self, size: int) -> None:
        size += self.later_model_bytes
        super().require_room_for_models(size)
        # Until the run ends, each model is in a chunk's file too. A resumed run has written some already.
        written = [*self._chunks.folder.rglob("*.npz"), *(self.folder / models.FOLDER).glob("*.npz")]
        needed = 2 * size - sum(path.stat().st_size for path in written)
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise InputError(
                f"keep_models: keeping every trial's model needs {needed / 1e9:,.1f} GB of disk, "
                f"and {free / 1e9:,.1f} GB is free in {self.folder}"
            )

    def _scoped(self, key: str) -> str:
        """Number the key by its study, since two studies' learners can print alike and train differently."""
        return f"{len(self.planned)}-{key}"

    def kept(self, key: str) -> dict[int, int]:
        return self._chunks.spans(self._scoped(key))

    def recall(self, key: str, start: int, stop: int) -> Arrays:
        return self._chunks.read(self._scoped(key), start, stop)

    def keep(self, key: str, start: int, stop: int, arrays: Arrays) -> None:
        self._chunks.write(self._scoped(key), start, stop, arrays)

    def wants_update(self, point_finished: bool) -> bool:
        now = time.monotonic()
        pause = (self._update_ended - self._update_began) / _UPDATE_SHARE
        wanted = now - self._update_ended >= max(pause, 0 if point_finished else _SECONDS_BETWEEN_UPDATES)
        if wanted:
            self._update_began = now
        return wanted

    def update(self, partial: ResultData) -> None:
        result = self._with_info(self.complete(partial))
        write_tables(result, self.folder)
        write_record(result, self.folder)
        self._events.write_curves(result, self.planned)
        self._update_ended = time.monotonic()

    def finish(self, result: _Data) -> _Data:
        result = self._with_info(result)
        write_tables(result, self.folder)
        # Should drawing fail, the tables still load.
        write_record(replace(result, finished=False), self.folder)
        self._events.write_curves(result)
        self._events.write_hparams(result)
        pictures = write_figures(result, self.folder / "figures")
        self._events.write_report(result, pictures)
        versions = {"versions": read_record(self.folder)["versions"]}
        write_page(replace(result, info=result.info | versions), pictures, self.folder)
        write_record(result, self.folder)
        self._chunks.delete()
        if self.resume:
            delete_unlisted_models(result, self.folder)
        return result

    def _with_info(self, result: _Data) -> _Data:
        return replace(result, info=result.info | self.info)


def save(result: ResultData, folder: Path) -> Path:
    with Recorder(folder.expanduser(), {}) as recorder:
        recorder.finish(result)
    return recorder.folder
