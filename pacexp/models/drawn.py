"""Networks whose weights were drawn from a diagonal Gaussian, which they keep."""

from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from pacexp._core.seeding import generator_for
from pacexp.models.adapters import ModuleModel

_VECTORS = ("mean", "scale", "prior_mean")


@torch.no_grad()
def load_weights(module: nn.Module, vector: Tensor) -> None:
    """Copy a vector into the module's trainable weights, in their order."""
    start = 0
    for weight in (each for each in module.parameters() if each.requires_grad):
        weight.copy_(vector[start : (start := start + weight.numel())].view(weight.shape))


class DrawnModel(ModuleModel):
    """Holds the network that `PACBayes` drew for each trial, with the posterior that it came from.

    The posterior over the weights is N(`mean`, `scale`²), and the prior is centred on `prior_mean`. To
    predict as the randomised network does, call `redrawn` anew for each input.

    >>> from pacexp.learners import ModuleLearner, PACBayes
    >>> model = PACBayes(ModuleLearner(nn.Linear, steps=1)).fit([[0.0], [1.0]], [0, 1]).model
    >>> model.module, model.mean.shape, model.redrawn(1).module.bias == model.module.bias
    (Linear(in_features=1, out_features=1, bias=True), torch.Size([2]), tensor([False]))
    """

    mean: Tensor
    scale: Tensor
    prior_mean: Tensor

    def __init__(self, networks: ModuleModel, vectors: Sequence[Tensor]) -> None:
        like = networks
        super().__init__(list(like.members), like.dim, like.task, shape=like.shape, layout=like.layout)
        self.call_like(like)
        for name, vector in zip(_VECTORS, vectors, strict=True):
            self.register_buffer(name, vector)

    def map_trials(self, function: Callable[[Tensor], Tensor]) -> Self:
        mapped = super().map_trials(function)
        for name in _VECTORS:
            setattr(mapped, name, function(getattr(self, name)).clone())
        return mapped

    def redrawn(self, seed: int | Sequence[int]) -> Self:
        """Return a copy with other weights from the posterior, which `pac_bayes_draw` does not cover.

        `seed` is one number, or a list with one for each trial.
        """
        count, size = len(self.members), self.mean.shape[-1]
        keys = (
            [(seed, trial) for trial in range(count)]
            if isinstance(seed, int)
            else [(each, 0) for each in seed]
        )
        noise = torch.stack([torch.randn(size, generator=generator_for(*key, "redrawn")) for key in keys])
        return self._with(self.mean + self.scale * noise.to(self.mean).view(self.mean.shape))

    def prior_network(self) -> Self:
        """Return a copy whose weights are the prior's mean.

        If the prior was learnt, that is the network that was trained on the prior's examples.
        """
        return self._with(self.prior_mean)

    def _with(self, weights: Tensor) -> Self:
        model = self.map_trials(lambda tensor: tensor)
        for module, vector in zip(model.members, weights.reshape(len(model.members), -1), strict=True):
            load_weights(module, vector)
        return model
