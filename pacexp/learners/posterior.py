"""A diagonal Gaussian over a module's weights, beside a prior whose scales come from a fixed grid."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.distributions import Normal

#: The standard deviations from which each tensor's prior takes one.
GRID = torch.logspace(-4, 1, 128, dtype=torch.float64)
_FIRST_LOG_SCALE = -4.0


def as_vector(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([each.reshape(-1) for each in tensors])


class Posterior(nn.Module):
    """Holds Q = N(mean, scale²) over a module's trainable weights, with a prior centred on their values."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        named = {name: each.detach() for name, each in module.named_parameters() if each.requires_grad}
        self.names, self.centres = list(named), [each.clone() for each in named.values()]
        self.means = nn.ParameterList(each.clone() for each in self.centres)
        self.log_scales = nn.ParameterList(torch.full_like(each, _FIRST_LOG_SCALE) for each in self.centres)
        self.sizes = torch.tensor([each.numel() for each in self.centres])
        self._halves = (self.sizes / 2).to(self.centres[0])

    @property
    def grid_cost(self) -> float:
        """Return the cost, in nats, of choosing each tensor's prior scale from the grid."""
        return len(self.sizes) * math.log(len(GRID))

    def sample(
        self, batch: tuple[int, ...] = (), generator: torch.Generator | None = None
    ) -> dict[str, Tensor]:
        """Draw weights with the leading axes `batch`, and return them by name."""
        return {
            name: mean + log_scale.exp() * torch.randn(batch + mean.shape, generator=generator).to(mean)
            for name, mean, log_scale in zip(self.names, self.means, self.log_scales, strict=True)
        }

    def _best_variances(self) -> Tensor:
        parts = zip(self.means, self.centres, self.log_scales, strict=True)
        pairs = ((mean - centre, log_scale.exp()) for mean, centre, log_scale in parts)
        return torch.stack([(shift * shift + scale * scale).mean() for shift, scale in pairs])

    def least_kl(self) -> Tensor:
        """Return KL(Q‖P) at the best prior scales, even off the grid. It serves for training, not bounds."""
        return (self._best_variances().log() * self._halves).sum() - as_vector(self.log_scales).sum()

    @property
    def diverged(self) -> bool:
        in_grid = bool((self._best_variances().cpu() <= GRID[-1] ** 2).all())
        return not (in_grid and bool((as_vector(self.log_scales).cpu().exp() > 0).all()))

    @torch.no_grad()
    def reset(self) -> None:
        for mean, centre, log_scale in zip(self.means, self.centres, self.log_scales, strict=True):
            mean.copy_(centre)
            log_scale.fill_(_FIRST_LOG_SCALE)

    def exact(self) -> tuple[Normal, Normal]:
        """Return Q and P in float64 on the CPU, with P's scales rounded to the grid."""
        mean, log_scale, centre = (
            as_vector(each).detach().cpu().double() for each in (self.means, self.log_scales, self.centres)
        )
        wanted = self._best_variances().detach().cpu().log() / 2
        scales = GRID[(wanted[:, None] - GRID.log()).abs().argmin(1)].repeat_interleave(self.sizes)
        return Normal(mean, log_scale.exp()), Normal(centre, scales)
