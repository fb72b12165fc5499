"""Noise, squared bias and variance, from fresh training sets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pacexp.distributions.base import Distribution
from pacexp.engine.chunks import Chunk, Job, run_jobs
from pacexp.engine.measurement import known_facts
from pacexp.engine.monitor import RunOptions, monitor_of
from pacexp.engine.sampling import Source
from pacexp.engine.spread import GROUPS, Moments, Probe, Spread, jackknife
from pacexp.engine.sweep import Learners, Sweep, Variant, distinct_learners, expand, labelled
from pacexp.engine.tables import STATISTICS, Point, frames, gather, make_point
from pacexp.errors import InputError, require_choice, require_int
from pacexp.learners.knn import KNN
from pacexp.measures.tails import tail_index, tails
from pacexp.models.neighbours import Neighbours
from pacexp.protocols.decomposition import decomposition_panels, tail_notes
from pacexp.protocols.pictures import Pictures, with_pictures
from pacexp.protocols.steps import checked_run, provenance, warn_of_unconverged
from pacexp.report.layout import Figure, Panel
from pacexp.report.result import Result
from pacexp.report.selection import series_name
from pacexp.resources import CPU, require_memory
from pacexp.seeding import generator_for
from pacexp.tasks import REGRESSION

__all__ = ["bias_variance"]

_QUANTITIES = ["noise_variance", "bias_squared", "exact_bias_squared", "variance", "exact_variance"]
_TABLE_BYTES_PER_TRIAL = 100
_LEAST_TRIAL_BYTES = 2**14


@dataclass(frozen=True)
class _FixedInputs(Distribution):
    """The same m inputs in every trial, with fresh targets."""

    base: Distribution
    seed: int

    def inputs(self, m: int) -> Tensor:
        return torch.as_tensor(self.base.sample(m, generator=generator_for(self.seed, "inputs", m))[0])

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        inputs = self.inputs(m)
        x = inputs.expand(*batch, -1, -1)
        if hasattr(self.base, "sample_targets"):
            return x, self.base.sample_targets(x, generator)
        if (posterior := self.base.posterior(inputs)) is None:
            name = type(self.base).__name__
            raise InputError(f"fixed_inputs needs {name}.posterior, or for regression {name}.sample_targets")
        classes = torch.multinomial(posterior, math.prod(batch), replacement=True, generator=generator)
        return x, classes.T.reshape(*batch, m)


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

    At each test point, E(y − f_S(x))² = Var(y | x) + (E f_S(x) − E[y | x])² + Var f_S(x). The squared
    bias is unbiased (variance / trials is taken off), so it can fall a little below 0. A classifier's
    0-1 loss is half the squared distance between indicator vectors and splits in the same way (Kohavi
    and Wolpert); its noise term, (1 − Σ P(g | x)²) / 2, is below the Bayes risk.

    `tables["decomposition"]` has the integrated `noise_variance`, `bias_squared`, `variance` and `total`,
    and `tables["pointwise"]` those at each test point, with standard errors from a jackknife over 32
    groups of trials. Where the column `tails` is not "ordinary", read `median_total`. The test points are
    a sample of `test_size`; by default the distribution's nodes if it has at most 4,096, else a sample
    of 2,000. `fixed_inputs` draws the training inputs once and only the targets afresh; k-NN regression
    then also gets its exact terms, such as σ²/k. The rest is as for `learning_curve`.

    >>> from pacexp.distributions import NoisySine
    >>> from pacexp.learners import LeastSquares
    >>> result = bias_variance(NoisySine(noise=0), LeastSquares(degree=0), sizes=[2], trials=2000)
    >>> result.tables["decomposition"]["bias_squared"].round(2).item()
    0.5
    """
    sizes, trials, seed = checked_run(sizes, trials, seed, least_trials=3)
    require_choice("fixed_inputs", fixed_inputs, [True, False])
    test_size = None if test_size is None else require_int("test_size", test_size, 2)
    named = labelled(learner)
    plan: list[tuple[Source, Probe, list[Variant], int]] = []
    jobs = []
    for each, variants in expand(distribution, named, sweep):
        source, distinct = Source.of(each, seed), distinct_learners(variants)
        sums = 64 * GROUPS * len(distinct) * max(1, source.task.classes)
        require_memory("test_size", (test_size or 0) * (sums + 32 * source.dim), CPU)
        probe = Probe.of(source, test_size)
        drawn = replace(source, distribution=_FixedInputs(each, seed)) if fixed_inputs else source
        for m in sizes:
            for one in distinct:
                known_facts(source, one, m)
            trial_bytes = max(_LEAST_TRIAL_BYTES, *(one.trial_bytes(m, source.dim) for one in distinct))
            identity = repr(("bias_variance", distinct, test_size))
            jobs.append(Job(drawn, m, trials, Spread(distinct, probe), trial_bytes, identity))
            plan.append((drawn, probe, variants, m))
    rows = trials * sum(len(variants) for _, _, variants, _ in plan)
    require_memory(f"trials: a table of {rows:,} rows", rows * _TABLE_BYTES_PER_TRIAL, CPU)

    info = provenance(
        distribution, named, sweep, options, trials=trials, seed=seed, fixed_inputs=bool(fixed_inputs)
    )
    monitor = monitor_of(options)
    parts: list[tuple[Point, dict[str, Any], pd.DataFrame]] = []
    for chunk in run_jobs(jobs, options):
        source, probe, variants, m = plan[chunk.job]
        if chunk.start == 0:
            chunks: list[Chunk] = []
            moments = {id(one): Moments(probe, i) for i, one in enumerate(distinct_learners(variants))}
        for running in moments.values():
            running.add(chunk.arrays)
        chunks.append(
            replace(chunk, arrays={key: value for key, value in chunk.arrays.items() if "|" in key})
        )
        if chunk.stop == trials:
            parts += [_split(source, probe, each, m, chunks, moments[id(each.learner)]) for each in variants]
            if monitor.wants_update(point_finished=True):
                monitor.update(replace(_result(parts, info), finished=False))

    result, unconverged = _result(parts, info), warn_of_unconverged([part[0] for part in parts], named)
    result = replace(result, notes=distribution.notes + result.notes + unconverged)
    groups = [(source, variants) for source, _, variants, _ in plan]
    return with_pictures(result, groups, sizes, pictures) if pictures else result


