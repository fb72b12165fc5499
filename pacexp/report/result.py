"""Define what every protocol returns: a run's data, with the methods that draw, print and save it."""

import difflib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pacexp._core.errors import InputError, as_list, require_int
from pacexp._core.wording import listed
from pacexp.store import models
from pacexp.store.data import ResultData, study_folder

# Each method imports its writer, since matplotlib, rich, TensorBoard and torch are slow to load.
if TYPE_CHECKING:
    import matplotlib.figure
    import pandas

    from pacexp.models.base import Model


class Result(ResultData):
    """A result holds a run's tables, and can draw, print and save them.

    - `trials` has a row for each trial.
    - `summary` has a row for each quantity at each point. A point is one learner at one sample size and one
      setting of the sweep.
    - `audit` has a row for each bound at each point.
    - `tables` holds a protocol's further tables, `documents` the answers that it saves as JSON, `files` the
      content of any other files that it saves, and `notes` its findings in words.
    - `info` says what ran and how, and is saved in run.json. `finished` is False if the run was interrupted.

    >>> from pacexp import learning_curve
    >>> from pacexp.distributions import TwoGaussians
    >>> from pacexp.learners import Logistic
    >>> result = learning_curve(TwoGaussians(), Logistic(lam=0.01), sizes=[16, 64], trials=10, bounds=[])
    >>> len(result.trials), result.where(m=64).summary["m"].unique().tolist()
    (20, [64])
    """

    def where(self, /, **wanted: Any) -> Self:
        """Return a result with only the rows whose columns have the given value, or one of the given values.

        A table that lacks a column is not filtered by it, and a column that no table has is refused. If you
        pick one study, or one run of a sweep, the names of its documents and files lose their folder.
        """
        tables = [self.trials, self.summary, self.audit, *self.tables.values()]
        columns = [str(column) for table in tables for column in table]
        for name in wanted:
            if name not in columns:
                near = difflib.get_close_matches(name, columns, 1) or self.keys
                raise InputError(f"where: no table has a column {name!r}; try {', '.join(near)}")
        result = self.select(wanted)
        if "runs" in self.info and len(result.tables["runs"]) == 1:
            result = result._with_files_of(result.tables["runs"]["run"].iloc[0])
        if len(studies := as_list(wanted.get("study", []))) == 1:
            result = result._with_files_of(study_folder(studies[0]))
        return result

    def _with_files_of(self, folder: str) -> Self:
        """Keep only the documents and files in `folder`, under their plain names."""

        def own(items: dict[str, Any]) -> dict[str, Any]:
            inside = [name for name in items if name.startswith(f"{folder}/")]
            return {name.removeprefix(f"{folder}/"): items[name] for name in inside}

        if not any("/" in name for name in [*self.documents, *self.files]):
            return self
        return replace(self, documents=own(self.documents), files=own(self.files))

    def model(self, /, *, trial: int = 0, allow_pickle: bool = False, **keys: Any) -> "Model":
        """Return the model that one trial trained, on the CPU. The run needs `keep_models=True`.

        `keys` pick the point, as in `m=256, lam=0.1`, and a key with only one value may be left out.
        Built-in models load without pickle. On a loaded run, any other model needs `allow_pickle=True`,
        which runs whatever the file holds: use it only on folders that you trust.

        >>> from pacexp import learning_curve
        >>> from pacexp.distributions import TwoGaussians
        >>> from pacexp.learners import Logistic
        >>> result = learning_curve(TwoGaussians(dim=5), Logistic(), [16, 64], 10, keep_models=True)
        >>> result.model(m=64, trial=7).to_torch()
        Linear(in_features=5, out_features=1, bias=True)
        """
        file = self.model_files[self._model_file_name(keys)]
        description, arrays, place = models.read_trial(file, require_int("trial", trial, 0))

        from pacexp.data.predictor import rebuilt_model

        model = rebuilt_model(description, arrays, allow_pickle or isinstance(file, bytes))
        return model[place] if model.batch_shape else model

    def _model_file_name(self, keys: dict[str, Any]) -> str:
        """Return the name of the file of the one point that the keys pick."""
        if models.TABLE not in self.tables:
            raise InputError("model: this result holds no models; run it with keep_models=True")
        points = self.tables[models.TABLE]
        names = [str(name) for name in points if name != models.FILE_COLUMN]
        for name, value in keys.items():
            if name not in names:
                raise InputError(f"model: {name} is not a key of this result; its keys are {listed(names)}")
            if not (matching := points[name].isin([value])).any():
                kept = listed(points[name].dropna().drop_duplicates().tolist())
                raise InputError(f"model: no model was kept at {name} = {value!r}; {name} can be {kept}")
            points = points[matching]
        files = points[models.FILE_COLUMN].unique()
        if not len(files):
            raise InputError("model: no model was kept in the rows that `where` picked")
        if len(files) > 1:
            varying = [name for name in names if points[name].nunique(dropna=False) > 1]
            example = ", ".join(f"{name}={points[name].tolist()[0]!r}" for name in varying)
            raise InputError(f"model: {len(points):,} points match; pick one, as in {example}")
        return str(files[0])

    def plot(
        self,
        name: str | None = None,
        *,
        ax: Any = None,
        title: str | None = None,
        figsize: tuple[float, float] | None = None,
        legend: Literal["below", "right", False] | None = None,
        **options: Any,
    ) -> "matplotlib.figure.Figure":
        """Draw the figure of that name, or by default the run's first figure.

        `x`, `hue`, `loss` and `quantities` choose what is drawn. Each value of any other key gets a panel,
        except that seeds are pooled. `bounds` is "best", "all", "none" or a list of names. docs/results.md
        describes the further options `slack`, `statistic`, `band`, `log_x`, `log_y`, `y_range`, `x_label`,
        `y_label`, `labels`, `marks` and `slopes`.

        `ax` gives matplotlib axes to draw on, either one pair for everything or one for each panel. `figsize`
        is the exact size in inches. By default it is your `figure.figsize`, or else a size that suits the
        panels. `legend` is "below", "right" or False.
        """
        from pacexp.report.figures import plot

        return plot(self, name, ax=ax, title=title, figsize=figsize, legend=legend, **options)

    def fit_rate(
        self,
        quantity: str = "excess_risk",
        *,
        x: str | None = None,
        minus: str | None = None,
        confidence: float = 0.95,
    ) -> "pandas.DataFrame":
        """Fit mean ∝ m^exponent, and return a row for each curve with its `exponent`, `low` and `high`.

        `x` names a key to use in place of m, and `minus` a quantity to subtract first, such as "bayes_risk".
        The interval from `low` to `high` allows for samples and test points that the curve's points share.
        If the means do not follow a power law, the column `power_law` is False, and the interval is widened
        to include the slope between every two neighbouring points.
        """
        from pacexp.report.rates import fit_rate

        return fit_rate(self, quantity, x, minus, confidence)

    def to_latex(
        self,
        name: str | None = None,
        *,
        quantities: Sequence[str] | None = None,
        spread: Literal["stderr"] | None = None,
        digits: int | None = None,
        caption: str | None = None,
        label: str | None = None,
    ) -> str:
        """Return the means at each point, or `tables[name]`, as LaTeX tables that need booktabs.

        `quantities` lists the columns, such as "test_risk" and "bound/vc_classic". `spread="stderr"` adds
        ± one standard error, and `digits` is the number of decimals. A `caption` with a backslash or a
        formula is LaTeX, and any other is text. Each study and loss gets a table, and seeds are pooled.
        """
        from pacexp.report.latex import to_latex

        return to_latex(self, name, quantities, spread, digits, caption, label)

    def save(self, folder: str | Path) -> Path:
        """Write a run folder, with figures and TensorBoard events. A folder that holds a run is refused."""
        from pacexp.report.recorder import save

        return save(self, Path(folder))

    def __repr__(self) -> str:
        from pacexp.report.terminal import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from pacexp.report.page import notebook_html

        return notebook_html(self)
