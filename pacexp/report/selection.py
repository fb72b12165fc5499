"""What a chart or a table shows of a result: its axis, its series and its leading bounds."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.schema import BASELINES, UPPER_MODES
from pacexp.losses import LOSSES
from pacexp.store.data import ResultData

_FEW_BOUNDS = 4
RISKS = ("empirical_risk", "test_risk", "bayes_risk", "unseen_risk")
#: What a training is watched by, beside its risks.
OBJECTIVES = ("objective", "objective_gap")
RISK_QUANTITIES = tuple(BASELINES)
#: Keys whose values are names, which need no "key =" before them.
NAMING_KEYS = ("study", "learner")


def _described(result: ResultData, loss: str) -> dict[str, Any]:
    return vars(LOSSES[loss]) if loss in LOSSES else result.info.get("losses", {}).get(loss, {})


def loss_title(result: ResultData, loss: str) -> str:
    return _described(result, loss).get("title", f"{loss} loss")


def trivial_risk(result: ResultData, loss: str) -> float:
    """The risk from which an upper bound says nothing."""
    return float(_described(result, loss).get("trivial_risk", "inf"))


def varying(table: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    return [key for key in keys if table[key].nunique(dropna=False) > 1]


def distinguishing(table: pd.DataFrame, keys: Sequence[str], given: Sequence[str] = ()) -> list[str]:
    """The keys that tell points apart, beside those `given`. One that earlier keys settle is left out."""
    codes = {key: pd.factorize(table[key])[0].tolist() for key in {*keys, *given}}

    def count(names: Sequence[str]) -> int:
        return len(set(zip(*(codes[name] for name in names), strict=True))) or 1

    kept = [key for key in keys if key in NAMING_KEYS and key not in given and count([key]) > 1]
    for key in keys:
        if count([*given, *kept, key]) > count([*given, *kept]):
            kept.append(key)
    return kept


def axis_of(table: pd.DataFrame, keys: Sequence[str], hue: str | None = None) -> str:
    """The key to draw along: the training step, or else the number that takes the most values."""

    def merit(key: str) -> tuple[bool, ...]:
        parameter = key not in (*NAMING_KEYS, "seed", "run")
        return key != hue, key == "step", parameter, pd.api.types.is_numeric_dtype(table[key])

    candidates = distinguishing(table, keys, [hue] if hue else []) or distinguishing(table, keys)
    default = "m" if "m" in keys else keys[-1]
    return max(candidates, key=lambda key: (*merit(key), table[key].nunique()), default=default)


def is_geometric(values: Any) -> bool:
    """Whether the numbers are spaced as on a logarithmic axis. A zero, such as step 0, does not count."""
    x = np.unique(np.asarray(values))
    if x.dtype.kind not in "iuf" or (x < 0).any() or len(x := x[x > 0]) < 2:
        return False
    return bool(x[-1] >= 8 * x[0] and (len(x) == 2 or np.median(x) < 0.4 * x[-1]))


def split(table: pd.DataFrame, keys: Sequence[str]) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """The rows of each combination of the keys, in order of appearance."""
    if not keys:
        yield {}, table
        return
    for values, rows in table.groupby(list(keys), sort=False, dropna=False, observed=True):
        yield {key: value for key, value in zip(keys, values, strict=True) if pd.notna(value)}, rows


def studies(result: ResultData) -> Iterator[tuple[str, ResultData]]:
    if "study" not in result.summary:
        yield "", result
        return
    for study in result.summary["study"].unique():
        yield study if pd.notna(study) else "", result.select({"study": study})


def number_text(value: Any) -> str:
    if isinstance(value, str | bool | np.bool_) or not pd.api.types.is_number(value):
        return str(value)
    return f"{int(value):,}" if abs(value) < 1e12 and value == int(value) else f"{float(value):.4g}"


def series_name(setting: Mapping[str, Any]) -> str:
    """A label such as "SoftSVM, lam = 0.1"."""
    return ", ".join(
        str(v) if key in NAMING_KEYS else f"{key} = {number_text(v)}" for key, v in setting.items()
    )


def chosen_bounds(result: ResultData) -> list[str]:
    """The run's bounds if they are few: the user picked them, and wants to see each."""
    names = list(result.audit["bound"].unique())
    return names if len(names) <= _FEW_BOUNDS else []


def declarations(result: ResultData) -> pd.DataFrame:
    """Each bound's title, loss, quantity, mode, textbook flag and δ (if it has just one), by its name."""
    deltas = result.audit["delta"].astype(float).groupby(result.audit["bound"])
    declared = result.audit.drop_duplicates("bound").set_index("bound")
    return declared.assign(delta=deltas.max().where(deltas.nunique() == 1))


def leading_bounds(
    values: Mapping[str, np.ndarray], declared: pd.DataFrame, trivial: float, most: int
) -> list[str]:
    """The textbook bounds, the tightest bound of each mode, and every lower bound, law and limit."""

    def looseness(name: str) -> tuple[float, float]:
        return float(np.log(values[name].clip(1e-12, trivial)).mean()), float(values[name].min())

    upper = sorted((name for name in values if declared.at[name, "mode"] in UPPER_MODES), key=looseness)
    textbook = [name for name in upper if declared.at[name, "textbook"]]
    tightest = {declared.at[name, "mode"] == "EXP": name for name in reversed(upper)}
    useful = [name for name in tightest.values() if values[name].min() < trivial]
    chosen = upper[:1] if most == 1 else [*textbook[:most], *(useful or upper[:1])]
    return list(dict.fromkeys([*chosen, *(name for name in values if name not in upper)]))
