"""Count the labelings that classes give to points, and picture a shattered set."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import pandas as pd
import torch
from torch import Tensor

from pacexp._core.errors import InputError, as_list, require_int
from pacexp._core.resources import with_cpu_default
from pacexp._core.seeding import generator_for
from pacexp.bounds.growth import log_growth, sauer
from pacexp.classes.base import HypothesisClass
from pacexp.classes.boxes import Boxes, Intervals
from pacexp.classes.search import search_shattered
from pacexp.engine.options import RunOptions, monitor_of
from pacexp.models.regions import Box
from pacexp.report.result import Result
from pacexp.store.layout import Figure, Panel
from pacexp.studies.plan import checked_sizes, checked_trials

_MOST_POINTS = 1000
_MOST_PICTURED = 4
_GRID_STEPS = {1: 200, 2: 48}
_LABELS = {
    "counted": "labelings counted",
    "all": "all 2ᵐ labelings",
    "sauer": "Sauer's sum",
    "sauer_exp": "(em/d)ᵈ, for m ≥ d",
}

Classes = HypothesisClass | Sequence[HypothesisClass] | Mapping[str, HypothesisClass | None]


def _named(classes: Classes) -> dict[str, HypothesisClass]:
    pairs = (
        classes.items() if isinstance(classes, Mapping) else [(repr(each), each) for each in as_list(classes)]
    )
    named = {str(name): each for name, each in pairs if each is not None}
    if not named or not all(isinstance(each, HypothesisClass) for each in named.values()):
        raise InputError(f"classes must be one or more of pacexp.classes.HypothesisClass, not {classes!r}")
    return named


def _points(rules: HypothesisClass, start: Tensor, m: int, generator: torch.Generator) -> Tensor:
    """Return m points that begin with `start`, and are distinct as far as the domain allows."""
    pool = torch.cat([start, rules.random_points(8 * m, generator)])
    first_seen = {tuple(point): index for index, point in reversed(list(enumerate(pool.tolist())))}
    return torch.cat([pool[sorted(first_seen.values())], pool])[:m]


def _count_row(rules: HypothesisClass, shattered: Tensor, m: int, trials: int, seed: int) -> dict[str, Any]:
    d, generator, counted = rules.vc_dim, generator_for(seed, "labelings", m), 0
    ceiling = math.inf if rules.growth is None else math.exp(min(rules.growth.log(m), 700))
    for trial in range(trials):
        # Points that begin with a shattered set do best while they are few, but not always later.
        points = _points(rules, shattered[: 0 if trial % 2 else m], m, generator)
        counted = max(counted, rules.count_labelings(points))
        if counted >= min(2**m, ceiling * (1 - 1e-9)):
            break
    row = {"m": m, "counted": float(counted), "all": 2.0**m}
    if d is not None:
        loose = math.exp(min(log_growth(m, ("sauer_exp", d)), 700)) if m >= d else math.nan
        row |= {"growth": ceiling, "sauer": float(sauer(m, d)), "sauer_exp": loose}
    return row


def _evenly_spread(count: int, dim: int) -> Tensor:
    """Return points at equal steps along the line, or around the unit circle."""
    steps = torch.arange(count, dtype=torch.float64)[:, None]
    if dim == 1:
        return steps
    angles = 2 * math.pi * steps / count
    return torch.cat([angles.sin(), angles.cos()], -1).round(decimals=6)


def _unrealizable(rules: HypothesisClass, points: Tensor) -> Tensor | None:
    """Return a labeling that no rule gives the points, if any; an empty one if they leave the domain."""
    try:
        return rules.unrealizable_labeling(points)
    except InputError:
        return torch.empty(0)


def _frame(x: Tensor, **columns: Any) -> pd.DataFrame:
    return pd.DataFrame(
        columns | {f"x{axis + 1}": values.numpy() for axis, values in enumerate(x.double().T)}
    )


def _picture(rules: HypothesisClass, points: Tensor) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables of points and of rules that picture a shattered set.

    Each labeling has a tile, with a rule that gives it. A last tile adds one point, and shows a labeling
    that no rule gives.
    """
    (count, dim), even = points.shape, _evenly_spread(*points.shape)
    points = even if _unrealizable(rules, even) is None else points
    low, high = points.amin(0), points.amax(0)
    reach = 0.3 * (high - low) + (high == low)
    axes = [torch.linspace(a, b, _GRID_STEPS[dim]) for a, b in zip(low - reach, high + reach, strict=True)]
    grid = torch.cartesian_prod(*axes).reshape(-1, dim)
    tiles, regions = [], [_frame(grid, tile=-1, score=-1.0)]
    for tile, labels in enumerate(itertools.product([-1.0, 1.0], repeat=count)):
        tiles.append(_frame(points, tile=tile, label=labels, realized=True))
        if rules.builds_rules and (rule := rules.realizing_rule(points, labels)) is not None:
            if isinstance(rules, Boxes | Intervals) and isinstance(rule, Box):
                # The tightest box may have no width to see.
                wider = Box.of(rule.low - reach / 2, rule.high + reach / 2)
                rule = wider if wider.predict(points).tolist() == list(labels) else rule
            regions.append(_frame(grid, tile=tile, score=rule(grid).detach().numpy()))
    if count == rules.vc_dim and points is even:
        more = torch.cat([points, points.new_zeros(1, 2)]) if dim == 2 else _evenly_spread(count + 1, 1)
        if (impossible := _unrealizable(rules, more)) is not None and len(impossible):
            shown = more if dim == 2 else low - reach / 2 + (high - low + reach) * more / count
            tiles.append(_frame(shown, tile=2**count, label=impossible.numpy(), realized=False))
    return pd.concat(tiles), pd.concat(regions)


