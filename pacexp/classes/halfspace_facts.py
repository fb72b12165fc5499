"""The facts of a linear or kernel rule, under each of the three kinds of bias."""

from typing import Any, Literal

from torch import Tensor

from pacexp.classes.linear import Halfspaces, PolynomialSigns
from pacexp.facts import Unavailable
from pacexp.models.kernels import FeatureMap, Kernel, PolynomialKernel
from pacexp.models.linear import Linear, MulticlassLinear

#: A penalised bias is the weight of a constant feature 1, a free one has no penalty, and "none" fixes b = 0.
Bias = Literal["penalized", "free", "none"]
FREE_BIAS = Unavailable("needs a penalised bias or none, and this learner's bias is free")
#: What a rule with a score for each of three or more classes gives in place of the facts of a halfspace.
MANY_CLASSES = dict.fromkeys(
    ["hypothesis_class", "feature_map"],
    Unavailable("is defined for binary rules, and this task is multiclass"),
)


def halfspace_facts(dim: int, bias: str, kernel: Kernel | None = None) -> dict[str, Any]:
    """Return the class and the feature map of the rules w·φ(x) + b."""
    rules: object = Unavailable(
        "needs a class of finite VC dimension, and this kernel's is infinite or unknown"
    )
    if kernel is None:
        rules = Halfspaces(dim=dim, bias=bias != "none")
    elif type(kernel) is PolynomialKernel:
        rules = PolynomialSigns(degree=kernel.degree, dim=dim)
    features = FREE_BIAS if bias == "free" else FeatureMap(kernel, bias == "penalized")
    return {"hypothesis_class": rules, "feature_map": features}


def norm_of(model: Linear | MulticlassLinear, bias: str) -> Tensor:
    """Return |w| in float64, with the bias if it is penalised."""
    weight, offset = model.weight.double(), model.bias.double()
    return ((weight * weight).sum(-1) + offset.square() * (bias == "penalized")).sqrt()
