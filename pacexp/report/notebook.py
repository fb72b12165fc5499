"""A result as a notebook shows it: the words and tables of the terminal, and its first figure."""

import base64
import warnings
from contextlib import suppress
from html import escape

from pacexp._core.errors import InputError
from pacexp.report.description import audit_lines, problem, status_lines
from pacexp.report.figures import plot
from pacexp.report.tables import tables_of
from pacexp.store.data import ResultData

_MOST_ROWS = 24


def _lines(lines: list[str]) -> str:
    return f"<p>{'<br>'.join(map(escape, lines))}</p>" if any(lines) else ""


def as_html(result: ResultData) -> str:
    facts = [f"{label}: {text}" for label, text in problem(result, exact=False).items()]
    parts = [_lines(status_lines(result) + facts)]
    for table in (each.thinned(_MOST_ROWS) for each in tables_of(result)):
        parts += [f"<h4>{escape(table.title)}</h4>", table.cells.to_html(index=False), _lines([table.remark])]
    parts.append(_lines(audit_lines(result) + result.notes))
    with suppress(InputError), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        png = base64.b64encode(plot(result)._repr_png_()).decode()  # type: ignore[attr-defined]
        parts.append(
            f'<img alt="the first figure" style="max-width: 100%" src="data:image/png;base64,{png}">'
        )
    # These classes keep MathJax from reading a user's dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
