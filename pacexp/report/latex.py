"""Write tables in LaTeX. Users' text stays text, and pdflatex can set our Greek and mathematics."""

import re
import unicodedata

from pacexp._core.errors import InputError, require_choice
from pacexp.report.tables import Table, own_table, tables_of
from pacexp.store.data import ResultData

_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_MATHS = {"√": r"\surd", "≤": r"\leq", "≥": r"\geq", "−": "-", "×": r"\times", "·": r"\cdot", "±": r"\pm"}
_MATHS |= {"∞": r"\infty", "≈": r"\approx", "|": "|", "<": "<", ">": ">", "⁻": "{}^{-}"}
_MATHS |= {each: f"{{}}^{{{digit}}}" for digit, each in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
_MATHS |= {each: f"{{}}_{{{digit}}}" for digit, each in enumerate("₀₁₂₃₄₅₆₇₈₉")}
for _letter in _GREEK:
    _name = unicodedata.name(_letter).split()[-1].replace("LAMDA", "LAMBDA")
    _MATHS[_letter] = "\\" + (_name.capitalize() if _letter.isupper() else _name.lower())
# pandas escapes too few of these: at the start of a row, [ and * are read as options of the line break.
_ESCAPES = str.maketrans(
    {each: f"\\{each}" for each in "&%$#_{}"}
    | {each: f"{{{each}}}" for each in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--"}
    | dict.fromkeys(map(chr, range(32)), " ")
    | {each: f"${maths}$" for each, maths in _MATHS.items()}
)


def escaped(text: str) -> str:
    return text.translate(_ESCAPES)


def _cell(text: str) -> str:
    if power := re.fullmatch(r"(-?[\d.]+)e([-+]\d+)", text):
        return rf"${power[1]} \times 10^{{{int(power[2])}}}$"
    if text in ("inf", "-inf") or re.fullmatch(r"-[\d.]+", text):
        return "$" + text.replace("inf", r"\infty") + "$"
    return escaped(text)


def _table(table: Table) -> str:
    alignment = "".join("r" if table.is_numeric(heading) else "l" for heading in table.cells)
    cells = table.cells.map(_cell).rename(columns=escaped)
    caption = escaped(f"{table.title}. {table.remark}".strip())
    return cells.to_latex(index=False, escape=False, column_format=alignment, caption=caption)


def to_latex(result: ResultData, name: str | None) -> str:
    """See `Result.to_latex`."""
    if name is not None:
        require_choice("the table's name", name, result.tables)
    if not (tables := tables_of(result) if name is None else [own_table(result, name)]):
        raise InputError(
            f"this result prints no table; name one of its own: {', '.join(result.tables) or 'none'}"
        )
    return "\n".join(map(_table, tables))
