"""The worked examples of one's own learner, network and exp file."""

import runpy
import sys
from pathlib import Path

import pytest

from pacexp.distributions import Moons, TwoGaussians

FOLDER = Path(__file__).parents[2] / "experiments" / "extensions"


def risks(result, by):
    return result.trials.groupby(by)["zero_one/test_risk"].mean()


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_a_learner_that_returns_a_halfspace_gets_the_vc_bounds():
    result = runpy.run_path(str(FOLDER / "my_learner.py"))["main"](sizes=[1024], trials=4)
    assert risks(result, "learner")["ShrunkenMean"] == pytest.approx(TwoGaussians().bayes_risk(), abs=0.01)
    verdicts = result.where(learner="ShrunkenMean").audit.set_index("bound")["verdict"]
    assert verdicts["hypergeometric_vc"] == "consistent" and verdicts["vc_excess"] == "not_applicable"


def test_the_exp_file_shows_that_shrinkage_finds_the_useful_feature(run_exp):
    result = run_exp("--config-dir", str(FOLDER), "+exp=my_experiment", "trials=10")
    risk = risks(result, ["learner", "shrinkage"])
    assert risk["ShrunkenMean", 0.5] == pytest.approx(TwoGaussians().bayes_risk(), abs=0.005)
    assert min(risk["ShrunkenMean", 0.0], risk["Logistic", 0.5]) > 0.23


def test_a_users_network_learns_from_python_and_by_its_path(run_exp):
    result = runpy.run_path(str(FOLDER / "my_network.py"))["main"](sizes=[256], trials=3)
    factory = f"learner.factory._target_={FOLDER / 'my_network.py'}:Residual"
    settings = "distribution=moons", "sizes=[256]", "trials=3", "pictures=false", "bounds=[]"
    by_path = run_exp("learner=module", factory, "learner.steps=150", *settings)
    assert risks(result, "learner")["Residual"] < Moons().bayes_risk() + 0.03
    assert risks(by_path, "learner")["Residual"] == pytest.approx(risks(result, "learner")["Residual"])
