"""Measure how predictions vary over training sets, by running sums at fixed test points."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.resources import slices
from pacexp._core.schema import Column
from pacexp._core.seeding import generator_for
from pacexp.distributions.base import Distribution, Nodes
from pacexp.distributions.quadrature import standard_error
from pacexp.engine.chunks import Job, Measured
from pacexp.engine.sampling import Source
from pacexp.learners.base import Samples, fit_all
from pacexp.measures.risk import scores_of
from pacexp.tasks import Task

#: Trials' seeds step by an odd number, so seeds modulo this deal them evenly into the jackknife's groups.
GROUPS = 32
_MOST_NODES = 4096
_LEAST_TRIAL_BYTES = 2**14
_DEFAULT_TEST_SIZE = 2000
_SCORES_AT_ONCE = {"cpu": 2**17, "cuda": 2**24}


def _as_vectors(predictions: Tensor, task: Task) -> Tensor:
    """Map predictions or targets (..., n) to vectors (..., n, c) whose squared distance is the loss."""
    if task.classes > 2:
        classes = torch.arange(task.classes, device=predictions.device)
        return (predictions[..., None] == classes).double() * 0.5**0.5
    return predictions[..., None].double() / 2 if task.classes else predictions[..., None].double()


@dataclass(frozen=True)
class TestPoints:
    """Weighted test inputs x (n, d), with the mean (n, c) and variance (n,) of the target at each."""

    nodes: Nodes
    mass: Tensor
    mean: Tensor
    noise: Tensor

    @property
    def x(self) -> Tensor:
        return self.nodes.x

    @classmethod
    def of(cls, source: Source, test_size: int | None) -> "TestPoints":
        """Take the distribution's own nodes if they are few, and otherwise draw a test sample."""
        distribution, task = source.distribution, source.task
        if distribution.draw(1, (1,), generator_for("probe"))[2] is not None:
            raise InputError("distribution: bias and variance need one target, and each trial has its own")
        nodes = distribution.nodes() if test_size is None else None
        if nodes is not None and nodes.method != "sample" and len(nodes.x) <= _MOST_NODES:
            mass, outcomes = nodes.weights.sum(0), _as_vectors(nodes.y, task)
            shares = nodes.weights / mass.clamp_min(1e-300)
        else:
            nodes = source.test_sample(test_size or _DEFAULT_TEST_SIZE)
            # Each point of a sample is an independent replicate.
            nodes, mass = replace(nodes, replicates=len(nodes.x)), nodes.weights[0]
            outcomes, shares = _outcomes(distribution, task, nodes.x, nodes.y[0])
        mean = (shares[..., None] * outcomes).sum(0)
        noise = (shares * (outcomes - mean).square().sum(-1)).sum(0)
        return cls(nodes, mass, mean, noise)

    def integral(self, values: np.ndarray) -> tuple[float, float]:
        """Return the mean of pointwise values over x, and the standard error due to the choice of points."""
        parts = torch.from_numpy(values * self.mass.numpy()).reshape(self.nodes.replicates, -1).sum(-1)
        return float(parts.sum()), float(standard_error(parts, self.nodes))


