"""Named mixtures of Gaussians."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from scipy import special
from torch import Tensor

from pacexp._core.errors import require_number
from pacexp._core.fields import AtLeast, Fraction, Natural, NonNegative
from pacexp._core.seeding import generator_for
from pacexp.classes.linear import Halfspaces
from pacexp.distributions import overlap
from pacexp.distributions.base import Dimension
from pacexp.distributions.components import Components
from pacexp.distributions.mixture import Mixture, require_classes_fit
from pacexp.distributions.normal import labelled_normals
from pacexp.distributions.registry import register
from pacexp.losses import ZERO_ONE, Loss, as_loss
from pacexp.tasks import BINARY


def bayes_two_gaussians(distance: float, prior: float = 0.5) -> float:
    """Return the Bayes risk of two Gaussians with one covariance, at a Mahalanobis `distance`.

    `prior` is P(y = +1). At equal priors the risk is Φ(−distance/2).

    >>> round(bayes_two_gaussians(2.0), 6)
    0.158655
    """
    return overlap.two_gaussians_error(
        require_number("distance", distance, 0), require_number("prior", prior, 0, 1)
    )


@register("two_gaussians")
@dataclass(frozen=True)
class TwoGaussians(Mixture):
    """Draws y = +1 with probability `prior` and −1 otherwise, and then x ~ N(y·distance/2·e₁, I).

    The Bayes rule is a halfspace, and a linear model's risk is exact under the 0-1, hinge, logistic and
    squared losses. The inputs are unbounded, so bounds get E|x|² = dim + distance²/4 and no radius.

    >>> TwoGaussians(dim=5).sample(200)[0].shape, round(TwoGaussians(distance=2).bayes_risk(), 6)
    (torch.Size([200, 5]), 0.158655)
    """

    dim: Dimension = 5
    distance: NonNegative = 2.0
    prior: Fraction = 0.5

    task = BINARY

    def components(self) -> Components:
        means = torch.zeros(2, self.dim, dtype=torch.float64)
        means[0, 0], means[1, 0] = -self.distance / 2, self.distance / 2
        weights = means.new_tensor([1 - self.prior, self.prior])
        return Components(weights, torch.arange(2), means, means.new_ones(2))

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        return labelled_normals((*batch, m, self.dim), self.prior, self.distance / 2, generator)

    def best_risk(self, hypothesis_class: Any, loss: str | Loss = "zero_one") -> float | None:
        if as_loss(loss) == ZERO_ONE and hypothesis_class == Halfspaces(self.dim, bias=False):
            # A rule through the origin errs equally on both classes, unless w = 0, which always says +1.
            return min(bayes_two_gaussians(self.distance), 1 - self.prior)
        return super().best_risk(hypothesis_class, loss)

    def _bayes_error(self) -> float:
        return bayes_two_gaussians(self.distance, self.prior)


@register("k_gaussians")
@dataclass(frozen=True)
class KGaussians(Mixture):
    """Draws equally likely classes, each a Gaussian of unit covariance.

    Neighbouring means are `distance` apart. The means form a regular polygon about the origin in the first
    two axes, or a row if `dim` is 1. The Bayes rule picks the nearest mean, and its risk has a closed form.

    >>> KGaussians(classes=4).sample(10)[1].dtype, round(KGaussians(classes=4, distance=2).bayes_risk(), 6)
    (torch.int64, 0.292139)
    """

    classes: Annotated[int, AtLeast(2)] = 4
    dim: Dimension = 2
    distance: NonNegative = 2.5

    def __post_init__(self) -> None:
        super().__post_init__()
        require_classes_fit("classes", self.classes, self.dim)

    def components(self) -> Components:
        index = torch.arange(self.classes, dtype=torch.float64)
        means = index.new_zeros(self.classes, self.dim)
        if self.dim == 1:
            means[:, 0] = self.distance * (index - index.mean())
        else:
            wedge = math.pi / self.classes
            radius = self.distance / (2 * math.sin(wedge))
            means[:, 0], means[:, 1] = radius * (2 * wedge * index).cos(), radius * (2 * wedge * index).sin()
        return Components.spherical(means, range(self.classes), 1.0)

    def _bayes_error(self) -> float:
        crossed = bayes_two_gaussians(self.distance)
        if self.dim == 1:
            return 2 * crossed * (1 - 1 / self.classes)
        # The Gaussian mass outside a wedge, by Owen's T function.
        return crossed + 2 * float(special.owens_t(self.distance / 2, 1 / math.tan(math.pi / self.classes)))


# From the data of Hastie, Tibshirani and Friedman, The Elements of Statistical Learning: ten for each class.
_ESL_CENTRES = (
    (-0.2534331586535965, 1.741478798763345),
    (0.2666931784302785, 0.3712341020785001),
    (2.0964692117434867, 1.2333641725778826),
    (-0.06127272050452337, -0.2086791325079046),
    (2.703540851326801, 0.5968283235061154),
    (2.377211982197873, -1.1864147038492276),
    (1.0569075944022723, -0.6838939375174591),
    (0.5788835395009968, -0.06834580177840684),
    (0.624252127188094, 0.5987383900862856),
    (1.6733549531639544, -0.2893159217221188),
    (1.1993686923406663, 0.24840855475368195),
    (-0.30256109507075757, 0.9454189585972025),
    (0.05727232057316437, 2.4197271457478964),
    (1.3293220302477249, 0.819225984741309),
    (-0.07938424052127376, 1.61380166597827),
    (3.5079267267261245, 1.052986297438916),
    (1.6139228994925994, 0.6717378253114348),
    (1.0075357023160694, 1.3683071230542907),
    (-0.454621406426687, 1.0860697297724693),
    (-1.7980180475775427, 1.92978056103932),
)


@register("esl_mixture")
@dataclass(frozen=True)
class ESLMixture(Mixture):
    """Draws from the mixture in chapter 2 of *The Elements of Statistical Learning*.

    Each class is an equal mixture of 10 Gaussians with covariance I/5. The centres are those of Hastie,
    Tibshirani and Friedman's book, unless `centres_seed` redraws them by its recipe: from N((1, 0), I) for y
    = −1, and N((0, 1), I) for y = +1. The book prints a Bayes risk of 0.210, a sum over a lattice; over the
    whole plane it is 0.2076. A linear model's risk is exact.

    >>> round(ESLMixture().bayes_risk(), 4)
    0.2076
    """

    centres_seed: Natural | None = None

    def components(self) -> Components:
        centres = torch.tensor(_ESL_CENTRES, dtype=torch.float64)
        if self.centres_seed is not None:
            centres.normal_(generator=generator_for("centres", self.centres_seed))
            centres += torch.eye(2).repeat_interleave(10, 0)
        return Components.spherical(centres, [0] * 10 + [1] * 10, math.sqrt(1 / 5))
