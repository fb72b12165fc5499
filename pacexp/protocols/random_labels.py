"""What a learner's size costs and buys: its gap on true labels, and the random labelings it can fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pacexp.bounds.declaration import Bounds, to_numpy
from pacexp.bounds.growth import vc_from_growth
from pacexp.distributions.base import Distribution
from pacexp.engine.chunks import Job, finished_jobs
from pacexp.engine.measurement import fit_all, known_facts
from pacexp.engine.monitor import RunOptions
from pacexp.engine.sampling import Source
from pacexp.engine.sweep import Learners, Sweep, Variant, expand
from pacexp.errors import InputError, as_list, require_int
from pacexp.learners.base import Learner, Samples
from pacexp.protocols.curve import learning_curve
from pacexp.protocols.pictures import Pictures
from pacexp.report.layout import Figure, Panel
from pacexp.report.result import Result
from pacexp.tasks import BINARY

__all__ = ["capacity"]

RANDOM_SIZES = (2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 91, 128, 181, 256, 362, 512, 724)


@dataclass(frozen=True)
class RandomLabels(Distribution):
    """Another distribution's inputs, labelled by a fair coin."""

    inputs: Distribution

    task = BINARY

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        x, _ = self.inputs.sample(m, batch=batch, generator=generator)
        return x, torch.randint(2, (*batch, m), generator=generator)


@dataclass(frozen=True)
class _ExactFits:
    """Whether each learner fits each sample without an error, and its edges if it is a network."""

    learners: list[Learner]

    def __call__(self, samples: Samples, _: Distribution) -> dict[str, np.ndarray]:
        fits = fit_all(self.learners, samples)
        exact = [to_numpy((fit.model.predict(samples.x) == samples.y).all(-1)) for fit in fits]
        edges = [int(fit.facts["num_edges"][0]) if "num_edges" in fit.facts else math.nan for fit in fits]
        return {"exact": np.stack(exact, 1), "num_edges": np.tile(edges, (len(samples.x), 1))}


def capacity(
    distribution: Distribution,
    learner: Learners,
    sizes: Sequence[int] = (4096,),
    trials: int = 100,
    *,
    seed: int = 0,
    delta: float = 0.05,
    bounds: Bounds = "all",
    sweep: Sweep | None = None,
    random_sizes: Sequence[int] = RANDOM_SIZES,
    test_size: int | None = None,
    pictures: Pictures = False,
    **options: Unpack[RunOptions],
) -> Result:
    """A learning curve that records the gap, and the size of random labeling that each learner fits.

    The distribution's inputs are labelled by a fair coin, at each of `random_sizes`. The table
    `random_labels` holds the share of `trials` fitted without an error. The table `capacity` holds
    the largest of those sizes at which the share is at least ½ (0 if none), beside `vc_bound`, an
    upper bound on the VC dimension of the learner's class. The first measures the algorithm on
    typical points, and the second the class on its best points; neither estimates the other.

    >>> from pacexp.distributions import TwoGaussians
    >>> from pacexp.learners import Network
    >>> result = capacity(TwoGaussians(dim=2), Network([16], "sign"), [32], 10, random_sizes=[4, 64])
    >>> result.tables["capacity"][["num_edges", "largest_fitted", "vc_bound"]].values.tolist()
    [[65, 4, 364]]
    """
    tried = sorted({require_int("each of random_sizes", m) for m in as_list(random_sizes) or [None]})
    trials, seed = require_int("trials", trials), require_int("seed", seed, 0)
    if (task := Source.of(distribution, seed).task) != BINARY:
        raise InputError(f"distribution: random labelings need a binary task, and this one is {task.kind}")
    curve = learning_curve(
        distribution,
        learner,
        sizes,
        trials,
        seed=seed,
        delta=delta,
        bounds=bounds,
        sweep=sweep,
        losses=["zero_one"],
        record=["gap"],
        test_size=test_size,
        pictures=pictures,
        **options,
    )

    groups = [
        (Source.of(RandomLabels(each), seed), group) for each, group in expand(distribution, learner, sweep)
    ]
    jobs = [_job(source, group, m, trials) for source, group in groups for m in tried]
    chunks = [[chunk.arrays for chunk in job] for job in finished_jobs(jobs, options)]

    shares, capacities, by_job = [], [], iter(chunks)
    for source, group in groups:
        measured = [next(by_job) for _ in tried]
        fitted = np.array([sum(arrays["exact"].sum(0) for arrays in job) / trials for job in measured])
        for variant, share, edges in zip(group, fitted.T, measured[0][0]["num_edges"][0], strict=True):
            keys = variant.keys | ({} if math.isnan(edges) else {"num_edges": int(edges)})
            shares += [keys | {"points": m, "fitted": value} for m, value in zip(tried, share, strict=True)]
            growth = known_facts(source, variant.learner, tried[-1], delta).get("growth")
            largest = max((m for m, value in zip(tried, share, strict=True) if value >= 0.5), default=0)
            vc_bound = math.nan if growth is None else vc_from_growth(growth)
            capacities.append(keys | {"largest_fitted": largest, "vc_bound": vc_bound})

    notes = []
    if any(row["largest_fitted"] == tried[-1] for row in capacities):
        notes.append(f"Random labelings are still fitted at {tried[-1]} points: add larger random_sizes.")
    return replace(
        curve,
        tables=curve.tables | {"random_labels": pd.DataFrame(shares), "capacity": pd.DataFrame(capacities)},
        figures=[*curve.figures, _figure(pd.DataFrame(capacities))],
        notes=curve.notes + notes,
        info=curve.info | {"show": ["capacity"]},
    )


def _job(source: Source, group: list[Variant], m: int, trials: int) -> Job:
    learners = [variant.learner for variant in group]
    trial_bytes = max(each.trial_bytes(m, source.dim) for each in learners)
    return Job(source, m, trials, _ExactFits(learners), trial_bytes, repr(learners))


def _figure(table: pd.DataFrame) -> Figure:
    """Against the number of edges where it varies, else against the first swept parameter."""
    keys = [key for key in table if key not in ("largest_fitted", "vc_bound") and table[key].nunique() > 1]
    shares: dict[str, Any] = {"table": "random_labels", "x": "points", "y": ["fitted"], "log_x": True}
    shares |= {"x_label": "points with random labels", "y_label": "share of trials fitted exactly"}
    shares |= {"by": [key for key in keys if key != "num_edges"] or ["learner"]}
    panels = [Panel("lines", "Random labelings that are fitted", options=shares)]
    if swept := [key for key in keys if key != "learner"]:
        x = "num_edges" if "num_edges" in swept else swept[0]
        largest: dict[str, Any] = {
            "table": "capacity",
            "x": x,
            "y": ["vc_bound", "largest_fitted"],
            "dashed": ["vc_bound"],
        }
        largest |= {"by": [key for key in keys if key not in (x, "hidden")], "log_y": True}
        largest |= {"x_label": "edges, biases included" if x == "num_edges" else x, "y_label": "points"}
        largest |= {"labels": {"vc_bound": "VC bound", "largest_fitted": "fitted in half the trials"}}
        panels.append(Panel("lines", "The largest of them, and the VC bound", options=largest))
    return Figure("capacity", panels)
