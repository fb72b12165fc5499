"""Split the expected risk into noise, squared bias and variance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_choice, require_int
from pacexp._core.inheritance import is_ours
from pacexp._core.resources import CPU, require_memory, with_cpu_default
from pacexp._core.seeding import generator_for, globals_follow
from pacexp.distributions.base import Distribution, checked_draw
from pacexp.engine.measurement import known_facts
from pacexp.engine.options import RunOptions
from pacexp.engine.sweep import Learners, Sweep
from pacexp.engine.tables import Point
from pacexp.facts import Facts
from pacexp.measures.tails import tail_index, tails
from pacexp.models.neighbours import Neighbours
from pacexp.report.result import Result
from pacexp.report.selection import series_name
from pacexp.store.layout import Figure, Panel
from pacexp.studies.decomposition import (
    decomposition_panels,
    infinite_statistics,
    tail_notes,
    with_infinite_moments,
)
from pacexp.studies.pictures import Pictures
from pacexp.studies.plan import Plan, checked_trials
from pacexp.studies.spread import GROUPS, Moments, Spread, TestPoints, jackknife
from pacexp.tasks import REGRESSION

_QUANTITIES = ["noise_variance", "bias_squared", "exact_bias_squared", "variance", "exact_variance"]


@dataclass(frozen=True)
class _FixedInputs(Distribution):
    """Gives every trial the same m inputs, with fresh targets."""

    base: Distribution
    seed: int

    @property
    def notes(self) -> list[str]:
        return self.base.notes

    def inputs(self, m: int) -> Tensor:
        return checked_draw(self.base, m, (), generator_for(self.seed, "inputs", m))[0]

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        inputs = self.inputs(m)
        x = inputs.expand(*batch, -1, -1)
        if hasattr(self.base, "sample_targets"):
            with globals_follow(None if is_ours(type(self.base)) else generator):
                return x, self.base.sample_targets(x, generator)
        if (posterior := self.base.posterior(inputs)) is None:
            name = type(self.base).__name__
            raise InputError(f"fixed_inputs needs {name}.posterior, or for regression {name}.sample_targets")
        classes = torch.multinomial(posterior, math.prod(batch), replacement=True, generator=generator)
        return x, classes.T.reshape(*batch, m)


@with_cpu_default
def bias_variance(
    distribution: Distribution,
    learner: Learners,
    sizes: Sequence[int] = (50,),
    trials: int = 1000,
    *,
    seed: int = 0,
    sweep: Sweep | None = None,
    fixed_inputs: bool = False,
    test_size: int | None = None,
    pictures: Pictures = False,
    **options: Unpack[RunOptions],
) -> Result:
    """Split the expected risk into noise + squared bias + variance, over `trials` fresh samples.

    At each test point, E(y − f_S(x))² = Var(y | x) + (E f_S(x) − E[y | x])² + Var f_S(x). The estimate of the
    squared bias is made unbiased by subtracting variance / trials, so it can fall a little below 0. A
    classifier's 0-1 loss is half the squared distance between indicator vectors, and splits in the same way
    (Kohavi and Wolpert). Its noise term, (1 − Σ P(g | x)²) / 2, is below the Bayes risk.

    `tables["pointwise"]` holds `noise_variance`, `bias_squared`, `variance` and `total` at each test point,
    and `tables["decomposition"]` holds their means over the test points. The standard errors come from a
    jackknife over 32 groups of trials. A term or a standard error that is known to be infinite is given as ∞.
    If the column `tails` is not "ordinary", rare samples dominate the mean, and `median_total` is the better
    guide.

    The test points are a sample of `test_size` points. By default they are the distribution's quadrature
    nodes if it has at most 4,096, and otherwise a sample of 2,000. `fixed_inputs` draws the training inputs
    once, and only the targets afresh in each trial. The tables then also give the exact terms of k-NN
    regression, such as σ²/k. The other arguments are those of `learning_curve`.

    >>> from pacexp.distributions import NoisySine
    >>> from pacexp.learners import LeastSquares
    >>> result = bias_variance(NoisySine(noise=0), LeastSquares(degree=0), sizes=[2], trials=2000)
    >>> result.tables["decomposition"]["bias_squared"].round(2).item()
    0.5
    """
    checked_trials(trials, least=3)
    require_choice("fixed_inputs", fixed_inputs, [True, False])
    test_size = None if test_size is None else require_int("test_size", test_size, 2)
    plan = Plan.of(distribution, learner, sizes, trials, seed, sweep, options)
    plan.info["fixed_inputs"] = bool(fixed_inputs)
    # A learner that refuses a setting should do so before any trial runs.
    for setting in plan.settings:
        setting.facts()
    all_test_points = []
    for source, variants in plan.groups:
        sums = 64 * GROUPS * len(variants) * max(1, source.task.classes)
        require_memory("test_size", (test_size or 0) * (sums + 32 * source.dim), CPU)
        all_test_points.append(TestPoints.of(source, test_size))
    if fixed_inputs:
        plan.groups = [
            (replace(source, distribution=_FixedInputs(source.distribution, source.seed)), variants)
            for source, variants in plan.groups
        ]
    jobs = [
        _Decomposition(source, variants, m, plan.trials, test_points, test_size)
        for (source, variants), test_points in zip(plan.groups, all_test_points, strict=True)
        for m in plan.sizes
    ]
    points = plan.run(jobs, lambda done: _with_figures(plan.tabulate(done), done))
    return _with_figures(plan.result(points, pictures), points)


class _Decomposition(Spread):
    def complete_point(self, point: Point, position: int, totals: list[Moments]) -> Point:
        """Add the learner's terms, integrated and at each test point."""
        source, test_points, moments, risks = (
            self.source,
            self.test_points,
            totals[position],
            point["test_risk"],
        )
        if np.isnan(risks).any():
            raise InputError(f"{point.keys['learner']} gave a model whose {point.loss} risk is NaN")
        terms = moments.terms()
        terms = {
            "noise_variance": np.broadcast_to(test_points.noise.numpy(), terms["variance"].shape)
        } | terms
        terms["total"] = terms["noise_variance"] + terms["bias_squared"] + terms["variance"]

        pointwise = {f"x{axis + 1}": column for axis, column in enumerate(test_points.x.numpy().T[:2])}
        pointwise["mass"] = test_points.mass.numpy()
        if not source.task.classes:
            target = test_points.mean.numpy()[:, 0]
            pointwise |= {"target": target, "mean_prediction": target + moments.mean_deviation[:, 0]}
        row: dict[str, Any] = {}
        for name, estimates in terms.items():
            row[name], integration = test_points.integral(estimates[0])
            pointwise[name] = estimates[0]
            if name != "noise_variance":
                pointwise[f"{name}_stderr"] = jackknife(estimates)
            over_trials = jackknife(estimates @ test_points.mass.numpy())
            if name == "total":
                over_trials = risks.std(ddof=1) / math.sqrt(len(risks))
            row[f"{name}_stderr"] = math.hypot(over_trials, integration)
        learner = self.learners[position]
        for name, values in _knn_terms(known_facts(source, learner, self.m), test_points).items():
            pointwise[name], row[name] = values, test_points.integral(values)[0]
        order = tail_index(source.distribution, learner, self.m, source.dim)
        row["median_total"] = float(np.median(risks))
        row["tails"] = tails(order, risks - row["noise_variance"], point.loss)
        row["method"] = test_points.nodes.method
        if source.dim == 1:
            pointwise = {name: values[np.argsort(pointwise["x1"])] for name, values in pointwise.items()}
        row, pointwise = (with_infinite_moments(each, source, learner, self.m) for each in (row, pointwise))

        summary = {"test_risk": {"stderr": row["total_stderr"]} | infinite_statistics(row)}
        for name in filter(row.__contains__, _QUANTITIES):
            summary[name] = {"mean": row[name], "stderr": row.get(f"{name}_stderr", math.nan)}
        return replace(point, estimates=summary, tables={"decomposition": row, "pointwise": pointwise})


