"""The bounds that `HeldOut` and `PACBayes` earn. That of `PickToLearn` is `stable_compression`."""

import numpy as np
from torch import Tensor

from pacexp._core.errors import NotApplicable
from pacexp.bounds.arrays import Numbers, log_inverse
from pacexp.bounds.declaration import bound
from pacexp.bounds.inversions import clopper_pearson_upper, kl_inverse
from pacexp.bounds.pac_bayes import pac_bayes_draw, pac_bayes_kl
from pacexp.facts import derived
from pacexp.losses import Loss
from pacexp.tasks import Task

#: The share of δ spent on estimating the randomised network's training error.
_MONTE_CARLO_SHARE = 0.2


def _unit_loss(rows: Tensor, scores: Tensor, y: Tensor, loss: Loss, task: Task) -> Tensor:
    if task.kind not in loss.tasks or not loss.bounded:
        raise NotApplicable(f"needs a bounded loss that is defined on a {task.kind} task")
    unit = ((loss(scores, y, task).double() - loss.range[0]) / loss.width).clamp(0, 1)
    return (unit * rows).sum(-1)


@derived(observed=True)
def held_out_size(held_out: Tensor) -> Tensor:
    """The number of held-out examples."""
    return held_out.sum(-1)


@derived(observed=True)
def held_out_loss(
    held_out: Tensor, train_scores: Tensor, y: Tensor, measured_loss: Loss, task: Task
) -> Tensor:
    """The sum of the loss, rescaled to [0, 1], over the held-out examples."""
    return _unit_loss(held_out, train_scores, y, measured_loss, task)


@derived(observed=True)
def beyond_prior_size(beyond_prior: Tensor) -> Tensor:
    """The number of examples that the prior never saw."""
    return beyond_prior.sum(-1)


@derived(observed=True)
def beyond_prior_loss(
    beyond_prior: Tensor, train_scores: Tensor, y: Tensor, measured_loss: Loss, task: Task
) -> Tensor:
    """The sum of the loss, rescaled to [0, 1], over the examples that the prior never saw."""
    return _unit_loss(beyond_prior, train_scores, y, measured_loss, task)


@bound(mode="HP", title="held-out, exact")
def _held_out_binomial(held_out_loss: np.ndarray, held_out_size: np.ndarray, delta: float) -> Numbers:
    """L_D ≤ U(k, n, δ), for a rule that errs on k of n examples that had no part in its training.

    U is the exact binomial bound, `clopper_pearson_upper`.
    """
    return clopper_pearson_upper(held_out_loss, held_out_size, delta)


@bound(mode="HP", title="held-out, kl", any_bounded_loss=True)
def _held_out_kl(held_out_loss: np.ndarray, held_out_size: np.ndarray, delta: float) -> Numbers:
    """L_D ≤ kl⁻¹(mean loss, ln(1/δ)/n), on n examples that had no part in the rule's training."""
    n = np.maximum(held_out_size, 1)
    return kl_inverse(np.where(held_out_size > 0, held_out_loss / n, 1), log_inverse(delta) / n)


@bound(mode="HP", title="PAC-Bayes, one draw", any_bounded_loss=True)
def _pac_bayes_draw(
    log_ratio: np.ndarray, beyond_prior_loss: np.ndarray, beyond_prior_size: np.ndarray, delta: float
) -> Numbers:
    """One network w drawn from Q has L_D ≤ kl⁻¹(L_S(w), (ln(Q(w)/P(w)) + ln(2√n/δ))/n).

    L_S is over the n examples that the prior P never saw. The probability is over the sample and the draw.
    """
    return pac_bayes_draw(beyond_prior_loss / beyond_prior_size, beyond_prior_size, log_ratio, delta)


@bound(mode="HP", quantity="randomised_risk", title="PAC-Bayes, the randomised network")
def _pac_bayes_randomised(
    randomised_error: np.ndarray,
    randomised_draws: np.ndarray,
    posterior_kl: np.ndarray,
    beyond_prior_size: np.ndarray,
    delta: float,
) -> Numbers:
    """The network that draws from Q for each input has risk ≤ kl⁻¹(r′, (KL + ln(2√n/0.8δ))/n).

    r′ = kl⁻¹(r, ln(1/0.2δ)/M) bounds its training error, of which r is the mean over M independent draws.
    It says nothing of any one drawn network.
    """
    gibbs = kl_inverse(randomised_error, log_inverse(_MONTE_CARLO_SHARE * delta) / randomised_draws)
    return pac_bayes_kl(gibbs, beyond_prior_size, posterior_kl, (1 - _MONTE_CARLO_SHARE) * delta)


@bound(mode="HP", quantity="prior_risk", title="held-out, the prior's network")
def _prior_held_out(prior_errors: np.ndarray, beyond_prior_size: np.ndarray, delta: float) -> Numbers:
    """The network at the centre of a learnt prior has risk ≤ U(k, n, δ), if it errs on k of n others.

    It says nothing of the drawn network.
    """
    return clopper_pearson_upper(prior_errors, beyond_prior_size, delta)
