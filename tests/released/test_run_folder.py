"""A run folder of format version 1 opens, whole, in every later version. Never regenerate it."""

import csv
from pathlib import Path

import pytest

from pacexp import load

FOLDER = Path(__file__).parent / "run_v1"


def rows(name):
    with (FOLDER / name).open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def test_its_tables_and_provenance_load():
    result = load(FOLDER)
    assert result.finished
    assert result.info["config"]["learner"]["lam"] == 0.01
    assert result.keys == ["learner", "m"]
    assert result.summary["mean"].tolist() == [float(row["mean"]) for row in rows("summary.csv")]
    assert result.audit["verdict"].tolist() == [row["verdict"] for row in rows("audit.csv")]
    assert set(result.tables) == {"picture_sample", "picture_rule"}
    stored = result.where(loss="hinge", quantity="test_risk").summary["mean"].tolist()
    assert result.trials.groupby("m")["hinge/test_risk"].mean().tolist() == pytest.approx(stored)


def test_its_figures_and_events_are_rebuilt(tmp_path):
    load(FOLDER).save(tmp_path)
    assert {path.name for path in (tmp_path / "figures").glob("*.png")} == {"risk.png", "rules.png"}
    assert list((tmp_path / "tensorboard/test_risk").glob("events.*"))
