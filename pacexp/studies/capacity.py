"""Measure a learner's capacity by its gap on true labels, and by the random labelings that it fits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import pandas as pd
import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.resources import with_cpu_default
from pacexp._core.schema import Column
from pacexp.bounds.declaration import Bounds, to_numpy
from pacexp.bounds.growth import vc_from_growth
from pacexp.distributions.base import Distribution
from pacexp.engine.chunks import Job, Measured
from pacexp.engine.options import RunOptions
from pacexp.engine.sampling import Source
from pacexp.engine.sweep import Learners, Sweep
from pacexp.learners.base import Samples, fit_all
from pacexp.report.result import Result
from pacexp.store.layout import Figure, Panel
from pacexp.studies.pictures import Pictures
from pacexp.studies.plan import Plan, checked_sizes
from pacexp.tasks import BINARY

RANDOM_SIZES = (2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 91, 128, 181, 256, 362, 512, 724)


@dataclass(frozen=True)
class RandomLabels(Distribution):
    """Labels another distribution's inputs by a fair coin."""

    inputs: Distribution

    task = BINARY

    @property
    def pool_size(self) -> int | None:
        return self.inputs.pool_size

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        x, _ = self.inputs.sample(m, batch=batch, generator=generator)
        return x, torch.randint(2, (*batch, m), generator=generator)


class _ExactFits(Job):
    """Measures whether each learner fits each sample without an error, and counts a network's edges."""

    def measure(self, samples: Samples, truth: Distribution) -> Measured:
        columns = []
        for fit in fit_all(self.learners, samples):
            own = {
                "fitted": (fit.model.predict(samples.x) == samples.y).all(-1),
                "num_edges": fit.facts.get("num_edges"),
            }
            columns.append({Column(name): to_numpy(each) for name, each in own.items() if each is not None})
        return Measured(columns, {})


@with_cpu_default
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
    keep_models: bool = False,
    **options: Unpack[RunOptions],
) -> Result:
    """Run a learning curve with the gap, and find how many random labels each learner can fit.

    At each of `random_sizes`, the distribution's inputs are labelled by a fair coin. The table
    `random_labels` holds the share of the trials that the learner fitted without an error. In the table
    `capacity`, `largest_fitted` is the largest of those sizes at which the share is at least ½, or 0 if there
    is none, and `vc_bound` is an upper bound on the VC dimension of the learner's class. `largest_fitted`
    describes the algorithm on typical points, and `vc_bound` describes the class on its best points, so
    neither estimates the other. The other arguments are those of `learning_curve`.

    >>> from pacexp.distributions import TwoGaussians
    >>> from pacexp.learners import Network
    >>> result = capacity(TwoGaussians(dim=2), Network([16], "sign"), [32], 10, random_sizes=[4, 64])
    >>> result.tables["capacity"][["num_edges", "largest_fitted", "vc_bound"]].values.tolist()
    [[65, 4, 364]]
    """
    tried = checked_sizes(random_sizes, "random_sizes")
    plan = Plan.of(distribution, learner, sizes, trials, seed, sweep, options)
    if (task := plan.settings[0].source.task) != BINARY:
        raise InputError(f"distribution: random labelings need a binary task, and this one is {task.kind}")
    measured = plan.measure(["zero_one"], bounds, delta, ["gap?"], test_size, keep_models=keep_models)
    result = plan.result(measured, pictures)

    groups = [(Source.of(RandomLabels(each.distribution), each.seed), group) for each, group in plan.groups]
    random = replace(plan, groups=groups, sizes=tried)
    jobs = [_ExactFits(source, variants, m, plan.trials) for source, variants in groups for m in tried]
    shares, capacities = [], []
    for setting, points in random.curves(random.run(jobs)):
        keys = setting.variant.keys | (
            {"num_edges": int(points[0]["num_edges"][0])} if "num_edges" in points[0] else {}
        )
        fitted = {m: point["fitted"].mean() for m, point in zip(tried, points, strict=True)}
        shares += [keys | {"points": m, "fitted": share} for m, share in fitted.items()]
        growth = setting.facts(delta).get("growth")
        largest = max((m for m, share in fitted.items() if share >= 0.5), default=0)
        vc_bound = math.nan if growth is None else vc_from_growth(growth)
        capacities.append(keys | {"largest_fitted": largest, "vc_bound": vc_bound})

    notes = []
    if any(row["largest_fitted"] == tried[-1] for row in capacities):
        notes.append(f"Random labelings are still fitted at {tried[-1]} points: add larger random_sizes.")
    return replace(
        result,
        tables=result.tables | {"random_labels": pd.DataFrame(shares), "capacity": pd.DataFrame(capacities)},
        figures=[*result.figures, _figure(pd.DataFrame(capacities))],
        notes=result.notes + notes,
        info=result.info | {"show": ["capacity"]},
    )


def _figure(table: pd.DataFrame) -> Figure:
    """Plot the capacity against the number of edges if it varies, else the first swept parameter."""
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
    return Figure("capacity", panels, "A larger learner fits more random labels")
