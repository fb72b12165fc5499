"""Studies that return a `Result`."""

from pacexp.protocols.curve import learning_curve

__all__ = ["learning_curve"]