def _title(name: str, rules: HypothesisClass, shattered: int) -> str:
    details = [f"degree {degree}"] if (degree := getattr(rules, "degree", None)) is not None else []
    details += [f"{rules.input_dim}-D"] if (rules.input_dim or 1) > 1 else []
    described = name if name == repr(rules) else ", ".join([name, *details])
    if rules.vc_dim is None:
        return f"{described}: VC dimension ≥ {shattered}"
    attained = rules.vc_dim_is_exact or rules.vc_dim == shattered
    return f"{described}: VC dimension {'' if attained else '≤ '}{rules.vc_dim}"


def _figures(curves: list[Panel], pictures: list[tuple[int, Panel]]) -> list[Figure]:
    """Lay out the panels. A picture comes with its number of points; four need a figure of their own."""
    growth = "Labelings double with each point up to the VC dimension, then grow slowly"
    figures = [Figure("labelings", curves, growth)]
    if len(curves) > 2:
        titles = {each.where["class"]: each.title for each in curves}
        counted = curves[0].options | {"y": "counted", "by": "class", "labels": titles}
        panels = [Panel("lines", "Labelings counted", options=counted), curves[2]]
        figures = [
            Figure("labelings", panels, growth),
            Figure("sauer", curves, "Each class under Sauer's sum"),
        ]
    small = [panel for points, panel in pictures if points < _MOST_PICTURED]
    large = [panel for points, panel in pictures if points == _MOST_PICTURED]
    title = "A shattered set gets every labeling; beyond the VC dimension, some labeling fails"
    groups = zip(("shattered", "shattered_four"), filter(None, (small, large)), strict=False)
    return figures + [Figure(name, panels, title) for name, panels in groups]


@with_cpu_default
def shattering(
    classes: Classes,
    sizes: Sequence[int] = tuple(range(1, 13)),
    trials: int = 10,
    *,
    seed: int = 0,
    **options: Unpack[RunOptions],
) -> Result:
    """Count each class's labelings of m points, against 2^m, Sauer's sum and (em/d)^d.

    `classes` is one class, a list, or a dict from names to classes. The count at each size is the largest
    found among `trials` sets of points, so it is a lower bound on the growth function τ(m). The table
    `labelings` holds the counts. For each class, the table `vc_dimensions` holds its declared VC dimension,
    the size of the largest shattered set that was found, and the counts at the largest m. The figures
    `shattered` and `shattered_four` show shattered sets of up to four points, in one or two dimensions. The
    count always runs on the CPU.

    >>> from pacexp.classes import Halfspaces
    >>> shattering(Halfspaces(dim=2), sizes=[3, 4, 5]).tables["labelings"]["counted"].tolist()
    [8.0, 14.0, 22.0]
    """
    sizes, trials, seed = checked_sizes(sizes), checked_trials(trials), require_int("seed", seed, 0)
    if sizes[-1] > _MOST_POINTS:
        raise InputError(
            f"sizes: labelings are counted for at most {_MOST_POINTS:,} points, not {sizes[-1]:,}"
        )
    named, monitor = _named(classes), monitor_of(options)
    monitor.begin(len(named) * len(sizes) * trials)
    counts, dimensions, notes, curves, pictures = [], [], [], [], []
    drawn: dict[str, list[pd.DataFrame]] = {"shattered_points": [], "shattered_rules": []}
    for name, rules in named.items():
        found, d, where = search_shattered(rules, seed=seed), rules.vc_dim, {"class": name}
        # The largest size goes first, so that one too large is refused early.
        rows: list[dict[str, Any]] = []
        for m in reversed(sizes):
            try:
                rows.insert(0, where | _count_row(rules, found.points, m, trials, seed))
            except InputError as error:
                raise InputError(f"sizes: {name} at m = {m}: {error}") from error
            monitor.advance(trials, f"{name}, m = {m:,}")
        counts += rows
        largest = {key: value for key, value in rows[-1].items() if key != "growth"}
        dimensions.append(where | {"vc_dim": d, "vc_dim_at_least": found.vc_dim_at_least} | largest)
        if d is None:
            notes.append(
                f"{name}: a search shattered {found.vc_dim_at_least} points; that is only a lower bound."
            )
        if any(row["counted"] > row.get("growth", math.inf) * (1 + 1e-9) for row in rows):
            notes.append(f"{name}: more labelings were counted than its declared growth function allows.")
        title = _title(name, rules, found.vc_dim_at_least)
        lines = {"table": "labelings", "x": "m", "y": list(_LABELS), "dashed": list(_LABELS)[1:]}
        axes = {"log_x": False, "log_y": True, "x_label": "points m", "y_label": "labelings"}
        curves.append(Panel("lines", title, where, lines | axes | {"labels": _LABELS}))
        if 1 <= found.vc_dim_at_least <= _MOST_PICTURED and found.points.shape[-1] in _GRID_STEPS:
            for frames, table in zip(drawn.values(), _picture(rules, found.points), strict=True):
                frames.append(table.assign(**where))
            pictures.append((found.vc_dim_at_least, Panel("shattered", title, where)))

    tables = {
        "labelings": pd.DataFrame(counts),
        "vc_dimensions": pd.DataFrame(dimensions).astype({"vc_dim": "Int64"}),
    }
    tables |= {name: pd.concat(frames, ignore_index=True) for name, frames in drawn.items() if frames}
    figures = _figures(curves, pictures)
    info = {"classes": {name: repr(each) for name, each in named.items()}, "trials": trials, "seed": seed}
    return Result(tables=tables, figures=figures, notes=notes, info=info | {"show": ["vc_dimensions"]})
