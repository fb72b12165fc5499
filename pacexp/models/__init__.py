"""Models: ordinary `nn.Module`s that may carry leading trial axes."""

from pacexp.models.base import Model
from pacexp.models.linear import Linear

__all__ = ["Linear", "Model"]
