import io
import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier
from torch import nn

from pacexp import InputError, certify, certify_model
from pacexp.certificates.certify import example_table
from pacexp.classes import Boxes
from pacexp.data import load_predictor, read_table
from pacexp.data.preprocessing import OneHot, Preprocessing
from pacexp.learners import (
    ERM,
    KNN,
    EstimatorLearner,
    LeastSquares,
    Logistic,
    ModuleLearner,
    Network,
    SoftSVM,
)

TABLE = example_table(120)
VERSION_1 = Path(__file__).parent / "predictors_v1"


def recount(result, predictor):
    """The errors on the held-out rows of split.csv."""
    parts = pd.read_csv(io.BytesIO(result.files["split.csv"]))
    rows = TABLE[(parts["part"] == "held-out").to_numpy()]
    return (predictor.predict(rows) != rows["passed"]).sum()


def rewritten(content, **changes):
    with np.load(io.BytesIO(content)) as archive:
        arrays, file = dict(archive), io.BytesIO()
    described = json.loads(arrays["predictor.json"].tobytes()) | changes
    np.savez(file, **arrays | {"predictor.json": np.frombuffer(json.dumps(described).encode(), np.uint8)})
    return file.getvalue()


@pytest.fixture(scope="module")
def content():
    return certify(TABLE, bounds=[]).files["predictor.npz"]


@pytest.mark.parametrize(
    ("learner", "ignore"),
    [
        (Logistic(), []),
        (SoftSVM(lam=0.01, kernel="rbf"), []),
        (KNN(k=3), []),
        (Network(hidden=[3], steps=20, activation="sign"), []),
        (LeastSquares(degree=2), []),
        (ERM(Boxes(dim=2)), ["line"]),
    ],
    ids=lambda value: getattr(value, "label", ""),
)
def test_built_in_learners_load_without_pickle_and_make_the_certified_errors(learner, ignore, monkeypatch):
    result = certify(TABLE, learner=learner, ignore=ignore, holdout=0.7, bounds=[])
    monkeypatch.delattr(pickle, "loads")
    assert recount(result, load_predictor(result)) == result.documents["certificate"]["errors"]


@pytest.mark.parametrize(
    "learner",
    [
        EstimatorLearner(DecisionTreeClassifier(max_depth=2)),
        ModuleLearner(lambda d: nn.Linear(d, 1), steps=5),
    ],
    ids=["estimator", "module"],
)
def test_other_models_load_only_when_pickle_is_allowed(learner):
    result = certify(TABLE, learner=learner)
    with pytest.raises(InputError, match="allow_pickle=True"):
        load_predictor(result)
    predictor = load_predictor(result, allow_pickle=True)
    assert recount(result, predictor) == result.documents["certificate"]["errors"]


@pytest.mark.parametrize("model", ["linear", "kernel", "neighbours", "network"])
def test_predictors_of_format_version_1_still_load(model):
    """These files are never regenerated: a later format must keep reading them."""
    rows = pd.read_csv(VERSION_1 / "predictions.csv")
    assert load_predictor(VERSION_1 / f"{model}.npz").predict(rows).tolist() == rows[model].tolist()


def test_a_newer_format_asks_for_an_upgrade(content):
    with pytest.raises(InputError, match=r"format version 4.*upgrade pacexp"):
        load_predictor(rewritten(content, format_version=4))


def test_a_damaged_or_foreign_file_is_refused(content, tmp_path):
    for broken in (content[:200], b"", b"not a predictor"):
        with pytest.raises(InputError, match="damaged"):
            load_predictor(broken)
    with pytest.raises(InputError, match="not one of pacexp's models"):
        load_predictor(rewritten(content, model={"class": "Sequential", "config": {}}))
    with pytest.raises(InputError, match=r"predictor\.npz cannot be read"):
        load_predictor(tmp_path)


def test_columns_are_found_by_name_or_else_by_position(content, tmp_path):
    predictor = load_predictor(content)
    expected = predictor.predict(TABLE).tolist()
    shuffled = TABLE[["line", "mass", "length"]].rename(columns=str.upper).assign(extra="x")
    TABLE.to_csv(tmp_path / "bare.csv", header=False, index=False, sep=";", decimal=",")
    for data in (shuffled, tmp_path / "bare.csv", TABLE.iloc[:, :3].to_numpy()):
        assert predictor.predict(data).tolist() == expected
    assert predictor.predict(TABLE[:1]).tolist() == expected[:1]
    with pytest.raises(InputError, match="needs the columns 'mass'"):
        predictor.predict(TABLE.drop(columns="mass"))
    with pytest.raises(InputError, match="'mass' held numbers"):
        predictor.predict(TABLE.assign(mass="heavy"))


