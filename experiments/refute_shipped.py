"""Put every shipped bound to `refute`, with a learner to which it applies. None may be refuted.

python experiments/refute_shipped.py [--seconds FOR_EACH_BOUND] [BOUND ...]
"""

import argparse
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from torch import nn

from pacexp import ConvergenceWarning, learning_curve, refute
from pacexp import distributions as dist
from pacexp import learners as learn
from pacexp.bounds import shipped_bounds
from pacexp.classes import DyadicTrees, Grid, Thresholds

_LINE = learn.ModuleLearner(nn.Linear, steps=10)
#: Each bound is tried with the first of these in which it applies.
SETTINGS = [
    (learn.ERM(Thresholds(both_directions=True)), dist.ThresholdTarget(noise=0.1)),
    (learn.ERM(Grid(Thresholds())), dist.ThresholdTarget(noise=0.1)),
    (learn.SoftSVM(learn.TunedLam(B=2, rho=1), bias="none"), dist.BallHalfspace(noise=0.1)),
    (learn.SoftSVM(0.1, solver="subgradient", max_steps=100), dist.BallHalfspace(noise=0.1)),
    (learn.SoftSVM(0.1, solver="subgradient", max_steps=100, batch_size=4), dist.BallHalfspace(noise=0.1)),
    (learn.Perceptron(max_updates=2000), dist.BallHalfspace()),
    (learn.HardSVM(), dist.BallHalfspace()),
    (learn.MDL(DyadicTrees(depth=6)), dist.ThresholdTarget(noise=0.1)),
    (learn.SRM.polynomial_signs(max_degree=3), dist.ThresholdTarget(noise=0.1)),
    (learn.Network([2], "sign", steps=30), dist.Discrete(4)),
    (learn.Network([2], "relu", steps=30, lam=0.01), dist.Discrete(4)),
    (learn.Memorize(), dist.Discrete()),
    (learn.Memorize(), dist.RandomTarget()),
    (learn.Memorize(), dist.MinimaxRealizable()),
    (learn.Memorize(), dist.MinimaxAgnostic()),
    (learn.KNN(k=3), dist.ConstantNoise()),
    (learn.KNN(k=3), dist.NoisySine()),
    (learn.LeastSquares(), dist.LinearGaussian(dim=3)),
    (learn.LeastSquares(bias="none"), dist.LinearGaussian(dim=32)),
    (learn.HeldOut(learn.KNN(k=1)), dist.ThresholdTarget(noise=0.1)),
    (learn.Disagreement(learn.KNN(k=1), unlabelled=500), dist.ThresholdTarget(noise=0.1)),
    (learn.PACBayes(_LINE, prior=0.3, lr=0.3, draws=2), dist.Discrete(4)),
    (learn.PACBayes(_LINE, lr=0.3, draws=2, randomised=True), dist.Discrete(4)),
]


def refute_all(names: Sequence[str] = (), **effort: Any) -> Iterator[dict[str, Any]]:
    """The refutation document of each bound. A limit makes no claim at any m, and is left out."""
    waiting = [name for name in names or shipped_bounds() if shipped_bounds()[name].mode != "ASY"]
    for learner, distribution in SETTINGS:
        if not waiting:
            return
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            audit = learning_curve(distribution, learner, [16], trials=1, bounds=waiting).audit
        for name in audit.loc[audit["verdict"] != "not_applicable", "bound"]:
            waiting.remove(name)
            yield refute(name, learner, distribution, **effort).documents["refutation"]
    yield from ({"bound": name, "verdict": "applies in none of the settings"} for name in waiting)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seconds", type=float, default=120)
    given = parser.parse_args()
    verdicts, began = [], time.process_time()
    for found in refute_all(given.names, time_budget=given.seconds):
        verdicts.append(found["verdict"])
        effort = f"{found.get('cases', 0):4} cases, multiplier {found.get('multiplier', float('nan')):.3g}"
        print(
            f"{time.process_time() - began:5.0f} s  {found['bound']:27} {verdicts[-1]:12} {effort}",
            flush=True,
        )
    sys.exit(set(verdicts) != {"not refuted"})
