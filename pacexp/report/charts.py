"""Lay out TensorBoard's own charts, with few lines on each card and a different colour for each line.

A line is a sub-run. TensorBoard lists sub-runs and cards by name, so the names carry numbers, and it deals
out its colours in the order in which the sub-runs were first written. It never forgets a card or a point, so
an unfinished run gets only those that it will still have at its end.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.schema import UPPER_MODES, Column
from pacexp.report.description import bound_label
from pacexp.report.selection import (
    OBJECTIVES,
    RISK_QUANTITIES,
    RISKS,
    axis_of,
    can_rank_bounds,
    chosen_bounds,
    declarations,
    distinguishing,
    is_geometric,
    leading_bounds,
    loss_title,
    pool_seeds,
    series_name,
    split,
    studies,
    trivial_risk,
    varying,
)
from pacexp.report.series import in_words
from pacexp.report.words import readable
from pacexp.store.data import ResultData

COLOURS = 7
#: A folder's name cannot hold these signs, so they are replaced by ones that look alike.
_LOOKALIKES = str.maketrans("|/*", "∣∕∗")
#: The column that holds a row's step in TensorBoard. No swept parameter can have this name.
STEP = "at step"
Points = list[tuple[int, float]]
#: The points of each line and tag.
Scalars = dict[tuple[str, str], Points]
#: For each study of a run that is going, the values that m and each swept key will take.
Planned = Mapping[str, Mapping[str, Sequence[Any]]]


def _scaled(name: str, values: np.ndarray) -> tuple[str, np.ndarray]:
    """Multiply the values by a power of ten that keeps them apart when they are rounded."""
    scale = 100
    while len(np.unique(np.round(scale * values))) < len(np.unique(values)):
        scale *= 10
    return f"{scale} × {name}", np.round(scale * values)


def is_whole(x: np.ndarray) -> bool:
    return bool((x == np.round(x)).all() and abs(x).max() < 2**62)


def steps(name: str, x: np.ndarray, logarithmic: bool) -> tuple[str, np.ndarray]:
    """Map x to TensorBoard's whole steps, keeping different values apart. Also returns what a step means."""
    if logarithmic and x.min() > 0:
        if is_whole(x) and (np.log2(x) % 1 == 0).all():
            return f"log₂ {name}", np.log2(x)
        return _scaled(f"log₁₀ {name}", np.log10(x))
    if logarithmic and x.min() == 0 and is_whole(x):
        return _scaled(f"log₁₀(1 + {name})", np.log10(1 + x))
    return (name, x) if is_whole(x) else _scaled(name, x)


def points(at: pd.Series, values: pd.Series) -> Points:
    """Return the pairs of step and value whose value is finite, in the order of the steps."""
    return sorted((int(step), value) for step, value in zip(at, values, strict=True) if np.isfinite(value))


@dataclass(frozen=True)
class Study:
    """Holds the summary rows of one study that are final, and the key `x` that they are drawn along.

    `places` are all the values that x will take, and `keys` tell the curves apart.
    """

    name: str
    result: ResultData
    rows: pd.DataFrame
    x: str
    places: np.ndarray
    keys: list[str]

    def with_steps(self, logarithmic: bool) -> tuple[str, pd.DataFrame]:
        """Return what a step means, and the rows with their steps."""
        meaning, at = steps(self.x, self.places, logarithmic)
        of_place = dict(zip(self.places, at, strict=True))
        return meaning, self.rows.assign(**{STEP: self.rows[self.x].astype(float).map(of_place)})


def charted_studies(result: ResultData, planned: Planned | None = None) -> Iterator[Study]:
    """Yield each study that has a numeric key. An unfinished one takes its axis from what is `planned`."""
    for name, part in studies(result):
        rows, info = part.summary, result.info.get("studies", {}).get(name, result.info)
        plan = {} if result.finished else (planned or {}).get(name, {})
        if not result.finished:
            if planned is not None and not (plan and set(info.get("sweep", [])) <= set(plan)):
                continue
            rows = rows[rows["trials"] >= info.get("trials", 0)]
        keys = [key for key in result.keys if key != "study" and rows[key].notna().any()]
        numeric = [
            key for key in keys if pd.api.types.is_numeric_dtype(rows[key]) and rows[key].notna().all()
        ]
        if not numeric:
            continue
        grid = rows[numeric]
        if plan:
            values = [plan.get(key, rows[key].unique()) for key in numeric]
            grid = pd.MultiIndex.from_product(values, names=numeric).to_frame(index=False)
        x = axis_of(grid, numeric)
        # A swept key names the curves from its first value on, so that they keep their names.
        keys = [
            key
            for key in keys
            if key != x and (key not in ("learner", "m") or varying(grid if key in grid else rows, [key]))
        ]
        if "runs" in result.info:
            keys = distinguishing(rows, keys)
        yield Study(name, part, rows, x, np.unique(grid[x].to_numpy(float)), keys)


