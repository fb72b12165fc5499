import gzip
import io

import numpy as np
import pandas as pd
import pytest
from scipy.io import arff
from sklearn.datasets import dump_svmlight_file

from pacexp import InputError, certify
from pacexp.data import load_predictor, read_table
from pacexp.distributions import Table

RANDOM = np.random.default_rng(0)
X = np.where(RANDOM.random((60, 4)) < 0.3, 0, RANDOM.normal(size=(60, 4)).round(3))
Y = np.where(X[:, 0] + X[:, 1] > 0, 1, -1)
FRAME = pd.DataFrame(X, columns=["x1", "x2", "x3", "x4"]).assign(y=Y)
ARFF = """% Kiln log, kept on Mondays, Tuesdays, and Fridays
@RELATION kiln
@attribute 'peak heat' real
@attribute shelf {1,2,3}
@attribute glaze {matt,gloss}
@data
900.5,1,matt
% a pause
?,3,gloss
"""


def written(write, *arguments, **keywords):
    write(file := io.BytesIO(), *arguments, **keywords)
    return file.getvalue()


def libsvm(x=X, y=Y, zero_based=False):
    return written(lambda file: dump_svmlight_file(x, y, file, zero_based=zero_based))


def saved(folder, name, content):
    (path := folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


FILES = {
    "libsvm": libsvm,
    "arff": lambda: (
        "@relation r\n"
        + "".join(f"@attribute x{j} numeric\n" for j in (1, 2, 3, 4))
        + "@attribute y {-1,1}\n@data\n"
        + FRAME.to_csv(index=False, header=False)
    ).encode(),
    "jsonl": lambda: FRAME.to_json(orient="records", lines=True).encode(),
    "npy": lambda: written(np.save, FRAME.to_numpy()),
    "npz": lambda: written(np.savez_compressed, y=Y, x=X.reshape(60, 2, 2)),
}


@pytest.mark.parametrize("form", FILES)
def test_a_format_is_known_by_name_or_option_and_is_otherwise_refused(form, tmp_path):
    content, expected = FILES[form](), Table(X, Y).nodes()
    unnamed = saved(tmp_path, "train.txt", content)
    for table in (
        Table(saved(tmp_path, f"train.{form}", content)),
        Table(saved(tmp_path, f"TRAIN.{form.upper()}.gz", gzip.compress(content))),
        Table(unnamed, format=form),
    ):
        assert table.nodes().x.equal(expected.x)
        assert table.nodes().weights.equal(expected.weights)
    with pytest.raises(InputError, match=f"format=.*{form}"):
        read_table(unnamed)


@pytest.mark.parametrize("form", FILES)
@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b"PK\x03\x04 and no more"])
def test_other_content_under_a_formats_name_is_refused(form, content, tmp_path):
    with pytest.raises(InputError, match=rf"t\.{form}: "):
        read_table(saved(tmp_path, f"t.{form}", content))


def test_text_that_resembles_another_format_can_still_be_read(tmp_path):
    assert read_table(saved(tmp_path, "t.txt", "1 10:30\n2 11:45\n" * 2)).frame.shape == (4, 2)
    assert read_table(saved(tmp_path, "t.svm", "1 2:1\n2 0:3\n" * 2), format="text").frame.shape == (4, 2)


def test_libsvm_columns_keep_their_index_in_a_file_that_lacks_some(tmp_path):
    predictor = load_predictor(certify(saved(tmp_path, "train.svm", libsvm(zero_based=True)), bounds=[]))
    sparser = X * [0, 1, 1, 0]
    path = saved(tmp_path, "test.svm", libsvm(sparser, zero_based=True))
    assert predictor.predict(path).tolist() == predictor.predict(sparser).tolist()


def test_a_sparse_file_too_wide_to_hold_is_refused(tmp_path):
    with pytest.raises(InputError, match="limit of"):
        read_table(saved(tmp_path, "t.svm", "1 1:1 1000000000:1\n-1 2:1\n"))


