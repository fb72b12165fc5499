import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pacexp import InputError, Result, learning_curve, load
from pacexp.distributions import TwoGaussians
from pacexp.learners import LeastSquares, SoftSVM
from pacexp.report.recorder import Recorder
from pacexp.store.names import short_name

ROOT = Path(__file__).parents[2]
AWKWARD_LABELS = ["=1+1", "$x^$ [red]", "NA", "'../`é`"]


@pytest.fixture(scope="module")
def result():
    return learning_curve(TwoGaussians(), SoftSVM(lam=0.01), sizes=[16, 64, 1024], trials=30)


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    return result.save(tmp_path_factory.mktemp("run"))


def scalars(folder):
    """Each (sub-run, tag) with its steps and values, as TensorBoard's own reader sees them."""
    found = {}
    for run in {path.parent for path in folder.rglob("events.out.*")}:
        events = EventAccumulator(str(run), size_guidance={"scalars": 0}).Reload()
        for tag in events.Tags()["scalars"]:
            points = [(event.step, event.value) for event in events.Scalars(tag)]
            found[run.relative_to(folder).as_posix(), tag.removeprefix(short_name(folder.parent))] = points
    return found


def test_a_saved_result_loads_equal(result, folder):
    loaded = load(folder)
    for name in ("trials", "summary", "audit"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(result, name), check_exact=True)
    assert (loaded.figures, loaded.finished) == (result.figures, True)
    record = json.loads((folder / "run.json").read_text())
    assert (record["format_version"], record["finished"]) == (1, True)
    assert record["versions"]["numpy"] == np.__version__


def test_figures_and_events_are_rebuilt_from_the_tables_alone(folder, tmp_path):
    copy = load(folder).save(tmp_path)
    assert (copy / "figures/risk.png").read_bytes() == (folder / "figures/risk.png").read_bytes()
    assert (copy / "figures/risk.pdf").read_bytes().startswith(b"%PDF")
    assert scalars(copy / "tensorboard") == scalars(folder / "tensorboard")


def test_the_figure_shows_the_textbook_and_the_tightest_bound_and_marks_vacuous_stretches(result):
    axes = result.plot().axes[0]
    legend = " | ".join(axes.get_legend_handles_labels()[1])
    titles = result.audit.set_index("bound")["title"].to_dict()
    for expected in (titles["vc_classic"], titles["hypergeometric_vc"], "5% to 95%", "vacuous", "Bayes risk"):
        assert expected in legend
    assert axes.get_xscale() == "log"
    risks = result.where(loss="zero_one", quantity="test_risk").summary["mean"].tolist()
    assert any(list(line.get_ydata()) == risks for line in axes.lines)


def test_users_text_stays_text(tmp_path):
    result = learning_curve(TwoGaussians(), dict.fromkeys(AWKWARD_LABELS, LeastSquares()), [8], 2, bounds=[])
    folder = result.save(tmp_path / "run")
    with (folder / "summary.csv").open(encoding="utf-8") as file:
        assert not any(row["learner"].startswith("=") for row in csv.DictReader(file))
    assert load(folder).summary["learner"].unique().tolist() == AWKWARD_LABELS
    assert all(label in repr(result) for label in AWKWARD_LABELS)
    assert [axes.get_title() for axes in result.plot().axes] == AWKWARD_LABELS
    tags = {tag for _, tag in scalars(folder / "tensorboard")}
    assert all(f"values/{label}/zero_one/test_risk (step = m)" in tags for label in AWKWARD_LABELS)


def test_a_run_is_never_overwritten_or_shared(result, folder, tmp_path):
    before = (folder / "run.json").read_bytes()
    with pytest.raises(InputError, match="never overwritten"):
        Result().save(folder)
    assert (folder / "run.json").read_bytes() == before
    with Recorder(tmp_path, {}), pytest.raises(InputError, match="another run is writing"):
        Recorder(tmp_path, {}, resume=True).__enter__()


def test_loading_says_what_is_wrong_with_a_folder(tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        load(tmp_path)
    Result().save(tmp_path)
    (tmp_path / "summary.csv").unlink()
    with pytest.raises(InputError, match=r"damaged.*summary\.csv"):
        load(tmp_path)
    (tmp_path / "run.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match=r"format version 2.*upgrade"):
        load(tmp_path)


WITHOUT_TORCH = """
import sys, pacexp
result = pacexp.load(sys.argv[1:]).where(loss="zero_one")
print(result, result.to_latex(), result.fit_rate("test_risk"), result.plot())
sys.exit("torch" in sys.modules)
"""


def test_loading_mending_plotting_and_printing_import_no_torch(folder, tmp_path):
    damaged = shutil.copytree(folder, tmp_path / "damaged")
    (damaged / "summary.csv").write_text("learner,m,lo")
    arguments = [sys.executable, "-c", WITHOUT_TORCH, folder, damaged]
    done = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "test risk" in done.stdout
    assert "rebuilt from trials.parquet" in done.stderr
