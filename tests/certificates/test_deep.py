"""+exp=deep and +exp=random_labels, small."""

import warnings

import numpy as np
import pytest
import torch
from scipy.stats import binom
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pacexp
from pacexp.bounds import clopper_pearson_upper, pac_bayes_draw, stable_compression
from pacexp.cli import main, training_log
from pacexp.data import load_predictor
from pacexp.distributions import Glyphs

SMALL = {
    "held_out": ["learner.learner.epochs=3", "learner.learner.batch_size=16"],
    "pick_to_learn": ["learner.rounds=4", "learner.final=2", "learner.learner.steps=3"],
    "pac_bayes": ["learner.learner.epochs=3", "learner.learner.batch_size=25", "learner.draws=2"],
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Bytes without a channel axis, and labels that are not indices."""
    x, y = Glyphs(side=6).sample(150, generator=torch.Generator().manual_seed(0))
    x, y = (255 * x[:, 0].clamp(0, 1)).byte().numpy(), 10 + 5 * y.numpy()
    path = tmp_path_factory.mktemp("data") / "glyphs.npz"
    np.savez(path, x_train=x[:100], y_train=y[:100], x_test=x[100:], y_test=y[100:])
    return path


@pytest.mark.parametrize("learner", SMALL)
def test_the_certificate_is_the_learners_own_and_survives_an_interruption(
    learner, data, run_exp, tmp_path, monkeypatch
):
    arguments = ["+exp=deep", f"data={data}", f"learner={learner}", "delta=0.01", *SMALL[learner]]
    certificate = run_exp(*arguments).documents["certificate"]
    errors, fit = certificate["errors"], certificate["fit"]
    upper = {
        "held_out": lambda: clopper_pearson_upper(errors, 50, 0.01),
        "pick_to_learn": lambda: stable_compression(fit["stable_compression_size"], 100, 0.01),
        "pac_bayes": lambda: pac_bayes_draw(errors / 100, 100, fit["log_ratio"], 0.01),
    }[learner]()
    assert (certificate["upper"], certificate["total_delta"]) == (pytest.approx(upper), 0.01)
    predictor = load_predictor(tmp_path / "run0", allow_pickle=True)
    with np.load(data) as arrays:
        assert np.mean(predictor.predict(arrays["x_test"]) != arrays["y_test"]) == certificate["test_error"]
    charts = [
        EventAccumulator(str(each)).Reload() for each in (tmp_path / "run0/tensorboard/training").iterdir()
    ]
    assert any(tag.endswith("objective") for chart in charts for tag in chart.Tags()["scalars"])

    heard, advance = [], training_log.TrainingLog.advance_stage

    def interrupted(watch, done, state, **measured):
        advance(watch, done, state, **measured)
        heard.append(done)
        if len(heard) in (2, 6):
            raise KeyboardInterrupt

    monkeypatch.setattr(training_log, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(training_log.TrainingLog, "advance_stage", interrupted)
    folder = tmp_path / "again"
    assert main([*arguments, f"hydra.run.dir={folder}"]) != 0
    assert main([f"resume={folder}"]) != 0
    assert main([f"resume={folder}"]) == 0
    assert heard[:4] == [1, 2, 3, 4]
    assert pacexp.load(folder).documents["certificate"] == certificate
    weights = [each.model.state_dict() for each in (predictor, load_predictor(folder, allow_pickle=True))]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_a_posterior_that_learnt_nothing_says_what_to_change(data, run_exp):
    notes = run_exp("+exp=deep", f"data={data}", "learner=pac_bayes", "learner.learner.epochs=0").notes
    assert "lower learner.kl_weight" in notes[1]


def test_without_data_the_three_methods_share_delta(run_exp, monkeypatch):
    monkeypatch.setattr("pacexp.certificates.deep._TEST_SIZE", 50)
    small = [each.replace("learner", f"methods.{name}", 1) for name in SMALL for each in SMALL[name]]
    certificate = run_exp("+exp=deep", "m=60", "distribution.side=6", *small).documents["certificate"]
    assert {row["learner"]: row["delta"] for row in certificate["learners"]} == dict.fromkeys(SMALL, 0.05 / 3)
    assert certificate["total_delta"] == pytest.approx(0.05)


def test_random_labels_gives_each_learner_its_bound(run_exp):
    small = ["sizes=[20]", "trials=1", "learner.epochs=1", "sweep.label_noise=[0.75]", "test_size=50"]
    audit = run_exp("+exp=random_labels", *small).audit
    assert set(audit[audit["verdict"] != "not_applicable"]["bound"]) == {
        "weight_count",
        "held_out_binomial",
        "stable_compression",
    }


OWN_NETWORK = """
from torch import nn

class Mine(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(36, 4)

    def forward(self, x):
        return self.layer(x.flatten(1))
"""


def test_a_network_named_by_its_file_is_saved_and_loads_without_that_file(
    data, run_exp, tmp_path, monkeypatch
):
    (source := tmp_path / "mine.py").write_text(OWN_NETWORK)
    factory = f"learner.learner.factory._target_={source}:Mine"
    result = run_exp("+exp=deep", f"data={data}", "learner=held_out", factory, *SMALL["held_out"][:1])
    source.unlink()
    predictor = load_predictor(tmp_path / "run0", allow_pickle=True)
    with np.load(data) as arrays:
        error = np.mean(predictor.predict(arrays["x_test"]) != arrays["y_test"])
    assert error == result.documents["certificate"]["test_error"]

    monkeypatch.setattr("pacexp.store.predictor._PYTHON", "3.99")
    with pytest.raises(pacexp.InputError, match=r"this is Python 3\.99; load it under 3\.\d+"):
        load_predictor(tmp_path / "run0", allow_pickle=True)


@pytest.mark.parametrize("errors", [0, 12, 30, 200])
def test_test_rows_that_refute_the_certificate_withdraw_it(errors):
    x = np.tile([[-1.0], [1.0]], (100, 1)) + np.random.default_rng(0).uniform(-0.1, 0.1, (200, 1))
    y = x[:, 0] > 0
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = pacexp.certify(x, y, test=(x + 0.01, y ^ (np.arange(200) < errors)))
    certificate = result.documents["certificate"]
    assert certificate["test_error"] == errors / 200
    plain = pacexp.certify(x, y).documents["certificate"]["upper"]
    refuted = binom.sf(errors - 1, 200, plain) < 1e-6
    assert refuted == (errors >= 30)
    assert certificate["upper"] == (None if refuted else plain)
    assert any("WITHDRAWN" in str(each.message) for each in caught) == refuted
    assert result.tables["bounds"].empty == refuted
    assert len(load_predictor(result).predict(x)) == 200
