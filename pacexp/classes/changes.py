"""Dynamic programming finds the best rule on the line with few sign changes, in O(m log m + m·changes).

With weights w, a rule h scores Σ w_i h(x_i). The labels as weights give ERM. The difference
between the signed masses of the sample and of the distribution gives the largest gap.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from pacexp.bounds.growth import sauer


@dataclass(frozen=True)
class Pieces:
    """Holds each trial's first label (trials,), and the points on either side of each cut (trials, changes).

    `below` is −∞ for a cut left of every point, and `above` is +∞ for a cut that is not used.
    """

    first: Tensor
    below: Tensor
    above: Tensor

    def midpoints(self) -> Tensor:
        """Return cuts with below < cut ≤ above, even between neighbouring floats."""
        middle = self.below / 2 + self.above / 2
        return torch.where(middle > self.below, middle, self.above)


@dataclass(frozen=True)
class Changes:
    """Describes the rules that change sign at most `most` times, from −1 or, if `signed`, from ±1."""

    most: int
    signed: bool

    def count(self, points: int) -> int:
        """Count the labelings of that many distinct points."""
        return 2 * sauer(points - 1, self.most) if self.signed else sauer(points, self.most)

    def _stages(self, t: Tensor, weights: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield, for k = 0, 1, ..., the best score with k cuts and the last cut's gain at each place.

        `t` is sorted. The shapes are (trials, first labels) and (trials, first labels, n + 1).
        """
        sums = pad(weights.double().cumsum(-1), (1, 0))[:, None]
        sums = torch.cat([-sums, sums], 1) if self.signed else -sums
        # No cut can fall between equal points.
        barred = pad(torch.zeros_like(sums[:, 0, 2:]).masked_fill(t[:, 1:] == t[:, :-1], -math.inf), (1, 1))
        gain = torch.zeros_like(sums)
        yield sums[..., -1], gain
        for cuts in range(self.most):
            gain = (gain.cummax(-1).values if cuts else gain) + barred[:, None] + 2 * sums
            sums = -sums
            yield gain.amax(-1) + sums[..., -1], gain

    def best_score(self, t: Tensor, weights: Tensor) -> Tensor:
        """Return the largest Σ w h(t), for points and weights (trials, n)."""
        t, order = t.sort(-1)
        scores = [score for score, _ in self._stages(t, weights.gather(-1, order))]
        return torch.cat(scores, -1).amax(-1)

    def best_rule(self, t: Tensor, weights: Tensor) -> Pieces:
        """Return a rule with the largest score.

        Ties go to the fewest cuts, then to the first label −1, then to the leftmost cuts, from the last.
        """
        t, order = t.sort(-1)
        scores, gains = zip(*self._stages(t, weights.gather(-1, order)), strict=True)
        choice, starts, n = torch.cat(scores, -1).argmax(-1, keepdim=True), 1 + self.signed, t.shape[-1]
        used, positive = choice // starts, choice % starts == 1
        places, place = torch.arange(n + 1, device=t.device), torch.full_like(choice, n)
        cuts = choice[:, :0]
        for k in range(self.most, 0, -1):
            gain = torch.where(positive, gains[k][:, -1], gains[k][:, 0])
            best = gain.masked_fill(places > place, -math.inf).argmax(-1, keepdim=True)
            place = torch.where(used >= k, best, place)
            cuts = torch.cat([place, cuts], -1)
        padded = pad(pad(t.double(), (1, 0), value=-math.inf), (0, 1), value=math.inf)
        return Pieces(2 * positive[:, 0].double() - 1, padded.gather(-1, cuts), padded.gather(-1, cuts + 1))


def fewest_positives(y: Tensor) -> Tensor:
    """Return weights that rank rules by the fewest errors, and then by the fewest points labelled +1."""
    return y.double() * (y.shape[-1] + 1) - 1
