"""Lay out TensorBoard's own charts, with few lines on each card and a different colour for each line.

A line is a sub-run. TensorBoard lists sub-runs, groups and cards by name, so the names carry numbers,
and it deals out its colours in the order in which the sub-runs were first written.
"""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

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
#: The points of each sub-run and tag.
Scalars = dict[tuple[str, str], Points]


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


def sub_run_name(text: str) -> str:
    """Replace whatever a file system would read as a path, since a sub-run is a folder."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.', "_", text)[:80]


def finished_points(result: ResultData) -> Iterator[tuple[str, ResultData, pd.DataFrame, list[str]]]:
    """Yield each study's name and result, its summary rows that are final, and their numeric keys."""
    for study, part in studies(result):
        summary = part.summary
        if not result.finished and len(summary):
            planned = result.info.get("studies", {}).get(study, result.info).get("trials", 0)
            summary = summary[summary["trials"] >= planned]
        numeric = [
            key
            for key in result.keys
            if key != "study" and pd.api.types.is_numeric_dtype(summary[key]) and summary[key].notna().all()
        ]
        if len(summary) and numeric:
            yield study, part, summary, numeric


@dataclass(frozen=True)
class Card:
    """Holds one chart.

    `lines` holds each line's points by name; a card that `compares` has a line for each setting.
    """

    title: str
    lines: dict[str, Points]
    compares: bool = False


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

    def line(self, rows: pd.DataFrame, quantity: str) -> Points:
        """Return a quantity's points. A vacuous bound is clipped, or it would flatten the risks."""
        own, bound = rows[rows["quantity"] == quantity], self._bounds.get(quantity)
        clipped = bound is not None and bound["mode"] in UPPER_MODES and bound["quantity"] in RISK_QUANTITIES
        return points(own[STEP], np.minimum(own["mean"], self._trivial if clipped else math.inf))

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
        names = [name for name in dict.fromkeys([*self._violated, *leading]) if name in values]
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
        for part, own in split(rows[rows["quantity"] == quantity], keys[:parting]):
            lines = [(name, topic.line(each, quantity)) for name, each in _named_series(own, keys)]
            if len(lines) < (2 if quantity in bounds else 1):
                continue
            for start in range(0, len(lines), COLOURS):
                batch = lines[start : start + COLOURS]
                span = f"from {batch[0][0]}" if len(lines) > COLOURS else readable(series_name(part))
                yield Card(_title(topic.name(quantity), topic.title, span), dict(batch), compares=True)


def _study_cards(result: ResultData, summary: pd.DataFrame, keys: list[str]) -> Iterator[Card]:
    """Yield the cards of one study, those of the risks first."""
    further = []
    for topic, rows in topics(result, summary):
        if varying(rows, keys):
            yield from _comparisons(topic, rows, keys)
        for name, own in _named_series(rows, keys):
            subjects = {topic.title: topic.risks_and_bounds(own)} | topic.other_subjects(own)
            first, *others = (
                Card(_title(title, name), {topic.name(q): topic.line(own, q) for q in shown})
                for title, shown in subjects.items()
            )
            yield first
            further += others
    yield from further


def cards(result: ResultData) -> Iterator[Card]:
    if len(varying(result.summary, result.keys)) > 2:
        result = pool_seeds(result)
    for study, part, summary, numeric in finished_points(result):
        x = axis_of(summary, numeric)
        if not result.finished and summary[x].nunique() < 2:
            # The axis is not known yet, and TensorBoard would keep a card of the wrong one.
            continue
        # A swept key names the cards from its first value on, so that they keep their names.
        keys = [key for key in result.keys if key not in ("study", x) and summary[key].notna().any()]
        keys = [key for key in keys if key not in ("learner", "m") or varying(summary, [key])]
        if "runs" in result.info:
            keys = distinguishing(summary, keys)
        values = summary[x].to_numpy(float)
        # Whatever a card's title says, its axis will be read as the training step where there is one.
        logarithmic = x == "m" or (x != "step" and is_geometric(values[values > 0]))
        meaning, at = steps(x, values, logarithmic)
        axis = "" if meaning == "step" else f" (step = {meaning})"
        for card in _study_cards(part, summary.assign(**{STEP: at}), keys):
            yield replace(card, title=card.title + axis + (f", {study}" if study else ""))


def chart_curves(result: ResultData, job: str = "") -> Scalars:
    """Return the lines of every card. The tags name a sweep's `job`, or the jobs' cards would merge."""
    swept = bool("runs" in result.info or result.info.get("sweep"))
    groups = {True: "across" if swept else "compare", False: "chart"}
    shown = sorted(cards(result), key=lambda card: groups[card.compares])
    names = dict.fromkeys(name for card in shown for name in card.lines)
    risks = [] if "runs" in result.info else [name for name in map(in_words, RISKS) if name in names]
    runs = {
        name: sub_run_name(f"#{number:02} {name.translate(_LOOKALIKES)}")
        for number, name in enumerate(dict.fromkeys([*risks, *names]), 1)
    }
    curves: Scalars = {}
    for group, own in itertools.groupby(shown, lambda card: groups[card.compares]):
        for number, card in enumerate(own, 1):
            tag = f"{f'job {job} {group}' if job else group}/{number}. {card.title.translate(_LOOKALIKES)}"
            curves |= {(runs[name], tag): line for name, line in card.lines.items() if line}
    return dict(sorted(curves.items(), key=lambda curve: curve[0][0]))


def writing_order(charts: Scalars, others: Sequence[str]) -> list[str]:
    """Order the sub-runs of `charts` and the `others` so that no card has two lines of one colour."""
    tags = defaultdict(set)
    for run, tag in charts:
        tags[run].add(tag)
    waiting, order = list(tags), list[str]()
    spare = itertools.chain(others, (f"~spacer {number}" for number in itertools.count(1)))
    coloured: list[set[str]] = [set() for _ in range(COLOURS)]
    while waiting:
        taken = coloured[len(order) % COLOURS]
        if run := next((run for run in waiting if not tags[run] & taken), ""):
            waiting.remove(run)
            taken |= tags[run]
        order.append(run or next(spare))
    return list(dict.fromkeys([*order, *others]))
