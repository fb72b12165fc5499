"""Write TensorBoard's event files: charts, the summary's means for programs, and HParams.

Files are only ever appended to, since a running TensorBoard does not follow one that is replaced.
"""

import json
import struct
import textwrap
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensorboard.compat.proto import event_pb2, summary_pb2, tensor_pb2, types_pb2
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from pacexp._core.wording import counted
from pacexp.report.charts import Planned, Points, Scalars, chart_curves, value_curves, writing_order
from pacexp.report.hparams import sessions
from pacexp.report.terminal import as_text
from pacexp.store.data import ResultData
from pacexp.store.names import SWEEP_FILE, job_number, legal_name, short_name, sweep_of

Value: Any = summary_pb2.Summary.Value

_OUR_FILES = "events.out.tfevents.*.pacexp"
#: The sub-run of all that is no line of a chart. TensorBoard opens blank if there are many sub-runs.
_SUMMARY = "summary"
#: The seconds between the stated beginnings of two sub-runs, by which TensorBoard orders them.
_TICK = 1e-5


def text_value(tag: str, text: str) -> Value:
    # TensorBoard reads Markdown; nothing inside an indented block is markup.
    block = textwrap.indent(text, "    ").encode(errors="replace")
    value = Value(tag=tag, tensor=tensor_pb2.TensorProto(dtype=types_pb2.DT_STRING, string_val=[block]))
    value.metadata.plugin_data.plugin_name = "text"
    return value


def _image(tag: str, png: bytes) -> Value:
    width, height = struct.unpack(">II", png[16:24])
    image = summary_pb2.Summary.Image(width=width, height=height, colorspace=4, encoded_image_string=png)
    return Value(tag=tag, image=image)


