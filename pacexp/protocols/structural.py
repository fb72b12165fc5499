"""Structural risk minimisation beside plain ERM in each of its classes."""

import dataclasses
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import pandas as pd

from pacexp.bounds.declaration import Bounds
from pacexp.distributions.base import Distribution
from pacexp.engine.monitor import Aside, RunOptions, monitor_of
from pacexp.engine.sweep import Learners, labelled
from pacexp.learners.erm import ERM
from pacexp.learners.srm import SRM
from pacexp.protocols.curve import learning_curve
from pacexp.protocols.pictures import Pictures
from pacexp.report.layout import Figure, Panel
from pacexp.report.result import Result

__all__ = ["structural_risk"]


def structural_risk(
    distribution: Distribution,
    learner: Learners,
    sizes: Sequence[int] = (16, 64, 256, 1024),
    trials: int = 1000,
    *,
    seed: int = 0,
    delta: float = 0.05,
    bounds: Bounds = "all",
    test_size: int | None = None,
    pictures: Pictures = False,
    **options: Unpack[RunOptions],
) -> Result:
    """The learning curve of `SRM`, and of ERM in each of its classes on the same samples.

    `learner` is an `SRM`, or several learners of which one is; the others get only their curve. The
    table `classes` has, for each m and class n, ERM's mean training, true and penalised risk and the
    share of trials in which SRM chose it. The table `choice` has, for each m, SRM's choice and risk
    beside those of the last class and of the class whose ERM has the least mean risk there.

    >>> from pacexp.distributions import PolynomialTarget
    >>> result = structural_risk(PolynomialTarget(), SRM.polynomial_signs(2), sizes=[32], trials=20)
    >>> result.tables["classes"]["degree"].tolist()
    [0, 1, 2]
    """
    named = labelled(learner)
    shared: dict[str, Any] = {"delta": delta, "test_size": test_size}
    result = learning_curve(
        distribution, named, sizes, trials, seed=seed, bounds=bounds, pictures=pictures, **shared, **options
    )
    label, srm = next(((name, each) for name, each in named.items() if isinstance(each, SRM)), ("", None))
    if srm is None:
        return replace(
            result, notes=[*result.notes, "No learner is SRM, so there is no choice of class to show."]
        )
    aside: RunOptions = {**options, "monitor": Aside(monitor_of(options))}
    members = {str(n): ERM(each) for n, each in enumerate(srm.classes, 1)}
    by_class = learning_curve(distribution, members, sizes, trials, seed=seed, bounds=[], **shared, **aside)

    axis, positions = _axis(srm)
    own = result.where(learner=label)
    classes = _means(by_class, ["m", "learner"])[["empirical_risk", "test_risk"]].reset_index()
    classes = classes.assign(n=classes.pop("learner").astype(int)).sort_values(["m", "n"], ignore_index=True)
    points = list(zip(classes["m"], classes["n"], strict=True))
    shares = own.trials.groupby("m")["srm_index"].value_counts(normalize=True)
    classes[axis] = [positions[n - 1] for _, n in points]
    classes["penalized_risk"] = classes["empirical_risk"] + [srm.penalties(m)[n - 1] for m, n in points]
    classes["chosen"] = [shares.get(point, 0.0) for point in points]

    means = _means(own, ["m"])
    chosen = own.trials["srm_index"].map(lambda n: positions[int(n) - 1]).groupby(own.trials["m"])
    best = classes.loc[classes.groupby("m")["test_risk"].idxmin()].set_index("m")
    choice = pd.DataFrame(
        {
            "chosen": chosen.mean(),
            "chosen_q05": chosen.quantile(0.05, interpolation="lower"),
            "chosen_q95": chosen.quantile(0.95, interpolation="higher"),
            "best": best[axis],
            "srm_risk": means["test_risk"],
            "penalized_risk": means["penalized_risk"],
            "best_class_risk": best["test_risk"],
            "last_class_risk": classes.groupby("m")["test_risk"].last(),
            "bayes_risk": means.get("bayes_risk"),
        }
    ).reset_index()
    figure = _figure(axis, positions[-1], int(choice["m"].iloc[len(choice) // 2]))
    last = choice.iloc[-1]
    note = (
        f"At m = {last['m']:,.0f}, SRM's mean {axis} is {last['chosen']:.3g} and the best is "
        f"{last['best']:g}. Its risk is {last['srm_risk']:.4f}, against {last['last_class_risk']:.4f} "
        f"for plain ERM at {axis} {positions[-1]}."
    )
    tables = result.tables | {"classes": classes, "choice": choice}
    return replace(result, tables=tables, figures=[figure, *result.figures], notes=[*result.notes, note])


def _means(result: Result, keys: list[str]) -> pd.DataFrame:
    return result.where(loss="zero_one").summary.pivot(index=keys, columns="quantity", values="mean")


def _axis(srm: SRM) -> tuple[str, list[int]]:
    """The whole-number parameter that tells the classes apart, such as their degree; else their number."""
    first: Any = srm.classes[0]
    if dataclasses.is_dataclass(first) and all(type(each) is type(first) for each in srm.classes):
        for field in dataclasses.fields(first):
            values = [getattr(each, field.name) for each in srm.classes]
            if all(type(value) is int for value in values) and len(set(values)) == len(values):
                return field.name, values
    return "n", list(range(1, len(srm.classes) + 1))


def _figure(axis: str, last: int, middle: int) -> Figure:
    name = "class n" if axis == "n" else axis
    over_m = {"table": "choice", "x": "m", "x_label": "sample size m"}

    def panel(title: str, labels: dict[str, str], where: dict[str, Any], **options: Any) -> Panel:
        return Panel("lines", title, where, options | {"y": list(labels), "labels": labels})

    objective = {
        "test_risk": "true risk",
        "empirical_risk": "training error",
        "penalized_risk": "penalised risk",
    }
    chosen = {"chosen": "SRM's choice: mean, 5% to 95%", "best": f"the best {name} in hindsight"}
    risks = {
        "srm_risk": "SRM",
        "best_class_risk": f"ERM at the best {name}",
        "last_class_risk": f"plain ERM at {name} {last}",
        "bayes_risk": "Bayes risk",
    }
    spread = {"chosen": ["chosen_q05", "chosen_q95"]}
    panels = [
        panel(
            f"ERM in each class, m = {middle:,}",
            objective,
            {"m": middle},
            table="classes",
            x=axis,
            x_label=name,
            y_label="mean risk",
            log_x=False,
        ),
        panel(f"The {name} chosen", chosen, {}, **over_m, y_label=name, interval=spread, dashed=["best"]),
        panel(
            "The true risk",
            risks,
            {},
            **over_m,
            y_label="mean risk",
            dashed=["best_class_risk", "bayes_risk"],
        ),
    ]
    return Figure("selection", panels, "Structural risk minimisation", columns=3)
