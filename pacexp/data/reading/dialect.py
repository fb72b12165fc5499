"""Find the separator and the quoting of delimited text, from a sample of its lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from statistics import fmean

import pyarrow as pa
import pyarrow.compute as pc

from pacexp._core.errors import InputError
from pacexp._core.wording import quoted
from pacexp.data.reading.columns import looks_numeric
from pacexp.data.reading.options import SEPARATORS, WHITESPACE

WORD = r'"[^"]*(?:""[^"]*)*"|[^ \t\n]+'
_SNIFFED_CELLS_PER_LINE = 100
_SNIFFER_LINES = 60


@dataclass(frozen=True)
class Dialect:
    """Splits lines into cells. `quote` is None where quotation marks are ordinary characters."""

    separator: str
    quote: str | None = '"'
    escape: str | None = None

    def split(self, line: str) -> list[str]:
        if self.separator == WHITESPACE:
            return [word.strip('"') for word in re.findall(WORD, line)]
        if self.quote is None or self.quote not in line:
            return [cell.strip() for cell in line.split(self.separator)]
        try:
            cells = next(
                csv.reader(
                    [line],
                    delimiter=self.separator,
                    quotechar=self.quote,
                    escapechar=self.escape,
                    skipinitialspace=True,
                )
            )
        except csv.Error:
            cells = line.split(self.separator)
        return [cell.strip() for cell in cells]


def usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """Return the commonest number of cells in a row, other than 1, and how many rows have it."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def _plausible_separators(lines: list[str]) -> list[str]:
    """Return the separators that give even rows with numbers in them, or else the most even one."""
    splits = {each: list(map(Dialect(each).split, lines)) for each in SEPARATORS.values()}
    even = {each: usual_width(rows)[1] for each, rows in splits.items()}
    if 2 * sum(len(row) > 1 for row in splits[WHITESPACE]) < len(lines):
        even[WHITESPACE] = 0
    cells = {
        each: [cell for row in rows for cell in row[:_SNIFFED_CELLS_PER_LINE] if cell] or [""]
        for each, rows in splits.items()
        if even[each] >= max(1, 0.7 * max(even.values()))
    }
    numbers = {each: fmean(map(looks_numeric, found)) for each, found in cells.items()}
    # Spaces also occur within cells, so they yield to any other separator but a decimal comma, or
    # a tab among aligned columns.
    words = cells.pop(WHITESPACE, [])
    commas = [looks_numeric(word) and word[-1] != "," for word in words if "," in word]
    decimal_commas = "," in cells and fmean(commas or [0]) > 0.9
    if decimal_commas and (numbers[WHITESPACE] > numbers[","] or even[WHITESPACE] > even[","]):
        del cells[","]
    runs = [run for row in splits["\t"] if (run := next(filter(_is_run_of_numbers, row[:3]), None))]
    if "\t" in cells and 2 * len(runs) > len(lines):
        if words and even[WHITESPACE] >= even["\t"]:
            del cells["\t"]
        elif any("  " in run for run in runs):
            raise InputError(
                f"{quoted(runs[0])} could be one cell or aligned columns; "
                "settle it with separator=tab or separator=whitespace"
            )
    if words and not cells:
        return [WHITESPACE]
    return [each for each in cells if numbers[each]] or [max(cells, key=even.__getitem__, default=",")]


def _is_run_of_numbers(cell: str) -> bool:
    """Tell whether a cell holds several numbers, unlike 1 234, Route 66 or 5 May 2021."""
    words = cell.split()[:_SNIFFED_CELLS_PER_LINE]
    numbers = 0 if looks_numeric(cell) else sum(map(looks_numeric, words))
    return 2 * numbers > len(words) > 1 and (numbers >= min(len(words), 3) or "  " in cell)


def _quotes_close(content: bytes, separator: str, quote: str, escapes: bool = True) -> bool:
    """Tell whether each cell that opens with the quote also ends with it."""
    end = re.escape(separator) + r"\n"
    inner = rf"[^{quote}]|{quote}{quote}" + (rf"|\\{quote}" if escapes else "")
    cell = rf" *({quote}({inner})*{quote} *|[^ {quote}{end}][^{end}]*)?"
    return pc.match_substring_regex(pa.scalar(content), f"^({cell}[{end}])*{cell}$").as_py()


def sniff(lines: list[str], separator: str | None, content: bytes) -> Dialect:
    """Find the dialect of the sampled `lines`. An unusual quoting must fit the whole `content`."""
    import clevercsv  # It is slow to import, and most runs read no file.

    separators = [separator] if separator else _plausible_separators(lines)
    if (first := separators[0]) == WHITESPACE:
        return Dialect(WHITESPACE)
    sample = "".join(
        first.join(line.split(first)[:_SNIFFED_CELLS_PER_LINE]) + "\n" for line in lines[:_SNIFFER_LINES]
    )
    found = clevercsv.Sniffer().sniff(sample, separators) or clevercsv.dialect.SimpleDialect("", "", "")
    separator = found.delimiter or first
    opened = found.quotechar == "'" and re.search(r"(?<!\w)'", sample)
    quote = "'" if opened and _quotes_close(content, separator, "'") else '"'
    if separator == "\t" and found.quotechar != quote and b'"' in content:
        return Dialect(separator, quote if _quotes_close(content, separator, quote) else None)
    if found.escapechar == "\\" and f"\\{quote}" in sample:
        return Dialect(
            separator, quote, None if _quotes_close(content, separator, quote, escapes=False) else "\\"
        )
    return Dialect(separator, quote)
