import gc
import json
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--record", action="store_true", help="rewrite the recorded numbers and generated pages")


def pytest_collection_finish():
    # Searching the libraries' objects for garbage again and again takes a good part of the suite's time.
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("cuda") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(scope="session")
def reference():
    """The (arguments, value) pairs that reference.json holds under a name."""
    rows = json.loads((Path(__file__).parent / "reference.json").read_text())["values"]

    def named(name):
        found = [(row["args"], row["value"]) for row in rows if row["name"] == name]
        assert found, f"no reference values for {name}"
        return found

    return named


@pytest.fixture(scope="session")
def outside_data():
    """Other people's data sets, kept beside the checkout and never in it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the ESL and UCI data are not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def lazy_device():
    """A device other than the CPU that computes real values, so a stray CPU tensor raises."""
    pytest.importorskip("torch._lazy.ts_backend").init()
    return torch.device("lazy")


@pytest.fixture
def run_exp(tmp_path, request, monkeypatch):
    """Run the command line in this process, and load the run folder it wrote."""
    import pacexp
    from pacexp.cli import main
    from pacexp.report import style

    if not request.node.get_closest_marker("draws"):
        monkeypatch.setattr("pacexp.report.recorder.write_figures", lambda result, folder: {})
    # Embedding TrueType fonts is a third of the time of drawing.
    monkeypatch.setitem(style._RC, "pdf.fonttype", 3)

    def run(*overrides):
        folder = tmp_path / f"run{len(list(tmp_path.glob('run*')))}"
        assert main([*overrides, f"hydra.run.dir={folder}"]) == 0
        return pacexp.load(folder)

    return run
