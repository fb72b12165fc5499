import shutil
from pathlib import Path

import pytest


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    """Work in a folder that holds a user's code and table."""
    for name in ("own.py", "parts.csv"):
        shutil.copy(Path(__file__).with_name(name), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
