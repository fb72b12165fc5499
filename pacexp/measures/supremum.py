"""Uniform bounds are audited against the exact largest gap over a hypothesis class."""

from typing import Any

import torch
from torch import Tensor

from pacexp._core.errors import InputError, NotApplicable, require_instance
from pacexp._core.resources import slices
from pacexp.classes.base import HypothesisClass
from pacexp.classes.finite import FiniteClass
from pacexp.distributions.base import Distribution
from pacexp.distributions.noisy_target import listed_risks
from pacexp.distributions.targets import UniformTarget
from pacexp.facts import derived
from pacexp.tasks import BINARY, as_examples

_BYTES_AT_ONCE = 2**27


def _finite_support(truth: Distribution, x: Tensor) -> tuple[Tensor, Tensor] | None:
    """Return the points (1, n, dim) of a finite support, and their mass times E[y | x], (1 or trials, n)."""
    nodes = truth.nodes()
    if nodes is None or nodes.method != "exact":
        return None
    signed = (nodes.weights * (2 * (nodes.y > 0) - 1)).sum(-2)
    return nodes.x[None].to(x.device), signed.reshape(-1, len(nodes.x)).to(x.device)


def _over_listed_rules(rules: FiniteClass, truth: Distribution, x: Tensor, y: Tensor) -> Tensor | None:
    if (support := _finite_support(truth, x)) is not None:
        risks = (1 - rules.correlations(support[0].expand(len(support[1]), -1, -1), support[1])) / 2
    elif (listed := listed_risks(truth, rules, x.device)) is not None:
        risks = listed
    else:
        return None
    gaps = risks - (1 - rules.correlations(x, y) / y.shape[-1]) / 2
    return torch.stack([gaps.amax(-1), -gaps.amin(-1)], -1)


def _by_correlation(rules: HypothesisClass, truth: Distribution, x: Tensor, y: Tensor) -> Tensor | None:
    """Return the largest gaps on both sides, from the class's `max_correlation`.

    As L(h) = (1 − E[y·h(x)])/2, the gap is half of h's correlation with the sample less the distribution.
    """
    if rules.max_correlation(x[:1, :1], y[:1, :1].double()) is None:
        return None
    if isinstance(truth, UniformTarget) and (pieces := truth.pieces(rules, x[..., 0])) is not None:
        points, signed = pieces[0], pieces[1] * (1 - 2 * truth.noise)
    elif (support := _finite_support(truth, x)) is not None:
        points, signed = support[0].expand(len(x), -1, -1), support[1].expand(len(x), -1)
    else:
        return None
    gaps = []
    for part in slices(len(x), _BYTES_AT_ONCE // rules.trial_bytes(x.shape[1] + points.shape[1])):
        both = torch.cat([x[part].double(), points[part].double()], 1)
        weights = torch.cat([y[part].double() / y.shape[-1], -signed[part]], -1)
        above, below = (rules.max_correlation(both, each) for each in (weights, -weights))
        assert above is not None and below is not None
        gaps.append(torch.stack([above, below], -1) / 2)
    return torch.cat(gaps)


@derived(observed=True)
def sup_gaps(hypothesis_class: object, truth: Distribution, x: Tensor, y: Tensor, loss: str) -> Tensor:
    """The largest L_D − L_S and the largest L_S − L_D in the learner's class, (trials, 2)."""
    if loss != "zero_one" or not isinstance(hypothesis_class, HypothesisClass):
        raise NotApplicable("the largest gap in a class is known only for binary rules under the 0-1 loss")
    if isinstance(hypothesis_class, FiniteClass) and hypothesis_class.listable:
        gaps = _over_listed_rules(hypothesis_class, truth, x, y)
    else:
        gaps = _by_correlation(hypothesis_class, truth, x, y)
    if gaps is None:
        raise NotApplicable(
            "the largest gap is exact only for finite classes and classes on the line, where the "
            "distribution knows each rule's risk exactly"
        )
    return gaps


@derived(observed=True)
def sup_gap(sup_gaps: Tensor) -> Tensor:
    """The largest gap in the learner's class, sup_H |L_D − L_S|."""
    return sup_gaps.amax(-1)


@derived(observed=True)
def one_sided_sup_gap(sup_gaps: Tensor) -> Tensor:
    """The most by which a rule of the class looks better than it is, sup_H (L_D − L_S)."""
    return sup_gaps[:, 0]


def supremum_gap(hypothesis_class: HypothesisClass, distribution: Distribution, x: Any, y: Any) -> Tensor:
    """Return the exact sup_H |L_D − L_S| under the 0-1 loss, for x (..., m, d) and y (..., m).

    A sample is ε-representative if this is at most ε. It covers finite classes of up to 2²⁰ rules and
    classes on the line, on finite distributions and on the target distributions. Elsewhere it raises
    `NotApplicable`. Runs record it as `sup_gap`.

    >>> from pacexp.classes import Thresholds
    >>> from pacexp.distributions import ThresholdTarget
    >>> supremum_gap(Thresholds(), ThresholdTarget(0.5), [[0.25], [0.875]], [-1, 1]).item()
    0.375
    """
    require_instance("hypothesis_class", hypothesis_class, HypothesisClass)
    require_instance("distribution", distribution, Distribution)
    x, y, _ = as_examples(x, y, BINARY)
    dim = distribution.draw(1, (), torch.Generator())[0].shape[-1]
    if {x.shape[-1], hypothesis_class.input_dim or dim} != {dim}:
        raise InputError(f"x and {hypothesis_class!r} must have the distribution's dimension, {dim}")
    flat = x.reshape(-1, *x.shape[-2:]), y.reshape(-1, y.shape[-1])
    return sup_gap(sup_gaps(hypothesis_class, distribution, *flat, "zero_one")).reshape(y.shape[:-1])
