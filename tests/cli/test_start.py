import json
import subprocess
import sys
from pathlib import Path
from typing import Unpack

import numba
import pytest
import yaml

import pacexp
from pacexp.cli import building, keys, main
from pacexp.cli.catalogue import built_in_folder
from pacexp.data.reading.options import ReadKeywords
from pacexp.engine import chunks
from pacexp.engine.options import RunOptions

pytestmark = pytest.mark.usefixtures("empty_folder", "undrawn")

SMALL = ["sizes=[8,16]", "trials=2", "bounds=[]", "pictures=false", "hydra.run.dir=run"]
MISSPELT = {
    "detla=0.1": "Did you mean delta?",
    "learner.lamb=1": "Did you mean lam?",
    "distribution.dmi=3": "TwoGaussians has no such key",
    "learner=svn": "learner must be one of",
    "protocol=curve": "protocol must be one of",
    "trails=10": "Did you mean trials?",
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


def test_no_real_key_is_taken_for_a_misspelling():
    """If one is, declare it in a config file that uses it."""
    defaults = [*yaml.safe_load((built_in_folder() / "config.yaml").read_bytes()), "learner", "distribution"]
    readers = [(getattr(pacexp, name), defaults) for name in keys.PROTOCOLS]
    for module in (pacexp.learners, pacexp.distributions, pacexp.classes, pacexp.models):
        readers += [(getattr(module, name), []) for name in module.__all__ if name[0].isupper()]
    mistaken = set()
    for reader, beside in readers:
        named = building.parameters_of(reader)[0] if callable(reader) else {}
        mistaken |= {(reader, key, keys.misspelling_of(key, [*named, *beside])) for key in named}
    assert not [each for each in mistaken if each[-1]]


def test_typed_keywords_are_keys_but_the_run_options_are_not_passed_twice(monkeypatch):
    class Keywords(RunOptions, ReadKeywords):
        pass

    def certify(data, **keywords: Unpack[Keywords]):
        pass

    monkeypatch.setattr(pacexp, "certify", certify, raising=False)
    config = {"protocol": "certify", "data": "t.csv", "separator": "tab", "device": "cpu"}
    assert building.protocol_calls({"": config}, ())[""].keywords == {"data": "t.csv", "separator": "tab"}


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
