import errno
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pacexp
from pacexp.cli import main
from pacexp.cli.catalogue import built_in_folder
from pacexp.engine import chunks
from pacexp.report import recorder

COMMAND = ["learner=least_squares", "sizes=[8,16,32]", "trials=30", "workers=1"]
SIGNAL_AFTER_FOUR_CHUNKS = """
import os, signal, sys
from pacexp.cli import main
from pacexp.engine import chunks
from pacexp.report import recorder

signal.signal(signal.SIGINT, signal.default_int_handler)
chunks._CHUNK_TRIALS, recorder._UPDATE_SHARE = 10, float("inf")
run_chunk, calls, fatal = chunks._run_chunk, [], getattr(signal, sys.argv[1])

def interrupted(*arguments):
    calls.append(1)
    if len(calls) == 5:
        os.kill(os.getpid(), fatal)
    return run_chunk(*arguments)

chunks._run_chunk = interrupted
sys.exit(main(sys.argv[2:]))
"""


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    assert main([*COMMAND, f"hydra.run.dir={folder}"]) == 0
    return pacexp.load(folder)


def assert_resumes(folder, uninterrupted, monkeypatch):
    """Four chunks of ten trials were finished; the other fifty trials, and no more, are run now."""
    partial = pacexp.load(folder)
    assert not partial.finished
    assert partial.summary["m"].unique().tolist() == [8]
    run_chunk, redone = chunks._run_chunk, []

    def counted(job, start, stop, device):
        redone.append(stop - start)
        return run_chunk(job, start, stop, device)

    monkeypatch.setattr(chunks, "_run_chunk", counted)
    assert main([f"resume={folder}"]) == 0
    assert sum(redone) == 50
    resumed = pacexp.load(folder)
    assert resumed.finished
    for name in ("trials", "summary", "audit"):
        pd.testing.assert_frame_equal(getattr(resumed, name), getattr(uninterrupted, name), rtol=1e-5)
    events = EventAccumulator(str(folder / "tensorboard/summary"), purge_orphaned_data=False).Reload()
    assert [event.step for event in events.Scalars("values/zero_one/test_risk (step = m)")] == [8, 16, 32]


@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_killed_run_loads_and_resumes(name, status, tmp_path, uninterrupted, monkeypatch, capsys):
    arguments = [sys.executable, "-c", SIGNAL_AFTER_FOUR_CHUNKS, name, *COMMAND, f"hydra.run.dir={tmp_path}"]
    done = subprocess.run(arguments, cwd=built_in_folder().parent, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr

    assert main([f"resume={tmp_path}", "trials=31", "distribution.dim=2"]) == 2
    message = capsys.readouterr().err
    assert "trials was 30, and is now 31" in message
    assert "distribution.dim was 5, and is now 2" in message
    assert_resumes(tmp_path, uninterrupted, monkeypatch)


def test_a_full_disk_loses_nothing(tmp_path, uninterrupted, monkeypatch, capsys):
    write_bytes = Path.write_bytes

    def fills_up(path, content):
        if len(list(tmp_path.rglob("*.npz"))) < 4:
            return write_bytes(path, content)
        write_bytes(path, content[:10])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    with monkeypatch.context() as patch:
        patch.setattr(chunks, "_CHUNK_TRIALS", 10)
        patch.setattr(recorder, "_UPDATE_SHARE", float("inf"))
        patch.setattr(Path, "write_bytes", fills_up)
        assert main([*COMMAND, f"hydra.run.dir={tmp_path}"]) == 1
    message = capsys.readouterr().err
    assert "No space left" in message
    assert f"resume={tmp_path}" in message
    assert_resumes(tmp_path, uninterrupted, monkeypatch)
