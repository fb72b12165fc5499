"""A model is an ordinary `nn.Module` that may hold many trials along its leading axes."""

from pacexp.models.adapters import EstimatorModel, ModuleModel
from pacexp.models.base import Model
from pacexp.models.drawn import DrawnModel
from pacexp.models.images import RandomAffine, convnet
from pacexp.models.kernel_model import KernelModel
from pacexp.models.kernels import FeatureMap, Kernel
from pacexp.models.linear import Linear, MulticlassLinear
from pacexp.models.mapped import MappedModel, RandomFourier
from pacexp.models.memory import Memory
from pacexp.models.neighbours import Neighbours
from pacexp.models.network import LayeredNetwork, boolean_network
from pacexp.models.polynomial import Polynomial
from pacexp.models.regions import Box, LookupTable, SignChanges

__all__ = [
    "Box",
    "DrawnModel",
    "EstimatorModel",
    "FeatureMap",
    "Kernel",
    "KernelModel",
    "LayeredNetwork",
    "Linear",
    "LookupTable",
    "MappedModel",
    "Memory",
    "Model",
    "ModuleModel",
    "MulticlassLinear",
    "Neighbours",
    "Polynomial",
    "RandomAffine",
    "RandomFourier",
    "SignChanges",
    "boolean_network",
    "convnet",
]
