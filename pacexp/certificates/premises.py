"""The premises of the bounds, checked in one place. One that fails removes a bound or enlarges it."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.errors import InputError
from pacexp._core.fingerprints import fingerprints
from pacexp._core.inputs import as_array, count_rows, take_rows
from pacexp._core.wording import counted, listed
from pacexp.bounds.inversions import clopper_pearson_upper, kl_inverse
from pacexp.certificates.trained_model import Scored, TrainedModel
from pacexp.data.dependence import (
    NO_ROWS,
    has_copies,
    is_scaled_by_itself,
    repeated,
    share_rows,
)
from pacexp.losses import ZERO_ONE, Loss

#: What `copies` may be.
COPIES = ("detect", "independent", "drop")
LEAKED = "the test examples include training examples, more often than chance would have it"
HELD_OUT_SCALED = (
    "the held-out rows had a part in centring or scaling the inputs, so the predictor depends on them; "
    "fit the scaler on the training rows alone"
)
GROUPED = "counts rows as independent, and these come in groups"
#: Rows refute a true bound with at most this probability.
_REFUTING = 1e-6


@dataclass(frozen=True)
class Premises:
    """What the examples themselves show of the bounds' premises. The default finds nothing wrong."""

    #: The number of rows that are taken for copies, and the shares by which they raise each kind of bound.
    copied_rows: int = 0
    training_share: float = 0.0
    held_out_share: float = 0.0
    #: Which of the held-out rows are among those, and how many held-out rows repeat a training row.
    copied_held_out: np.ndarray | None = None
    duplicates_across_split: int = 0
    #: The subject of each held-out row, numbered from 0, where rows come in groups.
    subjects: np.ndarray | None = None
    #: Why there is no held-out bound, and why there are no training-set bounds.
    held_out_refusal: str = ""
    training_refusal: str = ""
    #: Whether the training inputs, and the held-out inputs, had a part in their own scaling.
    scaled: bool = False
    held_out_scaled: bool = False

    def notes(self) -> list[str]:
        if not self.copied_rows:
            return []
        share = max(self.training_share, self.held_out_share)
        return [
            f"{counted(self.copied_rows, 'row')} have an input that occurs more than once, too many for "
            f"chance, so the bounds that rest on them are raised by their share, {share:.2%}. "
            'Give copies="independent" if such rows recur by nature, or copies="drop" to keep one of each.'
        ]


def check_premises(
    training: Any = None,
    held_out: Any = None,
    *,
    copies: str = "detect",
    subjects: tuple[np.ndarray | None, np.ndarray] | None = None,
    trained_on: np.ndarray = NO_ROWS,
    split_here: bool = False,
    prints: tuple[np.ndarray, np.ndarray] | None = None,
) -> Premises:
    """Check the training inputs and the held-out inputs, either of which may be None.

    `subjects` numbers the subject of each row of the two. `trained_on` holds the fingerprints of further rows
    that the model has seen. If pacexp itself `split_here` at random, the held-out rows cannot have leaked,
    and the share of copies among all rows serves for both parts. Otherwise each part pays for its own.
    """
    parts = [each for each in (training, held_out) if each is not None]
    own, held = prints or (NO_ROWS if each is None else fingerprints(each) for each in (training, held_out))
    leaked = not split_here and (share_rows(own, held) or share_rows(trained_on, held))
    if leaked:
        parts, held = parts[:-1], NO_ROWS
    copied, weights = np.zeros(len(own) + len(held), bool), np.ones(len(own) + len(held))
    if copies == "detect" and parts:
        copied, weights = _find_copies(parts, own, held, trained_on, None if leaked else subjects)
    rows = [slice(None)] * 2 if split_here else [slice(len(own)), slice(len(own), None)]
    shares = [float(copied[each] @ weights[each] / max(1e-300, weights[each].sum())) for each in rows]
    together = len(parts) == 2 and is_scaled_by_itself(parts)
    scaled, held_out_scaled = (
        together or (each is not None and is_scaled_by_itself([each])) for each in (training, held_out)
    )
    return Premises(
        int(copied.sum()),
        shares[0],
        shares[1],
        copied[len(own) :],
        int(np.isin(held, np.concatenate([own, trained_on])).sum()),
        None if subjects is None else pd.factorize(subjects[1])[0],
        LEAKED if leaked else "",
        "" if subjects is None else GROUPED,
        scaled,
        held_out_scaled,
    )


