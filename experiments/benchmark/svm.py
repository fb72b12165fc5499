"""Soft-SVMs and logistic regression against the scikit-learn loops that they replace."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC

from experiments.benchmark.workload import Workload
from pacexp import learning_curve
from pacexp.distributions import TwoGaussians
from pacexp.learners import Learner, Logistic, SoftSVM

LAM = 0.01
DISTANCE = 2.0
TEST_SIZE = 10_000
SIZES = [2**power for power in range(4, 13)]
KERNEL_SIZES = [2**power for power in range(5, 10)]


def draw(rng: np.random.Generator, m: int, dim: int) -> tuple[np.ndarray, np.ndarray]:
    """Two Gaussians in NumPy. The peers refuse a one-class sample, so that is drawn again."""
    x, y = rng.standard_normal((m, dim)), rng.integers(2, size=m) * 2 - 1
    x[:, 0] += y * DISTANCE / 2
    return (x, y) if y.min() < y.max() else draw(rng, m, dim)


def cost(m: int) -> float:
    return 1 / (2 * LAM * m)


def liblinear(m: int) -> LinearSVC:
    return LinearSVC(C=cost(m), loss="hinge", fit_intercept=False, random_state=0)


def curve(
    name: str,
    peer_name: str,
    floor: float,
    learner: Learner,
    estimator: Callable[[int], BaseEstimator],
    dim: int = 5,
    sizes: Sequence[int] = SIZES,
    trials: tuple[int, int] = (1000, 50),
    exact_risk: bool = True,
) -> Workload:
    """A trial is one sample of each size: draw it, fit, and score on it and on the test points."""

    def ours(trials: int, device: str, test_size: int | None = None if exact_risk else TEST_SIZE) -> float:
        distribution = TwoGaussians(dim=dim, distance=DISTANCE)
        result = learning_curve(
            distribution, learner, sizes, trials, bounds=[], test_size=test_size, device=device
        )
        return result.summary.query("loss == 'zero_one' and quantity == 'test_risk'")["mean"].mean()

    def peer(trials: int) -> float:
        rng = np.random.default_rng(0)
        test, risks = draw(rng, TEST_SIZE, dim), []
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for m in list(sizes) * trials:
                sample = draw(rng, m, dim)
                model = estimator(m).fit(*sample)
                risks.append([1 - model.score(*sample), 1 - model.score(*test)])
        return float(np.mean(risks, 0)[1])

    same_test_set = (lambda trials, device: ours(trials, device, TEST_SIZE)) if exact_risk else None
    return Workload(name, peer_name, floor, "test risk", ours, peer, *trials, same_test_set)


def fit_alone(m: int, dim: int) -> Workload:
    """Both sides fit the same float64 samples, and report the mean objective over the peer's share."""
    trials = min(1000, 2**17 // m)
    peer_trials = min(100, trials)

    @cache
    def samples() -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(0)
        x, y = zip(*(draw(rng, m, dim) for _ in range(trials)), strict=True)
        return np.stack(x), np.stack(y).astype(float)

    def ours(count: int, device: str) -> float:
        x, y = (torch.from_numpy(part[:count]).to(device) for part in samples())
        fit = SoftSVM(LAM, bias="none", solver="dual").fit(x, y)
        return fit.facts["objective"][:peer_trials].mean().item()

    def peer(count: int) -> float:
        objectives = []
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for x, y in zip(*(part[:count] for part in samples()), strict=True):
                w = liblinear(m).fit(x, y).coef_[0]
                objectives.append(LAM * w @ w + np.maximum(0, 1 - y * (x @ w)).mean())
        return float(np.mean(objectives))

    name = f"soft-SVM fit alone, dual, m = {m}, d = {dim}"
    return Workload(name, "`LinearSVC.fit`", 5, "objective", ours, peer, trials, peer_trials)


WORKLOADS = [
    curve("soft-SVM curve, gd", "`LinearSVC` loop", 20, SoftSVM(LAM, "none", "gd"), liblinear),
    curve("soft-SVM curve, dual", "`LinearSVC` loop", 30, SoftSVM(LAM, "none", "dual"), liblinear),
    curve(
        "logistic curve",
        "`LogisticRegression` loop",
        50,
        Logistic(LAM, "none"),
        lambda m: LogisticRegression(C=cost(m), fit_intercept=False),
    ),
    *(fit_alone(m, dim) for dim in (5, 20) for m in SIZES),
    curve(
        "RBF SVM curve",
        "`SVC` loop",
        10,
        SoftSVM(LAM, "free", kernel="rbf"),
        lambda m: SVC(C=cost(m), gamma=1.0),
        dim=2,
        sizes=KERNEL_SIZES,
        trials=(200, 10),
        exact_risk=False,
    ),
]
