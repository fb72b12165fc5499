import numpy as np

from pacexp.store.chunks import ChunkFiles


def test_only_the_source_that_wrote_a_chunk_reuses_it(tmp_path, monkeypatch):
    ChunkFiles(tmp_path).write("job", 0, 5, {"risk": np.arange(5.0)})
    assert ChunkFiles(tmp_path).spans("job") == {0: 5}
    assert ChunkFiles(tmp_path).read("job", 0, 5)["risk"].tolist() == [0, 1, 2, 3, 4]
    monkeypatch.setattr("pacexp.store.chunks.source_digest", lambda: "another commit")
    assert ChunkFiles(tmp_path).spans("job") == {}