def test_arff_is_read_as_scipy_reads_it(tmp_path):
    found, (rows, about) = read_table(saved(tmp_path, "t.arff", ARFF)).frame, arff.loadarff(io.StringIO(ARFF))
    assert list(found) == about.names()
    np.testing.assert_array_equal(found["peak heat"], rows["peak heat"])
    for name in ("shelf", "glaze"):
        assert found[name].tolist() == [cell.decode() for cell in rows[name]]


@pytest.mark.parametrize(
    ("plain", "loose"),
    [
        ("1,matt", "1,matt % it's cracked"),
        ("real", "real % in degrees"),
        ("900.5,1,matt", "900.5 1\tmatt"),
        ("3,gloss\n", "3,gloss,\n"),
        ("glaze {matt,gloss}", "glaze{ matt gloss }"),
        ("@attribute ", "@attribute\t"),
        ("@data", "@DATA % two firings"),
        ("900.5,1,matt", "{0 900.5, 2 'matt'} % sparse"),
    ],
)
def test_arff_has_wekas_freedom_of_spaces_commas_and_comments(plain, loose, tmp_path):
    expected = read_table(saved(tmp_path, "t.arff", ARFF)).frame
    assert read_table(saved(tmp_path, "t.arff", ARFF.replace(plain, loose))).frame.equals(expected)


def test_quotes_in_arff_protect_spaces_commas_and_percent_signs(tmp_path):
    content = "@relation r\n@attribute s string\n@data\n'5% off, it\\'s {new}' % a sale\n"
    assert read_table(saved(tmp_path, "t.arff", content)).frame["s"].tolist() == ["5% off, it's {new}"]


def test_arff_dates_strings_integers_and_sparse_rows(tmp_path):
    top = '@relation r\n@attribute day date "yyyy-MM-dd"\n@attribute "an integer" integer\n'
    top += "@attribute s string\n"
    found = read_table(
        saved(tmp_path, "t.arff", top + "@data\n2021-01-05,1.5,007\n{0 2021-01-06,2 b}\n")
    ).frame
    assert found.to_dict("list") == {
        "day": ["2021-01-05", "2021-01-06"],
        "an integer": [1.5, 0],
        "s": ["007", "b"],
    }


def test_json_lines_keep_their_values(tmp_path):
    path = saved(tmp_path, "t.jsonl", '{"date": 20210105, "v": 0.1, "tags": [1]}\n\n{"date": 7, "v": null}\n')
    with pytest.raises(InputError, match=r"'tags' holds lists.*ignore="):
        read_table(path)
    np.testing.assert_array_equal(read_table(path, ignore="tags").frame, [[20210105, 0.1], [7, np.nan]])


def test_a_broken_json_line_is_named(tmp_path):
    with pytest.raises(InputError, match=r"""line 3 \('{"a": 2,}'\) is not one whole JSON record"""):
        read_table(saved(tmp_path, "t.jsonl", '{"a": 1}\n\n{"a": 2,}\n'))


def test_the_parts_of_an_npz_file_are_never_set_side_by_side(tmp_path):
    parts = {"x_train": X[:30], "y_train": Y[:30], "x_test": X[30:], "y_test": Y[30:]}
    path = saved(tmp_path, "t.npz", written(np.savez, **parts))
    with pytest.raises(InputError, match=r"'train', 'test'.*sheet="):
        read_table(path)
    assert read_table(path, sheet="test").frame.to_dict("list") == FRAME[30:].to_dict("list")


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": X, "y": Y, "names": np.array(["a", "b"])}, r"names \(2,\).*sheet="),
        ({"x": X, "y": np.eye(2)[(Y + 1) // 2]}, "one label for each row"),
        ({"x": np.array([{}, {}])}, "nothing is unpickled"),
    ],
)
def test_arrays_that_are_no_table_are_refused(arrays, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_table(saved(tmp_path, "t.npz", written(np.savez, **arrays)))


def test_arrays_can_be_chosen_and_records_keep_their_names(tmp_path):
    chosen = read_table(saved(tmp_path, "t.npz", written(np.savez, x=X, y=Y, seed=3)), sheet="x,y")
    records = read_table(saved(tmp_path, "t.npy", written(np.save, FRAME.to_records(index=False))))
    assert chosen.frame.to_dict("list") == records.frame.to_dict("list") == FRAME.to_dict("list")
