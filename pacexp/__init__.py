"""A laboratory for statistical learning theory in PyTorch."""

import importlib
from typing import TYPE_CHECKING, Any

from pacexp.errors import ConvergenceWarning, InputError, NotApplicable

if TYPE_CHECKING:
    from pacexp.protocols import *  # noqa: F403
    from pacexp.report import Result, load  # noqa: F401


def __getattr__(name: str) -> Any:
    for home in ("pacexp.report", "pacexp.protocols") if not name.startswith("_") else ():
        if name in (module := importlib.import_module(home)).__all__:
            return getattr(module, name)
    raise AttributeError(f"module 'pacexp' has no attribute {name!r}")


__all__ = ["ConvergenceWarning", "InputError", "NotApplicable"]
