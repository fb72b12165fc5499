"""Rank complexity measures by how well they order trained networks by their gap."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from pacexp._core.errors import InputError, NotApplicable, as_list
from pacexp._core.resources import with_cpu_default
from pacexp._core.schema import Column
from pacexp.bounds.declaration import Bounds, to_numpy
from pacexp.distributions.base import Distribution
from pacexp.engine.measurement import Measurement
from pacexp.engine.options import RunOptions
from pacexp.engine.sweep import Learners, Sweep
from pacexp.engine.tables import Point
from pacexp.facts import VOCABULARY, Facts, arguments_of, copies, suggestion
from pacexp.measures.complexity import MEASURES
from pacexp.report.result import Result
from pacexp.store.layout import Figure, Panel
from pacexp.studies.plan import Losses, Plan

Measure = str | Callable[..., Any]

_MOST_COLOURS = 6


@dataclass(frozen=True, kw_only=True)
class _WithMeasures(Measurement):
    """Records each measure, or else the reason that it has no value."""

    #: By the name of its column, each measure as the name of a fact or as a function of facts.
    measures: Mapping[str, Measure] = field(default_factory=dict)

    def _risk_columns(self, facts: Facts) -> dict[Column, Any]:
        columns, loss = super()._risk_columns(facts), self.losses[0]
        for name, measure in self.measures.items():
            try:
                columns[Column(name, loss.name)] = _values(name, measure, facts.under(loss))
            except NotApplicable as refusal:
                columns[Column(name, loss.name, "reason")] = str(refusal)
        return columns

    @property
    def parameters(self) -> tuple[Any, ...]:
        return *super().parameters, list(self.measures)


def _values(name: str, measure: Measure, facts: Facts) -> np.ndarray:
    """Return the measure of each trial's model."""
    value = facts[measure] if isinstance(measure, str) else measure(**copies(facts.arguments(measure)))
    value = [to_numpy(each) for each in value] if isinstance(value, list) else to_numpy(value)
    trials = len(facts["train_scores"])
    try:
        values = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"measures: {name} must give numbers, not a {type(value).__name__}") from error
    # A lone number from a user's function has most likely been summed over the trials.
    if values.shape != (trials,) and (values.ndim or callable(measure)):
        raise InputError(f"measures: {name} must give one number for each trial, not shape {values.shape}")
    return np.broadcast_to(values, trials)


def _checked_name(measure: Any) -> str:
    """Return the name of a measure's column. Refuse what is neither a fact's name nor a function of facts."""
    if isinstance(measure, str):
        name, reads = measure, [measure]
    elif callable(measure):
        name = getattr(getattr(measure, "func", measure), "__name__", type(measure).__name__)
        reads = [fact for fact, required in arguments_of(measure).items() if required]
        if not name.isidentifier() or (name in VOCABULARY and VOCABULARY[name].derive is not measure):
            raise InputError(f"measures: the function {name} needs a name of its own, to name its column")
    else:
        raise InputError(f"each of measures must be a fact's name or a function of facts, not {measure!r}")
    for fact in reads:
        if fact not in VOCABULARY:
            reader = "" if fact == name else f"the arguments of {name} name facts, such as model, and "
            raise InputError(f"measures: {reader}there is no fact named {fact!r}{suggestion(fact)}")
    return name


def _by_name(measures: Measure | Sequence[Measure]) -> dict[str, Measure]:
    named: dict[str, Measure] = {}
    for entry in as_list(measures):
        for measure in MEASURES if entry == "all" else [entry]:
            if named.setdefault(name := _checked_name(measure), measure) != measure:
                raise InputError(f"measures: two of them are named {name}")
    if not named:
        raise InputError("measures must name at least one measure, such as path_norm")
    return named


@with_cpu_default
def generalization_measures(
    distribution: Distribution,
    learner: Learners,
    sizes: Sequence[int] = (256,),
    trials: int = 5,
    *,
    measures: Measure | Sequence[Measure] = "all",
    seed: int = 0,
    delta: float = 0.05,
    bounds: Bounds = (),
    sweep: Sweep | None = None,
    losses: Losses = None,
    test_size: int | None = None,
    keep_models: bool = False,
    **options: Unpack[RunOptions],
) -> Result:
    """Train `trials` networks at each setting of `sweep`, and rank `measures` by Kendall's τ with the gap.

    `measures` holds "all" for the shipped ones, names of facts, and functions whose arguments name facts,
    such as `model`, `x` and `y`. Such a function returns one number for each trial. The gap is |L_D − L_S|
    under the first of `losses`, by default the task's. The other arguments are those of `learning_curve`.

    The table `correlations` has a row for each measure, the best first:

    - `kendall_tau` is τ-b over all the `networks`: 1 if the measure orders them as the gap does.
    - `tau_<setting>` is the mean τ-b among networks of one trial that differ in that setting alone.
    - `mean_tau` is the mean of those over the settings (the granulated τ of Jiang et al. 2020).

    A measure that ties all the networks compared has τ = 0. The notes say why a measure is not defined.

    >>> from pacexp.distributions import TwoGaussians
    >>> from pacexp.learners import Network
    >>> result = generalization_measures(
    ...     TwoGaussians(), Network([8], "relu"), [32], measures="path_norm", sweep={"steps": [1, 300]}
    ... )
    >>> result.tables["correlations"][["measure", "networks", "tau_steps"]].values.tolist()
    [['path_norm', 10, 1.0]]
    """
    named = _by_name(measures)
    plan = Plan.of(distribution, learner, sizes, trials, seed, sweep, options, reserved=list(named))
    if len(plan.settings) * plan.trials < 2:
        raise InputError("trials: a correlation needs at least two networks; raise trials, or give a sweep")
    losses = [plan.settings[0].source.task.loss] if losses is None else losses
    job = functools.partial(_WithMeasures, measures=named)
    points = plan.measure(losses, bounds, delta, ["gap?"], test_size, job, keep_models=keep_models)
    result, loss = plan.result(points), points[0].loss

    settings = [key for key in result.keys if result.trials[key].nunique() > 1]
    rows = [
        {"measure": name} | _correlations(result.trials, column, Column("gap", loss).label, settings)
        for name in named
        if (column := Column(name, loss).label) in result.trials
    ]
    table = pd.DataFrame(rows, columns=None if rows else ["measure", "kendall_tau"])
    table = table.sort_values("kendall_tau", ascending=False, kind="stable", ignore_index=True)
    return replace(
        result,
        tables=result.tables | {"correlations": table},
        figures=_figures(table, result.trials, settings, loss),
        notes=result.notes + _undefined(points, list(named)) + _without_margin(result.trials),
        info=result.info | {"show": ["correlations"]},
    )


