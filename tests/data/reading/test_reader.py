import bz2
import gzip
import io
import lzma
import zipfile
from dataclasses import fields

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from pacexp import InputError, certify
from pacexp.data import read_table
from pacexp.data.reading import columns, files
from pacexp.data.reading.options import ReadKeywords, ReadOptions

HEADER = ["Größe", "income", "town", "change", "outcome"]


def _rows():
    random = np.random.default_rng(0)
    for row in range(40):
        change = random.normal()
        yield [
            "" if row % 9 == 4 else f"{random.uniform(1.5, 2):.2f}",
            str(random.integers(900, 90_000)),
            str(random.choice(["Köln", "Paris", "Oslo"])),
            f"{change:.4f}",
            "well" if change + random.normal() > 0 else "sick",
        ]


ROWS = list(_rows())


def text(rows=None, header=HEADER, separator=",", end="\n", cell=str):
    lines = [header] * bool(header) + [list(map(cell, row)) for row in rows or ROWS]
    return "".join(separator.join(line) + end for line in lines)


def with_column(position, change):
    return [[change(cell) if j == position else cell for j, cell in enumerate(row)] for row in ROWS]


def frame():
    return pd.read_csv(io.StringIO(text()))


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append([None if pd.isna(cell) else cell for cell in row])
    book.save(file)
    return file.getvalue()


