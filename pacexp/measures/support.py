"""These facts give a sample's radius and margin, and an SVM's support vectors with one more example."""

from dataclasses import replace

import torch
from torch import Tensor

from pacexp._core.errors import NotApplicable
from pacexp._core.seeding import generator_for
from pacexp.classes.halfspace_facts import FREE_BIAS
from pacexp.distributions.base import Distribution, checked_draw
from pacexp.facts import derived
from pacexp.learners.base import Learner, Samples
from pacexp.learners.hard_svm import ON_MARGIN, HardSVM
from pacexp.learners.svm import SoftSVM
from pacexp.models.base import Model
from pacexp.models.kernels import FeatureMap
from pacexp.tasks import BINARY, as_examples

#: A tight refit leaves few points that might or might not be support vectors.
_REFIT_TOL = 1e-6


@derived(observed=True)
def sample_radius(feature_map: FeatureMap, x: Tensor) -> Tensor:
    """The largest norm of the sample's features."""
    return feature_map.sq_norms(x).amax(-1).sqrt()


@derived(observed=True)
def sample_margin(feature_map: FeatureMap, x: Tensor, y: Tensor) -> Tensor:
    """The largest margin with which the sample's features can be separated, or 0."""
    separator = HardSVM(bias="penalized" if feature_map.bias else "none", kernel=feature_map.kernel)
    return separator.train(Samples(x, y, BINARY, [0] * len(x))).facts["sample_margin"]


def fresh_examples(
    distribution: Distribution, size: int, *generators: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Draw `size` binary examples from each generator, independently of every trial's sample."""
    if distribution.pool_size is not None:
        raise NotApplicable("draws further examples, and those of a finite pool may repeat the sample's")
    x, y, targets = zip(*(checked_draw(distribution, size, (), each) for each in generators), strict=True)
    if targets[0] is not None:
        raise NotApplicable("draws further examples, and here each trial has its own random target")
    return as_examples(torch.cat(x), torch.cat(y), BINARY)[:2]


def one_more_each(distribution: Distribution, seeds: list[int]) -> list[Tensor]:
    """Draw an example from a seed of each trial, as x (trials, 1, d) and y (trials, 1)."""
    generators = (generator_for(seed, "one more") for seed in seeds)
    return [each[:, None] for each in fresh_examples(distribution, 1, *generators)]


@derived(observed=True)
def one_more(distribution: Distribution, seeds: list[int], x: Tensor, y: Tensor) -> Samples:
    """The sample with one more example, drawn independently from a seed of its trial."""
    new_x, new_y = one_more_each(distribution, seeds)
    x, y = torch.cat([x, new_x.to(x)], -2), torch.cat([y, new_y.to(y)], -1)
    return Samples(x, y, BINARY, seeds)


@derived(observed=False)
def refittable_svm(learner: Learner) -> HardSVM | SoftSVM:
    """An SVM whose solution stays the same when a point that is no support vector is removed."""
    if isinstance(learner, HardSVM) and type(learner).train is HardSVM.train:
        return learner
    if not isinstance(learner, SoftSVM) or any(
        getattr(type(learner), method) is not getattr(SoftSVM, method) for method in ("train", "lam_at")
    ):
        raise NotApplicable("needs a HardSVM or a SoftSVM")
    if learner.bias == "free":
        # A soft SVM's free bias need not be unique.
        raise NotApplicable(FREE_BIAS.reason)
    return learner


@derived(observed=True)
def support_with_one_more(
    refittable_svm: HardSVM | SoftSVM,
    one_more: Samples,
    model: Model,
    support_size: Tensor,
    converged: Tensor,
    feature_map: FeatureMap | None = None,
    objective_gap: Tensor | None = None,
) -> Tensor:
    """The number of support vectors on the sample and one more example, or an upper bound on it."""
    x, y, m = one_more.x, one_more.y, one_more.y.shape[-1] - 1
    if isinstance(refittable_svm, HardSVM):
        # A point beyond the margin changes nothing, and no point makes a sample separable.
        counts = torch.where(converged, support_size, m + 1)
        inside = (y[:, m:] * model(x[:, m:]))[:, 0] < 1 + ON_MARGIN
        if len(changed := (converged & inside).nonzero()[:, 0]):
            x, y = x.index_select(0, changed), y.index_select(0, changed)
            refit = refittable_svm.train(Samples(x, y, BINARY, [0] * len(x)))
            counts = counts.index_copy(0, changed, refit.facts["support_size"])
        return counts

    assert feature_map is not None and objective_gap is not None
    lam, norms = refittable_svm.lam_at(m), feature_map.sq_norms(x).sqrt()
    same_cost = replace(refittable_svm, lam=lam * m / (m + 1), tol=_REFIT_TOL)
    refit = same_cost.train(one_more)
    # An objective within η of its least puts w within √(η/λ) of the exact solution.
    margin_error = norms * (refit.facts["objective_gap"] / same_cost.lam_at(m + 1)).sqrt()[:, None]
    counts = (y * refit.model(x) <= 1 + ON_MARGIN + margin_error).sum(-1)
    # The audited fit is inexact too: it may err beyond the exact margin, if it is this far off.
    far_off = norms[:, m] * (objective_gap / lam).sqrt() >= 1
    return counts + (m + 1) * far_off
