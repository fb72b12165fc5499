"""Tables that pandas writes in any ordinary dialect read back equal, or are refused."""

import csv

import numpy as np
import pandas as pd

from pacexp import InputError
from pacexp.data import read_table

WORDS = [
    ["yes", "no"],
    ["Köln", "Le Mans", "España"],
    ["Doe, Jane", "Roe; Richard", "a|b"],
    ["O'Neil", "'80s", "dogs'"],
    ['5" disk', '"never" again', "rod"],
    ["two\nlines", "one line"],
    ["2021-01-05", "2021-01-06 10:30:00"],
]
TABLES = 150


def column(random, rows):
    kind = random.integers(3 + len(WORDS) // 2)
    if kind == 0:
        values = pd.Series(random.integers(-500, 50_000, rows), dtype="Int64")
    elif kind < 3:
        values = pd.Series(random.normal(size=rows) * 10.0 ** random.integers(-6, 7))
        values = values.round(random.choice([1, 2, 3, 12]))
    else:
        values = pd.Series(random.choice(WORDS[random.integers(len(WORDS))], rows))
    return values.mask((random.random(rows) < random.choice([0, 0.1])) & (values.index > 0))


def table(random):
    rows, name = random.choice([12, 40, 40, 250]), random.choice(["c{}", "size {}", "mass {}, kg"])
    frame = pd.DataFrame({name.format(j): column(random, rows) for j in range(random.integers(1, 6))})
    return frame.assign(y=random.choice(["well", "sick"], rows))


def dialect(random):
    def one_of(*values):
        return values[random.integers(len(values))]

    quoting = one_of({}, {}, {"quoting": csv.QUOTE_ALL}, {"quoting": csv.QUOTE_NONNUMERIC})
    return quoting | {
        "sep": one_of(",", ";", "\t", "|"),
        "decimal": one_of(".", ".", ","),
        "quotechar": "'" if quoting and random.random() < 0.3 else '"',
        "header": one_of(True, True, False),
        "na_rep": one_of("", "NA", "?"),
        "lineterminator": one_of("\n", "\r\n"),
        "encoding": one_of("utf-8", "utf-8-sig", "utf-16", "cp1252"),
        "compression": one_of(None, None, "gzip"),
    }


def values(frame):
    def plain(cell):
        return None if pd.isna(cell) else cell.replace("\n", " ") if isinstance(cell, str) else cell

    return [list(map(plain, row)) for row in frame.to_numpy(object)]


def test_tables_read_back_equal_or_are_refused(tmp_path):
    refused = misguessed = 0
    for seed in range(TABLES):
        random = np.random.default_rng(seed)
        frame, options = table(random), dialect(random)
        frame.to_csv(tmp_path / "table", index=False, **options)
        try:
            read = read_table(tmp_path / "table")
            # A few accented letters can pass for another code page. The notes then say so.
            if options["encoding"] == "cp1252" and "cp1251" in " ".join(read.notes):
                misguessed, read = misguessed + 1, read_table(tmp_path / "table", encoding="cp1252")
            found = read.frame
        except InputError:
            refused += 1
            continue
        assert values(found) == values(frame), (seed, options)
        assert not options["header"] or list(found) == list(frame), (seed, options)
    assert refused < TABLES / 10 and misguessed < TABLES / 50
