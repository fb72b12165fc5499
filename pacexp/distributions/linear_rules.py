"""Recognise the models and classes whose risks have closed forms."""

from typing import TypeGuard, TypeVar

from torch import Tensor

from pacexp._core.errors import InputError
from pacexp.classes.linear import Halfspaces, PolynomialSigns
from pacexp.models.base import Model
from pacexp.models.linear import Linear
from pacexp.models.regions import Box

Kind = TypeVar("Kind", bound=Model)


def scores_like(model: Model, kind: type[Kind]) -> TypeGuard[Kind]:
    """Return whether a closed form for `kind` holds for the model, which must not have replaced `forward`."""
    return isinstance(model, kind) and type(model).forward is kind.forward


def _require_inputs(weights: Tensor, dim: int) -> None:
    if weights.shape[-1] != dim:
        raise InputError(f"the model takes {weights.shape[-1]} inputs, but the distribution has {dim}")


def coefficients(model: Model, dim: int) -> tuple[Tensor, Tensor] | None:
    """Return w and b in float64 if the model's scores are w·x + b."""
    if not scores_like(model, Linear):
        return None
    _require_inputs(model.weight, dim)
    return model.weight.double(), model.bias.double()


def box_sides(model: Model, dim: int) -> tuple[Tensor, Tensor] | None:
    """Return `low` and `high` in float64 if the model is a box."""
    if not scores_like(model, Box):
        return None
    _require_inputs(model.low, dim)
    return model.low.double(), model.high.double()


def holds_polynomials(hypothesis_class: object, dim: int, degree: int, through_origin: bool = False) -> bool:
    """Return whether the class is known to hold the sign of every polynomial of this degree on R^dim."""
    if isinstance(hypothesis_class, Halfspaces):
        return hypothesis_class.dim == dim and degree <= 1 and (hypothesis_class.bias or through_origin)
    if isinstance(hypothesis_class, PolynomialSigns):
        return hypothesis_class.dim == dim and degree <= hypothesis_class.degree
    return False
