"""Make a summary again from the trials: to pool the seeds of a sweep, or to find and mend damage."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pacexp._core.schema import STATISTICS, Column
from pacexp._core.summary import summary_rows
from pacexp.store.data import ResultData


def summarise(trials: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """The summary that the engine makes of these trials, with a point for each combination of the keys."""
    values = trials.iloc[:, trials.columns.get_loc("trial") + 1 :]
    # A flag that only some learners record has gaps, and so is not yet a column of numbers.
    flags = [name for name in values if pd.api.types.infer_dtype(values[name]) == "boolean"]
    values = values.astype(dict.fromkeys(flags, float)).select_dtypes("number")
    rows = []
    for point, own in values.groupby([trials[key] for key in keys], sort=False, dropna=False, observed=True):
        measured = own.dropna(axis="columns", how="all")
        columns = {Column.parse(label): column.to_numpy() for label, column in measured.items()}
        first_loss = next((column.loss for column in columns if column.loss), "")
        rows += [dict(zip(keys, point, strict=True)) | row for row in summary_rows(columns, first_loss)]
    return pd.DataFrame(rows, columns=[*keys, "loss", "quantity", *STATISTICS])


def over_seeds(result: ResultData) -> ResultData:
    """With the trials of all seeds in one summary, since they are further samples of the same thing."""
    if "seed" not in result.keys or result.summary["seed"].nunique() < 2:
        return result
    pooled = summarise(result.trials, [key for key in result.keys if key != "seed"])
    # A protocol may summarise what no single trial has, such as a variance.
    whole = set(result.summary["quantity"]) - set(result.keys) <= set(pooled["quantity"])
    kept = result.summary[["loss", "quantity"]].drop_duplicates()
    return replace(result, summary=pooled.merge(kept)) if whole else result


def _lacking(table: pd.DataFrame, expected: pd.DataFrame, keys: list[str]) -> tuple[bool, bool]:
    """Whether the table lacks any expected row, and whether it lacks only rows from its last point on."""
    present = set(table[expected.columns].astype(object).fillna("").itertuples(index=False, name=None))
    found = np.array(
        [row in present for row in expected.astype(object).fillna("").itertuples(False, None)], bool
    )
    point = expected.groupby(keys, sort=False, dropna=False, observed=True).ngroup().to_numpy()
    return not found.all(), not found.all() and point[~found].min() >= point[found].max(initial=0)


def summary_is_cut(run: ResultData) -> bool:
    """For release 1, which did not count rows. A table that was filtered on purpose lacks some throughout."""
    keys = run.keys
    if run.trials.empty or not keys or not {"trial", *keys} <= set(run.trials):
        return False
    expected = summarise(run.trials[run.trials["trial"] == 0], keys)[[*keys, "loss", "quantity"]]
    some, last = _lacking(run.summary, expected, keys)
    # A decomposition's own rows follow all the others.
    return last or (some and "decomposition" in run.tables)


def audit_is_cut(run: ResultData) -> bool:
    """For release 1: each point of a study has a row for each of its bounds, whether it applies or not."""
    keys = run.keys
    if "certificate" in run.documents or not keys or not set(keys) <= set(run.audit):
        return False
    columns = [Column.of(quantity) for quantity in run.summary["quantity"]]
    valued = run.summary[keys].assign(bound=[each.name if each.kind else None for each in columns])
    study = ["study"] if "study" in keys else []
    listed = run.audit[[*study, "bound"]].drop_duplicates()
    points = valued[keys].drop_duplicates()
    expected = pd.concat([valued, points.merge(listed, how="inner" if study else "cross")])
    expected = points.merge(expected.dropna(subset="bound"))
    return _lacking(run.audit, expected, keys)[1]
