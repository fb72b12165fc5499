import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pacexp import InputError, learning_curve, load
from pacexp.cli import main
from pacexp.distributions import NoisyPolynomial, TwoGaussians
from pacexp.learners import KNN, LeastSquares, Logistic
from pacexp.report.sweeps import report_sweep

COMMON = ["learner=least_squares", "sizes=[16]", "trials=4", "pictures=false", "bounds=[vc_classic]"]


def curve(learner=None, distribution=None, **options):
    options = {"sizes": [16], "trials": 3, "bounds": []} | options
    return learning_curve(distribution or TwoGaussians(), learner or LeastSquares(), **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Six jobs, of which the two at λ = −1 are refused."""
    folder = tmp_path_factory.mktemp("sweep")
    with pytest.MonkeyPatch.context() as patch:
        for module in ("recorder", "sweeps"):
            patch.setattr(f"pacexp.report.{module}.write_figures", lambda result, folder: {})
        assert main(["-m", *COMMON, "learner.lam=0.1,-1,10", "seed=0,1", f"hydra.sweep.dir={folder}"]) != 0
    return folder


def test_a_sweeps_folder_equals_the_same_sweep_within_a_run(folder):
    joined = load(folder)
    assert joined.keys == ["learner", "m", "lam", "seed"]
    within = curve(trials=4, seed=1, sweep={"lam": [0.1, 10]}, bounds=["vc_classic"])
    for name in ("trials", "summary", "audit"):
        rows = getattr(joined.where(seed=1), name).drop(columns="seed").reset_index(drop=True)
        pd.testing.assert_frame_equal(rows, getattr(within, name), check_dtype=False, rtol=1e-5)


def test_jobs_that_did_not_finish_are_named(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (unfinished,), (damaged,) = copy.glob("1_*/run.json"), copy.glob("4_*/trials.parquet")
    unfinished.write_text(json.dumps(json.loads(unfinished.read_text()) | {"finished": False}))
    damaged.write_bytes(damaged.read_bytes()[:100])
    for refused in copy.glob("[23]_*"):
        shutil.rmtree(refused)
    (copy / "3_x").mkdir()
    (copy / "3_x/error.txt").write_text("lam must not be negative")
    joined = load(copy)
    runs = joined.tables["runs"]
    assert runs["status"].tolist() == ["finished", "unfinished", "missing", "failed", "damaged", "finished"]
    assert runs[["lam", "seed"]].values.tolist() == [[lam, seed] for lam in (0.1, -1, 10) for seed in (0, 1)]
    assert not joined.finished
    said = " ".join(repr(joined).split())
    for words in ("2 of 6 runs finished", "learner.lam=-1 seed=0", "must not be negative", "trials.parquet"):
        assert words in said


def test_the_end_of_a_sweep_prints_and_writes_the_joint_result(folder, capsys):
    joined = report_sweep(folder)
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    assert all([lam, seed] in rows for lam in ("0.1", "10") for seed in "01")
    assert (folder / "figures/risk.png").read_bytes().startswith(b"\x89PNG")
    assert pd.read_csv(folder / "summary.csv")["mean"].tolist() == pytest.approx(
        joined.summary["mean"].tolist()
    )
    assert len(load(folder).tables["runs"]) == 6


def test_the_joint_figure_follows_the_swept_setting_and_pools_the_seeds(folder):
    joined = load(folder)
    axes = joined.plot().axes[0]
    assert axes.get_xlabel() == "regularisation λ"
    risks = joined.trials.groupby("lam")["zero_one/test_risk"]
    assert any(list(line.get_ydata()) == pytest.approx(risks.mean().tolist()) for line in axes.lines)
    heights = np.concatenate([band.get_paths()[0].vertices[:, 1] for band in axes.collections[:2]])
    assert all(np.isclose(heights, end).any() for end in risks.quantile(0.95))


def test_columns_have_their_group_only_in_a_clash():
    runs = [curve(LeastSquares(degree=d, lam=d), NoisyPolynomial(noise=d), trials=d + 1) for d in (1, 2)]
    assert set(load(runs).keys) == {"learner", "m", "noise", "degree", "lam", "run.trials"}
    configs = [{"learner": {"degree": d, "lam": 1}, "distribution": {"degree": d}} for d in (1, 2)]
    runs = [replace(runs[0], info={"config": config}) for config in configs]
    assert load(runs).keys[2:] == ["learner.degree", "distribution.degree"]


def test_runs_whose_parameters_are_not_recorded_are_told_apart_by_a_column_run():
    runs = [curve(LeastSquares(lam=lam)) for lam in (0.5, 2.0)]
    runs = [replace(run, info={k: v for k, v in run.info.items() if k != "parameters"}) for run in runs]
    assert load(runs).trials["run"].unique().tolist() == ["0", "1"]


def test_a_whole_number_and_the_equal_float_are_two_settings():
    runs = [replace(curve(), info={"config": {"learner": {"max_features": each}}}) for each in (1, 0.5, 1.0)]
    joined = load(runs)
    assert joined.keys[2:] == ["max_features"]
    assert joined.summary["max_features"].unique().tolist() == ["1", "0.5", "1.0"]


def test_delta_is_a_column_like_any_other():
    joined = load([curve(delta=delta, bounds=["vc_classic"]) for delta in (0.01, 0.1)])
    loose, tight = (
        joined.where(delta=d, quantity="bound/vc_classic").summary["mean"].item() for d in (0.01, 0.1)
    )
    assert loose > tight
    assert "VC, classic (textbook)" in joined.plot().axes[0].get_legend_handles_labels()[1]


def test_a_setting_that_one_run_sweeps_is_filled_in_for_the_others(tmp_path):
    joined = load([curve(sweep={"lam": [1.0, 2.0]}), curve(LeastSquares(lam=3.0)), curve(KNN(k=1))])
    points = joined.summary[["learner", "lam"]].drop_duplicates().fillna(0).values.tolist()
    assert points == [["LeastSquares", 1], ["LeastSquares", 2], ["LeastSquares", 3], ["KNN", 0]]
    risk = joined.where(learner="KNN", quantity="test_risk").summary["mean"].item()
    lines = joined.plot(x="lam", hue="learner", loss="zero_one").axes[0].lines
    assert any(list(line.get_ydata()) == [risk] * 3 for line in lines)


def test_equal_runs_stay_apart_and_each_keeps_its_files(tmp_path):
    run = replace(curve(), figures=[])
    folders = [replace(run, files={"a.txt": name.encode()}).save(tmp_path / name) for name in "xy"]
    joined = load(folders)
    assert joined.keys[-1] == "run"
    assert joined.where(run="y").files == {"a.txt": b"y"}
    assert load(tmp_path).files == joined.files == {"x/a.txt": b"x", "y/a.txt": b"y"}
    for wrong, message in [
        ([], "one or more"),
        (folders * 2, "twice"),
        ([tmp_path / "z"], "not a run folder"),
    ]:
        with pytest.raises(InputError, match=message):
            load(wrong)


def test_learners_at_one_size_stand_side_by_side_and_not_along_a_setting_that_goes_with_them():
    joined = load([curve(LeastSquares(lam=2.0)), curve(Logistic(lam=0.1))])
    assert "lam" in joined.keys
    axes = joined.where(loss="zero_one").plot().axes[0]
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["Least squares", "Logistic regression"]


def test_runs_of_different_experiments_have_a_column_exp():
    infos = [{"config": {"seed": 0}, "command": {"overrides": {"exp": name}}} for name in ("a", "b")]
    assert load([replace(curve(), info=info) for info in infos]).summary["exp"].unique().tolist() == [
        "a",
        "b",
    ]
