import io
import re

import pandas as pd
import pytest

from pacexp import InputError, Result, certify
from pacexp.certificates.certify import example_table
from pacexp.data import load_predictor
from pacexp.learners import LeastSquares
from pacexp.report.joining import combine


def test_each_study_keeps_its_certificate_predictor_and_split(run_exp, tmp_path):
    result = run_exp("+exp=certify", "learner=least_squares", "bounds=[]", "studies={a:{seed:0},b:{seed:1}}")
    folder, table = tmp_path / "run0", example_table()
    for seed, study in enumerate("ab"):
        own = result.where(study=study)
        assert own.documents["certificate"]["seed"] == seed
        named = re.findall(r"[\w/]+\.(?:csv|npz)", " ".join(n for n in result.notes if n[:2] == f"{study}:"))
        assert set(named) == {f"studies/{study}/split.csv", f"studies/{study}/predictor.npz"}
        split = pd.read_csv(folder / f"studies/{study}/split.csv")
        held_out = table[(split["part"] == "held-out").to_numpy()]
        alone = certify(learner=LeastSquares(), seed=seed, bounds=[])
        assert split.equals(pd.read_csv(io.BytesIO(alone.files["split.csv"])))
        for source in (own, folder / "studies" / study):
            errors = (load_predictor(source).predict(held_out) != held_out["passed"].to_numpy()).sum()
            assert errors == alone.documents["certificate"]["errors"]
    assert result.documents["certificate"]["seed"] == 1
    assert (folder / "predictor.npz").read_bytes() == (folder / "studies/b/predictor.npz").read_bytes()


def test_a_studys_name_cannot_lead_out_of_its_folder(tmp_path):
    names = ["..", "../x", ".._x"]
    joined = combine({name: Result(files={"n.txt": name.encode()}) for name in names})
    joined.save(tmp_path / "run")
    assert sorted(path.read_text() for path in (tmp_path / "run/studies").glob("*/n.txt")) == names


def test_where_refuses_a_column_that_no_table_has():
    result = Result(tables={"own": pd.DataFrame({"picture": ["a", "b"]})})
    assert len(result.where(picture="a").tables["own"]) == 1
    with pytest.raises(InputError, match="no table has a column 'lerner'; try learner"):
        result.where(lerner="KNN")
