"""The reference rule g, fitted on a quarter of the sample, and how the learned rule differs."""

from dataclasses import replace

import torch
from torch import Tensor

from pacexp._core.errors import InputError, NotApplicable
from pacexp._core.inheritance import author_of, is_ours
from pacexp._core.seeding import generator_for
from pacexp.bounds.shifted import BINS, count_bins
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

#: The largest sample that is refitted unasked: its inputs, or its Gram matrix, hold this many numbers.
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
    """A shipped linear, kernel or ERM learner, on a sample small enough to refit unasked."""
    wraps_another = any(isinstance(each, Learner) for each in vars(learner).values())
    quick = is_ours(type(learner)) and not wraps_another and (feature_map, hypothesis_class) != (None, None)
    width = dim if feature_map is None or feature_map.kernel is None else max(m, dim)
    if not quick or m * width > _MOST_NUMBERS:
        raise NotApplicable("refits the learner, which may be slow here; name it in bounds= to run it")
    return True


@derived(observed=False)
def unseen_size(learner: Learner, m: int) -> int:
    """The number n of examples after the first quarter, on which the learner is refitted."""
    if m < 4:
        raise NotApplicable("refits the learner on a quarter of the sample, so m must be at least 4")
    return m - m // 4


@derived(observed=False)
def reference_learner(learner: Learner, m: int, dim: int, refittable_svm: Learner | None = None) -> Learner:
    """The learner; a soft SVM stops once its objective is as close as a quarter of the sample can tell."""
    if not isinstance(refittable_svm, SoftSVM):
        return learner
    return replace(refittable_svm, tol=max(refittable_svm.tol or 0, min(_LOOSEST_TOL, 4 * dim / m)))


@derived(observed=True)
def row_order(distribution: Distribution, seeds: list[int], y: Tensor) -> Tensor:
    """A random order of each trial's examples, since a user's sampler may list them class by class."""
    if all(is_ours(author_of(type(distribution), name)) for name in SAMPLING):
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
    """The rule g that the learner fits on the first quarter of the sample. It need not have converged."""
    x, y = _in_order(x, row_order), _in_order(y, row_order)
    first = Samples(x[:, :-unseen_size].contiguous(), y[:, :-unseen_size].contiguous(), task, seeds)
    try:
        return fit_all([reference_learner], first)[0].model
    except InputError as error:
        raise NotApplicable(f"the learner cannot be refitted on a quarter of the sample: {error}") from error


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


def _inner(first: Model, second: Model, features: FeatureMap) -> Tensor:
    """The inner product of two rules' weights in feature space."""
    if type(first) is Linear and type(second) is Linear and features.kernel is None:
        plain = (first.weight.double() * second.weight.double()).sum(-1)
    elif type(first) is KernelModel and type(second) is KernelModel and first.kernel == features.kernel:
        plain = (second.coefficients * (first(second.points) - first.bias[:, None])).sum(-1)
    else:
        raise NotApplicable("compares two rules' weights, which needs a Linear or a KernelModel")
    return plain + first.bias.double() * second.bias.double()


@derived(observed=True)
def reference_cosine(feature_map: FeatureMap, model: Model, w_norm: Tensor, reference_model: Model) -> Tensor:
    """The cosine of the learned weights and those of the reference rule g, or 0 where either is 0."""
    with torch.no_grad():
        lengths = w_norm * _inner(reference_model, reference_model, feature_map).sqrt()
        return (_inner(model, reference_model, feature_map) / lengths).nan_to_num(0, 0, 0).clamp(-1, 1)
