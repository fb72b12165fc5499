import io
import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pacexp import InputError, certify
from pacexp.bounds import Growth, bound, declaration, hypergeometric_vc
from pacexp.bounds.budget import Budget
from pacexp.certificates.certify import example_table
from pacexp.certificates.pipeline_class import pipeline_class
from pacexp.classes import Intervals
from pacexp.data import load_predictor, read_table
from pacexp.data.preprocessing import Preprocessing
from pacexp.facts import Facts
from pacexp.learners import ERM, KNN, HardSVM, Logistic, Network, SoftSVM
from pacexp.tasks import BINARY

TABLE = example_table(200)


def certified(*arguments, **keywords):
    return certify(*arguments, **keywords).documents["certificate"]


def part(result, name):
    return (pd.read_csv(io.BytesIO(result.files["split.csv"]))["part"] == name).to_numpy()


def given_bounds(certificate):
    return {row["bound"]: row for row in certificate["training_bounds"] if row["upper"] is not None}


def test_the_certificate_matches_scikit_learn_and_scipy():
    x, y = TABLE[["length", "mass"]].to_numpy(), TABLE["passed"].to_numpy()
    result = certify(x, y, KNN(k=3), delta=0.01)
    test, certificate = part(result, "held-out"), result.documents["certificate"]
    peer = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), KNeighborsClassifier(3))
    errors = (peer.fit(x[~test], y[~test]).predict(x[test]) != y[test]).sum()
    assert [certificate[key] for key in ("errors", "n", "rows", "features")] == [errors, 60, 200, 2]
    assert certificate["upper"] == pytest.approx(stats.beta.isf(0.01, errors + 1, 60 - errors))


def test_it_fails_as_often_as_an_exact_bound_does():
    """On pure noise every rule has risk ½, and a leak would show with 1-NN. False alarms: 1 in 1000."""
    random, runs, n, delta = np.random.default_rng(0), 120, 30, 0.3
    tables = (np.c_[random.normal(size=(50, 2)), random.integers(2, size=50)] for _ in range(runs))
    uppers = [certified(each, None, KNN(k=1), holdout=n, delta=delta, bounds=[])["upper"] for each in tables]
    tails = stats.binom.cdf(np.arange(n), n, 0.5)
    low, high = stats.binom.interval(0.999, runs, tails[tails < delta].max())
    assert low <= sum(upper < 0.5 for upper in uppers) <= high


@pytest.mark.parametrize("reserve", [0, 0.3])
def test_nothing_of_the_held_out_rows_reaches_the_predictor(reserve):
    first = certify(TABLE, reserve=reserve)
    changed = TABLE.copy()
    changed.loc[part(first, "held-out")] = [np.nan, 1e9, "west", "yes"]
    second = certify(changed, reserve=reserve)
    one, other = load_predictor(first), load_predictor(second)
    assert one.preprocessing == other.preprocessing
    torch.testing.assert_close(one.model.state_dict(), other.model.state_dict(), rtol=0, atol=0)
    assert given_bounds(first.documents["certificate"]) == given_bounds(second.documents["certificate"])


def test_with_a_reserve_the_training_rows_do_not_reach_the_preprocessing():
    first = certify(TABLE, reserve=0.3, bounds=[])
    changed = TABLE.copy()
    changed.loc[part(first, "training"), ["mass", "line"]] = [0.0, "west"]
    second = certify(changed, reserve=0.3, bounds=[])
    assert load_predictor(first).preprocessing == load_predictor(second).preprocessing


def test_the_split_is_shuffled_and_depends_on_the_seed_alone():
    ordered = TABLE.sort_values("passed")
    held = part(certify(ordered, bounds=[]), "held-out")
    assert 15 <= held[:100].sum() <= 45
    assert (held == part(certify(TABLE, learner=KNN(k=1)), "held-out")).all()
    assert (held != part(certify(ordered, seed=1, bounds=[]), "held-out")).any()


@pytest.mark.parametrize(
    ("learner", "always", "with_reserve"),
    [
        (Logistic(), {"hypergeometric_vc"}, {"margin", "pac_bayes"}),
        (SoftSVM(lam=0.01, kernel="rbf"), set(), {"margin", "pac_bayes"}),
        (Network(hidden=[2], steps=5, activation="sign"), {"hypergeometric_vc"}, {"edge_count", "mdl"}),
        (Network(hidden=[2], steps=5, bits=4), set(), {"occam_binomial", "finite_class"}),
        (ERM(Intervals()), set(), {"hypergeometric_vc", "compression_binomial"}),
    ],
    ids=lambda value: getattr(value, "label", ""),
)
def test_bounds_that_need_fixed_features_wait_for_a_reserve(learner, always, with_reserve):
    table = TABLE[["mass", "passed"]]
    plain, reserved = (set(given_bounds(certified(table, None, learner, reserve=r))) for r in (0, 0.2))
    assert always <= plain
    assert bool(plain) == bool(always)
    assert with_reserve <= reserved - plain


