import inspect
import json
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import pacexp
from pacexp.bounds import shipped_bounds
from pacexp.cli import declared, main
from pacexp.cli.locating import parameters_of
from pacexp.engine import chunks
from pacexp.losses import LOSSES

pytestmark = pytest.mark.usefixtures("empty_folder", "undrawn")

SMALL = ["sizes=[8,16]", "trials=2", "bounds=[]", "pictures=false", "hydra.run.dir=run"]
MISSPELT = {
    "detla=0.1": "Did you mean delta?",
    "learner.lamb=1": "Did you mean lam?",
    "distribution.dmi=3": "TwoGaussians has no such key",
    "learner=svn": "learner must be one of",
    "protocol=curve": "protocol must be one of",
    "bounds=[vc_clasic]": "vc_classic",
    "losses=[hing]": "hinge",
    "device=gpu": "device must be one of",
}


def test_a_misspelt_key_or_name_is_refused_before_torch_is_imported():
    program = (
        "import sys; from pacexp.cli import main; "
        "print({main([each]) for each in sys.argv[1:]}, {'torch', 'pandas'} & set(sys.modules))"
    )
    ran = subprocess.run([sys.executable, "-c", program, *MISSPELT], capture_output=True, text=True)
    assert ran.stdout.strip() == "{2} set()"
    for line, cause in zip(ran.stderr.splitlines(), MISSPELT.values(), strict=True):
        assert cause in line


def test_the_names_read_from_the_source_are_those_that_the_code_has():
    assert declared.bound_names() == list(shipped_bounds())
    assert declared.loss_names() == list(LOSSES)
    for module in (pacexp.learners, pacexp.distributions, pacexp.classes, pacexp.models):
        for name in module.__all__:
            defined, read = getattr(module, name), declared.parameters(f"{module.__name__}.{name}")
            if read is not None and not inspect.isabstract(defined):
                assert set(read) == set(parameters_of(defined)[0]), name
    assert declared.parameters("pacexp.distributions.make") is None
    assert declared.parameters("torch.nn.Linear") is None


def test_a_run_says_what_auto_chose_and_that_it_is_compiling(capsys, monkeypatch):
    for _ in range(2):  # The first may have to compile.
        assert main([*SMALL[:-1], "device=cpu"]) == 0
        said = capsys.readouterr().out
    assert "Compiling" not in said
    assert "device=auto" not in said

    def solver():
        return 1

    solver.__module__, run_chunk = "pacexp.compiled_example", chunks._run_chunk
    monkeypatch.setattr(chunks, "_run_chunk", lambda *given: numba.njit(solver)() and run_chunk(*given))
    assert main(SMALL) == 0
    said = capsys.readouterr().out
    assert said.count("device=auto: cpu, as this work would not gain from a GPU") == 1
    assert said.count("Compiling") == 1
    assert pacexp.load("run").info["device"] == "cpu"


@pytest.mark.parametrize(("typed", "expected"), [([], "cpu:0"), (["device=cpu"], "cpu")])
def test_resuming_keeps_the_recorded_device_unless_another_is_typed(typed, expected, monkeypatch):
    run_chunk, used = chunks._run_chunk, []

    def interrupted_once(job, start, stop, device, *rest):
        used.append(device)
        if len(used) == 2:
            raise KeyboardInterrupt
        return run_chunk(job, start, stop, device, *rest)

    monkeypatch.setattr(chunks, "_run_chunk", interrupted_once)
    assert main([*SMALL, "device=cpu:0", "workers=1"]) == 130
    assert main(["resume=run", *typed]) == 0
    assert used == ["cpu:0", "cpu:0", expected]
    assert json.loads(Path("run/run.json").read_text())["device"] == expected


def test_certify_takes_a_loss_from_a_file(write, run_exp):
    loss = "mine = Loss('ramp', lambda score, y: (1 - score * y).clamp(0, 1), range=(0, 1))"
    write({"my losses.py": f"from pacexp.losses import Loss\n{loss}"})
    result = run_exp("+exp=certify", "loss=my losses.py:mine", "bounds=[]")
    assert result.documents["certificate"]["loss"] == "ramp"
