"""The premises of the bounds, checked in one place. One that fails removes a bound or enlarges it."""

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
    identifier_columns,
    is_scaled_by_itself,
    repeated,
    share_rows,
)
from pacexp.losses import ZERO_ONE, Loss

#: What `copies` may be.
COPIES = ("detect", "independent", "drop")
LEAKED = "the test examples include training examples, more often than chance would have it"
GROUPED = "counts rows as independent, and these come in groups"
SCALED = "the inputs were centred or scaled by the sample's own statistics, so they are not fixed features"
#: Rows refute a true bound with at most this probability.
_REFUTING = 1e-6


@dataclass(frozen=True)
class Premises:
    """What the examples themselves show of the bounds' premises. The default finds nothing wrong."""

    #: The rows that are taken for copies, and their share. Every bound is raised by that share.
    copied_rows: int = 0
    copied_share: float = 0.0
    #: Which of the held-out rows are among those, and how many held-out rows repeat a training row.
    copied_held_out: np.ndarray | None = None
    duplicates_across_split: int = 0
    #: The subject of each held-out row, numbered from 0, where rows come in groups.
    subjects: np.ndarray | None = None
    #: Why there is no held-out bound, and why there are no training-set bounds.
    held_out_refusal: str = ""
    training_refusal: str = ""
    #: Whether the training inputs were scaled by their own statistics.
    scaled: bool = False

    def notes(self) -> list[str]:
        if not self.copied_rows:
            return []
        return [
            f"{counted(self.copied_rows, 'row')} have an input that occurs more than once, too many for "
            "chance, so "
            f"every bound is raised by their share, {self.copied_share:.2%}. "
            'Give copies="independent" if such '
            'rows recur by nature, or copies="drop" to keep one row of each input.'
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
    that the model has seen. If pacexp itself `split_here` at random, the held-out rows cannot have leaked.
    """
    parts = [each for each in (training, held_out) if each is not None]
    own, held = prints or (NO_ROWS if each is None else fingerprints(each) for each in (training, held_out))
    leaked = not split_here and (share_rows(own, held) or share_rows(trained_on, held))
    if leaked:
        parts, held = parts[:-1], NO_ROWS
    copied, share = np.zeros(len(own) + len(held), bool), 0.0
    if copies == "detect" and parts:
        copied, share = _find_copies(parts, own, held, trained_on, None if leaked else subjects)
    scaled = training is not None and (
        is_scaled_by_itself([training]) or (len(parts) == 2 and is_scaled_by_itself(parts))
    )
    return Premises(
        int(copied.sum()),
        share,
        copied[len(own) :],
        int(np.isin(held, np.concatenate([own, trained_on])).sum()),
        None if subjects is None else pd.factorize(subjects[1])[0],
        LEAKED if leaked else "",
        "" if subjects is None else GROUPED,
        scaled,
    )


def _find_copies(
    parts: list[Any],
    own: np.ndarray,
    held: np.ndarray,
    trained_on: np.ndarray,
    subjects: tuple[np.ndarray | None, np.ndarray] | None,
) -> tuple[np.ndarray, float]:
    """Mark the training and held-out rows that are copies, and return their share too."""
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
        return np.zeros(len(every), bool), 0.0
    distinct = np.concatenate(prints)
    copied = np.isin(every, np.concatenate([distinct[repeated(distinct)], trained_on]))
    return copied, float(np.average(copied, weights=weights))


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


def require_no_use_of_identifiers(model: TrainedModel, inputs: Any) -> None:
    """Refuse a model whose predictions change when only the ids of a table's rows are exchanged."""
    if not isinstance(inputs, pd.DataFrame) or not (ids := identifier_columns(inputs)):
        return
    exchanged = inputs.copy()
    for name in ids:
        exchanged[name] = inputs[name].to_numpy()[np.random.default_rng(0).permutation(count_rows(inputs))]
    before, after = (model.outputs(each) for each in (inputs, exchanged))
    if not isinstance(before, np.ndarray):
        before, after = (as_array(model.task.decide(each)) for each in (before, after))  # type: ignore[arg-type]
    if (before != after).any():
        raise InputError(
            f"the model's predictions depend on {listed(ids)}, which identifies the rows. An id can give "
            "away the labels of one file and says nothing of new rows, so train without it (ignore= leaves "
            "it out)"
        )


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