def test_the_shares_of_delta_add_up():
    both = certified(TABLE, reserve=0.2)
    shares = [row["delta"] for row in given_bounds(both).values()]
    assert sum(shares) == pytest.approx(0.05)
    assert (both["delta"], both["total_delta"]) == (0.05, 0.1)
    assert certified(TABLE, bounds=[])["total_delta"] == 0.05


def test_every_shipped_bound_that_applies_shares_delta(monkeypatch):
    before = given_bounds(certified(TABLE, reserve=0.2))
    assert {"reference_rule", "reference_pac_bayes", "shifted_pac_bayes"} <= before.keys()
    monkeypatch.setitem(declaration._SHIPPED, "new", bound(mode="HP", name="new")(lambda m, delta: 1 - delta))
    after = given_bounds(certified(TABLE, reserve=0.2))
    assert after.keys() == {*before, "new"}
    assert [row["delta"] for row in after.values()] == pytest.approx([0.05 / len(after)] * len(after))
    assert given_bounds(certified(TABLE, None, KNN(k=1)))["new"]["upper"] == 0.95


def test_the_vc_bound_pays_for_gaps_and_for_the_choice_of_text_values():
    certificate = certified(TABLE, bounds="hypergeometric_vc")
    # Two numbers, one of them with gaps, and two values of one text column.
    growth = Growth("product", [("halfspaces", 5), ("sauer", 2), ("finite", math.log(2))])
    expected = hypergeometric_vc(certificate["training_errors"], 140, 560, growth, 0.05 / 65 / 6)
    assert given_bounds(certificate)["hypergeometric_vc"]["upper"] == expected


def _pipeline_growth(column):
    frame = read_table({"x": column}).frame
    preprocessing = Preprocessing.learn(frame)
    known = Facts(Logistic().facts(len(frame), preprocessing.dim, BINARY))
    growth, _ = pipeline_class(preprocessing, frame, known, Budget(0.05))
    return growth, Growth("halfspaces", preprocessing.dim)


def test_a_learnt_code_labels_more_ways_than_halfspaces_and_no_more_than_is_counted():
    counted, naive = _pipeline_growth(list("aabb"))
    pairs = itertools.combinations_with_replacement(range(12), 2)
    singled = {tuple(point in pair for point in range(12)) for pair in pairs}
    labelings = singled | {tuple(not label for label in each) for each in singled}
    assert naive.log(12) < math.log(len(labelings)) <= counted.log(12)


def test_a_learnt_fill_labels_more_ways_than_halfspaces_and_no_more_than_is_counted():
    counted, naive = _pipeline_growth([1.0, np.nan])
    points, halves = np.append(np.arange(11.0), np.nan), np.arange(-1, 12, 0.5)
    labelings = {
        tuple(sign * (np.nan_to_num(points, nan=fill) - cut) >= 0)
        for fill, cut, sign in itertools.product(halves, halves, (1, -1))
    }
    assert naive.log(12) < math.log(len(labelings)) <= counted.log(12)


def test_duplicates_ids_and_unlabelled_rows_are_reported():
    doubled = pd.concat([TABLE[:50]] * 2, ignore_index=True)
    result = certify(doubled, bounds=[])
    held = part(result, "held-out")
    assert result.documents["certificate"]["duplicates_across_split"] == (held[:50] ^ held[50:]).sum()
    table = TABLE.assign(serial=range(200), passed=TABLE["passed"].mask(TABLE.index < 2))
    result = certify(table, "passed", bounds=[])
    assert result.documents["certificate"]["id_like_columns"] == ["serial"]
    for words in (
        "give away the labels: 'serial'",
        "Left out 2 rows without a target: 1, 2",
        "lost it at random",
    ):
        assert words in " ".join(result.notes)


def test_a_rare_class_that_is_never_predicted_is_warned_of():
    table = TABLE.assign(passed=np.arange(200) < 6)
    with pytest.warns(UserWarning, match="majority rule"):
        result = certify(table, learner=Logistic(lam=0.1), bounds=[])
    certificate, positives = result.documents["certificate"], table["passed"][part(result, "held-out")].sum()
    assert certificate["errors"] == certificate["majority_errors"] == positives > 0
    assert certificate["constant_predictions"] and result.notes[1].startswith("WARNING")


