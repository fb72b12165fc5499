"""Picture one trial's sample with the learned and the Bayes rule, in one or two dimensions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from pacexp._core.resources import CPU
from pacexp.distributions.base import Distribution
from pacexp.engine.sampling import Source
from pacexp.engine.sweep import Variant
from pacexp.learners.base import Fit, Learner, Samples, fit_all
from pacexp.report.result import Result
from pacexp.store.layout import Figure, Panel
from pacexp.studies import diagrams

#: True for each learner at the largest size, or the points to draw, such as [{"k": 1}, {"k": 15}].
Pictures = bool | Sequence[Mapping[str, Any]]

_MOST_POINTS = 600
_MOST_ATOMS = 64
_GRID_STEPS = {1: 600, 2: 240}


def with_pictures(
    result: Result,
    groups: Sequence[tuple[Source, list[Variant]]],
    sizes: Sequence[int],
    wanted: Pictures,
) -> Result:
    """Add the tables `picture_sample` and `picture_rule`, and the figure `rules`, from trial 0.

    The diagrams that suit the pictured fits are added too.
    """
    samples, rules, panels = [], [], []
    middle, variants = groups[len(groups) // 2]
    extras = [
        diagrams.updates(middle, each.learner)
        for each in variants
        if each.learner.facts(sizes[-1], middle.dim, middle.task).get("mistake_driven") is True
    ]
    fits_by_sample: dict[tuple[int, int], tuple[Samples, dict[str, Fit]]] = {}
    for source, learner, keys, title in _pictured_points(groups, sizes, wanted):
        with torch.no_grad():
            drawn, truth = source.draw(keys["m"], 0, 1, CPU)
            support = _support(truth) if source.dim == 1 else None
            grid = grid_around(drawn.x[0]) if support is None else support
            (fit,) = fit_all([learner], drawn)
            scores = fit.model(grid.clone())
        fits_by_sample.setdefault((id(source), keys["m"]), (drawn, {}))[1][keys["learner"]] = fit
        extras += [
            diagrams.graph(fit.model, f"{keys['learner']}, m = {keys['m']:,}"),
            diagrams.overlap(source),
        ]
        if "sample_margin" in fit.facts:
            extras.append(diagrams.margin(source, learner))
        values = {"learned": source.task.decide(scores), "bayes": truth.bayes_rule(grid)}
        samples.append(_table(title, drawn.x[0, :_MOST_POINTS], y=drawn.y[0, :_MOST_POINTS]))
        rules.append(_table(title, grid, **values, score=scores if source.task.classes == 2 else None))
        options = {"classes": source.task.classes, "discrete": support is not None}
        panels.append(Panel("rule", title, {"picture": title}, options))
    extras += [diagrams.boundaries(*each) for (_, m), each in fits_by_sample.items() if m <= _MOST_POINTS]
    tables = {"picture_sample": samples, "picture_rule": rules}
    return diagrams.with_diagrams(result, [(tables, Figure("rules", panels)) if panels else None, *extras])


def _pictured_points(
    groups: Sequence[tuple[Source, list[Variant]]], sizes: Sequence[int], wanted: Pictures
) -> Iterator[tuple[Source, Learner, dict[str, Any], str]]:
    """Yield the source, learner, keys and title of the last point that each selector in `wanted` matches."""
    points = [
        (source, variant.learner, variant.keys | {"m": m})
        for source, variants in groups
        for variant in variants
        for m in sizes
        if source.dim in _GRID_STEPS and not source.form.numbered
    ]

    def matches(selector: Mapping[str, Any]) -> list[tuple[Source, Learner, dict[str, Any]]]:
        return [each for each in points if all(each[2].get(key) == value for key, value in selector.items())]

    selectors = [] if isinstance(wanted, bool) else [selector for selector in wanted if matches(selector)]
    # An override may leave an experiment's selectors without a match. Each learner then gets a picture.
    labels = dict.fromkeys(keys["learner"] for _, _, keys in points)
    for selector in selectors or [{"learner": label} for label in labels]:
        source, learner, keys = matches(selector)[-1]
        shown = [
            key for key in keys if key != "learner" and (key in ("m", *selector) or hasattr(learner, key))
        ]
        title = ", ".join([keys["learner"], *(f"{key} = {keys[key]}" for key in shown)])
        yield source, learner, keys, title + (f" ({_MOST_POINTS} shown)" if keys["m"] > _MOST_POINTS else "")


def grid_around(x: Tensor) -> Tensor:
    low, high = x.amin(0), x.amax(0)
    pad = 0.06 * (high - low) + 0.5 * (high == low)
    steps = _GRID_STEPS[x.shape[-1]]
    axes = [torch.linspace(a, b, steps, dtype=x.dtype) for a, b in zip(low - pad, high + pad, strict=True)]
    if len(axes) == 1:
        # A rule may differ from its neighbourhood at the training points alone.
        return torch.cat([axes[0], x[:_MOST_POINTS, 0]]).sort().values[:, None]
    return torch.cartesian_prod(*axes)


def _support(truth: Distribution) -> Tensor | None:
    """Return the first points of a finite domain on the line. Between them a rule means nothing."""
    nodes = truth.nodes()
    return nodes.x.unique()[:_MOST_ATOMS, None] if nodes is not None and nodes.method == "exact" else None


def _table(picture: str, x: Tensor, **values: Tensor | None) -> pd.DataFrame:
    columns = {f"x{axis + 1}": column for axis, column in enumerate(x.T)} | values
    numbers = {name: value.flatten().double().numpy() for name, value in columns.items() if value is not None}
    return pd.DataFrame({"picture": picture} | numbers)
