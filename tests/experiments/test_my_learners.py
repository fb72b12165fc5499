"""The worked examples of one's own parts and exp files."""

import runpy
import sys
from pathlib import Path

import pytest
import torch

from pacexp import draw_training, learning_curve
from pacexp.cli import main
from pacexp.distributions import Moons, TwoGaussians, registry
from pacexp.learners import ModuleLearner
from pacexp.testing import check_distribution, check_learner

FOLDER = Path(__file__).parents[2] / "experiments" / "extensions"


def risks(result, by):
    return result.trials.groupby(by)["zero_one/test_risk"].mean()


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_a_learner_that_returns_a_halfspace_gets_the_vc_bounds():
    learner = runpy.run_path(str(FOLDER / "my_learner.py"))["ShrunkenMean"]
    check_learner(learner(0.1))
    result = learning_curve(TwoGaussians(dim=20), learner(), [1024], 4)
    assert risks(result, "learner")["ShrunkenMean"] == pytest.approx(TwoGaussians().bayes_risk(), abs=0.01)
    verdicts = result.where(learner="ShrunkenMean").audit.set_index("bound")["verdict"]
    assert verdicts["hypergeometric_vc"] == "consistent" and verdicts["vc_excess"] == "not_applicable"


def test_the_exp_file_shows_that_shrinkage_finds_the_useful_feature(run_exp):
    result = run_exp("--config-dir", str(FOLDER), "+exp=my_experiment", "trials=10")
    risk = risks(result, ["learner", "shrinkage"])
    assert risk["ShrunkenMean", 0.5] == pytest.approx(TwoGaussians().bayes_risk(), abs=0.005)
    assert min(risk["ShrunkenMean", 0.0], risk["Logistic", 0.5]) > 0.23


def test_a_users_network_learns_from_python_and_by_its_path(run_exp):
    network = runpy.run_path(str(FOLDER / "my_network.py"))["Residual"]
    check_learner(ModuleLearner(network, steps=5))
    result = learning_curve(Moons(), ModuleLearner(network, steps=150), [256], 3, bounds=[])
    factory = f"learner.factory._target_={FOLDER / 'my_network.py'}:Residual"
    settings = "distribution=moons", "sizes=[256]", "trials=3", "pictures=false", "bounds=[]"
    by_path = run_exp("learner=module", factory, "learner.steps=150", *settings)
    assert risks(result, "learner")["Residual"] < Moons().bayes_risk() + 0.03
    assert risks(by_path, "learner")["Residual"] == pytest.approx(risks(result, "learner")["Residual"])


def test_the_papers_sweep_gives_a_figure_a_table_and_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))
    for module in ("recorder", "sweeps"):
        monkeypatch.setattr(f"pacexp.report.{module}.write_figures", lambda result, folder: {})
    sweep = "+exp=paper", "-m", "distribution.noise=0.05,0.2", "hydra.sweep.dir=sweep"
    assert main(["--config-dir", str(FOLDER), *sweep, "sizes=[64,1024]", "trials=8"]) == 0
    paper = sys.modules.pop("paper")
    monkeypatch.setattr(sys, "argv", ["paper_outputs.py", "sweep"])
    result = runpy.run_path(str(FOLDER / "paper_outputs.py"))["result"]

    trials = result.where(m=1024).trials
    assert set(trials["zero_one/test_risk_method"]) == {"quadrature"}
    assert trials["zero_one/bayes_risk"].tolist() == pytest.approx(trials["noise"].tolist())
    assert (trials["zero_one/test_risk"] - trials["noise"]).between(0, 0.1).all()
    assert set(result.where(m=1024).audit["verdict"]) == {"consistent"}
    assert b"/MediaBox [ 0 0 234 172.8 ]" in Path("risk.pdf").read_bytes()
    assert Path("risk.tex").read_text("utf-8").count(r"$\pm$") == 4 * 2

    # The saved weights are those of the same descent in plain torch, on trial 7's sample alone.
    check_distribution(square := paper.NoisySquare(noise=0.2))
    x, y = (each[7] for each in draw_training(square, 1024, 8))
    weight, bias = torch.zeros(2), torch.zeros(1)
    for inputs, labels in zip(x.split(8), y.split(8), strict=True):
        pull = labels * torch.sigmoid(-labels * (inputs @ weight + bias))
        weight, bias = weight + 0.1 * pull @ inputs / 8, bias + 0.1 * pull.mean()
    torch.testing.assert_close(torch.load("weights.pt"), {"weight": weight[None], "bias": bias})