def saved(folder, content, name="table.csv"):
    (path := folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


FORMS = {
    "tabs": lambda: text(separator="\t"),
    "semicolons": lambda: text(separator=";"),
    "pipes": lambda: text(separator="|"),
    "single quotes": lambda: text(header=[f"'{name}'" for name in HEADER], cell="'{}'".format),
    "aligned columns": lambda: text(separator="  ", cell=lambda cell: f"{cell or '?':>8}"),
    "no header": lambda: text(header=None),
    "decimal commas": lambda: text(separator=";").replace(".", ","),
    "quoted decimal commas": lambda: text(cell=lambda cell: f'"{cell.replace(".", ",")}"'),
    "thousands commas": lambda: text(with_column(1, lambda cell: f'"{int(cell):,}"')),
    "thousands points": lambda: text(with_column(1, lambda cell: f"{int(cell):,}"), separator=";").translate(
        {ord(","): ".", ord("."): ","}
    ),
    "currency": lambda: text(with_column(1, "${}".format)),
    "typographic minus": lambda: text().replace("-", "−"),
    "byte-order mark": lambda: text().encode("utf-8-sig"),
    "byte-order mark, no header": lambda: text(header=None).encode("utf-8-sig"),
    "windows": lambda: text(end="\r\n").encode("cp1252"),
    "utf-16": lambda: text(separator="\t", end="\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda: text().encode("utf-16-be"),
    "old mac": lambda: text(end="\r"),
    "no last line end": lambda: text().rstrip(),
    "empty rows": lambda: "\n" + text(end="\n\n") + ",,,,\n",
    "title": lambda: "Survey of 2024\n\n" + text(),
    "padded title": lambda: "Survey of 2024,,,,\n,,,,\n" + text(),
    "comments": lambda: "# made by a script\n" + text() + "# the end\n",
    "total": lambda: text() + "Total,123456,,0.5,\n",
    "excel's hint": lambda: "sep=;\n" + text(separator=";"),
    "stray spaces": lambda: text(separator=" , ", end=" \n"),
    "trailing separator": lambda: text(end=",\n"),
    "header case": lambda: text(header=[name.upper() for name in HEADER]),
    "label case": lambda: text().replace("well", "WELL", 3).replace("sick", "Sick", 5),
    "label with a full stop": lambda: text().replace("well", "well.", 3),
    "decomposed accent": lambda: text().replace("Köln", "Ko\u0308ln", 2),
    "? for gaps": lambda: text(cell=lambda cell: cell or "?"),
    "NA for gaps": lambda: text(cell=lambda cell: cell or "NA"),
    "gzip": lambda: gzip.compress(text().encode()),
    "bzip2": lambda: bz2.compress(text().encode()),
    "xz": lambda: lzma.compress(text().encode()),
    "zip": lambda: zipped({"data/": "", "data/t.csv": text(), "__MACOSX/data/._t.csv": "\0"}),
    "zipped xlsx": lambda: zipped({"t.xlsx": FORMS["xlsx"]()}),
    "parquet": lambda: frame().to_parquet(),
    "xlsx": lambda: workbook(data=[HEADER, *frame().to_numpy().tolist()]),
    "xlsx with a title": lambda: workbook(data=[["Survey"], [], HEADER, *frame().to_numpy().tolist()]),
}


def figures(data):
    certificate = certify(data, bounds="hypergeometric_vc", match_case=False).documents["certificate"]
    keys = ["upper", "errors", "n", "rows", "features", "training_errors", "training_bounds"]
    return {key: certificate[key] for key in keys}


@pytest.fixture(scope="module")
def clean():
    return figures(frame())


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_files_values_and_certificate(form, clean, tmp_path):
    path = saved(tmp_path, FORMS[form]())
    found, expected = read_table(path).frame, frame()
    np.testing.assert_array_equal(found.iloc[:, [0, 1, 3]], expected.iloc[:, [0, 1, 3]])
    assert found.iloc[:, 2].tolist() == expected["town"].tolist()
    assert figures(path) == clean


@pytest.mark.parametrize(
    ("content", "cause", "options", "expected"),
    [
        (
            'a,b\n"1,234",x\n"5,678",y\n',
            "'1,234' in column 'a'.*decimal=",
            {"decimal": "point"},
            [1234, 5678],
        ),
        ("a;b\n1.234;x\n900;y\n", "'1.234' in column 'a'.*decimal=", {"decimal": "comma"}, [1234, 900]),
        ("0,1,2\n5,3,1\n7,2,8\n", "row 1 .*header=true", {"header": True}, [5, 7]),
        ("a,b\nnil,y\n1,x\n3,x\n", "row 2 has 'nil'.*missing=", {"missing": "nil"}, [None, 1, 3]),
        ("a,b\n2b,y\n1,x\n3,x\n", "row 2 has '2b'.*text=", {"text": "A"}, ["2b", "1", "3"]),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "row 3 has 2 cells.*skip=3", {"skip": 3}, [1, 6]),
        ("a,b\ncm,kg\n1,2\n3,4\n5,6\n", "rows 1 and 2 .*skip=2", {"skip": [2]}, [1, 3, 5]),
        ("a,b\n1,x\ninf,y\n", "row 3 has an infinite.*missing=", {"missing": "inf"}, [1, None]),
        ("a,b\n$1,x\n€2,y\n", "mixes the units.*text=", {"text": 1}, ["$1", "€2"]),
        (workbook(notes=[["hi"]], data=[["a", "b"], [1, 2]]), "'notes', 'data'.*sheet=", {"sheet": 2}, [1]),
    ],
    ids=lambda value: "workbook" if isinstance(value, bytes) else None,
)
def test_an_ambiguous_file_names_the_cause_and_the_option(content, cause, options, expected, tmp_path):
    path = saved(tmp_path, content)
    with pytest.raises(InputError, match=cause):
        read_table(path)
    column = read_table(path, **options).frame.iloc[:, 0]
    assert [None if pd.isna(cell) else cell for cell in column] == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("a,b\n", "no rows of data"),
        ('{"a": [1, 2]}', "JSON"),
        ('a,b\n1,"x\n2,y\n3,z"\n4,w\n', "row 2 opens a quote"),
        (gzip.compress(text().encode(), mtime=0)[:-30], "cut short"),
        (b"PAR1 and no more", "Parquet file is damaged"),
        (b"PK\x03\x04 and no more", "not a sound xlsx"),
        (zipped({"a.csv": "", "b.csv": ""}), "archive of 'a.csv', 'b.csv'; unpack"),
        (b"\xd0\xcf\x11\xe0", "save it as xlsx"),
        (bytes(range(128)) * 9, "not a table"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else None,
)
def test_a_broken_file_is_refused(content, cause, tmp_path):
    with pytest.raises(InputError, match=rf"table\.csv: .*{cause}"):
        read_table(saved(tmp_path, content))


def cells(data, **options):
    found = read_table(data, **options).frame
    return {name: [None if pd.isna(cell) else cell for cell in column] for name, column in found.items()}


@pytest.mark.parametrize("rows", [2, 400])
def test_a_european_export_whose_commas_are_as_even_as_its_semicolons(rows, tmp_path):
    body = "0,412;Lyon;ja\n0,5;Nice;nein\n" * rows
    expected = {"dose": [0.412, 0.5] * rows, "town": ["Lyon", "Nice"] * rows, "y": ["ja", "nein"] * rows}
    assert cells(saved(tmp_path, "dose;town;y\n" + body)) == expected
    assert list(cells(saved(tmp_path, body)).values()) == list(expected.values())


@pytest.mark.parametrize("strays", [[3], [3, 9], [700]])
def test_a_stray_quote_in_tab_separated_text_is_part_of_its_cell(strays, tmp_path):
    remarks = ['"never again, she said' if row in strays else f"remark {row}" for row in range(800)]
    content = "n\tremark\n" + "".join(f"{row}\t{remark}\n" for row, remark in enumerate(remarks))
    assert cells(saved(tmp_path, content)) == {"n": list(range(800)), "remark": remarks}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("1,'Doe, Jane'\n2,'O''Neil'\n", ["Doe, Jane", "O'Neil"]),
        ('1,"say \\"hi\\", twice"\n2,x\n' * 3, ['say "hi", twice', "x"] * 3),
        ('1,"C:\\a\\"\n2,x\n' * 3, ["C:\\a\\", "x"] * 3),
        ('1,"two\nlines"\n' * 3, ["two lines"] * 3),
        ("1,'80s\n2,'90s\n" * 3, ["'80s", "'90s"] * 3),
        ("1,x\n" * 300 + '2,"y, z"\n', ["x"] * 300 + ["y, z"]),
        ("1\t6'1\"\n" * 300 + '2\t"y\tz"\n', ["6'1\""] * 300 + ["y z"]),
    ],
    ids=[
        "single quotes",
        "escapes",
        "paths",
        "line breaks",
        "apostrophes",
        "a late quoted cell",
        "inches and a late quoted cell",
    ],
)
def test_quotes_are_told_from_other_marks(rows, expected, tmp_path):
    assert cells(saved(tmp_path, f"a{rows[1]}b\n{rows}"))["b"] == expected


