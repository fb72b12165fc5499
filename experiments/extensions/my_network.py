"""Your own network, on the same samples as a built-in one.

    python experiments/extensions/my_network.py

Or through the command line, with a run folder:

    python -m pacexp distribution=moons learner=module \
        learner.factory._target_=experiments/extensions/my_network.py:Residual
"""

from torch import Tensor, nn

from pacexp import Result, learning_curve
from pacexp.distributions import Moons
from pacexp.learners import ModuleLearner, Network
from pacexp.testing import check_learner


class Residual(nn.Module):
    """An ordinary module that knows nothing of trials. pacexp passes it `dim` and `outputs`."""

    def __init__(self, dim: int, outputs: int, width: int = 16) -> None:
        super().__init__()
        self.linear = nn.Linear(dim, outputs)
        self.correction = nn.Sequential(nn.Linear(dim, width), nn.GELU(), nn.Linear(width, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x) + self.correction(x)


def main(sizes: tuple[int, ...] = (16, 64, 256), trials: int = 100) -> Result:
    check_learner(ModuleLearner(Residual, steps=5))
    learners = [ModuleLearner(Residual, steps=150), Network(hidden=[16])]
    return learning_curve(Moons(), learners, sizes, trials, bounds=[])


if __name__ == "__main__":
    print(main())
