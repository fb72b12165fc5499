"""What bounds may assume of a model, however it was trained: a class, or a feature map and a norm.

Only a model's exact type vouches for its form, since a subclass or a hook may compute anything else.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from pacexp._core.errors import NotApplicable
from pacexp.bounds.growth import Growth
from pacexp.bounds.networks import network_growth
from pacexp.classes import AllFunctions, Boxes, PolynomialSigns
from pacexp.classes.halfspace_facts import halfspace_facts, norm_of
from pacexp.facts import Unavailable
from pacexp.models import (
    Box,
    KernelModel,
    LayeredNetwork,
    Linear,
    LookupTable,
    Model,
    Polynomial,
    SignChanges,
)
from pacexp.models.kernels import RBF, PolynomialKernel
from pacexp.tasks import Task

#: Layers that leave a row's numbers as they are, in evaluation mode.
_INERT = (nn.Identity, nn.Flatten, nn.Dropout)
#: Last layers that leave the prediction as it is, by the number of outputs.
_LINKS = {1: (nn.Sigmoid, nn.LogSigmoid), 2: (nn.Softmax, nn.LogSoftmax)}
_OF_A_CLASS = ("hypothesis_class", "growth", "log_class_size", "sign_edges", "feature_map")


@dataclass(frozen=True)
class Family:
    """The rules of one form, in words and as facts. `rank` is its place among those open to training."""

    name: str
    known: dict[str, Any]
    observed: dict[str, Any] = field(default_factory=dict)
    rank: int | None = None


def family_of(model: Model, name: str) -> Family:
    """Return the family of a model with one trial axis. Where none is known, the facts say so."""
    describe = _FAMILIES.get(type(model))
    # Counting a network's bits is the one argument that serves for more than two classes.
    suits = model.task.classes == 2 or (model.task.classes and describe is _network)
    family = describe(model) if describe and suits and not _is_altered(model) else None
    if family is None:
        unknown = Unavailable(f"needs a class fixed beforehand, and none is known that holds this {name}")
        return Family("", dict.fromkeys(_OF_A_CLASS, unknown), {"description_bits": unknown})
    other = Unavailable(f"is for another kind of rule than {family.name}")
    known = {"sign_edges": other, "feature_map": other} | family.known
    return replace(family, known=known, observed={"description_bits": other} | family.observed)


def _is_altered(module: nn.Module) -> bool:
    return any(
        part._forward_hooks or part._forward_pre_hooks or "forward" in vars(part) for part in module.modules()
    )


def as_linear(module: nn.Module, dim: int, task: Task) -> Linear | None:
    """Return the same rule as a float64 `Linear` of one trial, if the module is just an `nn.Linear`."""
    parts = (part for _, part in module.named_modules(remove_duplicate=False))
    applied = [part for part in parts if type(part) not in (nn.Sequential, *_INERT)]
    if not applied or type(layer := applied[0]) is not nn.Linear or _is_altered(module):
        return None
    links = _LINKS.get(layer.out_features, ()) if task.classes else ()
    if task.classes > 2 or len(applied) > 2 or any(type(link) not in links for link in applied[1:]):
        return None
    if layer.in_features != dim or layer.weight.dtype not in (torch.float32, torch.float64):
        return None
    weight = layer.weight.detach().cpu().double()
    bias = weight.new_zeros(len(weight)) if layer.bias is None else layer.bias.detach().cpu().double()
    if len(weight) == 2:
        weight, bias = weight[1:] - weight[:1], ties_to_first(bias[1:] - bias[:1])
    model = Linear.of(weight, None if layer.bias is None else bias)
    model.bias.data, model.task = bias, task
    return model


def ties_to_first(difference: Tensor) -> Tensor:
    """Lower the second logit's lead over the first, so that a tie goes to the first, as under `argmax`."""
    return difference.nextafter(torch.full_like(difference, -math.inf)) - torch.finfo(difference.dtype).tiny


def _linear(model: Linear) -> Family:
    # A buffer within rounding of 0 only breaks ties.
    has_bias = isinstance(model.bias, nn.Parameter) or bool((model.bias.double().abs() > 1e-300).any())
    dim, bias = model.weight.shape[-1], "penalized" if has_bias else "none"
    name = f"halfspaces in R^{dim}" if has_bias else f"halfspaces through the origin of R^{dim}"
    return Family(name, halfspace_facts(dim, bias), {"w_norm": norm_of(model, bias)})


def _kernel(model: KernelModel) -> Family | None:
    if type(model.kernel) not in (RBF, PolynomialKernel):
        return None
    # |w|² = Σ c_i c_j K(x_i, x_j), and the bias counts in the norm.
    square = (model.coefficients * (model(model.points) - model.bias[:, None])).sum(-1).clamp_min(0)
    known = halfspace_facts(model.points.shape[-1], "penalized", model.kernel)
    return Family(f"rules of the kernel {model.kernel!r}", known, {"w_norm": (square + model.bias**2).sqrt()})


def _polynomial(model: Polynomial) -> Family:
    known = {
        "hypothesis_class": PolynomialSigns(model.degree, model.centre.shape[-1]),
        "feature_map": Unavailable("needs features fixed beforehand, and this basis is scaled to a sample"),
    }
    return Family(f"signs of polynomials of degree {model.degree}", known)


def _dense_growth(model: LayeredNetwork, dim: int) -> Growth:
    return network_growth(_dense(model, dim))


def _dense(model: LayeredNetwork, dim: int) -> LayeredNetwork:
    widths = [dim, *model.widths[1:]]
    return LayeredNetwork(widths, model.activation, classes=model.task.classes, generator=torch.Generator())


def _network(model: LayeredNetwork) -> Family:
    # A sparse graph may have been chosen from the sample, so only the dense one counts as fixed.
    dense = _dense(model, model.widths[0])
    bits = torch.finfo(model.weight.dtype).bits * dense.num_edges
    known: dict[str, Any] = {"log_class_size": bits * math.log(2)}
    try:
        known |= {"growth": network_growth(dense), "affine_growth": functools.partial(_dense_growth, model)}
    except NotApplicable as refusal:
        known["growth"] = Unavailable(str(refusal))
    if model.activation == "sign" and model.task.classes == 2:
        known["sign_edges"] = dense.num_edges
    observed = {"description_bits": torch.full(model.batch_shape, bits)}
    return Family(
        f"dense {model.activation} networks of its widths, with {dense.num_edges:,} edges", known, observed
    )


def _sign_changes(model: SignChanges) -> Family:
    # SRM and MDL choose the number of changes from the sample, so it is paid for.
    changes = model.cuts.shape[-1]
    known = {"hypothesis_class": PolynomialSigns(changes, 1)}
    return Family(
        "rules on the line, with δ shared among the numbers of sign changes", known, rank=changes + 1
    )


def _box(model: Box) -> Family:
    return Family("axis-parallel boxes", {"hypothesis_class": Boxes(model.low.shape[-1])})


def _lookup(model: LookupTable) -> Family:
    points = model.labels.shape[-1]
    return Family(f"labelings of {points:,} points", {"hypothesis_class": AllFunctions(points)})


_FAMILIES: dict[type, Callable[[Any], Family | None]] = {
    Linear: _linear,
    KernelModel: _kernel,
    Polynomial: _polynomial,
    LayeredNetwork: _network,
    SignChanges: _sign_changes,
    Box: _box,
    LookupTable: _lookup,
}
