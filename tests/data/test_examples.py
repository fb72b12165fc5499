import io

import pandas as pd
import pytest

from pacexp import InputError
from pacexp.data import read_table
from pacexp.data.examples import Labels, read_examples, read_labels
from pacexp.data.reading.options import ReadOptions

FRAME = pd.DataFrame({"a": [0.5, 1.5, 2.5, 3.5], "b": [7.0, 5.0, 7.0, 1.0], "y": ["no", "no", "yes", "yes"]})
UNITS = "1,mW\n2,MW\n3,kW\n4,mW\n"
WITH_INDEX = {
    "pandas": FRAME.to_csv,
    "pandas, twice": lambda: pd.read_csv(io.StringIO(FRAME.to_csv())).to_csv(),
    "two levels": FRAME.set_axis(pd.MultiIndex.from_product([["p", "q"], [0, 1]])).to_csv,
    "Arrow": lambda: FRAME.assign(__index_level_0__=range(4)).to_csv(index=False),
    "R's write.csv": lambda: FRAME.set_axis(list("1234")).to_csv(quoting=2),
    "R's write.table": lambda: FRAME.to_csv(sep=" ", index_label=False),
}


@pytest.mark.parametrize("writer", WITH_INDEX)
def test_a_saved_row_index_is_not_a_feature(writer, tmp_path):
    (path := tmp_path / "t.csv").write_text(WITH_INDEX[writer]())
    assert read_table(path).frame.to_dict("list") == FRAME.to_dict("list")
    examples = read_examples(path, None, ReadOptions())
    assert examples.features.to_dict("list") == FRAME[["a", "b"]].to_dict("list")
    assert "row index" in " ".join(examples.notes)


def test_a_row_index_keeps_its_position_and_can_be_the_target(tmp_path):
    FRAME.to_csv(path := tmp_path / "t.csv")
    assert list(read_examples(path, 4, ReadOptions(ignore=[1, 2])).features) == ["b"]
    assert read_examples(path, 1, ReadOptions()).target.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("header", [None, 1])
def test_columns_that_merely_lack_names_are_features(header, tmp_path):
    (path := tmp_path / "t.csv").write_text(",,y\n" * bool(header) + FRAME.to_csv(index=False, header=False))
    assert read_examples(path, None, ReadOptions(header=header)).features.shape == (4, 2)


def classes(path, match_case=None):
    target = read_examples(path, "unit", ReadOptions(match_case=match_case)).target
    return Labels.of(target, None, match_case).encode(target).tolist()


def test_labels_that_differ_in_case_are_never_merged_unasked(tmp_path):
    (path := tmp_path / "t.csv").write_text("load,unit\n" + UNITS)
    with pytest.raises(InputError, match=r"'mW' and 'MW'.*match_case=true"):
        classes(path)
    with pytest.raises(InputError, match="match_case=true"):
        read_labels(["a", "A"], 2, ReadOptions())
    assert classes(path, match_case=True) == [2, 0, 1, 2]
    assert classes(path, match_case=False) == [1, 1, 0, 1]


def test_declared_labels_stay_apart_and_a_full_stop_makes_no_class(tmp_path):
    header = "@relation r\n@attribute load numeric\n@attribute unit {mW,MW,kW}\n@data\n"
    (path := tmp_path / "t.arff").write_text(header + UNITS)
    assert classes(path) == [2, 0, 1, 2]
    assert classes({"load": [1, 2, 3], "unit": ["<=50K", "<=50K.", ">50K."]}) == [0, 0, 1]
