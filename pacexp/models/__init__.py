"""Models: ordinary `nn.Module`s that may carry leading trial axes."""

from pacexp.models.adapters import EstimatorModel, ModuleModel
from pacexp.models.base import Model
from pacexp.models.kernel_model import KernelModel
from pacexp.models.kernels import FeatureMap, Kernel
from pacexp.models.linear import Linear
from pacexp.models.neighbours import Neighbours
from pacexp.models.network import LayeredNetwork, boolean_network
from pacexp.models.polynomial import Polynomial

__all__ = [
    "EstimatorModel",
    "FeatureMap",
    "Kernel",
    "KernelModel",
    "LayeredNetwork",
    "Linear",
    "Model",
    "ModuleModel",
    "Neighbours",
    "Polynomial",
    "boolean_network",
]
