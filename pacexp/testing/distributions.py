"""Check that a distribution samples properly, and that all it claims to know is true of its samples."""

import math

import numpy as np
import torch
from torch import Tensor

from pacexp._core.resources import CPU
from pacexp._core.seeding import generator_for
from pacexp.distributions.base import Distribution
from pacexp.distributions.estimate import Estimate
from pacexp.engine.sampling import Source
from pacexp.facts import Facts
from pacexp.learners.base import Samples
from pacexp.losses import losses_of
from pacexp.measures.risk import risks_on_nodes
from pacexp.models.base import Model
from pacexp.models.linear import Linear
from pacexp.models.network import LayeredNetwork
from pacexp.tasks import as_examples, as_tensor
from pacexp.testing.checks import checking, expect, expect_exact_risks, expect_mean, large_sample

_ROUNDING = 1e-5
_MARGIN_POINTS = 2000
#: A sampler that rounds, caps or rejects may miscount at only some sizes.
_SIZES = (2, 3, 7, 10, 33, 100, 257, 1001)


@torch.no_grad()
def check_distribution(
    distribution: Distribution, *, seed: int = 0, device: str | torch.device | None = None
) -> None:
    """Check a distribution's sampler, and test each thing that it claims to know on up to 20,000 draws.

    The sampler must give the right shapes, be fixed by the seed, and draw its trials independently. The
    claims are `radius`, `mean_sq_norm`, `margin`, the posterior, the Bayes rule and risk, `risk` on linear
    rules, and `nodes`. A mean may be off by six standard errors, so a correct distribution with light tails
    fails by chance less than once in a million seeds. With `device`, `risk` must work on models that are
    there, and agree with the CPU.

    >>> from pacexp.distributions import TwoGaussians
    >>> check_distribution(TwoGaussians(dim=2))
    >>> class Unbounded(TwoGaussians):
    ...     def facts(self):
    ...         return {"radius": 1.0}
    >>> check_distribution(Unbounded())  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: Unbounded: facts: radius is 1, but a sample holds a point of norm ...
    """
    name = type(distribution).__name__
    with checking(name, "sampling"):
        source = Source.of(distribution, seed)
        _check_sampler(source)
        fresh, truth = large_sample(source)
    with checking(name, "facts"):
        _check_facts(Facts(distribution.facts()), fresh)
    with checking(name, "posterior"):
        _check_posterior(truth, fresh)
    with checking(name, "Bayes risk"):
        _check_bayes_risk(truth, fresh, distribution)
    for model in _test_models(fresh, seed):
        with checking(name, "risk"):
            expect_exact_risks(model, truth, fresh, device)
        with checking(name, "nodes"):
            _check_nodes(model, truth, fresh)


def _check_sampler(source: Source) -> None:
    most = source.distribution.pool_size or math.inf
    for m, batch in [(1, ()), (5, ()), (1, (1,)), (4, (2, 3)), *((m, (2,)) for m in _SIZES)]:
        if m > most:
            continue
        x, y = source.distribution.sample(m, batch=batch, generator=generator_for(source.seed, "check"))
        x, shape = as_tensor("x", x), (*batch, m, *source.shape)
        expect(
            x.shape == shape and x.device == CPU,
            f"sample({m}, batch={batch}) must give x of shape {shape} on the CPU, "
            f"not {tuple(x.shape)} on {x.device}",
        )
        as_examples(x.flatten(len(batch) + 1), y, source.task)


def _check_facts(facts: Facts, fresh: Samples) -> None:
    x, y = fresh.x[0].double(), fresh.y[0]
    if (radius := facts.get("radius")) is not None:
        largest = float(x.norm(dim=-1).max())
        expect(
            largest <= radius * (1 + _ROUNDING),
            f"radius is {radius:g}, but a sample holds a point of norm {largest:g}",
        )
    if (mean_sq_norm := facts.get("mean_sq_norm")) is not None:
        expect_mean("mean_sq_norm", mean_sq_norm, x.square().sum(-1))
    if (margin := facts.get("margin")) is not None and len(y[:_MARGIN_POINTS].unique()) == 2:
        widest = _margin_ceiling(x[:_MARGIN_POINTS], y[:_MARGIN_POINTS])
        expect(
            margin <= widest * (1 + _ROUNDING),
            f"margin is {margin:g}, but no hyperplane separates a sample with a margin above {widest:.3g}",
        )


