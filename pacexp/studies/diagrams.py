"""Build the textbook's diagrams from real fits.

Each function returns a diagram's tables and figure, or None where the diagram does not suit its arguments.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.inheritance import is_ours
from pacexp._core.resources import CPU, with_cpu_default
from pacexp._core.seeding import generator_for, seeds
from pacexp.distributions.base import Nodes
from pacexp.distributions.mixture import Mixture
from pacexp.engine.options import RunOptions
from pacexp.engine.sampling import Source
from pacexp.learners.base import Fit, Learner, Samples, fit_all
from pacexp.losses import ZERO_ONE
from pacexp.measures.risk import true_risks
from pacexp.models.linear import Linear
from pacexp.models.network import LayeredNetwork, boolean_network
from pacexp.report.result import Result
from pacexp.report.words import distribution_words
from pacexp.store.layout import Figure, Panel
from pacexp.tasks import BINARY

#: The rows that a diagram adds to each table, and the figure that shows them.
Diagram = tuple[dict[str, list[pd.DataFrame]], Figure]

_FEW_POINTS = 30
_MOST_UPDATES = 6
_MOST_EDGES = 400
_MOST_BITS_LISTED = 5
_TEST_SIZE = 10_000
_RULES_TRIED, _POINTS_FOR_A_RULE = 400, 8


def with_diagrams(result: Result, diagrams: Sequence[Diagram | None]) -> Result:
    """Add the diagrams' tables and figures to a result. Of several with one name, the first is kept."""
    tables, figures = dict(result.tables), list(result.figures)
    for rows, figure in filter(None, diagrams):
        if figure.name not in [each.name for each in figures]:
            for name, frames in rows.items():
                tables[name] = pd.concat([tables.get(name), *frames], ignore_index=True)
            figures.append(figure)
    return replace(result, tables=tables, figures=figures)


def _separator_tables(
    picture: str, drawn: Samples, models: dict[str, Any], marked: Tensor | None = None
) -> dict[str, list[pd.DataFrame]]:
    x, flags = drawn.x[0].double().numpy(), False if marked is None else marked.numpy()
    sample = {"picture": picture, "x1": x[:, 0], "x2": x[:, 1], "y": drawn.y[0].numpy(), "marked": flags}
    lines = [(picture, name, *_coefficients(model).tolist()) for name, model in models.items()]
    return {
        "separator_sample": [pd.DataFrame(sample)],
        "separators": [pd.DataFrame(lines, columns=["picture", "name", "w1", "w2", "b"])],
    }


def _coefficients(model: Any) -> Tensor:
    bias = torch.zeros(1) if model.bias is None else model.bias.flatten()
    return torch.cat([model.weight.flatten().double(), bias.double()]).detach()


def boundaries(drawn: Samples, fits: dict[str, Fit]) -> Diagram | None:
    """Show several learners' halfspaces on the one sample that they share."""
    models = {label: fit.model for label, fit in fits.items()}
    planar = drawn.x.shape[-1] == 2 and drawn.task == BINARY
    if len(models) < 2 or not planar or not all(isinstance(each, Linear) for each in models.values()):
        return None
    title = f"The boundaries learned from one sample, m = {drawn.y.shape[-1]:,}"
    panel = Panel("separators", title, {"picture": "boundaries"}, {"compared": True})
    return _separator_tables("boundaries", drawn, models), Figure("boundaries", [panel])


def _planar_sample(source: Source) -> Samples | None:
    """Draw a small binary sample in the plane. A shipped distribution with a `dim` is set to dim=2."""
    distribution: Any = source.distribution
    if source.dim != 2 and is_ours(type(distribution)) and "dim" in vars(distribution):
        try:
            source = Source.of(replace(distribution, dim=2), source.seed)
        except InputError:
            return None
    if source.dim != 2 or source.task != BINARY:
        return None
    return source.draw(min(_FEW_POINTS, distribution.pool_size or _FEW_POINTS), 0, 1, CPU)[0]