@pytest.mark.parametrize("labels", [(2, 4), (False, True), (0.5, 1.5), ("no", "yes")])
def test_it_answers_in_the_labels_it_was_given(labels):
    x = np.array([[0.0], [1.0]] * 10)
    predicted = load_predictor(certify(x, list(labels) * 10, bounds=[])).predict(x[:2]).tolist()
    assert [(type(each), each) for each in predicted] == [(type(each), each) for each in labels]


def test_a_new_file_is_read_as_the_training_file_was(tmp_path):
    (tmp_path / "old.csv").write_text("code,size,kind\n" + "007,1,a\n7,1,b\nx,-99,b\n" * 10)
    (tmp_path / "new.csv").write_text("code,size,kind\n007,-99,a\n7,1,b\n7,1,\n")
    predictor = load_predictor(certify(tmp_path / "old.csv", text="code", missing=-99, bounds=[]))
    assert predictor.predict(tmp_path / "new.csv").tolist() == ["a", "b", "b"]
    certificate = certify_model(predictor, tmp_path / "new.csv").documents["certificate"]
    assert (certificate["errors"], certificate["n"]) == (0, 2)


def moments(*texts):
    return pd.DataFrame({"day": pd.to_datetime(list(texts) * 10, format="ISO8601"), "y": ["a", "b"] * 10})


@pytest.mark.parametrize("later", ["2021-01-06", "2021-01-05 10:30", "2021-01-05 10:30:00.5"])
def test_dates_have_one_spelling_in_every_kind_of_file(later, tmp_path):
    frame = moments("2021-01-05", later)
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    sources = [frame, *tmp_path.iterdir()]
    spelt = {tuple(read_table(each).frame["day"][:2]) for each in sources}
    assert spelt == {("2021-01-05", later + ":00" if later.endswith("30") else later)}
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True, date_format="iso")
    predictor = load_predictor(certify(frame, bounds=[]))
    for each in [*sources, tmp_path / "t.jsonl"]:
        assert predictor.predict(each).tolist() == frame["y"].tolist()


@pytest.mark.parametrize(
    ("name", "levels", "cells"),
    [
        ("day", ["2021-01-05 00:00:00", "2021-01-06 00:00:00"], ["2021-01-05", "2021-01-06"]),
        ("day", ["2021-01-05 08:00:00+00:00", "2021-01-06"], ["2021-01-05T08:00Z", "2021-01-06T00:00:00"]),
        ("'day'", ["'mon'", "'tue'"], ["'mon'", "'tue'"]),
        ("day", ["1", "2"], ["1.0", "2.0"]),
    ],
)
def test_levels_stored_by_release_1_match_their_values_in_any_spelling(name, levels, cells, tmp_path):
    trained = load_predictor(certify({"day": ["p", "q"] * 10, "y": ["a", "b"] * 10}, bounds=[]))
    stored = [levels["pq".index(level)] for level in trained.preprocessing.steps[0].levels]
    predictor = replace(trained, preprocessing=Preprocessing((OneHot(name, stored, False),)))
    (tmp_path / "t.csv").write_text(f"{name},n\n{cells[0]},1\n{cells[1]},2\n")
    assert predictor.predict(tmp_path / "t.csv").tolist() == ["a", "b"]


def test_a_column_with_no_value_from_training_is_warned_of():
    predictor = load_predictor(certify(moments("2021-01-05", "2021-01-06"), bounds=[]))
    with pytest.warns(UserWarning, match="'day' has '05/01/2021' here, and had '2021-01-0"):
        predictor.predict({"day": ["05/01/2021", "06/01/2021", None]})
    assert predictor.predict({"day": ["2021-01-06", "2030-01-01"]})[0] == "b"


def test_a_predictor_that_learnt_months_as_numbers_still_reads_them_so(tmp_path):
    predictor = load_predictor(certify({"month": [1.2021, 9.2021] * 10, "y": ["a", "b"] * 10}, bounds=[]))
    (tmp_path / "t.csv").write_text("month,n\n01.2021,1\n09.2021,2\n")
    assert predictor.predict(tmp_path / "t.csv").tolist() == ["a", "b"]
