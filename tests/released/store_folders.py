"""Store a release's runs, predictions and snippets: python -m tests.released.store_folders VERSION."""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

import pacexp
from pacexp.cli import main
from pacexp.data import load_predictor
from pacexp.distributions import Glyphs, TwoGaussians
from tests.snippets import PAGES, blocks_of

HERE = Path(__file__).resolve().parent
COMMANDS = {
    "studies": "+exp=memorize trials=4 sizes=[4,8] bounds=[memorize_exact] pictures=false",
    "sweep": "-m learner=logistic learner.lam=0.01,0.1 sizes=[8,16] trials=4 bounds=[vc_classic]",
    "certificate": "+exp=certify data=parts.csv target=passed",
    "network": "+exp=deep m=200 learner=held_out learner.learner.batch_size=10 "
    "learner.learner.epochs=4 learner.learner.factory.channels=[4,8]",
    "kept_models": "learner=knn sizes=[8,16] trials=3 bounds=[] pictures=false keep_models=true",
    "interrupted": "learner=least_squares sizes=[8,16,32] trials=30 record=[gap] workers=1 "
    "bounds=[vc_classic,finite_class,own.py:own_gap]",
    "interrupted_studies": "+exp=bias_variance trials=30 sweep={k:[1,3]} studies.polynomial=null workers=1 "
    "studies.random_inputs.pictures=false test_size=16",
}


def run(kind, folder):
    return main([*COMMANDS[kind].split(), f"hydra.{'sweep' if kind == 'sweep' else 'run'}.dir={folder}"])


def predictions(folder):
    """Return the labels that the folder's predictor gives to fixed inputs."""
    if folder.name == "network":
        return load_predictor(folder, allow_pickle=True).predict(pacexp.draw_test(Glyphs(), 50)[0]).tolist()
    if folder.name == "kept_models":
        model = pacexp.load(folder).model(m=16, trial=2)
        return model.predict(pacexp.draw_test(TwoGaussians(), 50)[0]).tolist()
    return load_predictor(folder).predict(HERE / "parts.csv").tolist()


def _interrupt_after_four_chunks(patch):
    from pacexp.engine import chunks
    from pacexp.report import recorder

    run_chunk, turns = chunks._run_chunk, iter(range(4))

    def interrupted(*arguments):
        if next(turns, None) is None:
            raise KeyboardInterrupt
        return run_chunk(*arguments)

    patch.setattr(chunks, "_CHUNK_TRIALS", 10)
    patch.setattr(chunks, "_run_chunk", interrupted)
    patch.setattr(recorder, "_UPDATE_SHARE", float("inf"))


def store(destination):
    """Run each command in the current folder, and keep its output without the drawings, which are large."""
    for name in ("own.py", "parts.csv"):
        shutil.copy(HERE / name, name)
    for kind in COMMANDS:
        with pytest.MonkeyPatch.context() as patch:
            if interrupted := kind.startswith("interrupted"):
                _interrupt_after_four_chunks(patch)
            assert run(kind, kind) == (130 if interrupted else 0)
        for path in Path(kind).glob("multirun.yaml"):
            text = path.read_text("utf-8").replace(str(Path.cwd()), ".")
            path.write_text(text.replace(str(HERE.parents[1]), "pacexp"), "utf-8")
        shutil.copytree(
            kind, destination / kind, ignore=shutil.ignore_patterns("figures", "report", "*.html")
        )
    labels = {kind: predictions(Path(kind)) for kind in ("certificate", "network", "kept_models")}
    (destination / "predictions.json").write_text(json.dumps(labels) + "\n")


def store_snippets(destination):
    """Keep the code blocks of each page that shows Python."""
    destination.mkdir()
    for page in (page for page in PAGES if blocks_of(page, "python")):
        blocks = [f"```{language}\n{code}```\n" for language, code in blocks_of(page)]
        (destination / page.name).write_text("\n".join(blocks), "utf-8")


if __name__ == "__main__":
    store_snippets(HERE / "snippets" / sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        store(HERE / "folders" / sys.argv[1])