def test_compression_is_found_from_the_content(tmp_path):
    assert cells(saved(tmp_path, "a,b\n1,x\n", "plain.gz")) == {"a": [1], "b": ["x"]}


def test_every_row_left_out_and_every_cell_respelt_is_reported(tmp_path):
    content = "Survey\nprice,kind,note\n$1,a,x\n\n$2,A,x\n$9,b,x\n?,b,x\nTotal,,\n"
    table = read_table(saved(tmp_path, content), skip=6, ignore="NOTE")
    assert table.frame.index.tolist() == [3, 5, 7]
    said = " ".join(table.notes)
    for words in ("row 1 'Survey'", "row 8 'Total'", "1 empty row", "row 6", "'note'", "Gaps: 1 cell"):
        assert words in said
    assert "'$1' are read as '1'" in said
    assert "'A' is read as 'a'" in said


def test_text_and_match_case_keep_values_as_written(tmp_path):
    path = saved(tmp_path, "code,land\n007,NA\n7,na\n")
    found = read_table(path, text=["code", "land"], match_case=True).frame
    assert found.to_dict("list") == {"code": ["007", "7"], "land": ["NA", "na"]}


def test_a_guessed_encoding_is_said_and_can_be_set(tmp_path):
    path = saved(tmp_path, "a,b\n1,Łódź\n2,Łódź\n".encode("cp1250"))
    assert "a guess; encoding=" in read_table(path).notes[0]
    assert read_table(path, encoding="cp1250").frame["b"].tolist() == ["Łódź"] * 2


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5))
def test_floats_are_read_to_the_last_bit(tmp_path_factory, values):
    path = saved(tmp_path_factory.getbasetemp(), "a,b\n" + "".join(f"{value!r},x\n" for value in values))
    assert read_table(path).frame["a"].tolist() == values


