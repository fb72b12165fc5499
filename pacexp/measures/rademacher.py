"""The Rademacher complexity of the learner's class is estimated on each sample from a few draws of signs."""

import torch
from torch import Tensor

from pacexp._core.errors import InputError, NotApplicable
from pacexp._core.inheritance import author_of, is_ours
from pacexp._core.resources import slices
from pacexp._core.seeding import generator_for
from pacexp.classes.base import HypothesisClass
from pacexp.classes.finite import FiniteClass
from pacexp.facts import derived
from pacexp.models.kernels import FeatureMap

_DRAWS = 4
#: The largest sample, and the largest finite class, that `bounds="all"` fits to signs.
_MOST_EXAMPLES, _MOST_RULES = 256, 1024
_NUMBERS_AT_ONCE = 2**22
_NO_MAXIMUM = "needs the class's exact best fit to random signs"


@derived(observed=False)
def exact_class(hypothesis_class: object, m: int, dim: int) -> HypothesisClass:
    """The learner's class, if its best fit to any m labels can be found exactly."""
    if not isinstance(hypothesis_class, HypothesisClass):
        raise NotApplicable("needs a class of binary rules")
    if is_ours(author_of(type(hypothesis_class), "max_correlation")):
        try:
            hypothesis_class.require_erm(m, dim)
        except InputError as error:
            raise NotApplicable(f"{_NO_MAXIMUM}, and {str(error).partition('. ')[0]}") from error
    return hypothesis_class


@derived(observed=False)
def affordable_signs(exact_class: HypothesisClass, m: int, dim: int) -> bool:
    """A shipped class on the line or of few rules, and a sample small enough to fit to signs by default."""
    few = exact_class.size <= _MOST_RULES if isinstance(exact_class, FiniteClass) else dim == 1
    if not (is_ours(type(exact_class)) and few and m <= _MOST_EXAMPLES):
        raise NotApplicable(
            "refits the class to random signs, which may be slow here; name it in bounds= to run it"
        )
    return True


@derived(observed=True)
def random_signs(seeds: list[int], x: Tensor) -> Tensor:
    """Four draws of m fair signs for each trial, independent of its sample: (trials, 4, m)."""
    shape = (_DRAWS, x.shape[1])
    bits = [
        torch.randint(2, shape, generator=generator_for(seed, "signs"), dtype=torch.int8) for seed in seeds
    ]
    return 2 * torch.stack(bits).to(x.device).double() - 1


def _require_erm_under_noise(rules: HypothesisClass, x: Tensor) -> None:
    """Refuse a class whose ERM takes only labels that it can fit, as that of boxes in 3 dimensions does.

    Whether a bound applies must not depend on the sample, so this tries labels that no class can fit.
    """
    copies = x[:1, :1].repeat(1, x.shape[1], 1)
    labels = -torch.ones_like(copies[..., 0])
    labels[:, 0] = 1
    try:
        if rules.max_correlation(copies[:, :1], labels[:, :1].double()) is None:
            rules.minimize(copies, labels)
    except InputError as error:
        raise NotApplicable(f"{_NO_MAXIMUM}, but {error}") from error


def _best_fit(rules: HypothesisClass, x: Tensor, signs: Tensor) -> Tensor:
    """Return the max over the rules of Σσ_i h(x_i), or the upper bound m where ERM does not find it."""
    if (largest := rules.max_correlation(x, signs)) is not None:
        return largest
    try:
        best = rules.minimize(x, signs.to(x.dtype))
    except InputError:
        return signs.abs().sum(-1)
    reached = (best.model.predict(x) * signs).sum(-1)
    return reached if best.attained is None else reached.masked_fill(~best.attained, x.shape[1])


@derived(observed=True)
def rademacher_complexity(exact_class: HypothesisClass, x: Tensor, random_signs: Tensor) -> Tensor:
    """The mean over four draws of signs of the exact max over the class of Σσ_i h(x_i)/m: R̂, for h = ±1."""
    _require_erm_under_noise(exact_class, x)
    fits = [_best_fit(exact_class, x, random_signs[:, draw]) for draw in range(random_signs.shape[1])]
    return torch.stack(fits).mean(0) / x.shape[1]


@derived(observed=True)
def linear_rademacher_complexity(feature_map: FeatureMap, x: Tensor, random_signs: Tensor) -> Tensor:
    """The mean over `random_signs` of |Σσ_i φ(x_i)|/m, which is R̂ of the scores w·φ(x) with |w| ≤ 1."""
    (trials, m, dim), linear = x.shape, feature_map.kernel is None

    def sq_norms(x: Tensor, signs: Tensor) -> Tensor:
        if not linear:
            return ((signs @ feature_map.gram(x)) * signs).sum(-1).clamp_min(0)
        squares = (signs @ x.double()).square().sum(-1)
        return squares + signs.sum(-1).square() if feature_map.bias else squares

    parts = slices(trials, _NUMBERS_AT_ONCE // (m * (dim if linear else m)))
    return torch.cat([sq_norms(x[part], random_signs[part]) for part in parts]).sqrt().mean(-1) / m
