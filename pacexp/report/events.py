"""Write TensorBoard's event files: charts, the summary's means for programs, and a sweep's HParams."""

import json
import struct
import textwrap
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboard.compat.proto import event_pb2, summary_pb2, tensor_pb2, types_pb2
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from pacexp._core.schema import Column
from pacexp.report.charts import (
    STEP,
    Scalars,
    chart_curves,
    finished_points,
    is_whole,
    points,
    steps,
    sub_run_name,
    topics,
    writing_order,
)
from pacexp.report.selection import (
    RISK_QUANTITIES,
    RISKS,
    declarations,
    series_name,
    split,
    varying,
)
from pacexp.report.terminal import as_text
from pacexp.store.data import ResultData

Value: Any = summary_pb2.Summary.Value


def _value_curves(result: ResultData) -> Scalars:
    """Return a curve for every mean of the summary. Programs read these by their sub-runs and tags."""
    curves: Scalars = defaultdict(list)
    subjects = declarations(result)["quantity"]
    for study, _, summary, numeric in finished_points(result):
        x = str(summary[numeric].nunique().idxmax())
        values = summary[x].to_numpy(float)
        meaning, at = steps(x, values, logarithmic=not is_whole(values))
        heading = f"values {study}".strip().replace("/", "_")
        keys = [key for key in result.keys if key != x and summary[key].nunique() > 1]
        for setting, rows in split(summary.assign(**{STEP: at}), keys):
            series = [sub_run_name(name) for name in (study, series_name(setting)) if name]
            for (loss, quantity), line in rows.groupby(["loss", "quantity"], sort=False):
                column = Column.of(quantity)
                subject = subjects.get(column.name) if column.kind == "bound" else None
                is_risk = quantity in RISKS or subject in RISK_QUANTITIES
                topic = "risk" if is_risk else subject or quantity
                curve = map(sub_run_name, quantity.split("/")) if is_risk or subject else ["measured"]
                tag = f"{heading}/{loss} {topic} (step = {meaning})"
                curves["/".join([*series, *curve]), tag] += points(line[STEP], line["mean"])
    return {key: line for key, line in curves.items() if line}


def _sessions(sweep: ResultData) -> Iterator[list[Value]]:
    """Yield an HParams session for each setting, with its risks and leading bounds at the last m and step."""
    summary = sweep.summary
    progress = [key for key in ("m", "step") if key in sweep.keys]
    keys = [key for key in sweep.keys if key not in progress]
    if "m" in progress and len(summary.drop_duplicates(keys)) < len(sweep.info["runs"]):
        # The jobs differ in their sizes, so each m is a setting.
        keys.append("m")
    metrics = {
        (rows["loss"].iloc[0], quantity): f"{topic.name(quantity)}, {topic.title}"
        for topic, rows in topics(sweep, summary)
        # A certificate has risks of its own.
        for quantity in topic.risks_and_bounds(rows) or rows["quantity"].unique()
        if quantity != "bayes_risk"
    }
    varied = varying(summary, keys)
    for session, (_, rows) in enumerate(split(summary, keys) if metrics else ()):
        for key in progress:
            rows = rows[rows[key].isna() | (rows[key] == rows[key].max())]
        setting = rows.iloc[0][list(dict.fromkeys([*varied, *progress]))].dropna().to_dict()
        means = rows.groupby(["loss", "quantity"])["mean"].first()
        # HParams sorts its columns by name.
        yield [
            *hparams_pb(setting, trial_id=f"{session:02}: {series_name(setting)}").value,
            *(
                Value(tag=f"hparams/{number:02} {title}", simple_value=means[metric])
                for number, (metric, title) in enumerate(metrics.items(), 1)
                if metric in means
            ),
        ]


def _job_of(run: Path) -> str:
    """Return the number of a sweep's job from its folder, or "" for a run that is in no sweep."""
    sweep = next((folder for folder in run.parents if (folder / "multirun.yaml").exists()), None)
    return run.relative_to(sweep).parts[0].partition("_")[0] if sweep else ""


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


class EventWriter:
    """Appends new points to the event files.

    A step must never repeat, so any other change rewrites them all.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._written: Scalars = {}
        self._order: list[str] = []
        self._began = time.time()
        self._file_name = ""

    def write_curves(self, result: ResultData) -> None:
        self._write(chart_curves(result, _job_of(self.folder.parent.resolve())), _value_curves(result))

    def write_sweep(self, sweep: ResultData) -> None:
        """Write a sweep's charts and HParams. Its values stay in the folders of its jobs."""
        sessions = {f"hparams/{number:02}": values for number, values in enumerate(_sessions(sweep))}
        self._write(chart_curves(sweep), {}, [*sessions, "report"])
        for run, values in sessions.items():
            append_events(self.folder / run / self._file_name, [(0, value) for value in values])

    def write_report(self, result: ResultData, pictures: Mapping[str, bytes]) -> None:
        def values() -> Iterator[Value]:
            yield from (_image(f"figures/{name}", png) for name, png in pictures.items())
            yield text_value("report", as_text(result))
            yield text_value("config", json.dumps(result.info, indent=2, ensure_ascii=False, default=str))

        append_events(self.folder / "report" / self._file_name, [(0, value) for value in values()])

    def _write(self, charts: Scalars, values: Scalars, later: Sequence[str] = ()) -> None:
        curves = charts | values
        order = writing_order(charts, [*dict.fromkeys(run for run, _ in values), *later])
        extends = all(curves.get(key, [])[: len(line)] == line for key, line in self._written.items())
        if not (self._file_name and extends and order[: len(self._order)] == self._order):
            self._clear()
            self._written, self._file_name = {}, f"events.out.tfevents.{time.time_ns()}.pacexp"
            # A running TensorBoard orders a sub-run by the earliest time it has seen there.
            self._began -= 1
        fresh: dict[str, list[tuple[int, Value]]] = {run: [] for run in order}
        for (run, tag), line in curves.items():
            for step, value in line[len(self._written.get((run, tag), [])) :]:
                fresh[run].append((step, Value(tag=tag, simple_value=value)))
        for place, (run, new) in enumerate(fresh.items()):
            append_events(self.folder / run / self._file_name, new, self._began + place * 1e-5)
        self._written, self._order = curves, order

    def _clear(self) -> None:
        """Delete only our own event files, since a sweep's folder may also hold other logs."""
        for path in list(self.folder.rglob("events.out.tfevents.*.pacexp")):
            path.unlink()
            with suppress(OSError):
                for folder in path.relative_to(self.folder).parents:
                    (self.folder / folder).rmdir()


def write_sweep_events(sweep: ResultData, pictures: Mapping[str, bytes], folder: Path) -> None:
    writer = EventWriter(folder)
    writer.write_sweep(sweep)
    writer.write_report(sweep, pictures)