def margin(source: Source, learner: Learner) -> Diagram | None:
    """Show a separator with its margin and support vectors."""
    if (drawn := _planar_sample(source)) is None:
        return None
    (fit,) = fit_all([learner], drawn)
    if not (isinstance(fit.model, Linear) and fit.converged.all() and fit.model.weight.any()):
        return None
    width = 1 / fit.model.weight.norm().item()
    title = f"m = {drawn.y.shape[-1]} in the plane: the margin is 1/|w| = {width:.2f}"
    panel = Panel("separators", title, {"picture": "margin"}, {"ringed": "support vector", "margin": True})
    rows = _separator_tables("margin", drawn, {"separator: w·x + b = 0": fit.model}, fit.facts["support"][0])
    return rows, Figure("margin", [panel], "The support vectors fix the separator")


def updates(source: Source, learner: Any) -> Diagram | None:
    """Show a mistake-driven learner's first updates and its last, by refitting with fewer `max_updates`."""
    if not hasattr(learner, "max_updates") or (drawn := _planar_sample(source)) is None:
        return None
    (last,) = fit_all([learner], drawn)
    if not isinstance(last.model, Linear) or not (total := int(last.facts["updates"])):
        return None

    def after(count: int) -> Any:
        return fit_all([replace(learner, max_updates=count)], drawn)[0].model

    rows: dict[str, list[pd.DataFrame]] = {}
    panels = []
    for count in [*range(1, min(total, _MOST_UPDATES)), total]:
        models = {"after the update": after(count)} | ({"before it": after(count - 1)} if count > 1 else {})
        new, *old = map(_coefficients, models.values())
        # An update adds y·x, which tells which example it was.
        miss = (drawn.x[0] * drawn.y[0, :, None] - (new - sum(old))[:2]).norm(dim=-1)
        picture = f"update {count}"
        for name, frames in _separator_tables(picture, drawn, models, miss == miss.min()).items():
            rows.setdefault(name, []).extend(frames)
        title = f"Update {count:,}" + (": no mistake is left" if count == total and last.converged else "")
        panels.append(Panel("separators", title, {"picture": picture}, {"ringed": "the mistake"}))
    step = "y·x to w" if last.model.bias is None else "y·x to w and y to b"
    return rows, Figure("updates", panels, f"Each mistake adds {step} (m = {drawn.y.shape[-1]} in the plane)")


def graph(model: Any, title: str, name: str = "graph") -> Diagram | None:
    """Show a layered network's edges. In the table, a bias is an edge from the source −1."""
    if not isinstance(model, LayeredNetwork) or model.num_edges > _MOST_EDGES:
        return None
    frames = []
    for layer, ((weight, bias), mask) in enumerate(zip(model.layers(), model.masks, strict=True)):
        (units, inputs), (target, origin) = weight.shape[-2:], mask.nonzero().T.numpy()
        weights = torch.cat([weight, bias[..., None]], -1).reshape(mask.shape)[mask].detach().double()
        edges = {
            "source": np.where(origin == inputs, -1, origin),
            "target": target,
            "weight": weights.numpy(),
        }
        frames.append(
            pd.DataFrame({"picture": name, "layer": layer, "inputs": inputs, "units": units} | edges)
        )
    return {"network_edges": frames}, Figure(name, [Panel("graph", title, {"picture": name})])


