"""The union bound shares one failure probability δ among several claims."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    """A failure probability to share out. Claims made at its parts all hold with probability 1 − `delta`.

    >>> budget = Budget(0.06)
    >>> budget.among(3).delta, budget.nth(2).delta, (budget + budget).delta
    (0.02, 0.01, 0.12)
    """

    delta: float

    def among(self, claims: int) -> "Budget":
        """Return δ/J, the share of each of J claims that were listed beforehand."""
        return Budget(self.delta / max(1, claims))

    def nth(self, t: int) -> "Budget":
        """Return δ/(t(t + 1)), the share of claim t = 1, 2, ... in a list that need not end."""
        return Budget(self.delta / (t * (t + 1)))

    def __add__(self, other: "Budget") -> "Budget":
        """Return the probability with which the claims of either budget may fail."""
        return Budget(min(1.0, self.delta + other.delta))