def test_a_file_past_the_limit_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_BYTES", 1000)
    with pytest.raises(InputError, match="limit"):
        read_table(saved(tmp_path, gzip.compress(b"1,2\n" * 1000)))
    monkeypatch.delattr(files, "_read_within_limit")
    with pytest.raises(InputError, match="limit"):
        read_table(saved(tmp_path, b"1,2\n" * 1000))


def test_an_archive_that_unpacks_past_the_memory_is_refused_unpacked(tmp_path, monkeypatch):
    np.savez_compressed(npz := tmp_path / "t.npz", x=np.zeros((1000, 100)))
    archive = saved(tmp_path, zipped({"t.csv": "1,2\n" * 200_000}), "t.zip")
    monkeypatch.setattr(files, "free_host_memory", lambda: 500_000)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    for use, path in ((read_table, archive), (read_table, npz), (files.require_room_to_unpack, npz)):
        with pytest.raises(InputError, match=r"needs .* of memory"):
            use(path)


def test_a_sparse_matrix_is_its_dense_copy_within_the_limits():
    counts = np.random.default_rng(0).poisson(0.2, (30, 5))
    for sparse in (scipy.sparse.csr_matrix, scipy.sparse.coo_array):
        np.testing.assert_array_equal(read_table(sparse(counts)).frame, counts)
    with pytest.raises(InputError, match="limit of"):
        read_table(scipy.sparse.coo_array((10**6, 10**6)))


def test_the_reading_options_are_split_from_other_keywords():
    assert ReadKeywords.__annotations__ == {each.name: each.type for each in fields(ReadOptions)}
    assert ReadOptions.split({"separator": "tab", "workers": 2}) == (ReadOptions("\t"), {"workers": 2})


def test_text_is_not_taken_for_utf8_because_it_begins_in_ascii(tmp_path):
    content = "a,b\n" + "1,Rome\n" * 40_000 + "2,Größe\n"
    assert "a guess; encoding=" in read_table(saved(tmp_path, content.encode("cp1252"))).notes[0]


