"""Each theorem as a plain function, and its declaration as a bound that runs can audit."""

from pacexp.bounds.declaration import Bound, bound, shipped_bounds

__all__ = ["Bound", "bound", "shipped_bounds"]
