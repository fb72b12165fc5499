"""A run keeps the very models that it measured, in its result and in its folder."""

import shutil
import subprocess
import sys
import threading
from dataclasses import dataclass
from functools import partial

import pytest
import torch
from sklearn.tree import DecisionTreeClassifier
from torch import nn

import pacexp
from pacexp import InputError, draw_test, draw_training, learning_curve, load, training_curve
from pacexp.classes import Thresholds
from pacexp.cli import main
from pacexp.distributions import PolynomialTarget, ThresholdTarget, TwoGaussians
from pacexp.engine import chunks
from pacexp.learners import (
    ERM,
    KNN,
    SRM,
    EstimatorLearner,
    Fit,
    Learner,
    Logistic,
    ModuleLearner,
    Network,
    SoftSVM,
)
from pacexp.models import KernelModel, Linear
from pacexp.report.recorder import Recorder

DATA = TwoGaussians(dim=3)
KEEP = {"bounds": [], "keep_models": True, "test_size": 500}
COMMAND = ["distribution.dim=3", "learner=logistic", "bounds=[]", "keep_models=true", "+test_size=500"]


@pytest.fixture(autouse=True)
def small_chunks_and_no_figures(monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_TRIALS", 3)
    monkeypatch.setattr("pacexp.report.recorder.write_figures", lambda result, folder: {})


def assert_models_have_the_recorded_risks(result, **options):
    for row in result.trials.to_dict("records"):
        model = result.model(trial=row["trial"], **{key: row[key] for key in result.keys}, **options)
        x, y = draw_test(DATA, 500, seed=row.get("seed", 0))
        assert (model.predict(x) != y).double().mean() == pytest.approx(row["zero_one/test_risk"])


@dataclass(frozen=True)
class PositiveExamples(Learner):
    """Its models differ in size from trial to trial."""

    def train(self, samples):
        points = [x[y > 0] for x, y in zip(samples.x, samples.y, strict=True)]
        return Fit([KernelModel.of("rbf", x, torch.ones(len(x)), torch.tensor(-1.0)) for x in points])


@pytest.fixture(scope="module")
def swept():
    learners = [Logistic(), KNN(3), PositiveExamples()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "_CHUNK_TRIALS", 3)
        return learning_curve(DATA, learners, [16, 32], 4, sweep={"lam": [0.01, 1]}, **KEEP)


def test_built_in_models_are_kept_saved_and_copied_without_pickle(swept, tmp_path):
    assert_models_have_the_recorded_risks(swept)
    load(swept.save(tmp_path / "run")).where(m=32).save(tmp_path / "copy")
    shutil.rmtree(tmp_path / "run")
    assert_models_have_the_recorded_risks(load(tmp_path / "copy"))
    # The two learners that have no lam keep one file for both its values.
    assert len(list((tmp_path / "copy/models").iterdir())) == 4


def test_a_kept_model_is_the_fit_of_its_trials_sample(swept):
    x, y = draw_training(DATA, 32, 4)
    kept = swept.where(learner="Logistic").model(m=32, lam=1, trial=3)
    torch.testing.assert_close(kept.state_dict(), Logistic(lam=1).fit(x[3], y[3]).model.state_dict())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"m": 16}, "6 points match; pick one, as in learner='Logistic', lam=0.01"),
        ({"m": 17}, "m can be 16, 32"),
        ({"size": 16}, "its keys are 'learner', 'm', 'lam'"),
        ({"learner": "Logistic", "m": 16, "lam": 1, "trial": 4}, "trial must be from 0 to 3"),
        ({"learner": "Logistic", "m": 16, "lam": 1, "trial": -1}, "trial must"),
    ],
)
def test_keys_that_pick_no_single_model_are_refused(swept, keys, message):
    with pytest.raises(InputError, match=message):
        swept.model(**keys)


def test_a_run_keeps_no_models_unless_asked():
    with pytest.raises(InputError, match="keep_models=True"):
        learning_curve(DATA, Logistic(), [16], 2, bounds=[]).model()


def test_a_users_models_need_allow_pickle_only_on_a_loaded_run(tmp_path):
    network = ModuleLearner(lambda dim: nn.Sequential(nn.Linear(dim, 4), nn.GELU(), nn.Linear(4, 1)), steps=5)
    result = learning_curve(DATA, [network, EstimatorLearner(DecisionTreeClassifier())], [16], 4, **KEEP)
    assert_models_have_the_recorded_risks(result)
    loaded = load(result.save(tmp_path))
    with pytest.raises(InputError, match="allow_pickle=True"):
        loaded.model(learner=network.label)
    assert_models_have_the_recorded_risks(loaded, allow_pickle=True)


