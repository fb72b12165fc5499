import shutil

import pandas as pd
import pytest

from experiments import reproduce_esl


def test_every_figure_is_reproduced(outside_data, capsys):
    assert reproduce_esl.main([str(outside_data / "esl")]) == 0
    assert "27 of 27 figures agree" in capsys.readouterr().out


def test_other_data_misses_the_figures(outside_data, tmp_path, capsys):
    for name in reproduce_esl.FILES:
        shutil.copyfile(outside_data / "esl" / name, tmp_path / name)
    pd.read_csv(tmp_path / "prostate.csv")[1:].to_csv(tmp_path / "prostate.csv", index=False)
    assert reproduce_esl.main([str(tmp_path)]) == 1
    assert "26 of 27 figures agree" in capsys.readouterr().out


def test_missing_files_are_named(tmp_path, capsys):
    with pytest.raises(SystemExit):
        reproduce_esl.main([str(tmp_path)])
    assert "lacks mixture_train.csv" in capsys.readouterr().err