def _find_copies(
    parts: list[Any],
    own: np.ndarray,
    held: np.ndarray,
    trained_on: np.ndarray,
    subjects: tuple[np.ndarray | None, np.ndarray] | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the training and held-out rows that are copies, and return each row's weight too."""
    prints, every = [each for each in (own, held) if len(each)], np.concatenate([own, held])
    weights = np.ones(len(every))
    if subjects is not None:
        # Repeats within a subject are no copies, and each subject weighs the same.
        owners = np.concatenate(
            [-1 - np.arange(len(own)) if subjects[0] is None else subjects[0], subjects[1]]
        )
        weights = 1 / pd.Series(owners).groupby(owners).transform("size").to_numpy()
        first = ~pd.DataFrame({"subject": owners, "input": every}).duplicated().to_numpy()
        kept = [np.flatnonzero(each) for each in np.split(first, [len(own)]) if len(each)]
        parts = [take_rows(part, rows) for part, rows in zip(parts, kept, strict=True)]
        prints = [each[rows] for each, rows in zip(prints, kept, strict=True)]
    if not has_copies(parts, prints, trained_on):
        return np.zeros(len(every), bool), weights
    distinct = np.concatenate(prints)
    copied = np.isin(every, np.concatenate([distinct[repeated(distinct)], trained_on]))
    return copied, weights


def subjects_of(groups: Any, rows: int) -> np.ndarray:
    """Number the subjects in `groups`, which names one for each row."""
    if np.shape(groups) != (rows,):
        raise InputError(
            f"groups must name a table's column, or a subject for each of {rows:,} rows, not shape "
            f"{np.shape(groups)}"
        )
    numbers = pd.factorize(groups if isinstance(groups, pd.Series) else as_array(groups))[0]
    if missing := int((numbers < 0).sum()):
        raise InputError(
            f"groups: {counted(missing, 'row')} without a subject; give each its own, or leave it out"
        )
    return numbers


def suspect_columns_error(columns: list[Any], ids: bool) -> InputError:
    if ids:
        return InputError(
            f"the model's predictions depend on the column {listed(columns)}, which identifies the rows. An "
            "id can give away the labels of one file and says nothing of new rows, so train without it"
        )
    return InputError(
        f"the rows are sorted by the column {listed(columns)}, and the targets follow that order. If it is "
        "an id or a time stamp, it gives them away: leave it out, as ignore= does. If it is a feature, "
        "shuffle the rows"
    )


def require_no_use_of(columns: list[Any], ids: bool, model: TrainedModel, inputs: Any) -> None:
    """Refuse a model whose predictions change when only these columns are exchanged among the rows."""
    if not columns:
        return
    order, exchanged = np.random.default_rng(0).permutation(count_rows(inputs)), copy.deepcopy(inputs)
    for name in columns:
        if isinstance(inputs, pd.DataFrame):
            exchanged[name] = inputs[name].to_numpy()[order]
        else:
            exchanged[:, name] = inputs[order, name]
    if (model.classes(inputs) != model.classes(exchanged)).any():
        raise suspect_columns_error(columns, ids)


def refutation(upper: np.ndarray, scored: Scored, loss: Loss, rows: str) -> str:
    """Say why these rows refute a bound, or return "" if they do not.

    They do if the lower confidence limit of their risk, at 10⁻⁶, exceeds the bound. Then a premise has
    failed, or the event of probability δ has occurred. Withholding a bound never makes another false.
    """
    high, n, total = loss.range[1], scored.rows, scored.losses.sum(-1)
    if loss == ZERO_ONE:
        least = 1 - clopper_pearson_upper(n - total, n, _REFUTING)
    else:
        least = high - loss.width * kl_inverse(
            ((high - total / n) / loss.width).clip(0, 1), -math.log(_REFUTING) / n
        )
    if not np.any(least > upper):
        return ""
    return (
        f"the risk on the {rows} rows, {np.mean(total) / n:.4g}, is too far above the bound "
        f"{np.min(upper):.4g} to be chance. The training rows are not independent draws from the same "
        "distribution, or their features were made with their labels"
    )