@dataclass(frozen=True)
class Card:
    """Holds one chart, with each line's points by name. Cards are listed by `rank`, and then by title."""

    rank: int
    title: str
    lines: dict[str, Points]


class Topic:
    """Chooses and names the lines on the cards of one loss."""

    def __init__(self, result: ResultData, loss: str) -> None:
        self._result = result
        self.title, self._trivial = loss_title(result, loss), trivial_risk(result, loss)
        self._declared = declarations(result.select({"loss": loss}))
        violated = result.audit["bound"][result.audit["verdict"] == "violated"]
        self._violated, self._chosen = list(violated.unique()), chosen_bounds(result)
        self._bounds = {Column(name, kind="bound").quantity: row for name, row in self._declared.iterrows()}

    def name(self, quantity: str) -> str:
        if quantity not in self._bounds:
            return in_words(quantity)
        bound = self._bounds[quantity]
        namesakes = (self._declared["title"] == bound["title"]).sum() > 1
        return str(bound.name) if namesakes else bound_label(bound)

    def _ceiling(self, quantity: str) -> float:
        """Return the value at which a line is cut off, since a vacuous bound would flatten the risks."""
        bound = self._bounds.get(quantity)
        on_risk = bound is not None and bound["mode"] in UPPER_MODES and bound["quantity"] in RISK_QUANTITIES
        return self._trivial if on_risk else math.inf

    def line_name(self, quantity: str) -> str:
        ceiling = self._ceiling(quantity)
        return self.name(quantity) + (f", cut off at {ceiling:g}" if ceiling < math.inf else "")

    def line(self, rows: pd.DataFrame, quantity: str) -> Points:
        own = rows[rows["quantity"] == quantity]
        return points(own[STEP], np.minimum(own["mean"], self._ceiling(quantity)))

    def risks_and_bounds(self, rows: pd.DataFrame) -> list[str]:
        """Return the risks in these rows, then as many bounds on them as there are colours left."""
        means = {quantity: own.to_numpy() for quantity, own in rows.groupby("quantity")["mean"]}
        values = {
            str(bound.name): means[quantity]
            for quantity, bound in self._bounds.items()
            if quantity in means and bound["quantity"] in RISK_QUANTITIES
        }
        ranked = can_rank_bounds(self._result, rows["trials"][rows["quantity"].isin(self._bounds)].min())
        leading = self._chosen or leading_bounds(values, self._declared, self._trivial, 2, ranked)
        # Which bounds lead, or are violated, is known only at the end.
        shown = [*self._violated, *leading] if self._result.finished else self._chosen
        names = [name for name in dict.fromkeys(shown) if name in values]
        risks = [risk for risk in RISKS if risk in means]
        return [*risks, *(Column(name, kind="bound").quantity for name in names)][:COLOURS]

    def other_subjects(self, rows: pd.DataFrame) -> dict[str, list[str]]:
        """Return the lines of each further card: an objective, or another quantity with its bounds."""
        present = set(rows["quantity"])
        subjects: dict[str, list[str]] = {name: [name] for name in OBJECTIVES if "step" in rows}
        for quantity, bound in self._bounds.items():
            if quantity in present and bound["quantity"] not in RISK_QUANTITIES:
                subjects.setdefault(bound["quantity"], [bound["quantity"]]).append(quantity)
        return {self.name(name): shown[:COLOURS] for name, shown in subjects.items() if name in present}


def topics(result: ResultData, summary: pd.DataFrame) -> Iterator[tuple[Topic, pd.DataFrame]]:
    """Yield each loss's topic and rows, the 0-1 loss first."""
    for loss in sorted(summary["loss"].unique(), key=lambda loss: loss != "zero_one"):
        yield Topic(result, loss), summary[summary["loss"] == loss]