def test_many_labels_need_positive_or_a_multiclass_learner():
    table = TABLE.assign(passed=np.digitize(TABLE["length"], [12, 12.6]))
    with pytest.raises(InputError, match=r"labels 0, 1, 2.*positive="):
        certify(table, learner=HardSVM())
    merged = certified(table.assign(passed=table["passed"] > 0), bounds=[])
    for positive in ([1, 2], "[1,2]", "1,2"):
        assert certified(table, positive=positive, bounds=[])["upper"] == merged["upper"]
    for learner in (None, KNN(k=3)):
        assert certified(table, learner=learner)["labels"] == [0, 1, 2]


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"target": "length"}, "too many for class labels.*'passed'"),
        ({"target": "pased"}, "no one column is named 'pased'"),
        ({"target": [0, 1]}, "one label for each of 200 rows"),
        ({"target": [1] * 200}, "only the label 1"),
        ({"positive": "maybe"}, "has no 'maybe'"),
        ({"ignore": "passed"}, "is the target"),
        ({"holdout": 200}, "none of the 200 rows to train on"),
        ({"delta": 1}, "delta"),
        ({"learner": []}, "one or more"),
        ({"learner": torch.nn.Linear(1, 1)}, "certify_model"),
    ],
)
def test_bad_input_is_refused(keywords, cause):
    with pytest.raises(InputError, match=cause):
        certify(TABLE, **keywords)


def test_no_tensor_strays_from_the_device(lazy_device):
    learner = Network(hidden=[2], steps=2, activation="sign")
    on_cpu, moved = (certified(TABLE, None, learner, device=device) for device in ("cpu", lazy_device))
    assert (moved["upper"], given_bounds(moved)) == (on_cpu["upper"], given_bounds(on_cpu))


@pytest.mark.cuda
def test_cuda_gives_the_cpus_certificate():
    on_cpu, on_cuda = (certified(TABLE, reserve=0.2, device=device) for device in ("cpu", "cuda"))
    assert on_cuda["upper"] == on_cpu["upper"]
    for name, row in given_bounds(on_cpu).items():
        assert given_bounds(on_cuda)[name]["upper"] == pytest.approx(row["upper"], rel=1e-4)


def test_the_experiment_runs_without_data(run_exp, capsys):
    certificate = run_exp("+exp=certify").documents["certificate"]
    assert certificate["errors"] / certificate["n"] < certificate["upper"] < 0.15
    said = " ".join(capsys.readouterr().out.split())
    for words in (
        "synthetic",
        "Covered: Logistic",
        "600 held-out rows",
        "total δ is 0.1",
        "Assumed",
        "voids",
    ):
        assert words in said


def test_each_study_is_trained_once(run_exp, monkeypatch):
    trained, train = [], Logistic.train
    monkeypatch.setattr(Logistic, "train", lambda *arguments: trained.append(1) or train(*arguments))
    run_exp("+exp=certify", "studies={a:{seed:0},b:{seed:1}}", "bounds=[]")
    assert len(trained) == 2


def test_awkward_names_stay_text(run_exp, tmp_path, capsys):
    labels, path = ["=1+1", r"[/red] $\x$"], tmp_path / "Größe, (2)=a~ $x$.csv"
    rows = [f"{i % 11};{'[red]' if i % 2 else '@b'};{labels[i % 11 > 4]}\n" for i in range(60)]
    path.write_text("".join(["$x$;[red];=1+1\n", *rows]), "utf-8")
    run_exp("+exp=certify", f"data={path}", "target==1+1", "positive==1+1", "holdout=20")
    said, folder = " ".join(capsys.readouterr().out.split()), tmp_path / "run0"
    assert all(words in said for words in (path.name, "'[red]'", "'=1+1'", "[/red] $"))
    certificate = json.loads((folder / "certificate.json").read_bytes())
    assert [certificate[key] for key in ("errors", "n", "delta", "rows", "features")] == [0, 20, 0.05, 60, 2]
    assert certificate["upper"] == pytest.approx(0.139, abs=1e-3)
    assert load_predictor(folder).predict({"$x$": [0, 10], "[red]": ["@b", "@b"]}).tolist() == labels


@pytest.mark.parametrize(
    ("name", "keywords", "rows", "features", "ids", "most"),
    [
        ("sonar.csv", {}, 208, 60, 0, 0.4),
        ("banknote_authentication.csv", {"copies": "independent"}, 1372, 4, 0, 0.05),
        ("breast-cancer-wisconsin.data", {}, 699, 10, 1, 0.08),
        ("wdbc.csv", {"target": "diagnosis"}, 569, 30, 1, 0.08),
        ("winequality-red.csv", {"positive": [6, 7, 8], "copies": "independent"}, 1599, 11, 0, 0.32),
    ],
)
def test_uci_files_work_as_they_are(outside_data, name, keywords, rows, features, ids, most):
    certificate = certified(outside_data / "uci" / name, **keywords)
    assert (certificate["rows"], certificate["features"]) == (rows, features)
    assert len(certificate["id_like_columns"]) == ids
    assert certificate["upper"] < most