@pytest.mark.parametrize("form", ["tabs", "parquet", "xlsx"])
def test_too_many_cells_are_refused(form, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_CELLS", 100)
    with pytest.raises(InputError, match="limit of 100 cells"):
        read_table(saved(tmp_path, FORMS[form]()))


@pytest.mark.parametrize(
    "options",
    [{"separator": "ab"}, {"decimal": ";"}, {"encoding": "morse"}, {"header": 0}, {"skip": 99}, {"sep": ","}],
)
def test_a_bad_option_is_named(options, tmp_path):
    with pytest.raises(InputError, match=next(iter(options))):
        read_table(saved(tmp_path, text()), **options)


@pytest.mark.parametrize("width", [2, 3, 6])
@pytest.mark.parametrize("values", ["fractions", "bits"])
def test_the_numbers_that_pandas_writes_above_an_array_are_its_header(width, values, tmp_path):
    array = np.random.default_rng(0).random((30, width))
    array = array if values == "fractions" else array.round().astype(int)
    found = read_table(saved(tmp_path, pd.DataFrame(array).to_csv())).frame
    assert list(found) == list(map(str, range(width)))
    np.testing.assert_array_equal(found, array)


@pytest.mark.parametrize("width", [1, 2, 3])
def test_without_the_index_they_are_a_question(width, tmp_path):
    array = np.random.default_rng(0).random((30, width))
    path = saved(tmp_path, pd.DataFrame(array).to_csv(index=False))
    with pytest.raises(InputError, match="header=true"):
        read_table(path)
    np.testing.assert_array_equal(read_table(path, header=True).frame, array)


@pytest.mark.parametrize("first", [",0,1", "0,1,0", "0,1"])
def test_a_first_row_of_small_numbers_is_still_data(first, tmp_path):
    rest = "0.5,1,0\n0.7,0,1\n" if first.count(",") == 2 else "1,0\n2,1\n"
    assert len(read_table(saved(tmp_path, f"{first}\n{rest}")).frame) == 3


def test_months_are_not_decimals(tmp_path):
    path = saved(tmp_path, "month,rate\n?,1.2021\n01.2021,1.1984\n10.2020,1.2003\n")
    assert cells(path) == {"month": [None, "01.2021", "10.2020"], "rate": [1.2021, 1.1984, 1.2003]}
    path = saved(tmp_path, "month,y\n9.2020,a\n10.2020,b\n1.2021,a\n")
    with pytest.raises(InputError, match=r"'9\.2020'.*text=month or decimal=point"):
        read_table(path)
    assert cells(path, text="month")["month"] == ["9.2020", "10.2020", "1.2021"]
    assert cells(path, decimal="point")["month"] == [9.202, 10.202, 1.2021]


def test_columns_of_numbers_and_codes_lead_with_the_option_that_settles_them_all(tmp_path):
    tickets = [f"A/5 {21171 + row}" if row % 4 == 0 else str(113803 + row) for row in range(40)]
    boats = ["ABCD"[row // 4 % 4] if row % 4 == 1 else str(row) for row in range(40)]
    path = saved(tmp_path, pd.DataFrame({"ticket": tickets, "boat": boats, "age": 30}).to_csv(index=False))
    with pytest.raises(InputError, match=r"row 2 has 'A/5 21171'[^=]* text=\[ticket,boat\]"):
        read_table(path)
    assert cells(path, text="[ticket,boat]") == {"ticket": tickets, "boat": boats, "age": [30] * 40}


def test_a_refusal_quotes_the_cell_as_written_and_its_remedy_works(tmp_path):
    path = saved(tmp_path, "voucher,y\nB/7 40312,0\n5000,1\n5001,0\n")
    with pytest.raises(InputError, match=r"has 'B/7 40312'.*missing='B/7 40312'"):
        read_table(path)
    assert cells(path, missing="B/7 40312")["voucher"] == [None, 5000, 5001]
    with pytest.raises(InputError, match=r"'\$1,234' in column"):
        read_table(saved(tmp_path, 'a,b\n"$1,234",x\n$900,y\n'))


@pytest.mark.parametrize("gap", [" ", "   "])
def test_aligned_columns_with_a_tab_among_them(gap, tmp_path):
    content = f'18.0{gap}8{gap}307.0\t"ford torino"\n15.0{gap}6{gap}350.0\t"amc rebel"\n' * 3
    assert list(cells(saved(tmp_path, content)).values()) == [
        [18, 15] * 3,
        [8, 6] * 3,
        [307, 350] * 3,
        ["ford torino", "amc rebel"] * 3,
    ]


def test_aligned_numbers_before_a_tab_and_unquoted_words_are_a_question(tmp_path):
    with pytest.raises(InputError, match="separator=whitespace"):
        read_table(saved(tmp_path, "18.0  8  307.0\tford gran torino\n15.0  6  350.0\tamc rebel\n" * 3))


def test_spaces_within_tab_separated_cells_part_nothing(tmp_path):
    content = "place\tsum\tpoint\n" + "Route 66\t1 234\t12 34\n" * 3
    assert cells(saved(tmp_path, content)) == {
        "place": ["Route 66"] * 3,
        "sum": [1234] * 3,
        "point": ["12 34"] * 3,
    }


def test_skip_leaves_out_rows_of_stored_tables_too():
    assert read_table({"a": ["1", "oops", "3"]}, skip=2).frame["a"].to_dict() == {1: 1, 3: 3}


def test_a_wide_table_is_converted_in_few_calls_and_as_each_column_alone(tmp_path, monkeypatch):
    array = np.random.default_rng(0).normal(size=(30, 3000)).round(4)
    array[::7, ::5] = np.nan
    path = saved(tmp_path, pd.DataFrame(array).add_prefix("g").assign(y="a").to_csv(index=False))
    calls, parse = [], columns._parse
    monkeypatch.setattr(columns, "_parse", lambda *given: calls.append(1) or parse(*given))
    np.testing.assert_array_equal(read_table(path).frame.iloc[:, :-1], array)
    assert len(calls) < 3000 / 20


def test_a_column_in_doubt_does_not_borrow_a_mark_where_the_file_has_both(tmp_path):
    with pytest.raises(InputError, match=r"'1\.234' in column 'b'"):
        read_table(saved(tmp_path, "a;b;c\n0.5;1.234;0,5 €\n0.25;2.345;1,25 €\n"))
