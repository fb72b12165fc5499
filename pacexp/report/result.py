"""What every protocol returns."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pacexp.engine import audit as auditing
from pacexp.engine.tables import STATISTICS
from pacexp.errors import as_list
from pacexp.report.layout import Figure

if TYPE_CHECKING:
    import matplotlib.figure


def _empty(*columns: str) -> pd.DataFrame:
    return pd.DataFrame(columns=["learner", "m", *columns])


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A run's tables, with what is needed to show them.

    `trials` has a row for each trial, `summary` for each quantity at each point, and `audit` for
    each bound at each point. `tables` holds a protocol's further tables, `documents` its JSON
    answers, `files` any other bytes it saves, and `notes` its findings in words. `info` is the
    provenance kept in run.json.

    >>> from pacexp import learning_curve
    >>> from pacexp.distributions import TwoGaussians
    >>> from pacexp.learners import Logistic
    >>> result = learning_curve(TwoGaussians(), Logistic(lam=0.01), sizes=[16, 64], trials=10, bounds=[])
    >>> len(result.trials), result.where(m=64).summary["m"].unique().tolist()
    (20, [64])
    """

    trials: pd.DataFrame = field(default_factory=lambda: _empty("trial"))
    summary: pd.DataFrame = field(default_factory=lambda: _empty("loss", "quantity", *STATISTICS))
    audit: pd.DataFrame = field(default_factory=lambda: _empty(*auditing.COLUMNS))
    _: KW_ONLY
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    documents: dict[str, Any] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    info: dict[str, Any] = field(default_factory=dict)
    finished: bool = True

    @property
    def keys(self) -> list[str]:
        """The columns that name a point: the study, the learner, m and the swept parameters."""
        columns = list(self.summary.columns)
        return columns[: columns.index("loss")]

    def where(self, /, **wanted: Any) -> "Result":
        """The rows of every table whose column has that value, or one of those values."""

        def rows(table: pd.DataFrame) -> pd.DataFrame:
            for name, values in wanted.items():
                if name in table:
                    table = table[table[name].isin(as_list(values))]
            return table

        tables = {name: rows(table) for name, table in self.tables.items()}
        return replace(
            self, trials=rows(self.trials), summary=rows(self.summary), audit=rows(self.audit), tables=tables
        )

    def plot(self, name: str | None = None) -> "matplotlib.figure.Figure":
        """Draw the figure of that name, by default the first."""
        from pacexp.report.figures import plot

        return plot(self, name)

    def save(self, folder: str | Path) -> Path:
        """Write a run folder, with figures and TensorBoard events. It never overwrites a run."""
        from pacexp.report.recorder import save

        return save(self, Path(folder))

    def __repr__(self) -> str:
        from pacexp.report.terminal import as_text

        return as_text(self)


def _joined(tables: Mapping[str, pd.DataFrame], first_value: str | None = None) -> pd.DataFrame:
    """Stack the studies' tables, keeping every key column ahead of `first_value`."""
    filled = {name: table for name, table in tables.items() if len(table)} or dict(tables)
    joined = pd.concat([table.assign(study=name) for name, table in filled.items()], ignore_index=True)
    keys = ["study"]
    for table in filled.values():
        keys += list(table.columns[: table.columns.get_loc(first_value)]) if first_value in table else []
    return joined[list(dict.fromkeys([*keys, *joined.columns]))]


def combine(studies: Mapping[str, Result]) -> Result:
    """One result with a `study` column. Figures of the same name gain each study's panels."""
    figures: dict[str, Figure] = {}
    for study, result in studies.items():
        for figure in result.figures:
            earlier = figures.get(figure.name, replace(figure, panels=[]))
            panels = [
                replace(panel, title=panel.title or study, where=panel.where | {"study": study})
                for panel in figure.panels
            ]
            title = figure.title if figure.title == earlier.title else ""
            figures[figure.name] = Figure(figure.name, earlier.panels + panels, title)
    results = studies.values()
    return Result(
        _joined({study: result.trials for study, result in studies.items()}, "trial"),
        _joined({study: result.summary for study, result in studies.items()}, "loss"),
        auditing.judge(_joined({study: result.audit for study, result in studies.items()}, "bound")),
        tables={
            name: _joined(
                {study: each.tables[name] for study, each in studies.items() if name in each.tables}
            )
            for name in dict.fromkeys(name for result in results for name in result.tables)
        },
        documents={name: value for result in results for name, value in result.documents.items()},
        files={name: value for result in results for name, value in result.files.items()},
        figures=list(figures.values()),
        notes=[f"{study}: {note}" for study, result in studies.items() for note in result.notes],
        info={
            "device": next(iter(results)).info.get("device"),
            "show": list(dict.fromkeys(name for result in results for name in result.info.get("show", []))),
            "studies": {study: result.info for study, result in studies.items()},
        },
        finished=all(result.finished for result in results),
    )
