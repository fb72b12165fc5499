"""What bounds may assume of a model, however it was trained: a class, or a feature map and a norm.

`family_of` serves a model that comes without its learner, and `facts_of_fit` one that a learner returned.
Only a model's exact type vouches for its form, since a subclass or a hook may compute anything else.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError, NotApplicable
from pacexp._core.inheritance import is_ours
from pacexp._core.seeding import global_seed
from pacexp.bounds.growth import Growth
from pacexp.bounds.networks import network_growth
from pacexp.classes import AllFunctions, Boxes, Halfspaces, PolynomialSigns
from pacexp.classes.halfspace_facts import halfspace_facts, norm_of
from pacexp.data.dependence import SCALED
from pacexp.facts import VOCABULARY, Facts, Unavailable
from pacexp.learners.base import Fit
from pacexp.learners.trajectory import AtStep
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
from pacexp.models.from_torch import as_own_model, is_altered
from pacexp.models.kernels import RBF, PolynomialKernel

_OF_A_CLASS = ("hypothesis_class", "growth", "log_class_size", "sign_edges", "feature_map")
_OF_THE_SETTING = (
    *("m", "delta", "dim", "task", "distribution", "learner"),
    *("architecture", "affine_growth", "scaled_by_sample"),
)
_OWN_GROUNDS = {"description_bits", "compression_size", "stable_compression_size"}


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
    family = describe(model) if describe and suits and not is_altered(model) else None
    if family is None:
        unknown = Unavailable(f"needs a class fixed beforehand, and none is known that holds this {name}")
        return Family("", dict.fromkeys(_OF_A_CLASS, unknown), {"description_bits": unknown})
    other = Unavailable(f"is for another kind of rule than {family.name}")
    known = {"sign_edges": other, "feature_map": other} | family.known
    return replace(family, known=known, observed={"description_bits": other} | family.observed)


def declared_facts(known: Facts) -> Facts:
    """Add the facts that follow from the `architecture` that a learner declares, if it declares one."""
    if isinstance(architecture := _architecture(known), LayeredNetwork):
        known = known.with_defaults(_network_facts(architecture))
    elif architecture is not None and known["task"].classes == 2:
        known = known.with_defaults(_linear(architecture).known)
    return _for_scaled_inputs(known) if known.get("scaled_by_sample") else known


def _for_scaled_inputs(known: Facts) -> Facts:
    """Keep only the setting, and the growth of a class that is closed under shifts and scalings."""
    kept = {name: known.get(name) for name in _OF_THE_SETTING}
    withheld = dict.fromkeys([*_OF_A_CLASS, "fixed_architecture", "affordable_refit"], Unavailable(SCALED))
    growth = kept["affine_growth"] and kept["affine_growth"](known["dim"])
    return Facts(withheld | kept | {"growth": growth, "retrained": SCALED})


def facts_of_fit(known: Facts, fit: Fit, train_scores: Tensor, y: Tensor) -> tuple[Facts, dict[str, Any]]:
    """Return the known and the observed facts of a fit, with those added that follow from its model.

    They speak only of a family that is fixed before the sample: the declared `architecture`, or else all
    halfspaces of the inputs. No weight has a say in which family that is.
    """
    model, scaled = fit.model, known.get("scaled_by_sample")
    if (architecture := _architecture(known)) is not None:
        _require_member(model, architecture, known["learner"].label)
        known = declared_facts(known)
        if isinstance(architecture, LayeredNetwork):
            bits = torch.full(model.batch_shape, _code_length(architecture))
            return known, {"description_bits": Unavailable(SCALED) if scaled else bits} | fit.facts
    elif type(model) is Linear and not is_altered(model) and _leaves_room_for_halfspaces(known, fit):
        halfspaces = (
            {"growth": Growth("halfspaces", known["dim"])}
            if scaled
            else halfspace_facts(known["dim"], "penalized")
        )
        known = known.with_defaults(halfspaces)
    else:
        if type(model) is LayeredNetwork and not _stated(known):
            known = known.with_defaults(dict.fromkeys(["growth", "log_class_size"], _undeclared(model)))
        return known, fit.facts
    assert isinstance(model, Linear)
    # A norm that the learner reports might leave out the bias.
    observed = {"w_norm": norm_of(model, "penalized").nan_to_num(math.inf, math.inf)}
    if (diverged := observed["w_norm"].isinf()).any():
        # Margins of 0 give those trials the trivial bounds.
        observed["train_margins"] = (train_scores * y).masked_fill(diverged[:, None], 0)
    return known, fit.facts | observed


def _stated(known: Facts) -> set[str]:
    """Return the names of the facts that the learner states, and on which bounds rely."""
    # `facts` may build a module, whose draws must not disturb a training in another thread.
    with global_seed(0):
        return known["learner"].facts(known["m"], known["dim"], known["task"]).keys() & VOCABULARY.keys()


def _leaves_room_for_halfspaces(known: Facts, fit: Fit) -> bool:
    """Return whether the learner makes no claim that the facts of all halfspaces could alter.

    A claim about its algorithm, such as `exact_erm`, would be read as speaking of the class and the features
    that are added here. And a code or a compression brings bounds whose share of δ must not depend on the
    kind of model that a sample leads to.
    """
    learner = known["learner"]
    if known["task"].classes != 2 or fit.facts.keys() & _OWN_GROUNDS:
        return False
    if not (stated := _stated(known)):
        return True
    # What a built-in learner states is complete.
    built_in = is_ours(type(learner.learner if isinstance(learner, AtStep) else learner))
    return (
        not built_in and stated == {"hypothesis_class"} and type(known.get("hypothesis_class")) is Halfspaces
    )


def _undeclared(model: LayeredNetwork) -> Unavailable:
    widths, task = ", ".join(map(str, model.widths[1:])), "" if model.task.classes else ", classes=0"
    shape = f"LayeredNetwork([dim, {widths}], {model.activation!r}{task})"
    return Unavailable(
        "needs the network's shape to be fixed before the sample; if it is, let the learner's "
        f"`facts(self, m, dim, task)` return {{'architecture': {shape}}}"
    )


def _architecture(known: Facts) -> Linear | LayeredNetwork | None:
    """Return the learner's declared architecture as one of pacexp's models, or refuse the declaration."""
    if (declared := known.get("architecture")) is None:
        return None
    model = as_own_model(declared, known["dim"], known["task"]) if isinstance(declared, nn.Module) else None
    if type(model) is Linear or (type(model) is LayeredNetwork and model.task == known["task"]):
        return model
    raise InputError(
        f"architecture: {known['learner'].label} must declare a Linear, a LayeredNetwork, or an "
        f"nn.Sequential of nn.Linear layers and one activation, that suits this {known['task'].kind} task, "
        f"not {declared!r}"
    )


def _require_member(model: Model, architecture: Linear | LayeredNetwork, label: str) -> None:
    if difference := _difference(model, architecture):
        raise InputError(
            f"{label} returned a model that does not match the `architecture` in its facts, so the bounds "
            f"would not hold: {difference}"
        )


def _difference(model: Any, architecture: Linear | LayeredNetwork) -> str:
    """Say how the model leaves the architecture's family, or return "" if it does not."""
    kind, declared_kind = type(model), type(architecture)
    if kind is not declared_kind:
        return f"it is a {kind.__name__}, and not a {declared_kind.__name__} of one shape"
    if is_altered(model):
        return "it has a hook or a replaced `forward`"
    if isinstance(architecture, Linear):
        if model.weight.shape[-1] != architecture.weight.shape[-1]:
            return f"it has {model.weight.shape[-1]} inputs, and not {architecture.weight.shape[-1]}"
        return "it has a bias" if _is_offset(model) and not _has_bias(architecture) else ""
    found, declared = (f"{list(each.widths)} with {each.activation} units" for each in (model, architecture))
    if found != declared:
        return f"it is {found}, and not {declared}"
    if model.weight.element_size() > architecture.weight.element_size():
        return f"its weights are {model.weight.dtype}, so declare the network with .to({model.weight.dtype})"
    undeclared = ~architecture.mask.to(model.mask.device)[model.mask]
    return "it uses edges that are not declared" if (model.weight * undeclared).any() else ""


