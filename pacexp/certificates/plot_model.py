"""Draw any trained model of one or two inputs over the user's own points."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.inputs import as_array
from pacexp._core.resources import with_cpu_default
from pacexp.certificates.adapter import OutputSpec, as_model
from pacexp.certificates.trained_model import TrainedModel, predictions_of
from pacexp.data.examples import label_key, plain, read_labels
from pacexp.data.reading.options import ReadOptions
from pacexp.data.reading.reader import is_text
from pacexp.losses import SQUARED, ZERO_ONE
from pacexp.models.base import Model
from pacexp.report.result import Result
from pacexp.store.layout import Figure, Panel
from pacexp.studies.pictures import grid_around

if TYPE_CHECKING:
    import matplotlib.figure

_MOST_CLASSES = 20


@with_cpu_default
def plot_model(
    model: Any,
    x: Any,
    y: Any,
    *,
    labels: Sequence[Any] | None = None,
    threshold: float | None = None,
    regression: bool | None = None,
    x_label: str | None = None,
    y_label: str | None = None,
    title: str | None = None,
    ax: Any = None,
    figsize: tuple[float, float] | None = None,
    legend: Literal["below", "right", False] | None = None,
) -> "matplotlib.figure.Figure":
    """Draw the predictions of a `Model`, an `nn.Module` or anything with `predict`, over the points (x, y).

    `x` has one or two columns of numbers. The model is called on a grid around the points, in the same kind
    of container as `x`, and is the same afterwards. `labels`, `threshold` and `regression` say how to read
    its outputs, as in `certify_model`. `x_label` and `y_label` name the axes, and the other options are those
    of `Result.plot`.

    >>> x, y = torch.tensor([[0.0, 0.0], [1.0, 2.0], [2.0, 1.0]]), ["no", "yes", "yes"]
    >>> figure = plot_model(torch.nn.Linear(2, 1), x, y, labels=["no", "yes"], x_label="length")
    >>> figure.axes[0].get_xlabel()
    'length'
    """
    if isinstance(model, Model) and model.batch_shape:
        raise InputError("model must be one trial; pick a trial as in model[0]")
    x = x.to_frame() if isinstance(x, pd.Series) else x
    points = _points(x)
    targets = read_labels(y, len(points), ReadOptions(match_case=True))
    if targets.isna().any():
        raise InputError("y has gaps; leave out the rows that have no label")
    adapted = _adapted(model, _shaped_like(x, points), targets, labels, threshold, regression)
    grid = grid_around(torch.tensor(points)).numpy()
    outputs = adapted.outputs(_shaped_like(x, grid))
    if isinstance(outputs, Tensor) and outputs.isnan().any():
        raise InputError("the model gives NaN at some places between the points")

    names: list[str] = []
    truth, learned = adapted.encode(targets), outputs
    if adapted.task.classes:
        labels_in_order = adapted.labels_for(targets).values
        names, truth, learned = _classes(labels_in_order, truth, predictions_of(outputs, adapted.task))
    scores = as_array(outputs) if isinstance(outputs, Tensor) and len(names) == 2 else np.nan
    tables = {
        "picture_sample": _table(points, y=truth),
        "picture_rule": _table(grid, learned=as_array(learned), score=scores),
    }
    across, up = _axis_names(x, y, points.shape[1])
    options = {"classes": len(names), "names": names, "shaded": True}
    options |= {"x_label": x_label or across, "y_label": y_label or up}
    figure = Figure("rule", [Panel("rule", options=options)])
    return Result(tables=tables, figures=[figure]).plot(ax=ax, title=title, figsize=figsize, legend=legend)


def _axis_names(x: Any, y: Any, columns: int) -> list[str | None]:
    """Return the names that pandas objects give the two axes."""
    names = list(x.columns) if isinstance(x, pd.DataFrame) else [None] * columns
    return [name if isinstance(name, str) else None for name in [*names, getattr(y, "name", None)][:2]]


def _points(x: Any) -> np.ndarray:
    """Return the inputs as a matrix of one or two columns."""
    try:
        points = np.asarray(as_array(x), dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"x must hold numbers: {error}") from error
    if not points.size or points.shape[1:] not in ((), (1,), (2,)) or not points.ndim:
        raise InputError(f"x must have one or two columns and some rows, not the shape {points.shape}")
    if not np.isfinite(points).all():
        raise InputError("x has gaps or infinite values; leave out those rows")
    return points.reshape(len(points), -1)


def _shaped_like(x: Any, points: np.ndarray) -> Any:
    """Put points in the kind of container that `x` is. They keep its dtype if that is a float's."""
    if isinstance(x, Tensor):
        return torch.tensor(points, dtype=x.dtype if x.is_floating_point() else torch.float32)
    dtype = np.asarray(x).dtype
    points = points.astype(dtype if dtype.kind == "f" else float)
    return pd.DataFrame(points, columns=x.columns) if isinstance(x, pd.DataFrame) else points


def _adapted(
    model: Any,
    inputs: Any,
    targets: pd.Series,
    labels: Sequence[Any] | None,
    threshold: float | None,
    regression: bool | None,
) -> TrainedModel:
    """Adapt the model. Unless the user says, one output for more than two numbers is a regression."""
    if regression is None and labels is None and not is_text(targets) and targets.nunique() > 2:
        adapted = as_model(model, inputs, targets, OutputSpec(SQUARED, threshold=threshold, match_case=True))
        if adapted.task.classes or isinstance(model, torch.nn.Module) or targets.nunique() > _MOST_CLASSES:
            return adapted
        # A `predict` that gives only the few whole numbers of y is a classifier's.
        if (targets % 1 != 0).any() or not np.isin(as_array(adapted.outputs(inputs)), targets).all():
            return adapted
    # Under a loss on scores, an estimator's classes are its own, and not only those that y holds.
    loss = SQUARED if hasattr(model, "classes_") and hasattr(model, "predict") else ZERO_ONE
    return as_model(model, inputs, targets, OutputSpec(loss, labels, threshold, regression, match_case=True))


def _classes(labels: Sequence[Any], *indices: np.ndarray) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the classes' names, and both arrays of indices as the rule panel reads them: two classes are ±1.

    An index of −1 is a label that only the model or only y has. It becomes a last class.
    """
    names = [str(plain(label)) for label in labels]
    if any((each < 0).any() for each in indices) or len(labels) < 2:
        names.append("other")
    # The order of the labels sets the colours, and must not depend on the order of the rows.
    order = [*sorted(range(len(labels)), key=lambda index: label_key(labels[index], True)), len(labels)]
    names, places = [names[index] for index in order[: len(names)]], np.argsort(order)
    truth, learned = (places[each] for each in indices)
    return (names, 2 * truth - 1, 2 * learned - 1) if len(names) == 2 else (names, truth, learned)


def _table(points: np.ndarray, **values: Any) -> pd.DataFrame:
    return pd.DataFrame({f"x{axis + 1}": column for axis, column in enumerate(points.T)} | values)