def _correlations(trials: pd.DataFrame, measure: str, gap: str, settings: list[str]) -> dict[str, Any]:
    """Return a measure's row of the table. `measure` and `gap` are columns of `trials`."""
    # scipy.stats takes most of a second to import.
    from scipy.stats import kendalltau

    trials = trials.dropna(subset=[measure, gap])
    if trials[gap].nunique() < 2:
        overall = math.nan
    else:
        overall = kendalltau(trials[measure], trials[gap]).statistic if trials[measure].nunique() > 1 else 0.0
    alone = {}
    for setting in settings:
        others = [*(key for key in settings if key != setting), "trial"]
        grid = trials.pivot(index=others, columns=setting, values=[measure, gap])
        alone[f"tau_{setting}"] = _mean_tau(grid[measure].to_numpy(float), grid[gap].to_numpy(float))
    row = {"kendall_tau": overall, "mean_tau": pd.Series(alone, dtype=float).mean()}
    return row | alone | {"networks": len(trials)}


def _mean_tau(measures: np.ndarray, gaps: np.ndarray) -> float:
    """Return the mean over the rows of Kendall's τ-b. Skip the rows whose gaps all tie."""
    # Comparisons, unlike differences, tie ∞ with ∞ and drop the NaN of a missing network.
    first, second = (
        1 * (each[:, :, None] > each[:, None]) - (each[:, :, None] < each[:, None])
        for each in (measures, gaps)
    )
    agreement, measure_pairs, gap_pairs = (each.sum((1, 2)) for each in (first * second, first**2, second**2))
    taus = (agreement / np.sqrt(np.maximum(measure_pairs * gap_pairs, 1)))[gap_pairs > 0]
    return float(taus.mean()) if len(taus) else math.nan


def _undefined(points: Sequence[Point], names: Sequence[str]) -> list[str]:
    """Return a note for each reason that some measures have no value."""
    by_reason: dict[tuple[str, str], dict[str, None]] = {}
    for point in points:
        for name in names:
            if reason := point.reasons.get(Column(name, point.loss, "reason")):
                by_reason.setdefault((point.keys["learner"], reason), {})[name] = None
    return [
        f"{', '.join(own)}: not defined for {learner}. {'It' if len(own) == 1 else 'Each'} {reason}."
        for (learner, reason), own in by_reason.items()
    ]


def _without_margin(trials: pd.DataFrame) -> list[str]:
    """Return a note if some networks have no margin to divide by, since they then rank as most complex."""
    columns = [label for label in trials if label.endswith("_over_margin")]
    if not (count := np.isinf(trials[columns].to_numpy(float)).any(1).sum()):
        return []
    return [
        f"{count:,} of {len(trials):,} networks err on a tenth of their sample or more. They have no margin, "
        "so their measures over it are ∞, the most complex of all."
    ]


def _figures(table: pd.DataFrame, trials: pd.DataFrame, settings: list[str], loss: str) -> list[Figure]:
    """Plot the gap against each measure, with a point for each network, coloured by the first setting."""
    common: dict[str, Any] = {"quantities": ["gap"], "statistic": "trials", "loss": loss, "y_label": "gap"}
    if coloured := [key for key in settings if trials[key].nunique() <= _MOST_COLOURS]:
        common["hue"] = coloured[0]
    plain: list[Panel] = []
    divided: list[Panel] = []
    for name, tau in zip(table["measure"], table["kendall_tau"], strict=True):
        axis = {"x": name, "log_x": bool((trials[Column(name, loss).label].dropna() > 0).all())}
        panel = Panel("curve", f"τ = {tau:.2f}", options=common | axis)
        (divided if name.endswith("_over_margin") else plain).append(panel)
    figures = [
        Figure("measures", plain, "The gap against each measure, the best predictor first"),
        Figure("over_margin", divided, "The gap against each measure over the margin"),
    ]
    return [figure for figure in figures if figure.panels]
