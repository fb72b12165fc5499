"""Hold a run's findings as plain data, which every writer and figure reads."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import pandas as pd

from pacexp._core.errors import as_list
from pacexp._core.schema import AUDIT_COLUMNS, STATISTICS
from pacexp.store.layout import Figure
from pacexp.store.models import ModelFile


def folder_name(text: str) -> str:
    """Escape a user's text so that it names one folder. Different texts get different names."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|%]|^\.', lambda found: f"%{ord(found[0]):02X}", text)


def study_folder(study: str) -> str:
    return f"studies/{folder_name(str(study))}"


def _empty(*columns: str) -> pd.DataFrame:
    return pd.DataFrame(columns=["learner", "m", *columns])


@dataclass(frozen=True, eq=False, repr=False)
class ResultData:
    """Holds the fields of a `Result`, which documents them."""

    trials: pd.DataFrame = field(default_factory=lambda: _empty("trial"))
    summary: pd.DataFrame = field(default_factory=lambda: _empty("loss", "quantity", *STATISTICS))
    audit: pd.DataFrame = field(default_factory=lambda: _empty(*AUDIT_COLUMNS))
    _: KW_ONLY
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    documents: dict[str, Any] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    model_files: dict[str, ModelFile] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    info: dict[str, Any] = field(default_factory=dict)
    finished: bool = True

    @property
    def keys(self) -> list[str]:
        """Return the columns that name a point: the study, the learner, m and the swept parameters."""
        columns = list(self.summary.columns)
        return columns[: columns.index("loss")]

    def select(self, wanted: Mapping[str, Any]) -> Self:
        """Keep the rows that `Result.where` keeps, but ignore a key that no table has.

        :meta private:
        """

        def rows(table: pd.DataFrame) -> pd.DataFrame:
            for name, values in wanted.items():
                if name in table:
                    table = table[table[name].isin(as_list(values))]
            return table

        tables = {name: rows(table) for name, table in self.tables.items()}
        return replace(
            self, trials=rows(self.trials), summary=rows(self.summary), audit=rows(self.audit), tables=tables
        )
