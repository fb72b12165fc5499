"""PAC-Bayes bounds."""

import numpy as np

from pacexp.bounds.arrays import Numbers, counts, log_inverse, numbers
from pacexp.bounds.inversions import kl_inverse

__all__ = ["pac_bayes_kl"]


def pac_bayes_kl(gibbs: Numbers, m: Numbers, KL: Numbers, delta: Numbers) -> Numbers:
    """kl⁻¹(E_Q L_S, (KL(Q‖P) + ln(2√m/δ))/m): with probability 1 − δ, a bound on E_Q L_D for every Q.

    It speaks of the randomised rule, whose empirical risk is `gibbs`. The prior P is independent of
    the sample and the loss lies in [0, 1]. Arguments broadcast.

    >>> round(pac_bayes_kl(0.1, 1000, 10, 0.05), 4)
    0.1645
    """
    m = counts("m", m)
    cost = numbers("KL", KL) + np.log(2 * np.sqrt(m)) + log_inverse(delta)
    return kl_inverse(numbers("gibbs", gibbs, 0, 1), cost / m)
