"""What each release wrote under folders/VERSION opens whole. Never regenerate those files."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pacexp
from pacexp.cli import main
from pacexp.store.folder import source_digest
from tests.released.store_folders import predictions, run

pytestmark = pytest.mark.usefixtures("users_folder")

STORED = Path(__file__).parent / "folders"
FOLDERS = sorted(path.relative_to(STORED).as_posix() for path in STORED.glob("*/*") if path.is_dir())


def assert_has_table(loaded, stored):
    """Check every cell of the stored table. A later version may add columns."""
    assert len(loaded) == len(stored)
    for name, column in stored.items():
        given = column.notna().to_numpy()
        assert loaded[name][given].tolist() == column[given].tolist(), name


def assert_opens_whole(folder):
    """Compare the loaded run with its files, as pandas and json read them."""
    record, result = json.loads((folder / "run.json").read_bytes()), pacexp.load(folder)
    contents = record["contents"]
    assert_has_table(result.trials, pd.read_parquet(folder / "trials.parquet"))
    for name in ("summary", "audit"):
        stored = pd.read_csv(
            folder / f"{name}.csv",
            keep_default_na=False,
            na_values=[""],
            converters={
                column: lambda cell: float(cell or "nan")
                for column, kind in contents["columns"][name].items()
                if kind == "float64"
            },
        )
        assert_has_table(getattr(result, name), stored)
    for path in folder.glob("tables/*.parquet"):
        assert_has_table(result.tables[path.stem], pd.read_parquet(path))
    for name in contents["documents"]:
        assert json.loads((folder / f"{name}.json").read_bytes()).items() <= result.documents[name].items()
    assert result.finished == record["finished"]
    assert result.info["config"] == record["config"]
    assert set(contents["notes"]) <= set(result.notes)
    assert {name: (folder / name).read_bytes() for name in contents["files"]}.items() <= result.files.items()
    assert {figure["name"] for figure in contents["figures"]} <= {figure.name for figure in result.figures}
    return result


@pytest.mark.parametrize("name", FOLDERS)
def test_a_stored_folder_opens_whole(name):
    runs = [assert_opens_whole(path.parent) for path in sorted((STORED / name).rglob("run.json"))]
    whole = pacexp.load(STORED / name)
    assert len(whole.trials) == sum(len(each.trials) for each in runs) > 0
    assert repr(whole)
    if whole.finished:
        saved = runs[0].save("again")
        assert list(saved.glob("figures/*.png"))
        assert list(saved.glob("tensorboard/*/events.*"))


@pytest.mark.parametrize("path", sorted(STORED.glob("*/predictions.json")), ids=lambda path: path.parent.name)
def test_a_stored_predictor_keeps_its_predictions(path):
    for kind, labels in json.loads(path.read_bytes()).items():
        assert predictions(path.parent / kind) == labels


def poison(chunk):
    """Falsify the chunk's numbers, and leave it as valid as the release wrote it."""
    with zipfile.ZipFile(chunk) as archive, np.load(chunk) as arrays:
        stamp = archive.comment
        false = {name: each + 100 if each.dtype.kind == "f" else each for name, each in arrays.items()}
    np.savez(chunk, **false)
    with zipfile.ZipFile(chunk, "a") as archive:
        archive.comment = stamp


@pytest.mark.parametrize("kind", ["interrupted", "interrupted_studies"])
def test_an_interrupted_run_finishes_with_todays_numbers_alone(kind, monkeypatch):
    monkeypatch.setattr("pacexp.report.recorder.write_figures", lambda result, folder: {})
    assert run(kind, "whole") == 0
    whole = pacexp.load("whole")
    for stored in sorted(STORED.glob(f"*/{kind}")):
        folder = shutil.copytree(stored, Path(stored.parent.name))
        chunks = list(folder.glob("chunks/*/*.npz"))
        assert chunks
        # Only the very source that wrote the chunks may use them.
        if json.loads((stored / "run.json").read_bytes()).get("source_digest") != source_digest():
            for chunk in chunks:
                poison(chunk)
        assert main([f"resume={folder}"]) == 0
        resumed = pacexp.load(folder)
        assert resumed.finished
        # The run keeps the bounds and facts that it began with, and today's config may have more.
        assert set(pacexp.load(stored).trials) <= set(resumed.trials)
        pd.testing.assert_frame_equal(resumed.trials, whole.trials[resumed.trials.columns], rtol=1e-5)
