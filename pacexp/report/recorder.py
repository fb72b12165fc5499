"""Keep a run in its folder as it goes, so that an interruption loses nothing."""

import io
import re
import shutil
import time
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar

import filelock
import numpy as np

from pacexp._core.errors import InputError
from pacexp.engine.monitor import Arrays, Monitor
from pacexp.report.events import EventWriter
from pacexp.report.figures import write_figures
from pacexp.report.page import write_page
from pacexp.store.data import ResultData
from pacexp.store.folder import read_record, write_bytes, write_record, write_tables

_RUN_ENTRIES = (
    *("run.json", "summary.csv", "audit.csv", "trials.parquet"),
    *("report.html", "figures", "tensorboard", "chunks"),
)
_SECONDS_BETWEEN_UPDATES = 5.0
#: Partial tables are rewritten whole, so they get at most about this share of the run's time.
_UPDATE_SHARE = 0.1
_Data = TypeVar("_Data", bound=ResultData)


class Recorder(Monitor):
    """Owns a run folder while it is open. `info` goes into run.json."""

    def __init__(self, folder: Path, info: dict[str, Any], resume: bool = False) -> None:
        self.folder, self.info, self.resume = folder, info, resume
        #: Turns a protocol's partial result into that of the whole run.
        self.complete: Callable[[Any], ResultData] = lambda partial: partial
        self._chunks = folder / "chunks"
        #: Release 1 did not name a chunk inside its file, nor count the tables' rows.
        self._unstamped = resume and "rows" not in read_record(folder).get("contents", {})
        self._lock = filelock.FileLock(folder / ".lock", blocking=False)
        self._events = EventWriter(folder / "tensorboard")
        self._update_began = self._update_ended = time.monotonic()

    def __enter__(self) -> Self:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(f"another run is writing to {self.folder}") from None
        except OSError as error:
            raise InputError(f"cannot write to the run folder {self.folder}: {error.strerror}") from error
        if not self.resume:
            if taken := [name for name in _RUN_ENTRIES if (self.folder / name).exists()]:
                self._unlock()
                raise InputError(
                    f"{self.folder} already holds {taken[0]}, and a run is never overwritten: "
                    "choose another folder, or finish an interrupted run with resume=FOLDER"
                )
            write_record(ResultData(info=self.info, finished=False), self.folder)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None and not self.resume and not self.has_work:
            # With nothing to resume, the corrected command may have the same folder.
            (self.folder / "run.json").unlink(missing_ok=True)
        self._unlock()

    def _unlock(self) -> None:
        self._lock.release()
        (self.folder / ".lock").unlink(missing_ok=True)

    @property
    def has_work(self) -> bool:
        return self._chunks.exists() or (self.folder / "trials.parquet").exists()

    def kept(self, key: str) -> dict[int, int]:
        spans = (
            re.fullmatch(r"(0|[1-9]\d*)-([1-9]\d*)\.npz", path.name)
            for path in (self._chunks / key).glob("*")
        )
        whole = [span for span in spans if span and self._is_whole(key, int(span[1]), int(span[2]))]
        return {int(span[1]): int(span[2]) for span in whole}

    def _is_whole(self, key: str, start: int, stop: int) -> bool:
        """Whether the file is this very chunk, with every checksum right. If not, it is computed again."""
        path = self._chunks / key / f"{start}-{stop}.npz"
        try:
            with zipfile.ZipFile(path) as archive:
                stamp, intact = archive.comment.decode(), archive.testzip() is None
            if stamp or not self._unstamped:
                return intact and stamp == f"{key}/{path.name}"
            return intact and any(
                each.shape[:1] == (stop - start,) for each in self.recall(key, start, stop).values()
            )
        except Exception:  # zipfile and numpy each have several ways to refuse garbage.
            return False

    def recall(self, key: str, start: int, stop: int) -> Arrays:
        with np.load(self._chunks / key / f"{start}-{stop}.npz") as archive:
            return dict(archive)

    def keep(self, key: str, start: int, stop: int, arrays: Arrays) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)  # type: ignore[arg-type]
        with zipfile.ZipFile(buffer, "a") as archive:
            archive.comment = f"{key}/{start}-{stop}.npz".encode()
        write_bytes(self._chunks / key / f"{start}-{stop}.npz", buffer.getvalue())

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
        self._events.write_curves(result)
        self._update_ended = time.monotonic()

    def finish(self, result: _Data) -> _Data:
        result = self._with_info(result)
        write_tables(result, self.folder)
        # Should drawing fail, the tables still load.
        write_record(replace(result, finished=False), self.folder)
        self._events.write_curves(result)
        pictures = write_figures(result, self.folder / "figures")
        self._events.write_report(result, pictures)
        versions = {"versions": read_record(self.folder)["versions"]}
        write_page(replace(result, info=result.info | versions), pictures, self.folder)
        write_record(result, self.folder)
        shutil.rmtree(self._chunks, ignore_errors=True)
        return result

    def _with_info(self, result: _Data) -> _Data:
        return replace(result, info=result.info | self.info)


def save(result: ResultData, folder: Path) -> Path:
    with Recorder(folder.expanduser(), {}) as recorder:
        recorder.finish(result)
    return recorder.folder
