import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import pacexp
from pacexp.cli import main
from pacexp.cli.catalogue import built_in_folder

pytestmark = pytest.mark.usefixtures("empty_folder")

SMALL = ["-m", "sizes=[8,16]", "trials=3", "bounds=[vc_classic]", "hydra.sweep.dir=s"]


def assert_ends_with_the_joint_report(printed, column, values):
    assert sorted(set(pd.read_csv("s/summary.csv")[column])) == values
    assert list(Path("s/figures").glob("*.png"))
    assert printed.count("TensorBoard:") == 1
    assert "Sweep folder: s\n" in printed
    assert f"--logdir {Path('s/tensorboard')}" in printed


@pytest.mark.usefixtures("undrawn")
def test_a_sweep_names_its_folders_by_what_varies_and_joins_them(capsys):
    assert main(["learner=logistic,soft_svm", "learner.lam=0.5", *SMALL]) == 0
    runs = {path.parent.name: pacexp.load(path.parent) for path in Path("s").glob("*/run.json")}
    labels = {name: run.summary["learner"].iloc[0] for name, run in runs.items()}
    assert labels == {"0_learner=logistic": "Logistic", "1_learner=soft_svm": "SoftSVM"}
    assert_ends_with_the_joint_report(capsys.readouterr().out, "learner", ["Logistic", "SoftSVM"])


@pytest.mark.usefixtures("undrawn")
def test_a_failed_job_is_named_and_the_others_are_joined(capsys):
    assert main(["learner=logistic", "learner.lam=0.5,-1,2", *SMALL]) == 2
    printed = capsys.readouterr()
    assert_ends_with_the_joint_report(printed.out, "lam", [0.5, 2])
    assert "lam must be a number" in printed.out and "lam must be a number" in printed.err
    assert pacexp.load("s").tables["runs"]["status"].tolist() == ["finished", "failed", "finished"]


@pytest.mark.usefixtures("undrawn")
def test_a_typed_key_replaces_an_exp_files_grid_and_a_used_folder_is_refused(write, capsys, monkeypatch):
    monkeypatch.setattr("pacexp.cli.entry._report_sweep", lambda folder: None)
    grid = "hydra: {sweeper: {params: {learner.lam: '0.1,1', seed: '1,2'}}}"
    write({"mine/exp/grid.yaml": f"# @package _global_\n{grid}"})
    arguments = ["--config-dir=mine", "+exp=grid", "learner=least_squares", *SMALL]
    assert main([*arguments, "learner.lam=5"]) == 0
    assert main([*arguments, "learner.lam=6"]) == 2
    assert "holds another sweep" in capsys.readouterr().err
    configs = [pacexp.load(path.parent).info["config"] for path in Path("s").glob("*/run.json")]
    assert sorted((each["learner"]["lam"], each["seed"]) for each in configs) == [(5, 1), (5, 2)]


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launchers_spread_a_sweep(launcher, monkeypatch):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.removesuffix('_local')}_launcher")
    monkeypatch.setenv("PYTHONPATH", str(built_in_folder().parent))
    arguments = [f"hydra/launcher={launcher}", "learner=least_squares", "seed=1,2", *SMALL]
    done = subprocess.run([sys.executable, "-m", "pacexp", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [pacexp.load(f"s/{name}").info["seed"] for name in ("0_seed=1", "1_seed=2")] == [1, 2]
    assert_ends_with_the_joint_report(done.stdout, "seed", [1, 2])