def _outcomes(distribution: Distribution, task: Task, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Return outcomes (J, n, c) and probabilities (J, n) with the target's mean and variance at each x."""
    known = distribution.posterior(x) if task.classes else distribution.bayes_rule(x.double())
    if known is None:
        needed = "posterior" if task.classes else "bayes_rule"
        raise InputError(
            f"distribution: telling bias from noise needs {type(distribution).__name__}.{needed}, "
            "which it does not know"
        )
    if task.classes:
        labels = torch.tensor([-1, 1]) if task.classes == 2 else torch.arange(task.classes)
        return _as_vectors(labels[:, None], task), known.double().T
    # Where the noise's variance is not known, each squared residual is an unbiased estimate of it.
    variance = getattr(distribution, "noise_variance", None)
    spread = y - known if variance is None else variance(x.double()).sqrt()
    return _as_vectors(torch.stack([known - spread, known + spread]), task), torch.full((2, len(x)), 0.5)


def _by_group(values: Tensor) -> Tensor:
    """Sum trials 0, 32, 64, ..., then 1, 33, 65, ..., and so on."""
    whole = len(values) - len(values) % GROUPS
    if not whole:
        return values.clone()
    sums = values[:whole].unflatten(0, (-1, GROUPS)).sum(0)
    if whole < len(values):
        sums[: len(values) - whole] += values[whole:]
    return sums


@dataclass(frozen=True)
class Spread(Job):
    """Sums each learner's deviations from the target's mean, and their squares, by group of trials."""

    test_points: TestPoints
    test_size: int | None

    @property
    def parameters(self) -> tuple[Any, ...]:
        return (self.test_size,)

    @property
    def trial_bytes(self) -> int:
        return max(_LEAST_TRIAL_BYTES, super().trial_bytes)

    def add_sums(self, totals: "list[Moments] | None", sums: dict[str, np.ndarray]) -> "list[Moments]":
        totals = totals or [Moments(self.test_points, position) for position in range(len(self.learners))]
        for moments in totals:
            moments.add(sums)
        return totals

    def measure(self, samples: Samples, truth: Distribution) -> Measured:
        task, device, trials = samples.task, samples.x.device, len(samples.x)
        fits = fit_all(self.learners, samples)
        models = [fit.model for fit in fits]
        points = self.test_points
        x, mass, mean = points.x.to(device), points.mass.to(device), points.mean.to(device)
        step = max(64, _SCORES_AT_ONCE.get(device.type, 2**17) // (trials * mean.shape[-1]))
        sums: list[list[tuple[Tensor, Tensor]]] = [[] for _ in models]
        excess = [mass.new_zeros(trials) for _ in models]
        for part in slices(len(x), step):
            for index, scores in enumerate(scores_of(models, x[part])):
                deviations = _as_vectors(task.decide(scores), task) - mean[part]
                first = _by_group(deviations)
                squares = deviations.square_().sum(-1) if task.classes > 2 else deviations.square_()[..., 0]
                sums[index].append((first, _by_group(squares)))
                excess[index] = torch.addmv(excess[index], squares, mass[part])

        totals = {"groups": torch.tensor(samples.seeds[:GROUPS]) % GROUPS}
        totals["counts"] = _by_group(torch.ones(trials, dtype=torch.int64))
        noise, targets, columns = points.noise @ points.mass, _as_vectors(samples.y, task), []
        for index, (fit, scores) in enumerate(zip(fits, scores_of(models, samples.x), strict=True)):
            firsts, seconds = zip(*sums[index], strict=True)
            totals |= {f"first {index}": torch.cat(firsts, 1), f"second {index}": torch.cat(seconds, 1)}
            missed = _as_vectors(task.decide(scores), task) - targets
            own = {
                Column("empirical_risk", task.loss): missed.square().sum((-2, -1)) / missed.shape[-2],
                Column("test_risk", task.loss): excess[index] + float(noise),
                Column("converged"): fit.converged,
            }
            columns.append({column: values.cpu().numpy() for column, values in own.items()})
        return Measured(columns, {name: values.cpu().numpy() for name, values in totals.items()})


class Moments:
    """Holds one learner's sums over the chunks of a job, in memory that does not grow with the trials."""

    def __init__(self, test_points: TestPoints, position: int) -> None:
        self.position = position
        self.counts = np.zeros(GROUPS)
        self.first, self.second = (
            np.zeros((GROUPS, *test_points.mean.shape)),
            np.zeros((GROUPS, len(test_points.x))),
        )

    def add(self, arrays: dict[str, np.ndarray]) -> None:
        groups = arrays["groups"]
        self.counts[groups] += arrays["counts"]
        self.first[groups] += arrays[f"first {self.position}"]
        self.second[groups] += arrays[f"second {self.position}"]

    @property
    def mean_deviation(self) -> np.ndarray:
        return self.first.sum(0) / self.counts.sum()

    def terms(self) -> dict[str, np.ndarray]:
        """Return the pointwise squared bias and variance: from all trials in row 0, then less each group."""

        def leaving_out(sums: np.ndarray) -> np.ndarray:
            total = sums.sum(0, keepdims=True)
            return np.concatenate([total, total - sums[self.counts > 0]])

        trials = leaving_out(self.counts)[:, None]
        raw_bias = (leaving_out(self.first) ** 2).sum(-1) / trials**2
        variance = np.maximum(leaving_out(self.second) / trials - raw_bias, 0) * trials / (trials - 1)
        # The mean of T predictions still has variance / T, which would pass for bias.
        return {"bias_squared": raw_bias - variance / trials, "variance": variance}


def jackknife(estimates: np.ndarray) -> np.ndarray:
    """Return the standard error of row 0, from the further rows that each leave a group out."""
    return estimates[1:].std(0) * (len(estimates) - 2) ** 0.5