def _is_offset(model: Linear) -> bool:
    # A bias within rounding of 0 only breaks ties.
    return bool((model.bias.double().abs() > 1e-300).any())


def _has_bias(model: Linear) -> bool:
    return isinstance(model.bias, nn.Parameter) or _is_offset(model)


def _linear(model: Linear) -> Family:
    has_bias = _has_bias(model)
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


def _code_length(graph: LayeredNetwork) -> int:
    return torch.finfo(graph.weight.dtype).bits * graph.num_edges


def _network_facts(graph: LayeredNetwork) -> dict[str, Any]:
    """Return the facts of all networks with this graph, activation and dtype."""
    known: dict[str, Any] = {"log_class_size": _code_length(graph) * math.log(2), "counted_scores": True}
    try:
        known["growth"] = network_growth(graph)
        # A first layer absorbs an affine map of the inputs only if it is dense.
        if graph.mask.all():
            known["affine_growth"] = functools.partial(_dense_growth, graph)
    except NotApplicable as refusal:
        known["growth"] = Unavailable(str(refusal))
    if graph.activation == "sign" and graph.task.classes == 2:
        known["sign_edges"] = graph.num_edges
    return known


def _network(model: LayeredNetwork) -> Family:
    # A sparse graph may have been chosen from the sample, so only the dense one counts as fixed.
    dense = _dense(model, model.widths[0]).to(model.weight.dtype)
    name = f"dense {model.activation} networks of its widths, with {dense.num_edges:,} edges"
    observed = {"description_bits": torch.full(model.batch_shape, _code_length(dense))}
    return Family(name, _network_facts(dense) | {"fixed_architecture": True}, observed)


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