def _knn_terms(known: Facts, test_points: TestPoints) -> dict[str, np.ndarray]:
    """Return the exact terms of k-NN regression on fixed inputs, or none for any other learner or design.

    The squared bias is (f(x) − the neighbours' mean f)², and the variance is their mean noise variance / k.
    """
    design, k, metric = known["distribution"], known.get("neighbours"), known.get("neighbour_metric")
    if not (isinstance(design, _FixedInputs) and k and metric):
        return {}
    if not (hasattr(design.base, "noise_variance") and design.base.facts().get("has_density")):
        return {}
    x = design.inputs(known["m"])
    values = torch.stack([design.base.bayes_rule(x), design.base.noise_variance(x)])  # type: ignore[list-item]
    target, noise = Neighbours.of(x.expand(2, -1, -1), values, k, REGRESSION, metric)(test_points.x)
    return {
        "exact_bias_squared": (target - test_points.mean[:, 0]).square().numpy(),
        "exact_variance": (noise / k).numpy(),
    }


def _with_figures(result: Result, points: Sequence[Point]) -> Result:
    table, remark = result.tables["decomposition"], ", fixed inputs" if result.info["fixed_inputs"] else ""
    shown = [name for name in _QUANTITIES if name in table]
    panels = decomposition_panels(table, result.keys, remark, quantities=shown)
    figures = [Figure("bias_variance", panels, "Risk = noise + squared bias + variance")]
    if "x2" not in result.tables["pointwise"]:
        best = points[int(table["median_total"].argmin())].keys
        panel = Panel("pointwise", series_name(best) + remark, best)
        figures.append(Figure("pointwise", [panel], "The terms at each input, where the risk is least"))
    notes = result.notes + tail_notes(table, result.keys)
    return replace(result, figures=figures + result.figures[1:], notes=notes)
