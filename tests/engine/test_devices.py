import multiprocessing
import threading
from dataclasses import dataclass

import pandas as pd
import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from pacexp import InputError, certify_model, learning_curve
from pacexp._core.monitor import Monitor
from pacexp._core.resources import is_out_of_memory, without_tf32
from pacexp.distributions import TwoGaussians
from pacexp.engine import chunks, devices, executors
from pacexp.engine.devices import Work, choose_device
from pacexp.engine.measurement import Measurement
from pacexp.learners import Fit, Learner, ModuleLearner, Network, SoftSVM
from pacexp.models import Linear


@dataclass(frozen=True)
class Centroid(Learner):
    def train(self, samples):
        return Fit(Linear.of((samples.y[..., None] * samples.x).mean(-2)))


def curve(learner=None, **options):
    learner = {"centroid": learner or Centroid()}
    return learning_curve(TwoGaussians(dim=2), learner, [8, 16], 7, bounds=[], **options)


@pytest.fixture
def gpu(monkeypatch):
    """torch says that it has a GPU. The CPU stands in for it, unless the test names another device."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_GPU", torch.device("cpu", 0))
    devices._gpu_fault.cache_clear()
    yield
    devices._gpu_fault.cache_clear()


def wide(dim):
    return nn.Sequential(nn.Linear(dim, 512), nn.ReLU(), nn.Linear(512, 1))


LARGE_NETWORK = Work([Network(hidden=[256])], 1000, 100, 100)


@pytest.mark.parametrize(
    ("work", "gains"),
    [
        ([Work([SoftSVM()], 8192, 5, 1000)], False),
        ([Work([Network()], 64, 2, 100)], False),
        ([Work([ModuleLearner(wide)], 16, 2, 10)], False),
        ([Work([SoftSVM(kernel="rbf")], 64, 2, 1000)], False),
        ([LARGE_NETWORK._replace(learners=[*LARGE_NETWORK.learners, SoftSVM()])], False),
        ([LARGE_NETWORK, Work([SoftSVM()], 8192, 5, 1000)], False),
        ([LARGE_NETWORK, LARGE_NETWORK._replace(m=4)], True),
        ([Work([ModuleLearner(wide)], 1000, 784)], True),
        ([Work([SoftSVM(kernel="rbf")], 2048, 2, 10)], True),
    ],
)
def test_auto_takes_a_gpu_only_for_work_that_should_gain(work, gains, gpu):
    assert choose_device("auto", work, remote=False)[0] == ("cpu:0" if gains else "cpu")
    assert choose_device("auto", work, remote=True)[0] == ("auto" if gains else "cpu")


def test_auto_leaves_a_gpu_that_cannot_compute(gpu, monkeypatch):
    monkeypatch.setattr(devices, "_GPU", torch.device("cuda", 99))
    device, reason = choose_device("auto", [LARGE_NETWORK], remote=False)
    assert device == "cpu"
    assert reason.startswith("the GPU fails a test (")
    assert devices.resolve_device("auto").type == "cpu"


def test_auto_leaves_a_gpu_that_is_too_small(gpu, monkeypatch):
    monkeypatch.setattr(devices, "free_memory", lambda device: 1000)
    assert "would not fit" in choose_device("auto", [LARGE_NETWORK], remote=False)[1]


def test_a_named_gpu_is_probed_too(gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 100)
    with pytest.raises(InputError, match="device=cuda:99: the GPU fails a test"):
        choose_device("cuda:99", [], remote=False)


def test_workers_take_the_gpus_that_work_in_turn(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(devices, "_gpu_fault", lambda gpu: "too old" if gpu.index == 1 else "")
    monkeypatch.setattr(torch.cuda, "set_device", (taken := []).append)
    for number in range(1, 5):
        monkeypatch.setattr(multiprocessing.current_process(), "name", f"LokyProcess-{number}")
        executors._take_gpu(devices.gpus_for_workers(torch.device("cuda")))
    assert taken == [0, 2, 0, 2]
    assert devices.gpus_for_workers(torch.device("cuda:2")) == ()


def test_only_a_clusters_workers_need_the_gpu_that_is_named():
    assert choose_device("cuda:99", [], remote=True) == ("cuda:99", "")
    with pytest.raises(InputError, match="no such GPU"):
        choose_device("cuda:99", [], remote=False)


class Spans(Monitor):
    def __init__(self):
        self.spans = []

    def keep(self, key, start, stop, arrays):
        self.spans.append((start, stop))


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA out of memory"), RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")],
)
def test_a_chunk_that_exhausts_a_gpu_is_halved_and_gives_the_same_trials(error, lazy_device, monkeypatch):
    expected, measure, room = curve(device="cpu"), Measurement.measure, [2]

    def cramped(job, samples, truth):
        if len(samples.x) > room[0]:
            raise error
        return measure(job, samples, truth)

    monkeypatch.setattr(Measurement, "measure", cramped)
    result = curve(device="lazy", monitor=(monitor := Spans()))
    assert monitor.spans == [(0, 2), (2, 4), (4, 6), (6, 7)] * 2
    pd.testing.assert_frame_equal(result.trials, expected.trials, atol=1e-6)
    room[0] = 0
    with pytest.raises(type(error)):
        curve(device="lazy")


def test_a_lack_of_memory_is_known_in_every_form():
    wrapped = InputError("the module fails")
    wrapped.__cause__ = torch.OutOfMemoryError()
    assert is_out_of_memory(wrapped) and is_out_of_memory(MemoryError())
    assert is_out_of_memory(torch.AcceleratorError("CUDA error: out of memory"))
    assert is_out_of_memory(RuntimeError("CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"))
    assert not is_out_of_memory(torch.AcceleratorError("CUDA error: an illegal memory access"))
    with pytest.raises(RuntimeError) as on_the_host:
        torch.empty(2**60, dtype=torch.uint8)
    assert is_out_of_memory(on_the_host.value)


def test_tf32_is_off_in_the_block_and_as_it_was_afterwards():
    backends = torch.backends

    def use_tf32():
        switches = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn
        return [switch.fp32_precision == "tf32" for switch in switches]

    with without_tf32():
        assert not any(use_tf32()) and not backends.cudnn.allow_tf32
    assert use_tf32() == [False, True, True] and backends.cudnn.allow_tf32
    with backends.flags(fp32_precision="tf32"):
        with without_tf32():
            assert not any(use_tf32())
        assert all(use_tf32())
    assert use_tf32() == [False, True, True]
    backends.cuda.matmul.allow_tf32 = True
    try:
        with without_tf32():
            assert not any(use_tf32()) and not backends.cuda.matmul.allow_tf32
        assert all(use_tf32())
    finally:
        torch.set_float32_matmul_precision("highest")
        backends.cuda.matmul.fp32_precision = backends.mkldnn.matmul.fp32_precision = "none"


def test_the_next_samples_are_drawn_while_a_gpu_fits(lazy_device, monkeypatch):
    draw, fitting, drawn = chunks._draw, threading.Event(), threading.Event()

    def waiting_draw(job, *span):
        if job.m == 16:
            assert fitting.wait(30)
            drawn.set()
        return draw(job, *span)

    class Waiting(Centroid):
        def train(self, samples):
            fitting.set()
            assert drawn.wait(30)
            return super().train(samples)

    monkeypatch.setattr(chunks, "_draw", waiting_draw)
    assert len(curve(Waiting(), device="lazy").trials) == 14


def test_a_run_ignores_torchs_default_device_and_leaves_it_set():
    expected = curve()
    torch.set_default_device("meta")
    try:
        result = curve()
        assert torch.empty(0).is_meta
    finally:
        torch.set_default_device(None)
    pd.testing.assert_frame_equal(result.trials, expected.trials)


def test_a_mask_on_another_device_picks_modules(lazy_device):
    x = torch.randn(3, 6, 2, generator=torch.Generator().manual_seed(0))
    model = ModuleLearner(lambda dim: nn.Linear(dim, 1), steps=1).fit(x, x[..., 0].sign()).model
    picked = model[torch.tensor([True, False, True]).to(lazy_device)]
    assert torch.equal(picked(x[0]), model(x[0])[::2])


class WithoutFloat64(TorchFunctionMode):
    """Makes the lazy device refuse float64, as Apple's mps does."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        made = function(*arguments, **keywords or {})
        if isinstance(made, torch.Tensor) and made.device.type == "lazy" and made.dtype == torch.float64:
            raise TypeError("this device has no float64")
        return made


def test_a_module_is_certified_on_a_device_without_float64(lazy_device):
    x = torch.randn(40, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    module = nn.Linear(2, 1, bias=False)
    nn.init.ones_(module.weight)
    with WithoutFloat64():
        result = certify_model(module.to(lazy_device), x, x[:, 0] > 0)
    assert result.documents["certificate"]["errors"] == ((x.sum(1) > 0) != (x[:, 0] > 0)).sum()


def test_a_run_on_mps_is_refused():
    with pytest.raises(InputError, match="mps has no float64"):
        curve(device="mps")
