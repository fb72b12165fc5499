import errno
import fcntl
import os

import pytest

from pacexp import InputError, Result, load
from pacexp.store.locks import locked


def refuse_locks(monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)


def test_a_second_writer_is_refused_until_the_first_is_done(tmp_path):
    with locked(tmp_path / ".lock"), pytest.raises(InputError, match="another run is writing"):
        Result().save(tmp_path)
    assert load(Result().save(tmp_path)).finished


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_still_runs(code, tmp_path, monkeypatch):
    refuse_locks(monkeypatch, code)
    assert load(Result(notes=["Saved."]).save(tmp_path)).notes == ["Saved."]
    with locked(tmp_path / "waiting"):
        pass


def test_any_other_failure_is_raised(tmp_path, monkeypatch):
    refuse_locks(monkeypatch, errno.EIO)
    with pytest.raises(OSError, match="Input/output"), locked(tmp_path / ".lock"):
        pass
