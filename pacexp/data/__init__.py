"""Users' own tables: features and labels, their preprocessing, and saved predictors."""

from typing import TYPE_CHECKING, Any

from pacexp.data.reading.reader import Dataset, read_table

if TYPE_CHECKING:
    from pacexp.data.predictor import Predictor, load_predictor


def __getattr__(name: str) -> Any:
    # Reading a table does not need torch, which a predictor does.
    if name in __all__:
        from pacexp.data import predictor

        return getattr(predictor, name)
    raise AttributeError(f"module 'pacexp.data' has no attribute {name!r}")


__all__ = ["Dataset", "Predictor", "load_predictor", "read_table"]
