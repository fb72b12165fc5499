"""These facts fit the reference rule g on a quarter of the sample, and compare the learned rule with it."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pacexp._core.errors import InputError, NotApplicable
from pacexp._core.inheritance import author_of, is_ours
from pacexp._core.seeding import generator_for
from pacexp.bounds.linear_pac_bayes import BINS, count_bins
from pacexp.distributions.base import SAMPLING, Distribution
from pacexp.facts import derived
from pacexp.learners.base import Learner, Samples, fit_all
from pacexp.learners.svm import SoftSVM
from pacexp.measures.risk import scores_of
from pacexp.models.base import Model
from pacexp.models.kernel_model import KernelModel
from pacexp.models.kernels import FeatureMap
from pacexp.models.linear import Linear
from pacexp.tasks import Task

#: `bounds="all"` refits a sample only if its inputs, or its Gram matrix, hold at most this many numbers.
_MOST_NUMBERS = 2**20
_LOOSEST_TOL = 1e-2


@derived(observed=False)
def affordable_refit(
    learner: Learner,
    m: int,
    dim: int,
    feature_map: FeatureMap | None = None,
    hypothesis_class: object = None,
) -> bool:
    """A shipped linear, kernel or ERM learner, and a sample small enough to refit by default."""
    wraps_another = any(isinstance(each, Learner) for each in vars(learner).values())
    quick = is_ours(type(learner)) and not wraps_another and (feature_map, hypothesis_class) != (None, None)
    width = dim if feature_map is None or feature_map.kernel is None else max(m, dim)
    if not quick or m * width > _MOST_NUMBERS:
        raise NotApplicable("refits the learner, which may be slow here; name it in bounds= to run it")
    return True


@derived(observed=False)
def unseen_size(learner: Learner, m: int) -> int:
    """The number n of examples after the first quarter, which the reference rule g does not see."""
    if m < 4:
        raise NotApplicable("refits the learner on a quarter of the sample, so m must be at least 4")
    return m - m // 4


@derived(observed=False)
def reference_learner(
    learner: Learner, m: int, dim: int, task: Task, refittable_svm: Learner | None = None
) -> Learner:
    """The learner that fits the reference rule g.

    A soft SVM gets a looser tolerance, of about the statistical error on a quarter of the sample.
    """
    try:
        learner.facts(m // 4, dim, task)
    except InputError as error:
        raise NotApplicable(f"the learner cannot be refitted on a quarter of the sample: {error}") from error
    if not isinstance(refittable_svm, SoftSVM):
        return learner
    return replace(refittable_svm, tol=max(refittable_svm.tol or 0, min(_LOOSEST_TOL, 4 * dim / m)))


@derived(observed=True)
def row_order(seeds: list[int], y: Tensor, distribution: Distribution | None = None) -> Tensor:
    """A random order of each trial's examples, since a user's data or sampler may list them sorted."""
    if distribution is not None and all(is_ours(author_of(type(distribution), name)) for name in SAMPLING):
        raise NotApplicable("the examples are drawn in random order")
    orders = [torch.randperm(y.shape[-1], generator=generator_for(seed, "order")) for seed in seeds]
    return torch.stack(orders).to(y.device)


def _in_order(rows: Tensor, order: Tensor | None) -> Tensor:
    return rows if order is None else rows[torch.arange(len(rows), device=rows.device)[:, None], order]


@derived(observed=True)
def reference_model(
    reference_learner: Learner,
    unseen_size: int,
    x: Tensor,
    y: Tensor,
    task: Task,
    seeds: list[int],
    row_order: Tensor | None = None,
) -> Model:
    """The rule g that the learner fits on the first quarter of the sample.

    Any rule that ignores the other examples is valid. So g need not have converged, and it is constant if
    the learner refuses that quarter, as it may where one class is missing.
    """
    x, y = _in_order(x, row_order), _in_order(y, row_order)
    first = Samples(x[:, :-unseen_size].contiguous(), y[:, :-unseen_size].contiguous(), task, seeds)
    try:
        return fit_all([reference_learner], first)[0].model
    except InputError as error:
        if task.classes != 2:
            raise NotApplicable(f"the learner refuses the first quarter of the sample: {error}") from error
        # `NotApplicable` would let the sample decide how many bounds share δ.
        return Linear.of(torch.zeros_like(x[:, 0]))


@derived(observed=True)
def reference_wrong(
    reference_model: Model,
    unseen_size: int,
    x: Tensor,
    y: Tensor,
    task: Task,
    row_order: Tensor | None = None,
) -> Tensor:
    """Whether g errs on each example that it did not see, (trials, n)."""
    x, y = _in_order(x, row_order), _in_order(y, row_order)
    (scores,) = scores_of([reference_model], x[:, -unseen_size:])
    return task.decide(scores) != y[:, -unseen_size:]


@derived(observed=True)
def reference_errors(reference_wrong: Tensor) -> Tensor:
    """The number of errors that the reference rule g makes on the examples that it did not see."""
    return reference_wrong.sum(-1)


@derived(observed=True)
def extra_errors(
    reference_wrong: Tensor, train_scores: Tensor, y: Tensor, task: Task, row_order: Tensor | None = None
) -> Tensor:
    """The number of examples, unseen by g, on which the learned rule errs and g does not."""
    wrong = _in_order(task.decide(train_scores) != y, row_order)
    return (wrong[:, -reference_wrong.shape[-1] :] & ~reference_wrong).sum(-1)


@derived(observed=True)
def unseen_margin_counts(
    margin_bins: Tensor, reference_wrong: Tensor, row_order: Tensor | None = None
) -> Tensor:
    """Two histograms of the normalised margins that g did not see: where g is right, and where it errs."""
    bins = _in_order(margin_bins, row_order)[:, -reference_wrong.shape[-1] :].add(reference_wrong, alpha=BINS)
    return count_bins(bins, 2 * BINS).view(-1, 2, BINS)


def _has_weights(model: Model, features: FeatureMap) -> bool:
    if features.kernel is None:
        return type(model) is Linear
    return type(model) is KernelModel and model.kernel == features.kernel


def _inner(first: Any, second: Any) -> Tensor:
    """Return the inner product of two rules' weights in feature space."""
    if type(first) is Linear:
        plain = (first.weight.double() * second.weight.double()).sum(-1)
    else:
        plain = (second.coefficients * (first(second.points) - first.bias[:, None])).sum(-1)
    return plain + first.bias.double() * second.bias.double()


@derived(observed=True)
def reference_cosine(feature_map: FeatureMap, model: Model, w_norm: Tensor, reference_model: Model) -> Tensor:
    """The cosine of the learned weights and those of the reference rule g, or 0 where either is 0."""
    if not _has_weights(model, feature_map):
        raise NotApplicable("compares two rules' weights, which needs a Linear or a KernelModel")
    if not _has_weights(reference_model, feature_map):
        # The prior N(0, I) is then used, and a cosine of 0 overstates its KL.
        return torch.zeros_like(w_norm, dtype=torch.float64)
    with torch.no_grad():
        lengths = w_norm * _inner(reference_model, reference_model).sqrt()
        return (_inner(model, reference_model) / lengths).nan_to_num(0, 0, 0).clamp(-1, 1)
