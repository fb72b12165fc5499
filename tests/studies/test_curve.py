import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from pacexp import ConvergenceWarning, InputError, NotApplicable, learning_curve
from pacexp.bounds import bound
from pacexp.distributions import KGaussians, TwoGaussians
from pacexp.engine import chunks
from pacexp.learners import KNN, Fit, Learner, LeastSquares, Logistic, ModuleLearner, SoftSVM
from pacexp.models import Linear

GAUSSIANS = TwoGaussians(dim=5, distance=2.0)


@dataclass(frozen=True)
class Spy(Learner):
    """Records a checksum of each sample, and fails to converge where the first label is +1."""

    tag: int = 0
    picky: bool = False

    def train(self, samples):
        converged = (samples.y[:, 0] < 0) | (not self.picky)
        weight = (samples.y[..., None] * samples.x).mean(-2)
        return Fit(Linear.of(weight), converged, {"checksum": samples.x[:, :, 0].double().square().sum(-1)})


def test_the_summary_is_the_statistics_of_the_trials():
    result = learning_curve(GAUSSIANS, SoftSVM(lam=0.01), sizes=[16, 256], trials=50)
    columns = ["learner", "m", "loss", "quantity", "mean", "stderr", "q05", "median", "q95", "trials"]
    assert list(result.summary) == columns
    row = result.where(m=16, loss="hinge", quantity="test_risk").summary.iloc[0]
    values = result.where(m=16).trials["hinge/test_risk"]
    expected = [values.mean(), values.sem(), *values.quantile([0.05, 0.5, 0.95]), 50]
    assert row[columns[4:]].tolist() == pytest.approx(expected, rel=1e-12)
    assert not result.trials.isna().any().any()


def test_a_trial_is_the_same_in_a_longer_run_and_in_smaller_chunks(monkeypatch):
    short = learning_curve(GAUSSIANS, Logistic(lam=0.01), [32], 8, bounds=[]).trials
    monkeypatch.setattr(chunks, "_CHUNK_TRIALS", 1)
    long = learning_curve(GAUSSIANS, Logistic(lam=0.01), [32], 10, bounds=[]).trials
    assert long["logistic/test_risk"][:8].tolist() == pytest.approx(
        short["logistic/test_risk"].tolist(), rel=1e-4
    )


def test_learners_are_paired_on_the_same_samples_across_a_sweep():
    learners = {"a": Spy(), "b": Spy()}
    trials = learning_curve(GAUSSIANS, learners, [8], 5, sweep={"tag": [2, 1], "distance": [1.0, 3.0]}).trials
    assert len(trials) == 2 * 2 * 2 * 5
    assert (trials.groupby(["distance", "trial"])["checksum"].nunique() == 1).all()
    assert trials["checksum"].nunique() == 10
    bayes = trials.groupby("distance")["zero_one/bayes_risk"].first()
    assert bayes.tolist() == pytest.approx([math.erfc(a / 2 / 2**0.5) / 2 for a in (1, 3)])


def test_learners_of_one_class_are_labelled_by_what_differs():
    result = learning_curve(GAUSSIANS, [KNN(k=1), KNN(k=3), LeastSquares()], [8], 2, bounds=[], test_size=50)
    assert result.summary["learner"].unique().tolist() == ["KNN(k=1)", "KNN(k=3)", "LeastSquares"]


@pytest.mark.parametrize("loss", ["zero_one", "hinge", "logistic"])
def test_a_test_samples_standard_error_is_honest(loss):
    """Over 60 independent test samples; a false alarm has probability below 0.001."""
    scores = []
    for seed in range(60):
        exact, sampled = (
            learning_curve(
                GAUSSIANS, Spy(), [8], 1, seed=seed, bounds=[], losses=[loss], test_size=size
            ).trials.iloc[0]
            for size in (None, 2000)
        )
        scores.append(
            (sampled[f"{loss}/test_risk"] - exact[f"{loss}/test_risk"]) / sampled[f"{loss}/test_risk_error"]
        )
    assert (exact[f"{loss}/test_risk_method"], sampled[f"{loss}/test_risk_method"]) == ("exact", "sample")
    assert abs(np.mean(scores)) < 0.5
    assert 0.65 < np.std(scores) < 1.35


def test_trials_that_do_not_converge_are_kept_and_reported():
    with pytest.warns(ConvergenceWarning, match="of 40 trials did not reach"):
        result = learning_curve(GAUSSIANS, Spy(picky=True), [8], 40, bounds=[])
    assert len(result.trials) == 40
    assert result.notes[0].startswith(f"Spy: {(~result.trials['converged']).sum()} of 40")


