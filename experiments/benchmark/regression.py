"""k-NN over a range of k, and the bias-variance decomposition."""

import numpy as np
import torch
from mlxtend.evaluate import bias_variance_decomp
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from experiments.benchmark.workload import Workload
from pacexp import bias_variance, draw_test, draw_training, learning_curve
from pacexp.distributions import Distribution, ESLMixture, NoisySine
from pacexp.learners import KNN, LeastSquares

KS = [1, 3, 5, 7, 11, 15, 21, 31, 45, 69, 101, 151]
PEER_KNN_TRIALS = 6
MIXTURE, SINE = ESLMixture(), NoisySine()


def arrays(distribution: Distribution, m: int, seed: int) -> list[np.ndarray]:
    return [part.numpy() for part in distribution.sample(m, generator=torch.Generator().manual_seed(seed))]


def our_knn(trials: int, device: str) -> float:
    result = learning_curve(
        MIXTURE, KNN(), [200], trials, sweep={"k": KS}, bounds=[], test_size=10_000, device=device
    )
    return result.trials["zero_one/test_risk"][result.trials["trial"] < PEER_KNN_TRIALS].mean()


def peer_knn(trials: int) -> float:
    """On the first of our samples, and our test points."""
    test, errors = [part.numpy() for part in draw_test(MIXTURE, 10_000)], []
    for x, y in zip(*(part.numpy() for part in draw_training(MIXTURE, 200, trials)), strict=True):
        errors += [1 - KNeighborsClassifier(k).fit(x, y).score(*test) for k in KS]
    return float(np.mean(errors))


def our_decomposition(trials: int, device: str) -> float:
    # A variance with a standard error needs three trials.
    result = bias_variance(SINE, LeastSquares(degree=5), [50], max(3, trials), test_size=1000, device=device)
    return result.tables["decomposition"]["total"].item()


def peer_decomposition(trials: int) -> float:
    """It resamples one training set, so its figure is a bootstrap estimate of ours."""
    model = make_pipeline(PolynomialFeatures(5), LinearRegression())
    data = *arrays(SINE, 50, 1), *arrays(SINE, 1000, 0)
    return bias_variance_decomp(model, *data, loss="mse", num_rounds=trials, random_seed=0)[0]


WORKLOADS = [
    Workload(
        name="k-NN at 12 values of k up to 151, m = 200, 10,000 test points",
        peer_name="`KNeighborsClassifier` for each k",
        floor=40,
        accuracy="test error",
        ours=our_knn,
        peer=peer_knn,
        trials=200,
        peer_trials=PEER_KNN_TRIALS,
    ),
    Workload(
        name="bias and variance, degree 5, m = 50, 1,000 test points",
        peer_name="mlxtend's `bias_variance_decomp`",
        floor=100,
        accuracy="expected risk",
        ours=our_decomposition,
        peer=peer_decomposition,
        trials=20_000,
        peer_trials=1000,
    ),
]
