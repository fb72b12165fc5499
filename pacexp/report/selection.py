"""Choose what a chart or a table shows of a result: its axis, its series and its leading bounds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.schema import BASELINES, LEAST_TRIALS_FOR_MEANS, UPPER_MODES
from pacexp._core.summary import summarise
from pacexp.losses import LOSSES
from pacexp.store.data import ResultData

_FEW_BOUNDS = 4
RISKS = ("empirical_risk", "test_risk", "bayes_risk", "unseen_risk")
#: The quantities that show a training's progress, beside its risks.
OBJECTIVES = ("objective", "objective_gap")
RISK_QUANTITIES = tuple(BASELINES)
#: Keys whose values are names, which need no "key =" before them.
NAMING_KEYS = ("study", "learner")


def _described(result: ResultData, loss: str) -> dict[str, Any]:
    return vars(LOSSES[loss]) if loss in LOSSES else result.info.get("losses", {}).get(loss, {})


def loss_title(result: ResultData, loss: str) -> str:
    return _described(result, loss).get("title", f"{loss} loss")


def trivial_risk(result: ResultData, loss: str) -> float:
    """Return the risk at and above which an upper bound says nothing."""
    return float(_described(result, loss).get("trivial_risk", "inf"))


def varying(table: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    return [key for key in keys if table[key].nunique(dropna=False) > 1]


def distinguishing(table: pd.DataFrame, keys: Sequence[str], given: Sequence[str] = ()) -> list[str]:
    """Return the keys that tell points apart beyond those `given`, except any that earlier keys determine."""
    codes = {key: pd.factorize(table[key])[0].tolist() for key in {*keys, *given}}

    def count(names: Sequence[str]) -> int:
        return len(set(zip(*(codes[name] for name in names), strict=True))) or 1

    kept = [key for key in keys if key in NAMING_KEYS and key not in given and count([key]) > 1]
    for key in keys:
        if count([*given, *kept, key]) > count([*given, *kept]):
            kept.append(key)
    return kept


def axis_of(table: pd.DataFrame, keys: Sequence[str], hue: str | None = None) -> str:
    """Return the key to draw along: the training step, or else the number that takes the most values."""

    def merit(key: str) -> tuple[bool, ...]:
        parameter = key not in (*NAMING_KEYS, "seed", "run")
        return key != hue, key == "step", parameter, pd.api.types.is_numeric_dtype(table[key])

    candidates = distinguishing(table, keys, [hue] if hue else []) or distinguishing(table, keys)
    default = "m" if "m" in keys else keys[-1]
    return max(candidates, key=lambda key: (*merit(key), table[key].nunique()), default=default)


def is_geometric(values: Any) -> bool:
    """Return whether the numbers suit a logarithmic axis. A zero, such as step 0, does not count."""
    x = np.unique(np.asarray(values))
    if x.dtype.kind not in "iuf" or (x < 0).any() or len(x := x[x > 0]) < 2:
        return False
    return bool(x[-1] >= 8 * x[0] and (len(x) == 2 or np.median(x) < 0.4 * x[-1]))


def split(table: pd.DataFrame, keys: Sequence[str]) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Yield each combination of the keys with its rows, in order of appearance."""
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


def pool_seeds(result: ResultData) -> ResultData:
    """Summarise the trials of all seeds together, since they are further samples of the same thing."""
    if "seed" not in result.keys or result.summary["seed"].nunique() < 2:
        return result
    pooled = summarise(result.trials, [key for key in result.keys if key != "seed"])
    # A protocol may summarise what no single trial has, such as a variance.
    whole = set(result.summary["quantity"]) - set(result.keys) <= set(pooled["quantity"])
    kept = result.summary[["loss", "quantity"]].drop_duplicates()
    return replace(result, summary=pooled.merge(kept)) if whole else result


def number_text(value: Any) -> str:
    if isinstance(value, str | bool | np.bool_) or not pd.api.types.is_number(value):
        return str(value)
    return f"{int(value):,}" if abs(value) < 1e12 and value == int(value) else f"{float(value):.4g}"


def series_name(setting: Mapping[str, Any]) -> str:
    """Return a label such as "SoftSVM, lam = 0.1"."""
    return ", ".join(
        str(v) if key in NAMING_KEYS else f"{key} = {number_text(v)}" for key, v in setting.items()
    )


def chosen_bounds(result: ResultData) -> list[str]:
    """Return the run's bounds if they are so few that the user must have picked them, and otherwise none."""
    names = list(result.audit["bound"].unique())
    return names if len(names) <= _FEW_BOUNDS else []


def declarations(result: ResultData) -> pd.DataFrame:
    """Map each bound's name to its title, loss, quantity, mode, textbook flag and δ, if it has just one."""
    deltas = result.audit["delta"].astype(float).groupby(result.audit["bound"])
    declared = result.audit.drop_duplicates("bound").set_index("bound")
    return declared.assign(delta=deltas.max().where(deltas.nunique() == 1))


def can_rank_bounds(result: ResultData, trials: int) -> bool:
    """Return whether means over that many of the result's trials can say which bound is the tightest.

    The least of J bounds on one sample holds only at Jδ. A bound that is picked by its mean over many
    independent samples hardly depends on any one of them.
    """
    audit = result.audit
    # The audit leaves that many trials untested only if they share rows, as a pool's do.
    dependent = (audit["verdict"] == "untested") & (audit["trials"] >= LEAST_TRIALS_FOR_MEANS)
    return trials >= LEAST_TRIALS_FOR_MEANS and not dependent.any()


def unranked_bounds(names: Sequence[str], declared: pd.DataFrame) -> list[str]:
    """Choose among upper bounds without looking at their values: all of a few, or else the textbook's."""
    textbook = [name for name in names if declared.at[name, "textbook"]]
    return list(names) if len(names) <= _FEW_BOUNDS else textbook or list(names[:_FEW_BOUNDS])


def leading_bounds(
    values: Mapping[str, np.ndarray], declared: pd.DataFrame, trivial: float, most: int, ranked: bool
) -> list[str]:
    """Return up to `most` textbook bounds, the tightest bound of each mode, and all but the upper bounds.

    With `most` = 1 there is one upper bound in all. Unless `ranked`, none is picked for its values.
    """

    def looseness(name: str) -> tuple[float, float]:
        return float(np.log(values[name].clip(1e-12, trivial)).mean()), float(values[name].min())

    upper = [name for name in values if declared.at[name, "mode"] in UPPER_MODES]
    others = [name for name in values if name not in upper]
    if not ranked:
        return unranked_bounds(upper, declared)[: 1 if most == 1 else None] + others
    upper.sort(key=looseness)
    textbook = [name for name in upper if declared.at[name, "textbook"]]
    tightest = {declared.at[name, "mode"] == "EXP": name for name in reversed(upper)}
    useful = [name for name in tightest.values() if values[name].min() < trivial]
    chosen = upper[:1] if most == 1 else [*textbook[:most], *(useful or upper[:1])]
    return list(dict.fromkeys(chosen)) + others


def textbook_and_tightest(
    values: Mapping[str, np.ndarray], declared: pd.DataFrame, trivial: float, ranked: bool
) -> list[str]:
    """Return one textbook bound and one tightest bound, then all but the upper bounds."""
    textbook = {name: own for name, own in values.items() if declared.at[name, "textbook"]}
    leading = [leading_bounds(each, declared, trivial, 1, ranked) for each in (textbook, values)]
    return list(dict.fromkeys(leading[0] + leading[1]))
