import numpy as np
import pytest

from pacexp.report.recorder import Recorder
from pacexp.store.chunks import ChunkFiles


def test_only_the_source_that_wrote_a_chunk_reuses_it(tmp_path, monkeypatch):
    ChunkFiles(tmp_path).write("job", 0, 5, {"risk": np.arange(5.0)})
    assert ChunkFiles(tmp_path).spans("job") == {0: 5}
    assert ChunkFiles(tmp_path).read("job", 0, 5)["risk"].tolist() == [0, 1, 2, 3, 4]
    monkeypatch.setattr("pacexp.store.chunks.source_digest", lambda: "another commit")
    assert ChunkFiles(tmp_path).spans("job") == {}


@pytest.mark.parametrize(("info", "kept"), [({}, True), ({"source_digest": "another commit"}, False)])
def test_a_resumed_run_drops_the_training_curves_of_another_version(info, kept, tmp_path):
    events = tmp_path / "tensorboard/training/events.out.tfevents.training"
    with Recorder(tmp_path, info):
        events.parent.mkdir(parents=True)
        events.touch()
    with Recorder(tmp_path, {}, resume=True):
        assert events.exists() == kept
