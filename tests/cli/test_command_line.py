import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import pacexp
from pacexp.cli import main
from pacexp.cli.building import locate
from pacexp.cli.catalogue import GROUPS, built_in_folder

pytestmark = pytest.mark.usefixtures("empty_folder")

SMALL = ["sizes=[8,16]", "trials=3", "bounds=[vc_classic]"]
OWN_CLASSES = """
import torch
from pacexp.bounds import bound
from pacexp.distributions import Distribution
from pacexp.losses import Loss

class Cube(Distribution):
    def __init__(self, dim):
        self.dim = dim

    def sample(self, m, batch=(), generator=None):
        x = torch.rand(*batch, m, self.dim, generator=generator) - 0.5
        return x, x[..., 0] > 0

@bound(mode="HP")
def half():
    return 0.5

ramp = Loss("ramp", lambda score, y: (1 - y * score).clamp(0, 1), range=(0, 1))

@bound(mode="HP", loss=ramp)
def on_ramp(empirical_risk):
    return empirical_risk + 0.75
"""


@pytest.mark.parametrize("arguments", [[], ["--help"]])
def test_help_has_a_described_line_for_every_option(arguments, capsys):
    assert main(arguments) == 0
    described = {line.split()[0] for line in capsys.readouterr().out.splitlines() if len(line.split()) > 2}
    assert {path.stem for group in GROUPS for path in (built_in_folder() / group).glob("*.yaml")} <= described


def test_help_imports_no_torch_and_the_library_no_hydra_or_tensorboard():
    script = """
import sys, pacexp
from pacexp import learning_curve, load
assert not {"hydra", "tensorboard", "matplotlib"} & set(sys.modules)
"""
    helping = "import sys; from pacexp.cli import main; main([]); assert 'torch' not in sys.modules"
    for code in (script, helping):
        done = subprocess.run([sys.executable, "-c", code], cwd=built_in_folder().parent, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()


def test_the_main_job_prints_its_table_folder_and_tensorboard_command(capsys):
    assert main(["+exp=svm", "sizes=[16,1e3]", "trials=5"]) == 0
    printed = capsys.readouterr()
    (folder,) = Path("outputs").glob("*/*")
    for expected in ("0-1 loss", "hinge loss", "1,000", "consistent", f"--logdir {folder}", "0#pacexp"):
        assert expected in printed.out
    assert "10/10 trials" in printed.err
    names = {
        "audit.csv",
        "figures",
        "report.html",
        "run.json",
        "summary.csv",
        "tensorboard",
        "trials.parquet",
    }
    assert {path.name for path in folder.iterdir()} == names
    assert pacexp.load(folder).info["config"]["learner"]["lam"] == 0.01


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["detla=0.1"], "detla: this experiment has no such key. Did you mean delta?"),
        (["+detla=0.1"], "detla: this experiment has no such key"),
        (["+learner.lamb=1"], "learner.lamb: SoftSVM has no such key. Did you mean lam?"),
        (["data=file.csv"], "data: this experiment has no such key"),
        (["+exp=smv"], "exp must be one of"),
        (["learner=svn"], "learner must be one of"),
        (["delta=1.5"], "delta must be a number in (0, 1)"),
        (["trials=0"], "trials must be a whole number of at least 1"),
        (["trials=many"], "trials must be a whole number"),
        (["learner.lam=-1"], "lam must be a number in (0, ∞)"),
        (["learner.lam=0.1,1"], "add -m"),
        (["sizes=[1e12]"], "sizes: one trial at m = 1,000,000,000,000 needs"),
        (["device=tpu"], "device must be one of auto, cpu, cuda"),
        (["bounds=[nope.py:f]"], "there is no file nope.py"),
        (["distribution=noisy_sine"], "solves binary"),
        (["resume=nowhere"], "resume: nowhere is not the folder of a run"),
        (["unheard_of=1"], "unheard_of: this experiment has no such key. It takes: "),
        (["learner.unheard_of=1"], "learner.unheard_of: SoftSVM has no such key. It takes: "),
        (["monitor=1"], "monitor: this experiment has no such key"),
        (["bounds=[vc_clasic]"], "vc_classic"),
        (["losses=[hing]"], "hinge"),
        (["sizes=" + "[" * 400 + "]" * 400], "sizes: brackets are nested deeper than the limit of 20"),
        (["sizes=" + "[" * 20 + "]" * 20], "sizes"),
        (["-m", "seed=range(0,100000000)"], "more than the limit of 10,000 jobs"),
        (["-m", "seed=shuffle(range(0,4000))", "delta=0.1,0.2,0.3"], "more than the limit of 10,000 jobs"),
        (["svm"], "not of the form key=value"),
        (["-m", "seed=0,1", "--cfg", "job"], "--cfg describes one job, so leave out -m"),
        (["sweep=lam"], "sweep"),
        (["studies=3"], "studies cannot be 3; write it as in studies={small:"),
        (["studies.a=3"], "studies cannot be {'a': 3}"),
        (["studies={a:{compare:knn}}"], "compare cannot be 'knn'"),
        (["figures=3"], "figures cannot be 3"),
        (["figures=[{name:a,panels:[{where:3}]}]"], "where and options are mappings"),
        (["figures=[{name:a,panels:[{}],columns:two}]"], "columns must be a whole number"),
        (["pictures=[3]"], "pictures cannot be [3]"),
        (["record=3"], "record cannot be 3"),
        (["protocol=math.pi"], "protocol must name a class or a function"),
        (["learner._target_=3"], "learner._target_: cannot import 3"),
        (["learner._target_=nowhere.Mine"], "No module named 'nowhere'"),
        (["learner._args_=[3]"], "learner.lam is given in _args_ too"),
        (["sizes=${nope}"], "Interpolation key 'nope' not found"),
        (["distribution.dim=1e9"], "dim: a sample in 1,000,000,000 dimensions needs"),
    ],
)
def test_bad_input_gets_one_short_message_and_leaves_no_run(arguments, cause, capsys):
    assert main(["+exp=svm", *arguments]) == 2
    message = capsys.readouterr().err.strip()
    assert cause in message
    assert "\n" not in message
    assert not list(Path().rglob("run.json"))


