"""These facts bound a soft SVM's margin at each of m + 1 examples, were it trained on the other m.

With C = 1/(2λm) held fixed, the objective ½|w|² + C Σ hinge is 1-strongly convex. So adding or removing an
example moves the exact solution by at most a|φ(x)|, where its multiplier a is at most C, and is 0 beyond the
margin. A solver whose objective is within η of the least has w within √(η/λ) of that solution.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from pacexp._core.errors import NotApplicable
from pacexp._core.seeding import generator_for
from pacexp.distributions.base import Distribution
from pacexp.facts import derived
from pacexp.learners.base import Samples
from pacexp.learners.hard_svm import ON_MARGIN
from pacexp.learners.svm import SoftSVM
from pacexp.measures.reference import affordable_refit
from pacexp.measures.support import fresh_examples, one_more_each
from pacexp.models.base import Model
from pacexp.models.kernels import FeatureMap
from pacexp.tasks import BINARY

#: If one more example can move no margin by more than this, the move is subtracted and nothing is refitted.
_SMALL_MOVE = 0.05
#: The spare examples are at most this many, and hold about this many numbers.
_MOST_SPARES, _SPARE_NUMBERS = 2**14, 2**21
#: Trials share the spares only if that adds less error to a mean than this many trials would leave.
_LEAST_EFFECTIVE_TRIALS = 2**20


class Margins(NamedTuple):
    """Holds lower bounds on y_i f(x_i), and the norms |φ(x_i)|, both (trials, examples)."""

    lower: Tensor
    norms: Tensor


@derived(observed=False)
def spare_examples(
    distribution: Distribution, m: int, dim: int, feature_sq_radius: float | None = None
) -> tuple[Tensor, ...]:
    """Fresh examples x and y, of which each trial's seed picks one; or none, if only ρ is known.

    A draw for each trial would take longer than the fits. Sharing n spares adds about as much error to a
    mean as is left after n(m + 1) trials.
    """
    count = max(256, min(_MOST_SPARES, _SPARE_NUMBERS // dim))
    try:
        return fresh_examples(distribution, count, generator_for("spares", m))
    except NotApplicable:
        if feature_sq_radius is None:
            raise
        return ()


@derived(observed=False)
def worth_refitting(
    svm_lam: float, spare_examples: tuple[Tensor, ...], m: int, feature_sq_radius: float = math.inf
) -> bool:
    """A soft SVM whose margins one more example may move by more than 0.05."""
    return bool(spare_examples) and feature_sq_radius / (2 * svm_lam * m) > _SMALL_MOVE


@derived(observed=False)
def affordable_left_out(
    refittable_svm: SoftSVM, feature_map: FeatureMap, worth_refitting: bool, m: int, dim: int
) -> bool:
    """A soft SVM that needs no refit with one more example, or is quick to refit."""
    return not worth_refitting or affordable_refit(refittable_svm, m, dim, feature_map)


def _extra_examples(
    distribution: Distribution, spares: tuple[Tensor, ...], seeds: list[int], m: int
) -> list[Tensor]:
    """Return one more example for each trial, as x (trials, 1, d) and y (trials, 1)."""
    if len(spares[0]) * (m + 1) >= _LEAST_EFFECTIVE_TRIALS:
        return [each[torch.tensor(seeds) % len(each), None] for each in spares]
    return one_more_each(distribution, seeds)


@derived(observed=True)
def margins_with_one_more(
    svm_lam: float,
    distribution: Distribution,
    refittable_svm: SoftSVM,
    feature_map: FeatureMap,
    spare_examples: tuple[Tensor, ...],
    worth_refitting: bool,
    model: Model,
    x: Tensor,
    y: Tensor,
    seeds: list[int],
    train_margins: Tensor,
    feature_sq_norms: Tensor,
    objective_gap: Tensor,
    feature_sq_radius: float = math.inf,
) -> Margins:
    """The margins of the exact soft SVM on the sample and one more example, with the same C.

    Without spare examples they are those of the sample's own m, whatever the last example is.
    """
    m, norms, w_error = y.shape[-1], feature_sq_norms.sqrt(), (objective_gap / svm_lam).sqrt()[:, None]
    cost = 1 / (2 * svm_lam * m)
    if not spare_examples:
        return Margins(train_margins - norms * (w_error + cost * math.sqrt(feature_sq_radius)), norms)

    new_x, new_y = _extra_examples(distribution, spare_examples, seeds, m)
    new_x, new_y = new_x.to(x), new_y.to(y)
    new_margin, new_norm = new_y * model(new_x), feature_map.sq_norms(new_x).sqrt()
    # An example beyond the margin changes nothing.
    pulls = ~(new_margin - w_error * new_norm > 1 + ON_MARGIN)
    norms = torch.cat([norms, new_norm], -1)
    lower = torch.addcmul(
        torch.cat([train_margins, new_margin], -1), norms, -w_error - cost * new_norm * pulls
    )
    if worth_refitting and len(changed := pulls.nonzero()[:, 0]):
        x, y = (torch.cat(parts, 1).index_select(0, changed) for parts in ((x, new_x), (y, new_y)))
        lam = svm_lam * m / (m + 1)
        refit = replace(refittable_svm, lam=lam).train(Samples(x, y, BINARY, [0] * len(x)))
        w_error = (refit.facts["objective_gap"] / lam).sqrt()[:, None]
        lower = lower.index_copy(0, changed, y * refit.model(x) - w_error * norms.index_select(0, changed))
    return Margins(lower, norms)


@derived(observed=True)
def left_out_margins(svm_lam: float, m: int, margins_with_one_more: Margins) -> Margins:
    """Lower bounds on the exact leave-one-out margins among m + 1 examples."""
    lower, norms = margins_with_one_more
    inside = norms * (lower <= 1 + ON_MARGIN)
    left_out = torch.addcmul(lower, inside, inside, value=-1 / (2 * svm_lam * m))
    return Margins(left_out.nan_to_num_(-math.inf, math.inf, -math.inf), norms)


@derived(observed=True)
def left_out_hinge(left_out_margins: Margins) -> Tensor:
    """The mean hinge loss at lower bounds on the leave-one-out margins."""
    return 1 - left_out_margins.lower.clamp_max(1).mean(-1)


@derived(observed=True)
def left_out_error(
    svm_lam: float, refittable_svm: SoftSVM, left_out_margins: Margins, objective_gap: Tensor
) -> Tensor:
    """The share of leave-one-out margins that an inexact solver may get wrong, plus 1 if it missed `tol`."""
    # The allowance is fixed beforehand, as it must be the same whichever example is left out.
    # The least objective is at most 1, so the relative tolerance bounds the gap itself.
    tolerance, (lower, norms) = refittable_svm.tolerance, left_out_margins
    maybe_wrong = (lower <= math.sqrt(tolerance / svm_lam) * norms).sum(-1).double()
    return maybe_wrong / lower.shape[-1] + ~(objective_gap <= tolerance)
