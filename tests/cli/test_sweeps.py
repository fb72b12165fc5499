import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import pacexp
from pacexp.cli import main
from pacexp.cli.catalogue import built_in_folder
from pacexp.cli.configured_run import ConfiguredRun

pytestmark = pytest.mark.usefixtures("empty_folder")

SMALL = ["-m", "sizes=[8,16]", "trials=3", "bounds=[vc_classic]", "hydra.sweep.dir=s"]


def assert_ends_with_the_joint_report(printed, column, values):
    assert sorted(set(pd.read_csv("s/summary.csv")[column])) == values
    assert list(Path("s/figures").glob("*.png"))
    assert printed.count("TensorBoard:") == 1
    assert "Sweep folder: s\n" in printed
    assert "--logdir s\n" in printed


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


INTERRUPTED = """
import os
import pacexp
from pacexp.learners import LeastSquares

def make(lam):
    if lam == 2 and not os.path.exists("seen"):
        with open("seen", "w") as seen:
            seen.write(" ".join(pacexp.load("s").tables["runs"]["status"]))
        raise KeyboardInterrupt
    return LeastSquares(lam=lam)
"""


@pytest.mark.usefixtures("undrawn")
def test_resume_finishes_a_sweep_with_its_queued_jobs_and_keeps_its_settings(write, capsys, monkeypatch):
    monkeypatch.setattr("pacexp.report.sweeps.write_figures", lambda result, folder: {})
    write({"mine.py": INTERRUPTED})
    own = ["learner=least_squares", "~learner.degree", "~learner.bias", "learner._target_=mine.py:make"]
    assert main([*own, "learner.lam=1,2,3", *SMALL]) == 130
    assert "To go on: python -m pacexp resume=s\n" in capsys.readouterr().err
    assert Path("seen").read_text() == "finished queued queued"
    assert pacexp.load("s").tables["runs"]["status"].tolist() == ["finished", "failed", "missing"]
    first = Path("s/0_learner.lam=1/run.json").stat().st_mtime_ns

    assert main(["resume=s", "trials=4"]) == 2
    assert "leave out trials" in capsys.readouterr().err
    assert main(["resume=s", "workers=1"]) == 0
    assert pacexp.load("s").tables["runs"][["lam", "status"]].values.tolist() == [
        [lam, "finished"] for lam in (1, 2, 3)
    ]
    assert sorted(set(pd.read_csv("s/summary.csv")["lam"])) == [1, 2, 3]
    assert Path("s/0_learner.lam=1/run.json").stat().st_mtime_ns == first


@pytest.mark.usefixtures("undrawn")
def test_folders_say_what_ran_in_names_that_windows_allows_and_jobs_return_their_test_risk(
    write, monkeypatch
):
    monkeypatch.setattr("pacexp.cli.entry._report_sweep", lambda folder: None)
    run, returned = ConfiguredRun.run, []
    monkeypatch.setattr(ConfiguredRun, "run", lambda self: returned.append(run(self)))
    write({"kit/mine.py": "from pacexp.learners import LeastSquares as A, LeastSquares as B"})
    swept = "learner._target_='kit/mine.py:A','kit/mine.py:B'"
    assert main(["learner=least_squares", "distribution.dim=2", swept, *SMALL[:-1]]) == 0
    (sweep,) = Path("multirun").glob("*/*")
    assert re.fullmatch(r"[\d-]+_curve_least_squares_dim=2__target_", sweep.name)
    jobs = sorted(path.parent for path in sweep.rglob("run.json"))
    assert [job.name for job in jobs] == [f"{n}_learner._target_=kit_mine.py_{c}" for n, c in enumerate("AB")]
    assert not [path for path in sweep.rglob("*") if re.search(r'[:*?"<>|\\]|[. ]$', path.name)]
    risks = [pacexp.load(job).where(m=16).trials["zero_one/test_risk"].mean() for job in jobs]
    assert returned == pytest.approx(risks)


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launchers_spread_a_sweep(launcher, monkeypatch):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.removesuffix('_local')}_launcher")
    monkeypatch.setenv("PYTHONPATH", str(built_in_folder().parent))
    arguments = [f"hydra/launcher={launcher}", "learner=least_squares", "seed=1,2", *SMALL]
    done = subprocess.run([sys.executable, "-m", "pacexp", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [pacexp.load(f"s/{name}").info["seed"] for name in ("0_seed=1", "1_seed=2")] == [1, 2]
    assert_ends_with_the_joint_report(done.stdout, "seed", [1, 2])