def test_an_unwritable_folder_is_named(capsys):
    Path("file").touch()
    assert main([*SMALL, "hydra.run.dir=file/run"]) != 0
    assert "file/run" in capsys.readouterr().err


def test_an_awkward_folder_needs_no_quoting_and_is_never_overwritten(capsys):
    folder = Path("résultats (a=1, b~2)")
    assert main([*SMALL, f"hydra.run.dir={folder}"]) == 0
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert main([*SMALL, "seed=1", f"hydra.run.dir={folder}"]) == 2
    assert "never overwritten" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before


def test_a_relative_path_starts_where_the_command_was_typed(run_exp, write):
    write({"rows.csv": "size,kind\n" + "".join(f"{row},{'ab'[row % 2]}\n" for row in range(30))})
    result = run_exp("+exp=certify", "data=rows.csv", "bounds=[]", "hydra.job.chdir=true")
    assert result.documents["certificate"]["rows"] == 30


def test_a_typed_sweep_replaces_the_exp_files(run_exp):
    result = run_exp("+exp=svm_lambda", "sweep={dim:[1,2]}", "sweep.learner.bias=[none,free]", *SMALL)
    assert result.keys == ["learner", "m", "dim", "bias"]


@pytest.mark.draws
def test_a_swapped_learner_still_gets_a_figure_without_the_exp_files_claims(run_exp):
    result = run_exp("+exp=knn", "learner=logistic", "sweep=null", "trials=2", "pictures=false")
    assert [(figure.name, figure.title) for figure in result.figures] == [("risk", "")]
    assert Path("run0/figures/risk.png").exists()


