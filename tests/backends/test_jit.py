import errno
import importlib
import sys
import tempfile
from pathlib import Path

import pytest
from numba.core import caching

import pacexp
from pacexp.backends.cpu.jit import on_first_compile

FILES = {
    "solver.py": "from pacexp.backends.cpu.jit import cached\nfrom solvers.helper import step\n"
    "from solvers.settings import SHIFT\n@cached()\ndef solve(x):\n    return step(x) + SHIFT\n",
    "helper.py": "from pacexp.backends.cpu.jit import inner\nfrom solvers.deeper import scale\n"
    "@inner\ndef step(x):\n    return scale(x)\n",
    "deeper.py": "from pacexp.backends.cpu.jit import inner\n@inner\ndef scale(x):\n    return 2 * x\n",
    "settings.py": "SHIFT = 100\n",
}


@pytest.fixture
def load_solver(tmp_path, monkeypatch):
    """Import it afresh, as a new process would."""
    (tmp_path / "solvers").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] == "solvers"]:
            del sys.modules[name]

    def load(files):
        forget()
        for name, text in files.items():
            (tmp_path / "solvers" / name).write_text(text)
        return importlib.import_module("solvers.solver").solve

    yield load
    forget()


def test_the_cache_serves_until_a_helper_or_a_constant_changes(load_solver):
    assert load_solver(FILES)(1) == 102
    again = load_solver({})
    assert again(1) == 102 and again.stats.cache_hits
    assert load_solver({"deeper.py": FILES["deeper.py"].replace("2 *", "3 *")})(1) == 103
    assert load_solver({"settings.py": "SHIFT = 200\n"})(1) == 203


def test_it_runs_where_no_cache_can_be_written(load_solver, monkeypatch):
    def refuse(**_):
        raise PermissionError

    # This is how numba tries each place, and file modes do not stop a superuser.
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    solve = load_solver(FILES)
    assert solve(1) == 102 and solve.stats.cache_path is None


def zero_the_middle(data):
    return data[: len(data) // 4] + bytes(256) + data[len(data) // 4 + 256 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[: len(data) // 2], zero_the_middle])
def test_a_damaged_cache_is_compiled_again_and_then_serves(load_solver, suffix, damage):
    solve = load_solver(FILES)
    solve(1)
    (file,) = Path(solve.stats.cache_path).glob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    for hits in (0, 1):
        solve = load_solver({})
        assert solve(1) == 102 and len(solve.stats.cache_hits) == hits


def test_a_full_quota_costs_a_compilation_and_never_serves_code_for_other_types(load_solver, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    solve = load_solver(FILES)
    solve(1)
    next(Path(solve.stats.cache_path).glob("*.nbi")).write_bytes(b"")
    with monkeypatch.context() as full:
        # The small index still fits, and would name the file that holds the code for integers.
        full.setattr(caching.IndexDataCacheFile, "_save_data", refuse)
        assert load_solver({})(0.25) == 100.5
    assert load_solver({})(0.25) == 100.5


def test_the_first_compilation_of_our_code_is_announced_once(load_solver):
    solve, calls = load_solver(FILES), []
    with on_first_compile(lambda: calls.append(1)):
        solve(1)
        assert not calls
        solve.py_func.__module__ = "pacexp.example"
        solve(1.0), solve(True)
    assert calls == [1]


def test_every_cached_loop_of_ours_uses_that_cache():
    sources = Path(pacexp.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "cache=True" in path.read_text("utf-8")] == []
