"""Recognise the models and classes whose risks have closed forms."""

from torch import Tensor

from pacexp._core.errors import InputError
from pacexp.classes.linear import Halfspaces, PolynomialSigns
from pacexp.models.base import Model
from pacexp.models.linear import Linear


def coefficients(model: Model, dim: int) -> tuple[Tensor, Tensor] | None:
    """w and b in float64 if the scores are surely w·x + b. A subclass may compute anything else."""
    if not isinstance(model, Linear) or type(model).forward is not Linear.forward:
        return None
    if model.weight.shape[-1] != dim:
        raise InputError(f"the model takes {model.weight.shape[-1]} inputs, but the distribution has {dim}")
    return model.weight.double(), model.bias.double()


def holds_polynomials(hypothesis_class: object, dim: int, degree: int, through_origin: bool = False) -> bool:
    """Whether the class is known to hold the sign of every polynomial of this degree on R^dim."""
    if isinstance(hypothesis_class, Halfspaces):
        return hypothesis_class.dim == dim and degree <= 1 and (hypothesis_class.bias or through_origin)
    if isinstance(hypothesis_class, PolynomialSigns):
        return hypothesis_class.dim == dim and degree <= hypothesis_class.degree
    return False
