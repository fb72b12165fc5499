"""These bounds use examples that were kept from a model, from its prior or from a reference rule.

`HeldOut`, `Disagreement` and `PACBayes` set such examples aside. For any other learner, the reference rule g
is that learner refitted on the first quarter of the sample. The other n examples are independent of g, so
they test it at no cost for its class, and g may serve as their prior. The learned rule h has seen them, so
each such bound is uniform over h.
"""

import functools

import numpy as np
from torch import Tensor

from pacexp._core.errors import NotApplicable
from pacexp.bounds.arrays import Numbers, counts, log_inverse, numbers, part_of, plain
from pacexp.bounds.declaration import bound
from pacexp.bounds.growth import Growth
from pacexp.bounds.hypergeometric import hypergeometric_vc
from pacexp.bounds.inversions import betting_upper, clopper_pearson_upper, kl_inverse
from pacexp.bounds.linear_pac_bayes import with_learnt_prior
from pacexp.bounds.pac_bayes import pac_bayes_draw, pac_bayes_kl
from pacexp.bounds.vc import GHOST_RATIO
from pacexp.facts import derived
from pacexp.losses import ZERO_ONE, Loss
from pacexp.tasks import Task

#: The share of δ spent on estimating the randomised network's training error.
_MONTE_CARLO_SHARE = 0.2
#: g's own risk gets most of δ, since its slack is of order √(ln(1/δ)/n) and the other term's ln(1/δ)/n.
_SHARE_FOR_G = 0.8
#: The share of δ that `disagreement` spends on the reference model's risk. The unlabelled inputs get the
#: rest: they are many, so a small δ costs them little.
REFERENCE_SHARE = 0.9

_refitting = functools.partial(bound, mode="HP", affordable="affordable_refit")


def disagreement_bound(
    reference_upper: Numbers, disagreements: Numbers, inputs: Numbers, delta: Numbers
) -> Numbers:
    """Return ε + U(j, N, δ), a bound on the 0-1 risk of any model h, from a reference model g and no labels.

    g has risk at most ε = `reference_upper`, and h and g predict differently on j = `disagreements` of
    N = `inputs` unlabelled inputs. Wherever h errs, either g errs or the two differ (after Bazinet et al.
    2026). The result is at most 1, and fails with probability at most δ plus that with which ε fails.

    Neither model may depend on the N inputs. h may train on the examples that certify g, but g may then not
    learn from h: never distil g from h, or start it from h's weights. Arguments broadcast.

    >>> round(disagreement_bound(0.05, 100, 10_000, 0.005), 4)
    0.0629
    """
    inputs = counts("inputs", inputs, 0)
    disagreements = part_of("disagreements", disagreements, inputs, "inputs")
    beyond = clopper_pearson_upper(disagreements, inputs, delta)
    return plain(np.minimum(numbers("reference_upper", reference_upper) + beyond, 1))


@derived(observed=True)
def rescaled_losses(train_scores: Tensor, y: Tensor, measured_loss: Loss, task: Task) -> Tensor:
    """The loss on each example of the sample, rescaled to [0, 1], (trials, m)."""
    loss = measured_loss
    if task.kind not in loss.tasks or not loss.bounded:
        raise NotApplicable(f"needs a bounded loss that is defined on a {task.kind} task")
    return ((loss(train_scores, y, task).double() - loss.range[0]) / loss.width).clamp(0, 1)


@derived(observed=True)
def held_out_size(held_out: Tensor) -> Tensor:
    """The number of held-out examples."""
    return held_out.sum(-1)


@derived(observed=True)
def held_out_loss(held_out: Tensor, rescaled_losses: Tensor) -> Tensor:
    """The sum of the loss, rescaled to [0, 1], over the held-out examples."""
    return (rescaled_losses * held_out).sum(-1)


@derived(observed=True)
def beyond_prior_size(beyond_prior: Tensor) -> Tensor:
    """The number of examples that the prior never saw."""
    return beyond_prior.sum(-1)


@derived(observed=True)
def beyond_prior_loss(beyond_prior: Tensor, rescaled_losses: Tensor) -> Tensor:
    """The sum of the loss, rescaled to [0, 1], over the examples that the prior never saw."""
    return (rescaled_losses * beyond_prior).sum(-1)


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


