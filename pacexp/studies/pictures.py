"""One trial's sample with the learned and the Bayes rule, for inputs of one or two dimensions."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from pacexp._core.resources import CPU
from pacexp.distributions.base import Distribution
from pacexp.engine.sampling import Source
from pacexp.engine.sweep import Variant
from pacexp.learners.base import Fit, Samples, fit_all
from pacexp.report.result import Result
from pacexp.store.layout import Figure, Panel
from pacexp.studies import diagrams

#: True for each learner at the largest size, or the points to draw, such as [{"k": 1}, {"k": 15}].
Pictures = bool | Sequence[Mapping[str, Any]]

_MOST_POINTS = 600
_MOST_ATOMS = 64
_GRID_STEPS = {1: 600, 2: 240}


def _grid(x: Tensor) -> Tensor:
    low, high = x.amin(0), x.amax(0)
    pad = 0.06 * (high - low) + 0.5 * (high == low)
    steps = _GRID_STEPS[x.shape[-1]]
    axes = [torch.linspace(a, b, steps, dtype=x.dtype) for a, b in zip(low - pad, high + pad, strict=True)]
    if len(axes) == 1:
        # A rule may differ from its neighbourhood at the training points alone.
        return torch.cat([axes[0], x[:_MOST_POINTS, 0]]).sort().values[:, None]
    return torch.cartesian_prod(*axes)


def _support(truth: Distribution) -> Tensor | None:
    """The first points of a finite domain on the line. Between them a rule means nothing."""
    nodes = truth.nodes()
    return nodes.x.unique()[:_MOST_ATOMS, None] if nodes is not None and nodes.method == "exact" else None


def _table(picture: str, x: Tensor, **values: Tensor | None) -> pd.DataFrame:
    columns = {f"x{axis + 1}": column for axis, column in enumerate(x.T)} | values
    numbers = {name: value.flatten().double().numpy() for name, value in columns.items() if value is not None}
    return pd.DataFrame({"picture": picture} | numbers)


def with_pictures(
    result: Result,
    groups: Sequence[tuple[Source, list[Variant]]],
    sizes: Sequence[int],
    wanted: Pictures,
) -> Result:
    """Add the tables `picture_sample` and `picture_rule`, and the figure `rules`, from trial 0.

    The diagrams that suit the pictured fits are added too.
    """
    candidates = [
        (source, variant.learner, variant.keys | {"m": m})
        for source, variants in groups
        for variant in variants
        for m in sizes
        if source.dim in _GRID_STEPS
    ]

    def last_match(selector: Mapping[str, Any]) -> Any:
        matches = [each for each in candidates if all(each[2].get(k) == v for k, v in selector.items())]
        return matches[-1] if matches else None

    selectors = [] if isinstance(wanted, bool) else [selector for selector in wanted if last_match(selector)]
    # Selectors that an override has made stale give way to one picture of each learner.
    selectors = selectors or [
        {"learner": label} for label in dict.fromkeys(c[2]["learner"] for c in candidates)
    ]
    samples, rules, panels = [], [], []
    extras = [
        diagrams.updates(source, each.learner)
        for source, variants in groups[len(groups) // 2 :][:1]
        for each in variants
        if each.learner.facts(sizes[-1], source.dim, source.task).get("mistake_driven") is True
    ]
    shared: dict[tuple[int, int], tuple[Samples, dict[str, Fit]]] = {}
    for selector in selectors:
        source, learner, keys = last_match(selector)
        shown = [
            f"{key} = {value}"
            for key, value in keys.items()
            if key != "learner" and _varies(learner, key, selector)
        ]
        title = ", ".join([keys["learner"], *shown])
        if keys["m"] > _MOST_POINTS:
            title += f" ({_MOST_POINTS} shown)"
        with torch.no_grad():
            drawn, truth = source.draw(keys["m"], 0, 1, CPU)
            support = _support(truth) if source.dim == 1 else None
            grid = _grid(drawn.x[0]) if support is None else support
            (fit,) = fit_all([learner], drawn)
            scores = fit.model(grid.clone())
        shared.setdefault((id(source), keys["m"]), (drawn, {}))[1][keys["learner"]] = fit
        extras += [
            diagrams.graph(fit.model, f"{keys['learner']}, m = {keys['m']:,}"),
            diagrams.overlap(source),
        ]
        if "sample_margin" in fit.facts:
            extras.append(diagrams.margin(source, learner))
        values = {"learned": source.task.decide(scores), "bayes": truth.bayes_rule(grid)}
        samples.append(_table(title, drawn.x[0, :_MOST_POINTS], y=drawn.y[0, :_MOST_POINTS]))
        rules.append(_table(title, grid, **values, score=scores if source.task.classes == 2 else None))
        panels.append(
            Panel(
                "rule",
                title,
                {"picture": title},
                {"classes": source.task.classes, "discrete": support is not None},
            )
        )
    extras += [diagrams.boundaries(*each) for (_, m), each in shared.items() if m <= _MOST_POINTS]
    tables = {"picture_sample": samples, "picture_rule": rules}
    return diagrams.with_diagrams(result, [(tables, Figure("rules", panels)) if panels else None, *extras])


def _varies(learner: object, key: str, selector: Mapping[str, Any]) -> bool:
    return key == "m" or key in selector or hasattr(learner, key)
