"""A model that was trained elsewhere sees a file's rows as pandas reads them."""

import io

import numpy as np
import pandas as pd
import pytest

from pacexp.data.examples import id_like, read_foreign_examples
from pacexp.data.reading.options import ReadOptions

TEXT = """,kind,flag,count,ticket,note,month,y
0,up,True,1,17,"a, b",01.2021,yes
1,UP,False,2,A/5 21171,?,02.2021,no
2, up,True,3,18,"two
lines",03.2021,no
3,Up.,False,4,19,None,04.2021,yes
"""


def read(folder, content, names=(), **options):
    (path := folder / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_foreign_examples(path, "y", ReadOptions(**options), names)


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.reset_index(drop=True), expected.reset_index(drop=True))


def test_names_values_and_types_are_those_of_pandas(tmp_path):
    expected = pd.read_csv(io.StringIO(TEXT)).drop(columns="y")
    assert_same(read(tmp_path, TEXT, list(expected)).features, expected)


@pytest.mark.parametrize("names", [(), ("kind", "count")])
def test_only_a_model_that_knows_the_row_index_gets_it(names, tmp_path):
    expected = pd.read_csv(io.StringIO(TEXT), index_col=0).drop(columns="y")
    assert_same(read(tmp_path, TEXT, names).features, expected)


def test_rows_stay_with_their_labels_whatever_is_left_out(tmp_path):
    rows = 'a,1,yes\n\n"b\nb",2,\n# a "remark\nc,3,no,\nd,4,no\n,,\nE,5,yes\nTotal,15,\n'
    examples = read(tmp_path, "A survey\n\nkind,count,y\n" + rows, skip=9)
    assert examples.features.to_dict("list") == {"kind": ["a", "c", "E"], "count": [1, 3, 5]}
    assert examples.target.to_dict() == {4: "yes", 8: "no", 11: "yes"}


@pytest.mark.parametrize("form", ["xlsx", "parquet"])
def test_other_formats_keep_their_types(form, tmp_path):
    frame = pd.read_csv(io.StringIO(TEXT), index_col=0).assign(day=pd.Timestamp("2021-01-05"))
    file = io.BytesIO()
    if form == "xlsx":
        frame.to_excel(file, index=False, startrow=2)
        frame = pd.read_excel(file, skiprows=2)
    else:
        frame.to_parquet(file)
        frame = pd.read_parquet(file)
    assert_same(read(tmp_path, file.getvalue()).features, frame.drop(columns="y"))


def test_numbers_that_pandas_needs_options_for_are_still_numbers(tmp_path):
    content = "dose;sum;age;code;y\n0,5;1.234;?;007;a\n1,25;2.000;-99;NA;b\n2;900;30;;b\n"
    found = read(tmp_path, content, missing=-99, text="code").features
    np.testing.assert_array_equal(
        found.iloc[:, :3], [[0.5, 1234, np.nan], [1.25, 2000, np.nan], [2, 900, 30]]
    )
    assert found["code"].fillna("gap").tolist() == ["007", "NA", "gap"]


@pytest.mark.parametrize(("name", "values"), [(" kind", [" up", " UP"]), ("kind", ["up", "UP"])])
def test_stray_spaces_are_as_the_model_knew_them(name, values, tmp_path):
    assert read(tmp_path, "n, kind, y\n1, up, a\n2, UP, b\n", ["n", name]).features[name].tolist() == values


def test_a_frame_in_memory_is_left_as_it_is():
    frame = pd.DataFrame(
        {"flag": [True, False], 7: ["1", "2"], "tokens": [[1], [2]], "id": [1, 2], "y": [0, 1]}
    )
    found = read_foreign_examples(frame, "y", ReadOptions(ignore="id")).features
    assert_same(found, frame[["flag", 7, "tokens"]])


def test_ids_are_found_among_pandas_own_types():
    columns = {"flag": [True, False] * 15, 7: [f"p{i}" for i in range(30)], "tokens": [[1], [2]] * 15}
    assert id_like(pd.DataFrame(columns | {"day": pd.Timestamp("2021-01-05"), "userId": 1})) == [
        "7",
        "userId",
    ]
