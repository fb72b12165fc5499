"""The premises of the bounds, checked in one place. One that fails removes a bound or enlarges it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.errors import InputError
from pacexp._core.fingerprints import fingerprints
from pacexp._core.inputs import take_rows
from pacexp._core.wording import counted
from pacexp.bounds.inversions import clopper_pearson_upper, kl_inverse
from pacexp.certificates.trained_model import Scored
from pacexp.data.dependence import NO_ROWS, has_copies, is_scaled_by_itself, repeated, share_rows
from pacexp.losses import ZERO_ONE, Loss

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

    def require_unscaled_held_out(self) -> None:
        if self.held_out_scaled:
            raise InputError(f"there is no certificate, since {HELD_OUT_SCALED}")

    def notes(self) -> list[str]:
        if not self.copied_rows:
            return []
        share = max(self.training_share, self.held_out_share)
        return [
            f"{counted(self.copied_rows, 'row')} have an input that occurs more than once, too many for "
            f"chance, so the bounds that rest on them are raised by their share, {share:.2%}. "
            'Give copies="independent" if such rows recur by nature, or copies="drop" to keep one of each.'
        ]


@dataclass(frozen=True)
class Sample:
    """Some inputs with each row's fingerprint, and with each row's subject if the rows come in groups."""

    inputs: Any
    prints: np.ndarray
    subjects: np.ndarray | None = None

    @classmethod
    def of(cls, inputs: Any, subjects: np.ndarray | None = None) -> "Sample":
        return cls(inputs, fingerprints(inputs), subjects)

    def __len__(self) -> int:
        return len(self.prints)


NO_SAMPLE = Sample(None, NO_ROWS)


def check_premises(
    training: Sample = NO_SAMPLE,
    held_out: Sample = NO_SAMPLE,
    *,
    copies: str = "detect",
    trained_on: np.ndarray = NO_ROWS,
    split_here: bool = False,
) -> Premises:
    """Look for leaked rows, copies and a fitted scaler in the training and held-out inputs.

    `trained_on` holds the fingerprints of further rows that the model has seen. `split_here` says that pacexp
    itself split the rows at random. The held-out rows then cannot have leaked, and the share of copies among
    all rows serves for both parts. Otherwise each part pays for its own copies.
    """
    leaked = not split_here and (
        share_rows(training.prints, held_out.prints) or share_rows(trained_on, held_out.prints)
    )
    unseen = NO_SAMPLE if leaked else held_out

    cut, rows = len(training), len(training) + len(unseen)
    copied, weights = np.zeros(rows, bool), np.ones(rows)
    if copies == "detect" and rows:
        copied, weights = _find_copies(training, unseen, trained_on)
    if split_here:
        training_share = held_out_share = _share(copied, weights)
    else:
        training_share = _share(copied[:cut], weights[:cut])
        held_out_share = _share(copied[cut:], weights[cut:])

    scaled_together = _is_scaled(training, unseen)
    return Premises(
        copied_rows=int(copied.sum()),
        training_share=training_share,
        held_out_share=held_out_share,
        copied_held_out=copied[cut:],
        duplicates_across_split=int(np.isin(unseen.prints, np.append(training.prints, trained_on)).sum()),
        subjects=None if held_out.subjects is None else pd.factorize(held_out.subjects)[0],
        held_out_refusal=LEAKED if leaked else "",
        training_refusal="" if held_out.subjects is None else GROUPED,
        scaled=scaled_together or _is_scaled(training),
        held_out_scaled=scaled_together or _is_scaled(held_out),
    )


def _share(marked: np.ndarray, weights: np.ndarray) -> float:
    return float(marked @ weights / weights.sum()) if len(marked) else 0.0


def _is_scaled(*samples: Sample) -> bool:
    """Return whether all of these samples are present, and were scaled by their joint statistics."""
    return all(map(len, samples)) and is_scaled_by_itself([each.inputs for each in samples])


def _find_copies(training: Sample, held_out: Sample, trained_on: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark the training and held-out rows that are copies, and return each row's weight too."""
    every = np.concatenate([training.prints, held_out.prints])
    weights = np.ones(len(every))
    if held_out.subjects is not None:
        # Repeats within a subject are no copies, and each subject weighs the same.
        own_subjects = -1 - np.arange(len(training)) if training.subjects is None else training.subjects
        subjects = np.concatenate([own_subjects, held_out.subjects])
        weights = 1 / pd.Series(subjects).groupby(subjects).transform("size").to_numpy()
        first = ~pd.DataFrame({"subject": subjects, "input": every}).duplicated().to_numpy()
        in_training, in_held_out = np.split(first, [len(training)])
        training, held_out = _marked_rows(training, in_training), _marked_rows(held_out, in_held_out)
    present = [each for each in (training, held_out) if len(each)]
    if not has_copies([each.inputs for each in present], [each.prints for each in present], trained_on):
        return np.zeros(len(every), bool), weights
    compared = np.concatenate([training.prints, held_out.prints])
    return np.isin(every, np.concatenate([compared[repeated(compared)], trained_on])), weights


def _marked_rows(sample: Sample, marked: np.ndarray) -> Sample:
    if not len(sample):
        return sample
    return Sample(take_rows(sample.inputs, np.flatnonzero(marked)), sample.prints[marked])


def refutation(upper: np.ndarray, scored: Scored, loss: Loss, rows: str) -> str:
    """Say why these rows refute a bound, or return "" if they do not.

    They do if the lower confidence limit of their risk, at 10⁻⁶, exceeds the bound. Then a premise has
    failed, or the event of probability δ has occurred. Withholding a bound never makes another false.
    """
    high, n, total = loss.range[1], scored.rows, scored.losses.sum(-1)
    if loss == ZERO_ONE:
        least = 1 - clopper_pearson_upper(n - total, n, _REFUTING)
    else:
        mean_gain = ((high - total / n) / loss.width).clip(0, 1)
        least = high - loss.width * kl_inverse(mean_gain, -math.log(_REFUTING) / n)
    if not np.any(least > upper):
        return ""
    return (
        f"the risk on the {rows} rows, {np.mean(total) / n:.4g}, is too far above the bound "
        f"{np.min(upper):.4g} to be chance. The training rows are not independent draws from the same "
        "distribution, or their features were made with their labels"
    )
