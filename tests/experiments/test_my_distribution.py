import runpy
from pathlib import Path

import pytest

from pacexp.distributions import base

EXAMPLE = Path(__file__).parents[2] / "experiments" / "extensions" / "my_distribution.py"


def test_the_example_learns_its_own_distribution(monkeypatch, capsys):
    monkeypatch.setattr(base, "_REGISTRY", dict(base._REGISTRY))
    result = runpy.run_path(str(EXAMPLE))["main"](sizes=[200], trials=4)
    trials = result.trials
    assert set(trials["zero_one/test_risk_method"]) == {"quadrature"}
    assert trials["zero_one/bayes_risk"].tolist() == pytest.approx(trials["noise"].tolist())
    assert (trials["zero_one/test_risk"] - trials["noise"]).between(0, 0.15).all()
    assert "violated" not in set(result.audit["verdict"])
    assert "bayes_risk" in capsys.readouterr().out
