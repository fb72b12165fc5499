"""A user's distributions, facts and working folder, with no YAML file."""

import subprocess
import sys
from pathlib import Path

import pytest

import pacexp
from pacexp.cli import main
from pacexp.cli.catalogue import built_in_folder
from pacexp.distributions import registry
from pacexp.facts import VOCABULARY

pytestmark = pytest.mark.usefixtures("empty_folder", "undrawn")

SMALL = ["learner=least_squares", "sizes=[8]", "trials=3", "bounds=[]", "pictures=false", "hydra.run.dir=run"]
MODULE = """
from dataclasses import dataclass
from pathlib import Path
import torch
from pacexp.distributions import Distribution, register
from pacexp.facts import derived
from pacexp.learners import LeastSquares

@register("stripes")
@dataclass(frozen=True)
class Stripes(Distribution):
    "Stripes of alternating labels."
    count: int = 2

    def sample(self, m, batch=(), generator=None):
        x = torch.rand(*batch, m, 1, generator=generator)
        return x, 1 - 2 * ((x[..., 0] * self.count).long() % 2)

@derived(observed=True)
def twice_gap(gap):
    return 2 * gap

@dataclass(frozen=True)
class Writing(LeastSquares):
    def train(self, samples):
        Path("written.txt").touch()
        return super().train(samples)
"""


@pytest.fixture(autouse=True)
def module(write, empty_folder, monkeypatch):
    monkeypatch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))
    write({"kit/mine.py": MODULE, "kit/script.py": "raise SystemExit('a script must not be run')"})
    yield
    VOCABULARY.pop("twice_gap", None)


@pytest.mark.parametrize("further", ["learner._target_=mine.Writing", "workers=2"])
def test_a_registered_distribution_and_a_fact_by_its_address_need_no_yaml(further):
    own = ["distribution=stripes", "distribution.count=3", "record=[gap,kit/mine.py:twice_gap]", further]
    assert main(["--config-dir=kit", *own, *SMALL]) == 0
    result = pacexp.load("run")
    assert result.info["distribution"] == "Stripes(count=3)"
    gap, twice = (result.where(quantity=name).summary["mean"].item() for name in ("gap", "twice_gap"))
    assert twice == pytest.approx(2 * gap)
    assert "kit/mine.py" in result.info["user_files"]


def test_mistakes_are_named(write, capsys):
    write({"clash/mine.py": MODULE.replace('"stripes"', '"moons"')})
    for arguments, message in [
        (["--config-dir=kit", "distribution=stripe"], "stripes"),
        (["--config-dir=kit", "distribution=stripes", "distribution.cont=3"], "Did you mean count?"),
        (["--config-dir=clash", "distribution=moons"], "name of a built-in distribution"),
        (["record=[kit/mine.py:Stripes]"], "is not a fact"),
    ]:
        assert main([*arguments, *SMALL]) == 2
        assert message in capsys.readouterr().err


def test_help_lists_registered_names_without_torch():
    script = "import sys; from pacexp.cli import main; main(sys.argv[1:]); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", script, "--help", f"--config-dir={Path('kit').resolve()}"]
    shown = subprocess.run(command, cwd=built_in_folder().parent, check=True, capture_output=True, text=True)
    assert "stripes Stripes of alternating labels." in " ".join(shown.stdout.split())


def test_with_chdir_own_code_works_in_the_run_folder_and_typed_paths_still_hold(write):
    write({"rows.csv": "x,y\n" + "1,a\n2,b\n3,a\n" * 9})
    own, before = ["learner._target_=kit/mine.py:Writing", "distribution=table", "data=rows.csv"], Path.cwd()
    assert main([*SMALL, *own, "hydra.job.chdir=true"]) == 0
    assert Path.cwd() == before
    assert list(Path().rglob("written.txt")) == [Path("run/written.txt")]
    assert pacexp.load("run").finished


def test_two_studies_whose_learners_print_alike_keep_their_own_trials(run_exp, tmp_path):
    studies = []
    for name, sign in (("right", 1), ("wrong", -1)):
        (path := tmp_path / f"{name}.py").write_text(
            "from types import SimpleNamespace\n"
            "def train(x, y, seed):\n"
            f"    return SimpleNamespace(predict=lambda x: ({sign} * x[:, 0] > 0).long())\n"
        )
        function = f"{{_target_:'{path}:train',_partial_:true}}"
        studies.append(f"{name}:{{learner:{{_target_:pacexp.learners.FunctionLearner,function:{function}}}}}")
    trials = run_exp("sizes=[16]", "trials=2", f"studies={{{','.join(studies)}}}").trials
    assert trials.groupby("study")["zero_one/test_risk"].mean().sum() == pytest.approx(1, abs=0.01)
