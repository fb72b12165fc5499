"""Your own network, of which `ModuleLearner` trains a fresh one in each trial.

    python -m pacexp distribution=moons learner=module \
        learner.factory._target_=experiments/extensions/my_network.py:Residual
"""

from torch import Tensor, nn


class Residual(nn.Module):
    """An ordinary module that knows nothing of trials. pacexp passes it `dim` and `outputs`."""

    def __init__(self, dim: int, outputs: int, width: int = 16) -> None:
        super().__init__()
        self.linear = nn.Linear(dim, outputs)
        self.correction = nn.Sequential(nn.Linear(dim, width), nn.GELU(), nn.Linear(width, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x) + self.correction(x)
