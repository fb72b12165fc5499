"""Bayes risk, approximation error and estimation error."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from pacexp.distributions.base import Distribution
from pacexp.engine.chunks import finished_jobs
from pacexp.engine.measurement import Measurement, known_facts
from pacexp.engine.monitor import RunOptions
from pacexp.engine.sampling import Source
from pacexp.engine.sweep import Learners, Sweep, Variant
from pacexp.engine.tables import gather, statistics
from pacexp.errors import InputError, require_int
from pacexp.measures.tails import tail_index, tails
from pacexp.protocols.curve import learning_curve
from pacexp.protocols.decomposition import decomposition_panels, tail_notes
from pacexp.protocols.pictures import Pictures
from pacexp.protocols.steps import checked_run, settings_of
from pacexp.report.layout import Figure
from pacexp.report.result import Result

__all__ = ["approximation_estimation"]

_TITLE = "Risk = Bayes risk + approximation error + estimation error"
_REFERENCE_TRIALS = 4
_LEAST_REFERENCE_SIZE = 1024


def approximation_estimation(
    distribution: Distribution,
    learner: Learners,
    sizes: Sequence[int] = (32, 128, 512),
    trials: int = 1000,
    *,
    seed: int = 0,
    sweep: Sweep | None = None,
    test_size: int | None = None,
    reference_size: int | None = None,
    pictures: Pictures = False,
    **options: Unpack[RunOptions],
) -> Result:
    """Split the expected risk into Bayes risk + approximation error + estimation error.

    Approximation error is inf_H L_D less the Bayes risk, and estimation error is L_D(h_S) − inf_H L_D.
    `tables["decomposition"]` has the terms. Its column `best_risk_method` is "exact" where the
    distribution knows inf_H L_D for the learner's class. Otherwise it is "estimate": the least risk that
    the learner reached, in the run or on four samples of `reference_size` (four times the largest size
    and at least 1,024, if the learner allows). That errs upwards, and stays too high for a learner that
    never nears the best of its class. Where `tails` is not "ordinary", read `median_total`. The rest is
    as for `learning_curve`.

    >>> from pacexp.distributions import NoisySine
    >>> from pacexp.learners import LeastSquares
    >>> result = approximation_estimation(NoisySine(), LeastSquares(degree=1), sizes=[64], trials=10)
    >>> result.tables["decomposition"]["approximation_error"].round(4).tolist()  # 1/2 − 3/π²
    [0.196]
    """
    sizes, trials, seed = checked_run(sizes, trials, seed)
    settings = settings_of(distribution, learner, sweep, seed)
    loss, reference_size = settings[0][0].task.loss, _reference_size(reference_size, settings, sizes[-1])
    if any(source.distribution.bayes_risk(loss) is None for source, _ in settings):
        raise InputError(
            f"distribution: this needs the Bayes risk, which {type(distribution).__name__} lacks"
        )

    run: dict[str, Any] = {"sweep": sweep, "losses": [loss], "record": ["best_risk"], "test_size": test_size}
    curve = learning_curve(
        distribution, learner, sizes, trials, seed=seed, bounds=[], pictures=pictures, **run, **options
    )
    totals = curve.summary[curve.summary["quantity"] == "test_risk"].to_dict("records")
    risks, bayes, best = (
        np.array(curve.trials.get(f"{loss}/{name}", np.full(len(curve.trials), math.nan))).reshape(-1, trials)
        for name in ("test_risk", "bayes_risk", "best_risk")
    )
    exact = ~np.isnan(best[:, 0])
    # The curve's points, one for each size, that belong to each setting.
    owned = [
        [index for index, total in enumerate(totals) if all(total[k] == v for k, v in variant.keys.items())]
        for _, variant in settings
    ]
    unknown = [index for index, points in enumerate(owned) if not exact[points].all()]
    reached = _least_risks([settings[index] for index in unknown], reference_size, test_size, options)
    for index, least in zip(unknown, reached, strict=True):
        points = [point for point in owned[index] if not exact[point]]
        best[points] = np.maximum(min(least, risks[points].min()), bayes[points])

    rows, summary = [], []
    for (source, variant), points in zip(settings, owned, strict=True):
        for point in points:
            total, keys = totals[point], {key: totals[point][key] for key in curve.keys}
            terms = {
                "approximation_error": best[point] - bayes[point],
                "estimation_error": risks[point] - best[point],
            }
            numbers = {name: statistics(values) for name, values in terms.items()}
            numbers["estimation_error"]["stderr"] = total["stderr"]
            summary += [keys | {"loss": loss, "quantity": name} | numbers[name] for name in terms]
            order = tail_index(source.distribution, variant.learner, keys["m"], source.dim)
            rows.append(
                keys
                | {"bayes_risk": bayes[point, 0]}
                | {name: numbers[name]["mean"] for name in terms}
                | {"total": total["mean"], "total_stderr": total["stderr"], "median_total": total["median"]}
                | {"tails": tails(order, terms["estimation_error"], loss)}
                | {"best_risk_method": "exact" if exact[point] else "estimate"}
            )
    table = pd.DataFrame(rows).sort_values("m", kind="stable", ignore_index=True)
    notes = curve.notes + tail_notes(table, curve.keys)
    if unknown:
        names = ", ".join(dict.fromkeys(settings[index][1].keys["learner"] for index in unknown))
        notes.append(
            f"{names}: the best risk in the class is an estimate from above, the least risk reached "
            f"with up to {max(reference_size, sizes[-1]):,} examples; see `best_risk_method`."
        )
    panels = decomposition_panels(table, curve.keys, quantities=["bayes_risk", *terms], stacked=True)
    return replace(
        curve,
        trials=curve.trials.assign(**{f"{loss}/estimation_error": (risks - best).ravel()}),
        summary=pd.concat([curve.summary, pd.DataFrame(summary)], ignore_index=True),
        tables=curve.tables | {"decomposition": table},
        figures=[
            Figure("approximation", panels, _TITLE),
            *(each for each in curve.figures if each.name == "rules"),
        ],
        notes=notes,
    )


def _reference_size(given: int | None, settings: Sequence[tuple[Source, Variant]], largest: int) -> int:
    """The size asked for; by default a large one, or the run's largest if a learner refuses that."""
    size = max(4 * largest, _LEAST_REFERENCE_SIZE) if given is None else require_int("reference_size", given)
    try:
        for source, variant in settings:
            known_facts(source, variant.learner, size)
    except InputError:
        if given is not None:
            raise
        return largest
    return size


def _least_risks(
    settings: Sequence[tuple[Source, Variant]], m: int, test_size: int | None, options: RunOptions
) -> list[float]:
    """The least risk that each learner reaches on a few samples of size m."""
    jobs = []
    for source, variant in settings:
        known = [known_facts(source, variant.learner, m)]
        jobs.append(Measurement(source, known, [source.task.loss], [], [], test_size).job(_REFERENCE_TRIALS))
    return [
        float(gather(chunks, 0)[0][f"{job.source.task.loss}/test_risk"].min())
        for job, chunks in zip(jobs, finished_jobs(jobs, options), strict=True)
    ]
