"""Compare structural risk minimisation with plain ERM in each of its classes."""

import dataclasses
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from pacexp._core.resources import with_cpu_default
from pacexp.bounds.declaration import Bounds
from pacexp.classes.base import HypothesisClass
from pacexp.distributions.base import Distribution
from pacexp.engine.chunks import run_jobs
from pacexp.engine.measurement import Measurement
from pacexp.engine.options import RunOptions
from pacexp.engine.sweep import Learners, Variant
from pacexp.engine.tables import Point
from pacexp.learners.erm import ERM
from pacexp.losses import ZERO_ONE
from pacexp.report.result import Result
from pacexp.store.layout import Figure, Panel
from pacexp.studies.pictures import Pictures
from pacexp.studies.plan import Plan, Setting


@with_cpu_default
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
    keep_models: bool = False,
    **options: Unpack[RunOptions],
) -> Result:
    """Run the learning curve of `SRM`, and of ERM in each of its classes on the same samples.

    `learner` is an `SRM`, or several learners. Every learner gets a learning curve, and the first `SRM` also
    gets two tables. For each m and each class, `classes` holds the mean empirical, true and penalised risks
    of ERM in that class, and the share of the trials in which SRM chose it. For each m, `choice` compares
    SRM's choice and risk with those of the last class, and of the class whose ERM has the least mean risk.
    The other arguments are those of `learning_curve`.

    >>> from pacexp.distributions import PolynomialTarget
    >>> from pacexp.learners import SRM
    >>> result = structural_risk(PolynomialTarget(), SRM.polynomial_signs(2), sizes=[32], trials=20)
    >>> result.tables["classes"]["degree"].tolist()
    [0, 1, 2]
    """
    plan = Plan.of(distribution, learner, sizes, trials, seed, None, options)
    points = plan.measure(None, bounds, delta, test_size=test_size, keep_models=keep_models)
    result = plan.result(points, pictures)
    selecting = [
        (setting, curve) for setting, curve in plan.curves(points) if setting.facts().get("srm_classes")
    ]
    if not selecting:
        return replace(
            result, notes=[*result.notes, "No learner is SRM, so there is no choice of class to show."]
        )

    setting, curve = selecting[0]
    members = setting.facts()["srm_classes"]
    axis, positions = _class_axis(members)
    variants = [Variant(ERM(each), {"learner": str(n)}) for n, each in enumerate(members, 1)]
    jobs = [
        Measurement(setting.source, variants, m, plan.trials, [ZERO_ONE], delta=delta, test_size=test_size)
        for m in plan.sizes
    ]
    rows, choices = [], []
    for point, by_class in zip(curve, run_jobs(jobs, options), strict=True):
        own = _class_rows(setting._replace(m=point.keys["m"]), point, by_class, axis, positions)
        rows += own
        choices.append(_choice_row(point, own, axis, positions))
    classes, choice = pd.DataFrame(rows), pd.DataFrame(choices)
    figure = _figure(axis, positions[-1], int(choice["m"].iloc[len(choice) // 2]))
    last = choice.iloc[-1]
    note = (
        f"At m = {last['m']:,.0f}, SRM's mean {axis} is {last['chosen']:.3g} and the best is "
        f"{last['best']:g}. Its risk is {last['srm_risk']:.4f}, against {last['last_class_risk']:.4f} "
        f"for plain ERM at {axis} {positions[-1]}."
    )
    if len(selecting) > 1:
        note += f" This and the tables `classes` and `choice` describe {setting.variant.keys['learner']}."
    tables = result.tables | {"classes": classes, "choice": choice}
    return replace(result, tables=tables, figures=[figure, *result.figures], notes=[*result.notes, note])


def _class_rows(
    setting: Setting, srm: Point, by_class: Sequence[Point], axis: str, positions: list[int]
) -> list[dict[str, Any]]:
    rows = []
    for n, (erm, penalty) in enumerate(
        zip(by_class, setting.facts()["srm_penalties"].tolist(), strict=True), 1
    ):
        row = {"m": setting.m} | {name: erm[name].mean() for name in ("empirical_risk", "test_risk")}
        row |= {"n": n, axis: positions[n - 1], "penalized_risk": row["empirical_risk"] + penalty}
        rows.append(row | {"chosen": (srm["srm_index"] == n).mean()})
    return rows


def _choice_row(srm: Point, classes: list[dict[str, Any]], axis: str, positions: list[int]) -> dict[str, Any]:
    chosen, best = np.take(positions, srm["srm_index"] - 1), min(classes, key=lambda row: row["test_risk"])
    return {
        "m": srm.keys["m"],
        "chosen": chosen.mean(),
        "chosen_q05": np.quantile(chosen, 0.05, method="lower"),
        "chosen_q95": np.quantile(chosen, 0.95, method="higher"),
        "best": best[axis],
        "srm_risk": srm["test_risk"].mean(),
        "penalized_risk": srm["penalized_risk"].mean(),
        "best_class_risk": best["test_risk"],
        "last_class_risk": classes[-1]["test_risk"],
        "bayes_risk": srm["bayes_risk"][0] if "bayes_risk" in srm else np.nan,
    }


def _class_axis(classes: Sequence[HypothesisClass]) -> tuple[str, list[int]]:
    """Return the name and values of the integer parameter that tells the classes apart, or else n."""
    first: Any = classes[0]
    if dataclasses.is_dataclass(first) and all(type(each) is type(first) for each in classes):
        for field in dataclasses.fields(first):
            values = [getattr(each, field.name) for each in classes]
            if all(type(value) is int for value in values) and len(set(values)) == len(values):
                return field.name, values
    return "n", list(range(1, len(classes) + 1))


def _figure(axis: str, last: int, middle: int) -> Figure:
    name = "class n" if axis == "n" else axis
    over_m = {"table": "choice", "x": "m", "x_label": "sample size m"}

    def panel(title: str, labels: dict[str, str], where: dict[str, Any], **options: Any) -> Panel:
        return Panel("lines", title, where, options | {"y": list(labels), "labels": labels})

    objective = {
        "test_risk": "test risk",
        "empirical_risk": "empirical risk",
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
            least="penalized_risk",
        ),
        panel(f"The {name} chosen", chosen, {}, **over_m, y_label=name, interval=spread, dashed=["best"]),
        panel(
            "The test risk",
            risks,
            {},
            **over_m,
            y_label="mean risk",
            dashed=["best_class_risk", "bayes_risk"],
        ),
    ]
    return Figure(
        "selection", panels, "Structural risk minimisation picks the least penalised risk", columns=3
    )
