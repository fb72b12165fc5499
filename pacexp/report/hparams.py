"""List a run's settings with their final risks, as the rows of TensorBoard's HParams table."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import pandas as pd

from pacexp._core.errors import unwrapped
from pacexp.report.charts import topics
from pacexp.report.selection import series_name, split, varying
from pacexp.store.data import ResultData

#: HParams sorts its columns by name, and shows only the first few at the start.
_RANKS = {"test_risk": 1, "empirical_risk": 2}


@dataclass(frozen=True)
class Session:
    """Holds one row of the table. `name` tells it from the run's other rows."""

    name: str
    settings: dict[str, Any]
    metrics: dict[str, float]


def final_rows(result: ResultData) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Yield each learner and setting, with its summary rows at its largest m and its last step."""
    progress = [key for key in ("m", "step") if key in result.keys]
    for _, rows in split(result.summary, [key for key in result.keys if key not in progress]):
        for key in progress:
            rows = rows[rows[key].isna() | (rows[key] == rows[key].max())]
        if len(rows):
            yield rows.iloc[0][result.keys].dropna().to_dict(), rows


def _typed_settings(info: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values that the command line set, under the names that `sweep=` would give them."""
    values = {}
    for key in info.get("command", {}).get("overrides", {}):
        value = info["config"]
        for name in key.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if isinstance(value, Real | str) or (isinstance(value, list) and "." in key):
            values[key] = value
    names = {key: key.rpartition(".")[2] for key in values}
    uses = Counter(names.values())
    return {names[key] if uses[names[key]] == 1 else key: value for key, value in values.items()}


def _distribution_name(info: Mapping[str, Any], option: str) -> str:
    """Return the distribution's class, with the typed `option` if that says more: options share classes."""
    name = (info.get("distribution") or "").partition("(")[0]
    return name if option.replace("_", "") in ("", name.lower()) else f"{name} ({option})"


def sessions(result: ResultData) -> Iterator[Session]:
    """Yield a session for each learner and setting, with its risks and the run's leading bounds."""
    metrics = {
        (rows["loss"].iloc[0], quantity): f"{_RANKS.get(quantity, 3)}. {topic.title}, {topic.name(quantity)}"
        for topic, rows in topics(result, result.summary)
        # A certificate has risks of its own.
        for quantity in topic.risks_and_bounds(rows) or rows["quantity"].unique()
        if quantity != "bayes_risk"
    }
    typed, varied = result.info.get("command", {}).get("overrides", {}), varying(result.summary, result.keys)
    experiment = typed.get("exp") or (result.info.get("config") or {}).get("protocol", "")
    for setting, rows in final_rows(result):
        info = result.info.get("studies", {}).get(setting.get("study"), result.info)
        # Capitals sort these three first.
        settings = {
            "Experiment": experiment,
            "Distribution": _distribution_name(
                info, typed.get("distribution", "") if info is result.info else ""
            ),
            "Learner": setting.get("learner", ""),
        }
        settings |= _typed_settings(result.info) | {k: v for k, v in setting.items() if k != "learner"}
        means = rows.groupby(["loss", "quantity"])["mean"].first()
        yield Session(
            series_name({key: setting[key] for key in varied if key in setting.keys() - {"m", "step"}}),
            {
                key: unwrapped(value) if isinstance(unwrapped(value), Real) else str(value)
                for key, value in settings.items()
            },
            {title: means[metric] for metric, title in metrics.items() if metric in means},
        )