def _split(
    source: Source, probe: Probe, variant: Variant, m: int, chunks: list[Chunk], moments: Moments
) -> tuple[Point, dict[str, Any], pd.DataFrame]:
    """One learner at one setting: its trials and summary, its integrated terms, and its pointwise terms."""
    keys, loss = variant.keys_at(m), source.task.loss
    columns, _ = gather(chunks, moments.position)
    risks = columns[f"{loss}/test_risk"]
    if np.isnan(risks).any():
        raise InputError(f"{keys['learner']} gave a model whose {loss} risk is NaN")
    terms = moments.terms()
    terms = {"noise_variance": np.broadcast_to(probe.noise.numpy(), terms["variance"].shape)} | terms
    terms["total"] = terms["noise_variance"] + terms["bias_squared"] + terms["variance"]

    pointwise = {f"x{axis + 1}": column for axis, column in enumerate(probe.x.numpy().T[:2])}
    pointwise["mass"] = probe.mass.numpy()
    if not source.task.classes:
        target = probe.mean.numpy()[:, 0]
        pointwise |= {"target": target, "mean_prediction": target + moments.mean_deviation[:, 0]}
    row: dict[str, Any] = {}
    for name, estimates in terms.items():
        row[name], integration = probe.integral(estimates[0])
        pointwise[name] = estimates[0]
        if name != "noise_variance":
            pointwise[f"{name}_stderr"] = jackknife(estimates)
        over_trials = jackknife(estimates @ probe.mass.numpy())
        if name == "total":
            over_trials = risks.std(ddof=1) / math.sqrt(len(risks))
        row[f"{name}_stderr"] = math.hypot(over_trials, integration)
    for name, values in _knn_formula(source, probe, variant, m).items():
        pointwise[name], row[name] = values, probe.integral(values)[0]
    index = tail_index(source.distribution, variant.learner, m, source.dim)
    row |= {
        "median_total": float(np.median(risks)),
        "tails": tails(index, risks - row["noise_variance"], loss),
    }

    point = make_point(keys, columns, loss)
    for entry in point.summary:
        entry["stderr"] = row["total_stderr"] if entry["quantity"] == "test_risk" else entry["stderr"]
    for name in filter(row.__contains__, _QUANTITIES):
        numbers = {"mean": row[name], "stderr": row.get(f"{name}_stderr", math.nan), "trials": len(risks)}
        point.summary.append(
            keys | {"loss": loss, "quantity": name} | dict.fromkeys(STATISTICS, math.nan) | numbers
        )
    order = np.argsort(pointwise["x1"]) if source.dim == 1 else slice(None)
    table = pd.DataFrame(keys | {name: values[order] for name, values in pointwise.items()})
    return point, keys | row | {"method": probe.nodes.method}, table


def _knn_formula(source: Source, probe: Probe, variant: Variant, m: int) -> dict[str, np.ndarray]:
    """Given the inputs: (f(x) − the neighbours' mean f)², and their mean noise variance over k."""
    design, learner = source.distribution, variant.learner
    if not (isinstance(design, _FixedInputs) and type(learner) is KNN):
        return {}
    if not (hasattr(design.base, "noise_variance") and design.base.facts().get("has_density")):
        return {}
    x, k = design.inputs(m), learner.neighbours(m)
    values = torch.stack([design.base.bayes_rule(x), design.base.noise_variance(x)])  # type: ignore[list-item]
    target, noise = Neighbours.of(x.expand(2, -1, -1), values, k, REGRESSION, learner.metric)(probe.x)
    return {
        "exact_bias_squared": (target - probe.mean[:, 0]).square().numpy(),
        "exact_variance": (noise / k).numpy(),
    }


def _result(parts: list[tuple[Point, dict[str, Any], pd.DataFrame]], info: dict[str, Any]) -> Result:
    points, rows, pointwise = zip(*parts, strict=True)
    tables = {"decomposition": pd.DataFrame(rows), "pointwise": pd.concat(pointwise, ignore_index=True)}
    keys = list(points[0].keys)
    remark = ", fixed inputs" * info["fixed_inputs"]
    shown = [name for name in _QUANTITIES if name in tables["decomposition"]]
    panels = decomposition_panels(tables["decomposition"], keys, remark, quantities=shown)
    figures = [Figure("bias_variance", panels, "Risk = noise + squared bias + variance")]
    if "x2" not in tables["pointwise"]:
        best = points[int(tables["decomposition"]["median_total"].argmin())].keys
        panel = Panel("pointwise", series_name(best) + remark, best)
        figures.append(Figure("pointwise", [panel], "The terms at each input, where the risk is least"))
    notes = tail_notes(tables["decomposition"], keys)
    return Result(*frames(points), tables=tables, figures=figures, notes=notes, info=info)