def _title(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _named_series(rows: pd.DataFrame, keys: list[str]) -> list[tuple[str, pd.DataFrame]]:
    """Split the rows by the keys, and name each part in words, or exactly if two names would be equal."""
    series = list(split(rows, keys))
    worded = {readable(series_name(setting)): own for setting, own in series}
    if len(worded) == len(series):
        return list(worded.items())
    return [
        (series_name({key: str(value) for key, value in setting.items()}), own) for setting, own in series
    ]


def _comparisons(topic: Topic, rows: pd.DataFrame, keys: list[str]) -> Iterator[Card]:
    """Yield a card for each risk and leading bound, or several if it has more settings than colours."""
    settings, parting = rows.drop_duplicates(keys), 0
    while parting < len(keys) - 1 and max(len(own) for _, own in split(settings, keys[:parting])) > COLOURS:
        parting += 1
    bounds = [quantity for quantity in topic.risks_and_bounds(rows) if quantity not in RISKS]
    for quantity in ("test_risk", "empirical_risk", *bounds):
        rank = {"test_risk": 1, "empirical_risk": 3}.get(quantity, 4)
        for part, own in split(rows[rows["quantity"] == quantity], keys[:parting]):
            lines = [(name, topic.line(each, quantity)) for name, each in _named_series(own, keys)]
            if len(lines) < (2 if quantity in bounds else 1):
                continue
            for start in range(0, len(lines), COLOURS):
                batch = lines[start : start + COLOURS]
                span = f"from {batch[0][0]}" if len(lines) > COLOURS else readable(series_name(part))
                yield Card(rank, _title(topic.title, topic.line_name(quantity), span), dict(batch))


def _cards(study: Study, rows: pd.DataFrame) -> Iterator[Card]:
    """Yield a card for each loss and setting, and the cards that compare the settings once all are known."""
    for topic, of_loss in topics(study.result, rows):
        for name, own in _named_series(of_loss, study.keys):
            subjects = {topic.title: topic.risks_and_bounds(own)} | topic.other_subjects(own)
            for title, shown in subjects.items():
                lines = {topic.line_name(each): topic.line(own, each) for each in shown}
                yield Card(2 if title == topic.title else 5, _title(title, name), lines)
        if study.result.finished and varying(of_loss, study.keys):
            yield from _comparisons(topic, of_loss, study.keys)


def _job_cards(study: Study, rows: pd.DataFrame, job: int) -> Iterator[Card]:
    """Yield a job's risks, each on a card that it shares with as many jobs as there are colours."""
    first = job - job % COLOURS
    jobs = f"jobs {first}–{first + COLOURS - 1}"
    for topic, of_loss in topics(study.result, rows):
        for name, own in _named_series(of_loss, study.keys):
            for rank, risk in enumerate(("test_risk", "empirical_risk"), 1):
                yield Card(
                    rank, _title(topic.title, topic.name(risk), jobs, name), {"": topic.line(own, risk)}
                )


def chart_curves(result: ResultData, planned: Planned | None = None, job: int | None = None) -> Scalars:
    """Return the points of each line and card. The lines of a sweep's `job` have no names of their own."""
    if result.finished and "runs" in result.info and len(varying(result.summary, result.keys)) > 2:
        result = pool_seeds(result)
    curves: Scalars = {}
    for study in charted_studies(result, planned):
        x, places = study.x, study.places
        # Whatever a card's title says, its axis will be read as the training step where there is one.
        meaning, rows = study.with_steps(x == "m" or (x != "step" and is_geometric(places[places > 0])))
        axis = "" if meaning == "step" else f" (step = {meaning})"
        for card in _cards(study, rows) if job is None else _job_cards(study, rows, job):
            title = f"{card.rank}. {_title(study.name, card.title)}{axis}".translate(_LOOKALIKES)
            curves |= {
                (name.translate(_LOOKALIKES), title): line for name, line in card.lines.items() if line
            }
    return curves


def value_curves(result: ResultData, planned: Planned | None = None) -> dict[str, Points]:
    """Return a curve for every mean of the summary. Programs read these by their tags."""
    curves = {}
    for study in charted_studies(result, planned):
        meaning, rows = study.with_steps(logarithmic=not is_whole(study.places))
        for setting, own in split(rows, study.keys):
            exact = series_name({key: _exact_text(value) for key, value in setting.items()})
            heading = "/".join(filter(None, ["values", study.name, exact]))
            for (loss, quantity), line in own.groupby(["loss", "quantity"], sort=False):
                curves[f"{heading}/{loss}/{quantity} (step = {meaning})"] = points(line[STEP], line["mean"])
    return curves


def _exact_text(value: Any) -> str:
    """Write a setting with all its digits. Joining studies turns whole numbers into floats."""
    return value if isinstance(value, str) else str(value).removesuffix(".0")


def writing_order(charts: Scalars, written: Sequence[str]) -> list[str]:
    """Put the new lines after those `written`, with empty places so that no card has two of one colour."""
    tags = defaultdict(set)
    for line, tag in charts:
        tags[line].add(tag)
    waiting, order = [line for line in tags if line not in written], list(written)
    while waiting:
        taken = {tag for line in order[len(order) % COLOURS :: COLOURS] for tag in tags.get(line, ())}
        # Bounds that come at the end may leave a line no free colour, which no empty place can mend.
        candidates = waiting if order[-COLOURS:] == [""] * COLOURS else []
        if line := next((line for line in waiting if not tags[line] & taken), next(iter(candidates), "")):
            waiting.remove(line)
        order.append(line)
    return order
