"""Studies that return a `Result`."""

from pacexp.protocols.capacity import capacity
from pacexp.protocols.curve import learning_curve

__all__ = ["capacity", "learning_curve"]