def test_a_later_study_is_refused_before_the_first_runs(capsys):
    assert main(["+exp=bayes", "learner=perceptron"]) == 2
    assert "solves binary" in capsys.readouterr().err
    assert not list(Path().rglob("run.json"))


def write_own_files(exp):
    for name, text in {
        "own_classes.py": OWN_CLASSES,
        "distribution/cube.yaml": "_target_: own_classes.Cube\ndim: 3\n",
        "exp/mine.yaml": exp,
    }.items():
        Path("mine", name).parent.mkdir(parents=True, exist_ok=True)
        Path("mine", name).write_text(text)


def test_users_own_exp_distribution_and_bound_run_from_their_folder(run_exp):
    studies = "studies: {small: {sizes: [4]}, large: {sizes: [40]}}"
    write_own_files(f"# @package _global_\ndefaults: [override /distribution: cube]\n{studies}\n")
    result = run_exp("--config-dir", "mine", "+exp=mine", "trials=3", "bounds=[mine/own_classes.py:half]")
    assert result.audit[["study", "m", "bound"]].to_numpy().tolist() == [
        ["small", 4, "half"],
        ["large", 40, "half"],
    ]


def test_a_users_loss_and_a_bound_on_it_come_from_one_file(run_exp):
    Path("my (own).py").write_text(OWN_CLASSES)
    own = ["losses=[zero_one,hinge,my (own).py:ramp]", "bounds=[my (own).py:on_ramp]"]
    result = run_exp("sizes=[16]", "trials=3", *own)
    risks = result.trials[[f"{loss}/empirical_risk" for loss in ("zero_one", "ramp", "hinge")]]
    assert (risks.diff(axis=1).iloc[:, 1:] >= 0).all(axis=None)
    assert result.trials["ramp/bound/on_ramp"].tolist() == pytest.approx((risks.iloc[:, 1] + 0.75).tolist())


def test_a_class_from_a_users_file_travels_by_value():
    from joblib.externals.loky.backend.reduction import dumps

    Path("travels.py").write_text(OWN_CLASSES)
    sent = dumps(locate("distribution", "travels.py:Cube")(3))
    Path("travels.py").unlink()
    assert pickle.loads(sent).sample(5)[0].shape == (5, 3)


@pytest.mark.parametrize(
    ("exp", "name", "cause"),
    [
        ("trials: 3\n", "mine", "@package _global_"),
        ("# @package _global_\ntrails: 3\n", "mine", "trails: this experiment has no such key"),
        ("# @package _global_\nsizes: [3\n", "mine", "mine.yaml"),
        (
            "# @package _global_\nfigures: [{name: a, panels: [{options: {z: 1}}]}]\n",
            "mine",
            "its options are x,",
        ),
        pytest.param("# @package _global_\nsizes: " + "[" * 400 + "]" * 400, "mine", "nested", id="nested"),
        ("# @package _global_\n", "svm", "name of a built-in exp"),
    ],
)
def test_faults_in_a_users_exp_file_are_named(exp, name, cause, capsys):
    write_own_files(exp)
    Path("mine/exp/mine.yaml").rename(f"mine/exp/{name}.yaml")
    assert main(["--config-dir=mine", f"+exp={name}"]) == 2
    assert cause in capsys.readouterr().err
    assert not list(Path().rglob("run.json"))


def test_only_a_warning_from_the_users_code_shows_its_source():
    from pacexp.__main__ import _format_warning

    assert _format_warning("few rows", UserWarning, pacexp.__file__, 1, None) == "pacexp: warning: few rows\n"
    assert _format_warning("few rows", UserWarning, __file__, 1, None).startswith(
        f"{__file__}:1: UserWarning"
    )


def test_an_ascii_locale_still_gets_its_report(tmp_path):
    (tmp_path / "towns.csv").write_text("size,town\n" + "1,Zürich\n9,Århus\n" * 20, encoding="utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "pacexp", "+exp=certify", "data=towns.csv"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | ascii_only, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "CERTIFICATE" in done.stdout and r"Z\xfcrich" in done.stdout