def _margin_ceiling(x: Tensor, y: Tensor) -> float:
    """Bound the margin from above, by half the distance between near points of the classes' convex hulls."""
    from scipy.optimize import nnls

    signed, classes = (y[:, None] * (x - x.mean(0))).numpy(), np.stack([y.numpy() > 0, y.numpy() < 0])
    weight = 100 * (1 + np.abs(signed).max())
    target = np.append(np.zeros(x.shape[-1]), [weight, weight])
    shares = nnls(np.vstack([signed.T, weight * classes]), target)[0]
    return float(np.linalg.norm(shares / (classes @ shares @ classes) @ signed)) / 2


def _check_posterior(truth: Distribution, fresh: Samples) -> None:
    if (posterior := truth.posterior(fresh.x)) is None:
        return
    shape = (*fresh.y.shape, fresh.task.classes)
    expect(posterior.shape == shape, f"its shape must be {shape}, not {tuple(posterior.shape)}")
    proper = (posterior >= 0).all() and ((posterior.sum(-1) - 1).abs() <= _ROUNDING).all()
    expect(proper, "each row must be non-negative and sum to 1")
    labels = (fresh.y > 0).long() if fresh.task.classes == 2 else fresh.y
    for label, chance in enumerate(posterior.unbind(-1)):
        # The residual has mean 0 against any function of x.
        residual = (labels == label).double() - chance
        for region in (chance >= chance.mean(), chance < chance.mean()):
            expect_mean(f"the implied mean of 1[class {label}] − P(class {label} | x)", 0, residual * region)


def _check_bayes_risk(truth: Distribution, fresh: Samples, distribution: Distribution) -> None:
    task, rule = fresh.task, truth.bayes_rule(fresh.x)
    if rule is None:
        return
    expect(rule.shape == fresh.y.shape, f"bayes_rule must have y's shape, not {tuple(rule.shape)}")
    least = {task.loss: (rule != fresh.y) if task.classes else (rule - fresh.y).square()}
    if task.classes == 2:
        least["hinge"] = 2.0 * least["zero_one"]
        if (posterior := truth.posterior(fresh.x)) is not None:
            least["logistic"] = -posterior.gather(-1, (fresh.y > 0).long()[..., None]).log()
    for loss, values in least.items():
        if (risk := distribution.bayes_risk(loss)) is not None:
            error = risk.error if isinstance(risk, Estimate) else 0.0
            expect_mean(f"the {loss} Bayes risk, which bayes_rule must attain,", risk, values, error)


def _test_models(fresh: Samples, seed: int) -> list[Model]:
    """Return one-trial models to test risks on: a network, and halfspaces through the inputs' middle."""
    x, task, generator = fresh.x[0].double(), fresh.task, generator_for(seed, "probe models")
    outputs = task.classes if task.classes > 2 else 1
    models: list[Model] = [
        LayeredNetwork(
            [x.shape[-1], 4, outputs], "sign", classes=task.classes, batch=(1,), generator=generator
        )
    ]
    for _ in range(3 if outputs == 1 else 0):
        weight = torch.randn(1, x.shape[-1], generator=generator, dtype=x.dtype) / (x.std(0) + 1e-3)
        models.append(Linear.of(weight, 0.3 - weight @ x.mean(0)))
    return models


def _check_nodes(model: Model, truth: Distribution, fresh: Samples) -> None:
    if (nodes := truth.nodes()) is None:
        return
    total = nodes.weights.sum((-2, -1))
    expect((nodes.weights >= 0).all() and ((total - 1).abs() <= _ROUNDING).all(), "weights must sum to 1")
    scores = model(fresh.x)
    for loss in losses_of(fresh.task):
        risk = risks_on_nodes([model], [loss], fresh.task, nodes, CPU)[0][loss.name]
        values = loss(scores, fresh.y, fresh.task)
        expect_mean(f"a rule's {loss.name} risk over the nodes", risk.value, values, risk.error)