@with_cpu_default
def boolean_function(
    truth_table: Sequence[Any] | Callable[..., Any], n: int | None = None, **options: Unpack[RunOptions]
) -> Result:
    """Draw the graph of `models.boolean_network`, the sign network that computes a Boolean function.

    `truth_table` has 2^n entries, with the first bit most significant, or is a function of `n` booleans.
    The result has the figure `boolean`, and a row of the table `network_edges` for each weight and bias.

    >>> majority = boolean_function(lambda a, b, c: a + b + c >= 2, n=3)
    >>> len(majority.tables["network_edges"]), majority.figures[0].name
    (21, 'boolean')
    """
    network = boolean_network(truth_table, n)
    if (bits := network.widths[0]) <= _MOST_BITS_LISTED:
        values = network.predict(list(itertools.product([-1.0, 1.0], repeat=bits))).tolist()
        function = "the truth table " + " ".join(str(int(value > 0)) for value in values)
    else:
        function = f"a Boolean function of {bits} bits"
    title = f"Sign units that compute {function}, with −1 for false"
    if (diagram := graph(network, title, "boolean")) is None:
        raise InputError(f"truth_table: its network has {network.num_edges:,} edges, too many to draw")
    return with_diagrams(Result(), [diagram])


def overlap(source: Source) -> Diagram | None:
    """Show the classes' densities along the first axis, if the area of their overlap is the Bayes risk."""
    if not isinstance(source.distribution, Mixture) or source.task != BINARY:
        return None
    parts = source.distribution.components()
    means, spreads = parts.means[:, 0].numpy(), parts.variances()[:, 0].sqrt().numpy()
    x = np.linspace((means - 4 * spreads).min(), (means + 4 * spreads).max(), 800)
    densities = np.exp(-(((x[:, None] - means) / spreads) ** 2) / 2) / (spreads * np.sqrt(2 * np.pi))
    weighted = parts.weights.numpy() * densities
    negative, positive = (weighted[:, parts.classes.numpy() == index].sum(-1) for index in (0, 1))
    least = source.distribution.bayes_risk()
    if least is None or abs(np.minimum(negative, positive).sum() * (x[1] - x[0]) - least) > 2e-4:
        return None
    rows = pd.DataFrame({"x1": x, "negative": negative, "positive": positive, "bayes_risk": float(least)})
    panel = Panel("densities", distribution_words(repr(source.distribution)))
    return {"densities": [rows]}, Figure("overlap", [panel], "The best rule errs where the classes overlap")


def representative(source: Source, learner: Learner, gaps: dict[int, float], eps: float) -> Diagram | None:
    """Show the empirical risk on trial 0 against the true risk, for many rules of the learner's class.

    `gaps` holds that trial's largest gap at each m. The panels show the first size at which the sample
    is ε-representative, and one a good deal smaller.
    """
    enough = next((m for m, gap in gaps.items() if gap <= eps), max(gaps))
    smaller = max((m for m in gaps if 16 * m <= enough), default=min(gaps))
    # Fits to a few coin flips are spread over the whole class.
    inputs = source.draw(_POINTS_FOR_A_RULE, 0, _RULES_TRIED, CPU)[0].x
    coins = 2.0 * torch.randint(2, inputs.shape[:2], generator=generator_for(source.seed, "rules")) - 1
    rules = fit_all([learner], Samples(inputs, coins, BINARY, seeds(0, _RULES_TRIED, "rules")))[0].model

    def nodes() -> Nodes:
        return source.distribution.nodes() or source.test_sample(_TEST_SIZE)

    frames, panels = [], []
    for m in dict.fromkeys([smaller, enough]):
        drawn, truth = source.draw(m, 0, 1, CPU)
        if truth is not source.distribution:
            return None
        true = true_risks([rules], [ZERO_ONE], BINARY, truth, nodes, CPU)[0]["zero_one"].value
        empirical = (rules.predict(drawn.x[0]) != drawn.y[0]).double().mean(-1)
        risks = pd.DataFrame({"m": m, "test_risk": true.numpy(), "empirical_risk": empirical.numpy()})
        frames.append(risks.drop_duplicates())
        title = f"m = {m:,}: the largest gap is {gaps[m]:.3f} {'≤' if gaps[m] <= eps else '>'} ε"
        panels.append(Panel("representative", title, {"m": m}, {"eps": eps}))
    title = "A sample is ε-representative if every rule's two risks are within ε"
    return {"class_risks": frames}, Figure("representative", panels, title)
