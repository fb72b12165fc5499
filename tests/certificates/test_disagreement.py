"""The model that is trained on every row, bounded by its disagreement with a held-out model."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.neighbors import KNeighborsClassifier
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from pacexp import InputError, certify, certify_model, learning_curve, load
from pacexp.bounds import disagreement_bound
from pacexp.data import load_predictor
from pacexp.distributions import ConstantNoise, Pool, TwoGaussians
from pacexp.learners import KNN, Disagreement, FunctionLearner, HeldOut, Logistic, SoftSVM

RANDOM = np.random.default_rng(0)
X, MORE = RANDOM.normal(size=(600, 3)), RANDOM.normal(size=(2000, 3))
Y = np.where(X[:, 0] + 0.3 * RANDOM.normal(size=600) > 0, "yes", "no")
NEIGHBOURS = FunctionLearner(lambda x, y, seed: KNeighborsClassifier(9).fit(x, y))


def limit(errors, rows, delta):
    return stats.beta.isf(delta, errors + 1, rows - errors)


def by_hand(result):
    held = (pd.read_csv(io.BytesIO(result.files["split.csv"]))["part"] == "held-out").to_numpy()
    shipped, reference = KNeighborsClassifier(9).fit(X, Y), KNeighborsClassifier(9).fit(X[~held], Y[~held])
    own = limit((reference.predict(X[held]) != Y[held]).sum(), held.sum(), 0.045)
    return shipped, own, own + limit((shipped.predict(MORE) != reference.predict(MORE)).sum(), 2000, 0.005)


def test_the_certificate_and_the_predictor_are_those_of_the_model_trained_on_all_rows():
    result = certify(X, Y, NEIGHBOURS, unlabelled=MORE)
    (shipped, own, upper), certificate = by_hand(result), result.documents["certificate"]
    assert (certificate["upper"], certificate["reference"]["upper"]) == pytest.approx((upper, own))
    assert certificate["total_delta"] == 0.05 and "600 rows" in certificate["predictor"]
    assert (load_predictor(result, allow_pickle=True).predict(MORE) == shipped.predict(MORE)).all()
    assert result.notes[0].startswith("CERTIFICATE") and "2,000 unlabelled inputs" in result.notes[0]
    assert result.tables["bounds"]["upper"].tolist() == pytest.approx([upper, own])


def test_a_model_trained_elsewhere_is_covered_through_a_reference(tmp_path):
    reference = certify(X, Y, NEIGHBOURS)
    shipped, _, upper = by_hand(reference)
    np.savez(tmp_path / "more.npz", inputs=MORE)
    for inputs in (MORE, tmp_path / "more.npz", DataLoader(TensorDataset(torch.tensor(MORE)), 100)):
        certificate = certify_model(shipped, unlabelled=inputs, reference=reference).documents["certificate"]
        assert (certificate["upper"], certificate["total_delta"]) == (pytest.approx(upper), 0.05)
    stored = load(certify(X, Y, Logistic()).save(tmp_path / "run"))
    assert certify_model(shipped, unlabelled=MORE, reference=stored).documents["certificate"]["upper"] < 0.3


def test_an_input_that_also_trained_counts_as_a_disagreement():
    inputs = np.r_[MORE, X[:100]]
    found = [
        certify(X, Y, Logistic(), unlabelled=inputs, copies=each).documents["certificate"]
        for each in ("detect", "independent")
    ]
    assert found[0]["disagreements"] >= 100 > found[1]["disagreements"]
    assert found[0]["upper_if_independent"] == pytest.approx(found[1]["upper"])


def test_dropped_copies_among_the_unlabelled_inputs_do_not_count():
    dropped, once = (
        certify(X, Y, unlabelled=each, copies="drop").documents["certificate"]
        for each in (MORE[:60].repeat(20, 0), MORE[:60])
    )
    assert (dropped["upper"], dropped["unlabelled_rows"]) == (once["upper"], 60)


def test_a_table_with_text_and_a_wrapper_are_covered_too():
    table = pd.DataFrame(X, columns=list("abc")).assign(site=RANDOM.choice(["north", "south"], 600), cured=Y)
    more = pd.DataFrame(MORE, columns=list("abc")).assign(site="north")
    assert 0.1 < certify(table, "cured", unlabelled=more).documents["certificate"]["upper"] < 0.2
    certificate = certify(X, Y, HeldOut(Logistic()), holdout=0, unlabelled=MORE).documents["certificate"]
    own = limit(certificate["errors"], 180, 0.045)
    assert certificate["upper"] == pytest.approx(own + limit(certificate["disagreements"], 2000, 0.005))
    assert certificate["predictor"].startswith("Logistic") and "600 rows" in certificate["predictor"]


def test_the_bound_fails_when_the_reference_is_distilled_from_the_shipped_model():
    """The labels are coin flips, so every risk is ½. The held-out labels reach g through h."""
    coins, held = RANDOM.integers(2, size=600), np.arange(600) >= 400
    shipped = KNeighborsClassifier(1).fit(X, coins)
    honest = KNeighborsClassifier(1).fit(X[~held], coins[~held])
    distilled = KNeighborsClassifier(1).fit(X, shipped.predict(X))
    uppers = [
        disagreement_bound(
            limit((each.predict(X[held]) != coins[held]).sum(), 200, 0.045),
            (each.predict(MORE) != shipped.predict(MORE)).sum(),
            2000,
            0.005,
        )
        for each in (honest, distilled)
    ]
    assert uppers[0] > 0.5 > 0.05 > uppers[1]


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [({"groups": np.arange(600)}, "takes no groups"), ({"unlabelled": MORE[:, :2]}, "columns")],
)
def test_what_the_bound_cannot_cover_is_refused(keywords, cause):
    with pytest.raises(InputError, match=cause):
        certify(X, Y, **{"unlabelled": MORE} | keywords)
    with pytest.raises(InputError, match="reference must be"):
        certify_model(nn.Linear(3, 2), unlabelled=MORE, reference=Logistic())


def test_in_a_run_the_model_and_its_other_bounds_are_the_learners_own():
    gaussians, svm = TwoGaussians(dim=2, distance=3.0), SoftSVM(lam=0.01)
    wrapped, plain = (
        learning_curve(gaussians, each, [200], 3).trials for each in (Disagreement(svm, 2000), svm)
    )
    for name in ("test_risk", "bound/hypergeometric_vc", "bound/reference_rule"):
        pd.testing.assert_series_equal(wrapped[f"zero_one/{name}"], plain[f"zero_one/{name}"])
    assert (wrapped["zero_one/bound/disagreement"] < wrapped["zero_one/bound/hypergeometric_vc"]).all()
    pool = Pool((X, Y), (MORE, np.where(MORE[:, 0] > 0, "yes", "no")))
    assert learning_curve(pool, Disagreement(svm), [600], 2).trials["zero_one/bound/disagreement"].max() < 0.2


def test_the_audit_passes_where_the_model_memorises_noise():
    result = learning_curve(
        ConstantNoise(eta=0.7), Disagreement(KNN(1), 300), [64], 400, delta=0.3, bounds=["disagreement"]
    )
    assert result.audit["verdict"].tolist() == ["consistent"]