def test_a_premise_that_fails_in_some_trials_gives_those_the_trivial_bound(monkeypatch):
    @bound(mode="HP")
    def fussy(y):
        if y[0, 0] > 0:
            raise NotApplicable("the first label is +1")
        return 0.9

    monkeypatch.setattr(chunks, "_CHUNK_TRIALS", 1)
    result = learning_curve(GAUSSIANS, Spy(), [8], 20, bounds=[fussy])
    assert set(result.trials["zero_one/bound/fussy"]) == {0.9, math.inf}
    assert result.audit["trials"].item() == 20


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"trials": 0}, "trials must be a whole number of at least 1"),
        ({"delta": 1}, r"delta must be a number in \(0, 1\)"),
        ({"sizes": []}, "sizes must hold"),
        ({"sizes": [2.5]}, "each of sizes"),
        ({"sizes": [10**12]}, "sizes: one trial at m = 1,000,000,000,000 needs"),
        ({"trials": 10**8, "sizes": range(1, 10**4)}, "trials: a table"),
        ({"trials": 10**13}, "trials must be at most 100,000,000"),
        ({"sizes": [10**400]}, "at most 1,000,000,000,000 examples"),
        ({"sizes": range(1, 10**30)}, "sizes: a run has at most 100,000 points"),
        ({"sweep": {"dim": range(1, 10**8 + 1)}}, "at most 100,000 points, and this gives 100,000,000"),
        ({"sweep": {"dim": range(1, 10**4), "distance": range(10**4)}}, "sweep: a run has at most"),
        ({"sweep": {"dim": range(1, 100)}, "sizes": range(1, 2000)}, "learners: a run has at most"),
        ({"bounds": ["vc_clasic"]}, "bounds must be one of"),
        ({"bounds": [lambda m: 1]}, "decorator"),
        ({"bounds": [bound(mode="HP", name="nan")(lambda: math.nan)]}, "gave NaN"),
        ({"sweep": {"lamb": [1]}}, "neither the learner nor the distribution has 'lamb'"),
        ({"losses": ["cubic"]}, "must be one of"),
        ({"record": ["exces_risk"]}, "record: there is no fact"),
        ({"record": ["exces_risk?"]}, "record: there is no fact"),
        (
            {"learner": KNN(k=1), "record": ["gap", "vc_dim"]},
            "record: vc_dim has no value in this run: nearest-neighbour",
        ),
        (
            {"learner": KNN(k=1), "record": ["excess_risk"]},
            "record: excess_risk has no value in this run: nearest-neighbour",
        ),
        ({"learner": KNN(k=1), "record": ["sample_margin"]}, "record: sample_margin has no value"),
        ({"record": ["model"]}, "record: model is not one number for each trial"),
        ({"record": ["x"]}, "record: x is not one number for each trial"),
        ({"device": "gpu"}, "device must be one of"),
        ({"wrokers": 2}, "wrokers"),
        ({"learner": Spy}, "instances of"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        learning_curve(**{"distribution": GAUSSIANS, "learner": Spy(), "sizes": [8], "trials": 2} | change)


def test_a_fact_without_a_value_is_refused_before_the_first_chunk(monkeypatch):
    monkeypatch.setattr(chunks, "_run_chunk", lambda *_: pytest.fail("the run began"))
    with pytest.raises(InputError, match="record: excess_risk"):
        learning_curve(GAUSSIANS, KNN(k=1), [8, 16], 10**5, record=["excess_risk"])


def test_a_fact_is_recorded_if_one_learner_has_it_and_may_be_optional():
    trials = learning_curve(GAUSSIANS, [KNN(k=1), LeastSquares()], [8], 2, record=["excess_risk"]).trials
    assert trials["zero_one/excess_risk"].notna().tolist() == [False, False, True, True]
    trials = learning_curve(GAUSSIANS, KNN(k=1), [8], 2, record=["excess_risk?", "gap?"]).trials
    assert "zero_one/gap" in trials and "zero_one/excess_risk" not in trials


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_refused():
    with pytest.raises(InputError, match="device=cuda: torch finds no such GPU"):
        learning_curve(GAUSSIANS, Spy(), [8], 2, device="cuda")


def test_a_sweep_over_the_number_of_classes_measures_the_losses_they_share():
    learner = ModuleLearner(lambda dim, outputs: torch.nn.Linear(dim, outputs), steps=1)
    result = learning_curve(KGaussians(), learner, [8], 2, sweep={"classes": [2, 3]}, bounds=[])
    assert set(result.summary["loss"]) == {"zero_one"}
