"""Put a summary's curves on TensorBoard's axis, which is linear and has only whole steps."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from pacexp.report.selection import studies
from pacexp.store.data import ResultData

#: The column that holds a row's step in TensorBoard. No swept parameter can have this name.
STEP = "at step"
Points = list[tuple[int, float]]
#: The points of each sub-run and tag.
Curves = dict[tuple[str, str], Points]


def _scaled(name: str, values: np.ndarray) -> tuple[str, np.ndarray]:
    scale = 100
    while len(np.unique(np.round(scale * values))) < len(np.unique(values)):
        scale *= 10
    return f"{scale} × {name}", np.round(scale * values)


def is_whole(x: np.ndarray) -> bool:
    return bool((x == np.round(x)).all() and abs(x).max() < 2**62)


def steps(name: str, x: np.ndarray, logarithmic: bool) -> tuple[str, np.ndarray]:
    """What a step means, and the step of each x. Different values get different steps."""
    if logarithmic and x.min() > 0:
        if is_whole(x) and (np.log2(x) % 1 == 0).all():
            return f"log₂ {name}", np.log2(x)
        return _scaled(f"log₁₀ {name}", np.log10(x))
    if logarithmic and x.min() == 0 and is_whole(x):
        return _scaled(f"log₁₀(1 + {name})", np.log10(1 + x))
    return (name, x) if is_whole(x) else _scaled(name, x)


def points(at: pd.Series, values: pd.Series) -> Points:
    """The finite values, in the order of their steps."""
    return sorted((int(step), value) for step, value in zip(at, values, strict=True) if np.isfinite(value))


def folder_name(text: str) -> str:
    """A sub-run is a folder, so its name may hold nothing that a file system reads as a path."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.', "_", text)[:80]


def finished_points(result: ResultData) -> Iterator[tuple[str, ResultData, pd.DataFrame, list[str]]]:
    """Each study with its part of the result, its rows that will not change, and their numeric keys."""
    for study, part in studies(result):
        summary = part.summary
        if not result.finished and len(summary):
            planned = result.info.get("studies", {}).get(study, result.info).get("trials", 0)
            summary = summary[summary["trials"] >= planned]
        numeric = [
            key
            for key in result.keys
            if key != "study" and pd.api.types.is_numeric_dtype(summary[key]) and summary[key].notna().all()
        ]
        if len(summary) and numeric:
            yield study, part, summary, numeric
