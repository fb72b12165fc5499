"""Join learning curves that were run apart."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from pacexp.engine.audit import judge
from pacexp.report.result import Result


def stacked(results: Sequence[Result]) -> Result:
    """The first result with the points of all, which have the same keys, audited as one run."""
    if not results:
        return Result()

    def rows(name: str) -> pd.DataFrame:
        tables = [getattr(result, name) for result in results]
        return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)

    notes = [note for result in results for note in result.notes]
    return replace(
        results[0], trials=rows("trials"), summary=rows("summary"), audit=judge(rows("audit")), notes=notes
    )
