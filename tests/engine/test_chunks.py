import pytest
import torch

from pacexp.distributions import TwoGaussians
from pacexp.engine import chunks
from pacexp.engine.measurement import Measurement
from pacexp.engine.sampling import Source
from pacexp.engine.sweep import Variant
from pacexp.learners import SoftSVM


@pytest.mark.parametrize("m", [8, 100_000])
def test_a_gpus_chunks_fit_its_memory_and_its_solvers_batch_limit(m, monkeypatch):
    free = {"cuda": 16e9, "cpu": 512e9}
    monkeypatch.setattr(chunks, "free_memory", lambda device: int(free[device.type]))
    job = Measurement(Source.of(TwoGaussians(dim=1), 0), [Variant(SoftSVM(), {})], m, 10**8, [])
    size = chunks._chunk_size(job, torch.device("cuda"), parallel=1, run_bytes=job.trials * job.trial_bytes)
    assert 100 < size <= 65_535
    # The interior-point method holds forty float64 numbers an example, and may copy them.
    assert size * m * 2 * 40 * 8 < free["cuda"]


@pytest.mark.parametrize(("trials", "parallel"), [(100, 2), (1000, 2), (1000, 3), (3000, 16)])
def test_workers_get_equally_many_chunks_that_are_not_tiny(trials, parallel):
    job = Measurement(Source.of(TwoGaussians(dim=64), 0), [Variant(SoftSVM(), {})], 128, trials, [])
    size = chunks._chunk_size(job, torch.device("cpu"), parallel, run_bytes=trials * job.trial_bytes)
    assert size >= min(100, trials // parallel // 2)
    assert -(-trials // size) % parallel == 0