def test_joined_runs_and_training_steps_add_their_keys():
    runs = [training_curve(DATA, SoftSVM(), 16, 2, steps=[1, 20], seed=seed, **KEEP) for seed in (0, 1)]
    joined = load(runs)
    assert {"seed", "step"} < set(joined.keys)
    assert_models_have_the_recorded_risks(joined)


@pytest.mark.parametrize(
    ("protocol", "distribution", "learner"),
    [
        (pacexp.approximation_estimation, ThresholdTarget(), ERM(Thresholds())),
        (pacexp.uniform_convergence, ThresholdTarget(), ERM(Thresholds())),
        (pacexp.structural_risk, PolynomialTarget(), SRM.polynomial_signs(2)),
        (partial(pacexp.capacity, random_sizes=[4]), DATA, KNN(3)),
        (pacexp.generalization_measures, DATA, Network([4], "relu", steps=5)),
    ],
)
def test_other_protocols_keep_their_models(protocol, distribution, learner):
    result = protocol(distribution, learner, [16], 4, keep_models=True)
    x, y = draw_training(distribution, 16, 4)
    errors = [(result.model(trial=t).predict(x[t]) != y[t]).double().mean().item() for t in range(4)]
    assert errors == pytest.approx(result.trials["zero_one/empirical_risk"].tolist())


def test_a_resumed_run_of_two_studies_keeps_the_models_of_both_attempts(tmp_path, monkeypatch):
    keep, kept = Recorder.keep, []

    def interrupted_once(self, *chunk):
        keep(self, *chunk)
        kept.append(chunk[:3])
        if len(kept) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(Recorder, "keep", interrupted_once)
    monkeypatch.setattr("pacexp.report.recorder._UPDATE_SHARE", float("inf"))
    studies = "studies={a:{sizes:[16]},b:{sizes:[16],learner:{_target_:pacexp.learners.SoftSVM}}}"
    command = [each for each in COMMAND if each != "learner=logistic"]
    assert main([*command, studies, "learner.lam=1", "trials=5", f"hydra.run.dir={tmp_path}"]) != 0
    assert_models_have_the_recorded_risks(load(tmp_path).where(study="a"))
    assert main([f"resume={tmp_path}"]) == 0
    assert len(kept) == 4 and len(load(tmp_path).trials) == 10
    assert_models_have_the_recorded_risks(load(tmp_path))


def test_a_folder_opens_without_torch_and_without_its_models(swept, tmp_path):
    swept.save(tmp_path)
    for position, path in enumerate(sorted((tmp_path / "models").iterdir())):
        path.write_bytes(path.read_bytes()[:-30]) if position % 2 else path.unlink()
    script = f"import sys, pacexp; pacexp.load({str(tmp_path)!r}); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
    loaded = load(tmp_path)
    for keys in loaded.trials[loaded.keys].drop_duplicates().to_dict("records"):
        with pytest.raises(InputError, match="missing or damaged"):
            loaded.model(**keys)


def test_models_that_would_not_fit_in_memory_are_refused_before_the_run(monkeypatch):
    monkeypatch.setattr("pacexp._core.monitor.free_host_memory", lambda: 10**9)
    # Twice the 16 bytes of each of 1,000 + 2,000 + 7,000 stored examples, in each of 10,000 trials.
    with pytest.raises(InputError, match=r"keep_models: .* needs 3.2 GB of memory, and 1.0 GB is free"):
        learning_curve(DATA, KNN(), [1000, 2000, 7000], 10_000, **KEEP)


def test_the_models_of_all_studies_must_fit_on_the_disk(tmp_path, monkeypatch, capsys):
    usage = shutil.disk_usage(tmp_path)
    # A study's 100 models are on the disk twice, so there is room for one study and not for two.
    size = sum(each.nbytes for each in Logistic().fit(*DATA.sample(8)).model.parameters())
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=300 * size))
    studies = "studies={a:{sizes:[16]},b:{sizes:[32]}}"
    assert main([*COMMAND, studies, "trials=100", f"hydra.run.dir={tmp_path}"]) == 2
    assert "GB of disk" in capsys.readouterr().err and not list(tmp_path.glob("chunks/*"))


def test_a_model_that_cannot_be_pickled_is_refused_before_the_run():
    class Locked(Linear):
        pass

    class WithLock(Learner):
        def train(self, samples):
            model = Locked(3, batch=samples.x.shape[:1])
            model.lock = threading.Lock()
            return Fit(model)

    with pytest.raises(InputError, match=r"keep_models: .*pickle refuses it"):
        learning_curve(DATA, WithLock(), [16], 10**6, **KEEP)
