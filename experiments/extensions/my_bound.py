"""Your own bounds: audited beside the shipped ones, then put to `refute`.

    python experiments/extensions/my_bound.py

Or through the command line, with a run folder:

    python -m pacexp +exp=svm bounds=[vc_classic,experiments/extensions/my_bound.py:sauer_hoeffding]
    python -m pacexp +exp=refute bound=experiments/extensions/my_bound.py:fast_rate
"""

import math

import numpy as np

from pacexp import Result, learning_curve, refute
from pacexp.bounds import bound
from pacexp.distributions import TwoGaussians
from pacexp.learners import Logistic
from pacexp.testing import check_bound


@bound(mode="HP", quantity="supremum", needs=["binary_task"], title="Vapnik with Sauer's lemma")
def sauer_hoeffding(vc_dim: int, m: int, delta: float) -> float:
    """True: |L_D − L_S| ≤ √(8 ln(4τ/δ)/m) over the whole class, with τ = (2m + 1)^d."""
    return math.sqrt(8 * (vc_dim * math.log(2 * m + 1) + math.log(4 / delta)) / m)


@bound(mode="HP", title="L_S + (d + ln(1/δ))/m")
def fast_rate(empirical_risk: np.ndarray, vc_dim: int, m: int, delta: float) -> np.ndarray:
    """False: it holds on easy data, but with label noise the gap shrinks only as 1/√m."""
    return empirical_risk + (vc_dim + math.log(1 / delta)) / m


def main(sizes: tuple[int, ...] = (16, 64, 256, 1024), trials: int = 200) -> tuple[Result, Result]:
    check_bound(sauer_hoeffding, Logistic())
    easy = TwoGaussians(distance=6.0)
    curve = learning_curve(easy, Logistic(), sizes, trials, bounds=[sauer_hoeffding, fast_rate])
    return curve, refute(fast_rate, Logistic(), sizes=sizes, trials=trials, rounds=1)


if __name__ == "__main__":
    print(*main(), sep="\n\n")
