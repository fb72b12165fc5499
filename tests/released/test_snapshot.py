"""No number changes by accident. After a deliberate change, run this file with --record."""

import json
import math
from pathlib import Path

import pytest

from pacexp import certify, learning_curve
from pacexp.classes import Thresholds
from pacexp.distributions import BallHalfspace, Circles, LinearGaussian, ThresholdTarget, TwoGaussians
from pacexp.learners import ERM, KNN, LeastSquares, Logistic, SoftSVM
from tests.released import own

HERE = Path(__file__).parent
CURVES = {
    "soft_svm": (BallHalfspace(), SoftSVM(lam=0.1), "all"),
    "kernel_svm": (Circles(), SoftSVM(lam=0.01, kernel="rbf"), ["margin"]),
    "logistic": (TwoGaussians(), Logistic(lam=0.1), []),
    "knn": (TwoGaussians(dim=2), KNN(k=3), []),
    "erm": (ThresholdTarget(noise=0.1), ERM(Thresholds()), "all"),
    "least_squares": (LinearGaussian(), LeastSquares(), "all"),
    "own": (own.Ring(), own.Centroid(), [own.own_gap]),
}


def numbers_today():
    numbers = {}
    for name, (distribution, learner, bounds) in CURVES.items():
        summary = learning_curve(distribution, learner, [128], 8, bounds=bounds).summary
        for row in summary.itertuples():
            if row.quantity.startswith("bound/") or row.quantity.endswith("_risk"):
                numbers[f"{name}: {row.loss}/{row.quantity}"] = row.mean
    for name, shares in {"held out": {}, "training set": {"holdout": 0, "reserve": 0.2}}.items():
        result = certify(HERE / "parts.csv", learner=SoftSVM(lam=0.1), **shares)
        numbers[f"certify: {name}"] = result.documents["certificate"]["upper"]
    return {name: float(f"{value:.6g}") for name, value in numbers.items() if math.isfinite(value)}


def test_the_numbers_are_those_of_the_snapshot(request):
    path, today = HERE / "snapshot.json", numbers_today()
    if request.config.getoption("record"):
        path.write_text(json.dumps(today, indent=1, sort_keys=True) + "\n")
    recorded = json.loads(path.read_bytes())
    # A new bound passes. The solvers work in single precision, in whose last digits processors differ.
    assert {name: today.get(name) for name in recorded} == pytest.approx(recorded, rel=5e-4, abs=1e-5)