def append_events(path: Path, values: Sequence[tuple[int, Value]], began: float | None = None) -> None:
    """Add each value, at its step, to an event file. A new file says that it `began` then, or now."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Version 2 tells readers not to discard points when one tag's step is below another's.
    header = event_pb2.Event(file_version="brain.Event:2", wall_time=began or time.time())
    events = [] if path.exists() else [header]
    events += [
        event_pb2.Event(step=step, wall_time=time.time(), summary=summary_pb2.Summary(value=[value]))
        for step, value in values
    ]
    with path.open("ab") as stream:
        for event in events:
            RecordWriter(stream).write(event.SerializeToString())


def _read_events(path: Path) -> Iterator[Any]:
    # The loader is slow to import, and only a resumed run has files to read.
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    return LegacyEventFileLoader(str(path)).Load()


def card_group(run: Path) -> str:
    """Return the name under which TensorBoard groups a run's cards. A sweep's jobs share one."""
    return short_name(run) if (sweep := sweep_of(run)) is None else f"{short_name(sweep)}, each job"


class EventWriter:
    """Adds to the event files in `folder` whatever they still lack of the run or sweep in `owner`."""

    def __init__(self, owner: Path, folder: Path) -> None:
        self._folder, self._name, self._group = folder, short_name(owner), card_group(owner)
        self._job: int | None = None
        self._began = time.time()
        if sweep := sweep_of(owner):
            job = owner.resolve().relative_to(sweep).as_posix()
            self._name, self._job = f"{short_name(sweep)} {job}", max(0, job_number(job))
            # Jobs that share a card get successive colours, in whatever order they start.
            self._began = (sweep / SWEEP_FILE).stat().st_mtime + self._job * _TICK
        # An earlier attempt's file may end in half a record, so each attempt has files of its own.
        self._file_name = f"events.out.tfevents.{time.time_ns()}.pacexp"
        #: The last step of each sub-run and tag.
        self._last: dict[tuple[str, str], int] = {}
        for path in sorted(folder.rglob(_OUR_FILES)):
            sub_run = path.parent.relative_to(folder).as_posix()
            for event in _read_events(path):
                self._began = min(self._began, event.wall_time)
                self._last |= {(sub_run, value.tag): event.step for value in event.summary.value}

    def write_curves(self, result: ResultData, planned: Planned | None = None) -> None:
        """Write the charts and the values. An unfinished result needs to be told what is `planned`."""
        charts, values = chart_curves(result, planned, self._job), value_curves(result, planned)
        if self._job is None:
            self.write_charts(charts)
        else:
            values |= {f"{self._group}/{title}": line for (_, title), line in charts.items()}
        self._append(_SUMMARY, _scalars(values))

    def write_charts(self, charts: Scalars) -> None:
        """Give each line a sub-run, such as "#02 test risk", whose number is its place among the colours."""
        lines: dict[str, dict[str, Points]] = defaultdict(dict)
        for (name, title), line in charts.items():
            lines[name][f"{self._group}/{title}"] = line
        folders = {path.name for path in self._folder.glob("#*")}
        written: list[str] = []
        for place in range(1, len(folders) + 1):
            # Two long names may be cut to the same text.
            fitting = (name for name in lines if name not in written and _line_folder(place, name) in folders)
            written.append(next(fitting, ""))
        for place, name in enumerate(writing_order(charts, written), 1):
            if name or place > len(written):
                self._append(_line_folder(place, name), _scalars(lines[name]), place * _TICK)

    def write_hparams(self, result: ResultData) -> None:
        for number, session in enumerate(sessions(result)):
            # HParams averages the rows that have one name, whichever runs they come from.
            name = f"{self._name} #{number:02} {session.name}" if session.name else self._name
            # The tilde lists these cards after those of the runs.
            metrics = [Value(tag=f"~hparams/{tag}", simple_value=v) for tag, v in session.metrics.items()]
            values = [*hparams_pb(session.settings, trial_id=name).value, *metrics]
            self._append(f"hparams/{number:02}", [(0, value) for value in values], delay=0.5)

    def write_report(self, result: ResultData, pictures: Mapping[str, bytes]) -> None:
        config = json.dumps(result.info, indent=2, ensure_ascii=False, default=str)
        values = [_image(f"{self._group}/figure {name}", png) for name, png in pictures.items()]
        values += [text_value(f"{self._group}/report", as_text(result))]
        values += [text_value(f"{self._group}/settings", config)]
        self._append(_SUMMARY, [(0, value) for value in values])

    def _append(self, sub_run: str, values: Sequence[tuple[int, Value]], delay: float = 0) -> None:
        """Write the values that lie past their tag's last step. `delay` places the sub-run in the order."""
        new = [(step, each) for step, each in values if step > self._last.get((sub_run, each.tag), step - 1)]
        if new or not (self._folder / sub_run).exists():
            append_events(self._folder / sub_run / self._file_name, new, self._began + delay)
        self._last |= {(sub_run, each.tag): step for step, each in new}


def _line_folder(place: int, name: str) -> str:
    return legal_name(f"#{place:02} {name or '(spacer)'}")


def _scalars(curves: Mapping[str, Points]) -> list[tuple[int, Value]]:
    return [
        (step, Value(tag=tag, simple_value=value)) for tag, line in curves.items() for step, value in line
    ]


def write_sweep_events(sweep: ResultData, pictures: Mapping[str, bytes], owner: Path) -> None:
    """Write a sweep's joint charts, in place of those from when fewer of its jobs had finished."""
    runs = sweep.tables["runs"]
    # A running TensorBoard forgets a sub-run whose folder is gone, so new charts need a new folder.
    folder = owner / "tensorboard" / counted((runs["status"] == "finished").sum(), "job")
    # The sweep's folder may also hold other people's logs.
    for old in [path for path in folder.parent.rglob(_OUR_FILES) if folder not in path.parents]:
        old.unlink()
        with suppress(OSError):
            for emptied in old.relative_to(folder.parent).parents:
                (folder.parent / emptied).rmdir()
    writer = EventWriter(owner, folder)
    writer.write_charts(chart_curves(replace(sweep, finished=True)))
    writer.write_report(sweep, pictures)
