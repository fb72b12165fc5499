import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pacexp import InputError, bias_variance, learning_curve, load
from pacexp.distributions import NoisySine, TwoGaussians
from pacexp.learners import KNN, LeastSquares
from pacexp.report.recorder import Recorder
from pacexp.store.folder import write_record, write_tables

RUN = {"sizes": [8, 16], "trials": 5, "test_size": 50, "bounds": ["vc_classic", "finite_class"]}


@pytest.fixture(scope="module")
def result():
    result = learning_curve(
        TwoGaussians(), [LeastSquares(), KNN(k=1)], sweep={"bias": ["free", "none"]}, **RUN
    )
    own = {
        "tables": {"own": result.audit},
        "documents": {"answer": [1, 2]},
        "files": {"split.csv": b"a\nb\n"},
    }
    return replace(result, **own)


def written(result, folder, release_1=False):
    write_tables(result, folder)
    write_record(result, folder)
    if release_1:
        record = json.loads((folder / "run.json").read_bytes())
        del record["contents"]["rows"], record["contents"]["sizes"]
        (folder / "run.json").write_text(json.dumps(record))
    return folder


CUTS = {
    "within the last number": lambda content: content[:-2],
    "one row": lambda content: b"".join(content.splitlines(True)[:-1]),
    "all but the header": lambda content: content.splitlines(True)[0],
    "everything": lambda content: b"",
}


def cut(path, how="within the last number"):
    path.write_bytes(CUTS[how](path.read_bytes()))


@pytest.mark.parametrize(
    ("how", "release_1"), [*((how, False) for how in CUTS), ("within the last number", True)]
)
def test_a_summary_cut_short_is_named_and_rebuilt(result, tmp_path, how, release_1):
    cut(written(result, tmp_path, release_1) / "summary.csv", how)
    with pytest.warns(UserWarning, match=r"summary\.csv in .* is damaged"):
        loaded = load(tmp_path)
    pd.testing.assert_frame_equal(loaded.summary, result.summary)
    assert "damaged" in repr(loaded)


@pytest.mark.parametrize(
    "name", ["audit.csv", "trials.parquet", "tables/own.parquet", "answer.json", "split.csv"]
)
def test_any_other_file_cut_short_is_refused_by_name(result, tmp_path, name):
    cut(written(result, tmp_path) / name, "one row" if name.endswith("csv") else "within the last number")
    with pytest.raises(InputError, match=f"damaged: {name}"):
        load(tmp_path)


@pytest.mark.parametrize("wanted", [{}, {"quantity": "test_risk"}, {"bound": "vc_classic"}, {"m": 8}])
def test_tables_that_were_filtered_on_purpose_are_not_damaged(result, tmp_path, wanted):
    part = result.where(**wanted)
    loaded = load(written(part, tmp_path))
    assert (len(loaded.summary), len(loaded.audit), loaded.finished) == (
        len(part.summary),
        len(part.audit),
        True,
    )


def test_a_summary_that_the_trials_cannot_give_is_refused(tmp_path):
    cut(written(bias_variance(NoisySine(), KNN(k=1), [8], 4), tmp_path) / "summary.csv")
    with pytest.raises(InputError, match=r"damaged: summary\.csv"):
        load(tmp_path)


def test_a_record_cannot_name_a_file_outside_its_folder(result, tmp_path):
    (tmp_path / "private").write_text("not the run's")
    record = written(result, tmp_path / "run") / "run.json"
    record.write_text(record.read_text().replace('"split.csv"', '"../private"'))
    with pytest.raises(InputError, match="outside its folder"):
        load(tmp_path / "run")


def test_corrupt_and_stray_chunks_are_computed_again(tmp_path):
    class Counting(Recorder):
        def keep(self, key, start, stop, arrays):
            computed.append(key)
            super().keep(key, start, stop, arrays)

    def run(resume):
        with Counting(tmp_path, {}, resume) as monitor:
            return learning_curve(
                TwoGaussians(), LeastSquares(), range(8, 14), 5, bounds=[], workers=1, monitor=monitor
            )

    computed = []
    whole = run(resume=False)
    good, flipped, short, copied, foreign, renamed = (
        next(tmp_path.glob(f"chunks/*{key}/*")) for key in computed
    )
    content = bytearray(flipped.read_bytes())
    content[content.index(b"\x93NUMPY") + 130] ^= 0x40
    flipped.write_bytes(content)
    short.write_bytes(short.read_bytes()[:200])
    shutil.copy(good, copied)
    np.savez(foreign, values=np.zeros(5))
    renamed.rename(renamed.with_name("0-4.npz"))
    for name in ("copy of 0-5.npz", "1-2-3.npz", "3-1.npz", "0-99.npz"):
        shutil.copy(good, good.with_name(name))
    expected, computed = computed[1:], []
    pd.testing.assert_frame_equal(run(resume=True).trials, whole.trials)
    assert computed == expected