@derived(observed=False)
def other_than_zero_one(measured_loss: Loss) -> bool:
    """A loss other than the 0-1 loss."""
    return measured_loss != ZERO_ONE


@bound(mode="HP", title="held-out, betting", any_bounded_loss=True, affordable="other_than_zero_one")
def _held_out_betting(held_out: np.ndarray, rescaled_losses: np.ndarray, delta: float) -> Numbers:
    """L_D ≤ `betting_upper` of the losses on the examples that had no part in the rule's training.

    It gains on `held_out_kl` where the losses vary little within their range. Under the 0-1 loss it is
    looser than `held_out_binomial`, and is computed only when asked for by name.
    """
    sizes, upper = held_out.sum(-1), np.ones(len(held_out))
    for n in np.unique(sizes[sizes > 0]):
        trials = sizes == n
        upper[trials] = betting_upper(rescaled_losses[trials][held_out[trials]].reshape(-1, n), delta)
    return upper


@bound(mode="HP", title="disagreement, with unlabelled inputs")
def _disagreement(
    reference_held_out_errors: np.ndarray,
    reference_held_out_rows: np.ndarray,
    disagreements: np.ndarray,
    unlabelled_rows: np.ndarray,
    delta: float,
) -> Numbers:
    """Any model h has L_D(h) ≤ U(k, n, 0.9δ) + U(j, N, 0.1δ). It needs N unlabelled inputs besides S.

    A reference model g errs on k of n examples that had no part in its training, and h and g differ on j of
    the N inputs. h may train on the whole sample, but g may not learn from h.
    """
    risk = clopper_pearson_upper(reference_held_out_errors, reference_held_out_rows, REFERENCE_SHARE * delta)
    return disagreement_bound(risk, disagreements, unlabelled_rows, (1 - REFERENCE_SHARE) * delta)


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


@_refitting(needs=["binary_task", "growth", "unseen_size"], title="reference rule")
def _reference_rule(
    growth: Growth, unseen_size: int, reference_errors: np.ndarray, extra_errors: np.ndarray, delta: float
) -> Numbers:
    """In a class with growth function τ, L_D(h) ≤ U(k, n, δ/2) + `hypergeometric_vc`(j, n, 4n, τ, δ/2).

    The learner is refitted on the first m/4 examples, which gives a rule g. On the other n, g errs k times,
    and h errs j times where g is right.
    """
    n = unseen_size
    beyond = hypergeometric_vc(extra_errors, n, GHOST_RATIO * n, growth, delta / 2)
    return clopper_pearson_upper(reference_errors, n, delta / 2) + beyond


@_refitting(needs=["feature_map", "unseen_size"], title="PAC-Bayes, learnt prior")
def _pac_bayes_learnt_prior(
    unseen_size: int, reference_cosine: np.ndarray, unseen_margin_counts: np.ndarray, delta: float
) -> Numbers:
    """This is `shifted_pac_bayes` on the n examples that g did not see, with the prior N(ηg/|g|, I).

    KL = (μ² + η² − 2μη cos(w, g))/2 replaces μ²/2, and the fifteen η = 2, 2√2, ..., 256 share δ.
    """
    return with_learnt_prior(unseen_margin_counts.sum(1), unseen_size, reference_cosine, delta)


@_refitting(needs=["feature_map", "unseen_size"], title="PAC-Bayes beyond a reference rule")
def _reference_pac_bayes(
    unseen_size: int,
    reference_errors: np.ndarray,
    reference_cosine: np.ndarray,
    unseen_margin_counts: np.ndarray,
    delta: float,
) -> Numbers:
    """L_D(h) ≤ U(k, n, 4δ/5) + `pac_bayes_learnt_prior` at δ/5, with no loss on the examples where g errs.

    It splits the risk as `reference_rule` does. The second term bounds P(h errs and g does not): given g,
    a loss that is 0 wherever g errs is fixed beforehand. Its mean is near 0, where kl⁻¹ falls as 1/n.
    """
    n, where_right = unseen_size, unseen_margin_counts[:, 0]
    beyond = with_learnt_prior(where_right, n, reference_cosine, (1 - _SHARE_FOR_G) * delta)
    return clopper_pearson_upper(reference_errors, n, _SHARE_FOR_G * delta) + beyond
