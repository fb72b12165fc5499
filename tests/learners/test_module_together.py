"""Trials that run together under vmap get the fits that they get alone, or else they run alone."""

import itertools
import logging
import random
import sys
from dataclasses import replace
from functools import cached_property, partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from pacexp import InputError
from pacexp.learners import ModuleLearner, Samples
from pacexp.learners.together import groups, replay, trainer
from pacexp.learners.together.optimizer import _ELEMENTWISE
from pacexp.losses import Loss
from pacexp.models.input_form import InputForm
from pacexp.tasks import BINARY

X = torch.randn(10, 12, 4, generator=torch.Generator().manual_seed(0))
Y = (X[..., 0] * X[..., 1]).sign()
SGD = torch.optim.SGD


def mlp(middle=nn.Identity):
    return nn.Sequential(nn.Linear(4, 5), nn.Tanh(), middle(), nn.Linear(5, 1))


@pytest.fixture(autouse=True)
def every_step_is_replayed(monkeypatch):
    """A recording that fails costs only time, which no other assertion here would notice."""

    def fastest(step, *rest):
        if (found := replay.fastest(step, *rest)) is step:
            pytest.fail("the step is not replayed")
        return found

    monkeypatch.setattr(trainer, "fastest", fastest)


def trained(learner, x, trials):
    return learner.train(Samples(x[trials], Y[trials].to(x.device), BINARY, list(range(10))[trials]))


def expect_trial_7_as_alone(learner, vmapped, x=X):
    of_ten, alone = (trained(learner, x, trials) for trials in (slice(10), slice(7, 8)))
    assert of_ten.facts["vmapped"].tolist() == [vmapped] * 10 and not alone.facts["vmapped"]
    ours, theirs = (module.state_dict() for module in (of_ten.model.members[7], alone.model.members[0]))
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)
    start = trained(replace(learner, steps=0), x, slice(7, 8)).model.members[0].state_dict()
    assert not all(map(torch.equal, start.values(), ours.values()))


def decay_matrices(weights, lr):
    parts = [{"params": [w for w in weights if w.ndim == ndim], "weight_decay": ndim - 1} for ndim in (1, 2)]
    return torch.optim.AdamW(parts, lr=lr)


@pytest.mark.parametrize(
    "optimizer",
    [
        *(getattr(torch.optim, name) for name in _ELEMENTWISE),
        partial(SGD, momentum=0.9, nesterov=True, weight_decay=0.1),
        partial(torch.optim.Adagrad, initial_accumulator_value=1.0),
        partial(torch.optim.Adam, amsgrad=True, betas=(0.5, 0.6)),
        decay_matrices,
    ],
)
def test_elementwise_optimisers_run_together(optimizer):
    learner = ModuleLearner(mlp, steps=4, optimizer=optimizer, schedule="cosine", batch_size=5, lam=0.01)
    expect_trial_7_as_alone(learner, True)


@pytest.mark.parametrize("trials", [slice(10), slice(7, 8)])
def test_adam_takes_the_steps_of_a_plain_loop(trials):
    learner = ModuleLearner(mlp, steps=5, optimizer=torch.optim.AdamW)
    module = trained(replace(learner, steps=0), X, slice(7, 8)).model.module
    optimizer = torch.optim.AdamW(module.parameters(), lr=learner.lr)
    for _ in range(5):
        optimizer.zero_grad()
        nn.functional.soft_margin_loss(module(X[7])[:, 0], Y[7]).backward()
        optimizer.step()
    ours = trained(learner, X, trials).model.members[7 - (trials.start or 0)]
    torch.testing.assert_close(ours.state_dict(), module.state_dict(), atol=1e-5, rtol=0)


def clip(optimizer, *_):
    nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 0.01)


class Clipping(SGD):
    def step(self, closure):
        closure()
        clip(self)
        super().step()


def hooked(weights, lr):
    optimizer = SGD(weights, lr=lr)
    optimizer.register_step_post_hook(lambda *_: weights[0].data.div_(weights[0].norm()))
    return optimizer


@pytest.mark.parametrize(
    "optimizer",
    [
        partial(torch.optim.LBFGS, max_iter=2),
        torch.optim.Adafactor,
        lambda weights, lr: torch.optim.Muon([w for w in weights if w.ndim == 2], lr=lr),
        Clipping,
        hooked,
        lambda weights, lr: SGD(weights, lr=random.random()),
        lambda weights, lr: SGD(weights, lr=weights[0].norm().item()),
    ],
)
def test_other_optimisers_run_alone(optimizer):
    expect_trial_7_as_alone(ModuleLearner(mlp, steps=2, optimizer=optimizer), False)


def test_a_hook_on_all_optimisers_is_seen():
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    with register_optimizer_step_pre_hook(clip):
        expect_trial_7_as_alone(ModuleLearner(mlp, steps=2, optimizer=SGD), False)


@pytest.mark.parametrize(
    ("options", "vmapped"),
    [
        ({"loss": nn.BCEWithLogitsLoss(pos_weight=torch.tensor(2.0))}, True),
        ({"loss": "hinge"}, True),
        ({"loss": Loss("ramp", lambda scores, y: (-y * scores).sigmoid(), (0, 1))}, True),
        ({"loss": lambda output, y: (output / output.std() - y).square().max()}, True),
        ({"smoothing": 0.1}, True),
        ({"augment": lambda x: x + torch.randn_like(x)}, True),
        ({"loss": lambda output, y: output[y > 0].sum()}, False),
        ({"loss": lambda output, y: (output - random.random()).square()}, False),
    ],
)
def test_a_loss_sees_one_trial(options, vmapped):
    expect_trial_7_as_alone(ModuleLearner(mlp, steps=3, optimizer=SGD, **options), vmapped)


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self._calls, self.total = function, 0, nn.Buffer(torch.zeros(()))

    def forward(self, x):
        return self.function(self, x) if self.training else x


def counting(layer, x):
    layer._calls += 1
    return x / layer._calls


def replacing(layer, x):
    layer.total = layer.total + 1
    return x / layer.total


def reversing(layer, x):
    if x.requires_grad:
        x.register_hook(torch.neg)
    return x


def closing_over_a_draw():
    slope = random.random()
    return nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), Apply(lambda _, x: slope * x), nn.Linear(5, 1))


def dropping_a_drawn_share():
    share = random.random()
    return mlp(partial(Apply, lambda _, x: nn.functional.dropout(x, share)))


def dropping_twice():
    transposed = Apply(lambda _, x: nn.functional.dropout(x.T, 0.3).T)
    return nn.Sequential(nn.Dropout(0.2, inplace=True), mlp(lambda: transposed))


def clamping_a_gradient():
    module = mlp()
    module[0].weight.register_hook(lambda gradient: gradient.clamp(-1e3, 1e3))
    return module


def tied_and_unused():
    module = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.Linear(4, 1))
    module[2].weight, module.unused = module[0].weight, nn.Parameter(torch.ones(2))
    return module


@pytest.mark.parametrize(
    ("factory", "vmapped"),
    [
        (partial(mlp, partial(nn.BatchNorm1d, 5)), True),
        (partial(mlp, lambda: nn.utils.parametrizations.weight_norm(nn.Linear(5, 5))), True),
        (tied_and_unused, True),
        (partial(mlp, partial(nn.BatchNorm1d, 5, affine=False, momentum=0.3, eps=0.1)), True),
        (partial(mlp, partial(nn.LayerNorm, 5)), True),
        (partial(mlp, nn.Dropout), True),
        (dropping_twice, True),
        (partial(mlp, partial(Apply, lambda _, x: x * torch.tensor([1.0, 2, 3, 4, 5]).add_(1))), True),
        (dropping_a_drawn_share, False),
        (partial(mlp, nn.AlphaDropout), False),
        (partial(mlp, partial(nn.BatchNorm1d, 5, momentum=None)), False),
        (partial(mlp, partial(Apply, counting)), False),
        (partial(mlp, partial(Apply, replacing)), False),
        (partial(mlp, partial(Apply, reversing)), False),
        (closing_over_a_draw, False),
        (clamping_a_gradient, False),
    ],
)
def test_modules_keep_their_own_behaviour(factory, vmapped):
    optimizer = partial(SGD, weight_decay=0.1)
    expect_trial_7_as_alone(ModuleLearner(factory, steps=3, optimizer=optimizer), vmapped)


def holding(function, **attributes):
    layer = Apply(function)
    for name, value in attributes.items():
        setattr(layer, name, value)
    return mlp(lambda: layer)


def counting_in_an_object(layer, x):
    layer.count.steps += 1
    return x.detach() if layer.count.steps > 6 else x


def counting_in_a_closure():
    count = itertools.count()
    return holding(lambda _, x: x.detach() if next(count) > 10**6 else x)


class CountingInItsClass(nn.Identity):
    calls = 0

    def forward(self, x):
        type(self).calls += 1
        return x


THIS_FILE, CALLS, LOG = sys.modules[__name__], 0, logging.getLogger(__name__)


def counting_in_a_file(_, x):
    THIS_FILE.CALLS += 1
    return x


class WithEveryKindOfMember(nn.Module):
    slope: float = 2.0

    @property
    def half(self):
        return self.halved(self.slope)

    @staticmethod
    def halved(value):
        return value / 2

    @cached_property
    def unused(self):
        return 0

    def forward(self, x):
        LOG.debug("forward")
        return self.half * np.float32(3).item() * x


def with_a_hook():
    module = mlp()
    module[0].register_forward_hook(lambda layer, inputs, output: 2 * output)
    return module


def tracking_statistics(layer, x):
    layer.norm(x.detach().T[None])
    return x


def attending(layer, x):
    rows = x[..., None]
    return nn.functional.scaled_dot_product_attention(rows, rows, rows, layer.mask)[..., 0]


def behind_zeros(factory):
    module = factory()
    nn.init.zeros_(module[-1].weight)
    return module


@pytest.mark.parametrize(
    ("factory", "vmapped"),
    [
        (lambda: holding(counting_in_an_object, count=SimpleNamespace(steps=0)), False),
        (counting_in_a_closure, False),
        (partial(mlp, CountingInItsClass), False),
        (partial(holding, counting_in_a_file), False),
        (lambda: holding(lambda own, x: x * (own.rng.random() < 2), rng=np.random.default_rng(0)), False),
        (lambda: holding(lambda own, x: x * (own.rng.random() < 2), rng=random.Random(0)), False),
        (lambda: holding(lambda own, x: x, drawn=SimpleNamespace(share=random.random())), False),
        (partial(behind_zeros, partial(holding, reversing)), False),
        (partial(behind_zeros, closing_over_a_draw), False),
        (partial(behind_zeros, mlp), True),
        (partial(mlp, WithEveryKindOfMember), True),
        (with_a_hook, True),
        (lambda: holding(lambda own, x: x * own.table[0], table=np.array([2.0])), True),
        (lambda: holding(lambda own, x: x / own.total.add_(1).clone()), True),
        (lambda: holding(tracking_statistics, norm=nn.InstanceNorm1d(5, track_running_stats=True)), True),
        (lambda: holding(attending, mask=nn.Transformer.generate_square_subsequent_mask(5)), True),
    ],
)
def test_no_state_is_frozen_by_the_replay(factory, vmapped):
    expect_trial_7_as_alone(ModuleLearner(factory, steps=9, optimizer=SGD), vmapped)


@pytest.mark.parametrize("reader", ["loss", "module", None])
def test_a_schedule_may_set_what_the_step_reads(reader):
    shared = SimpleNamespace(scale=1.0)

    def schedule(done):
        shared.scale = 3.0 if 0.5 < done < 0.6 else 1.0
        return 1.0

    options = {
        "loss": {"factory": mlp, "loss": lambda output, y: (shared.scale * output - y).square()},
        "module": {"factory": lambda: holding(lambda own, x: own.shared.scale * x, shared=shared)},
        None: {"factory": mlp},
    }
    learner = ModuleLearner(**options[reader], steps=10, optimizer=SGD, schedule=schedule)
    expect_trial_7_as_alone(learner, reader is None)


@pytest.mark.parametrize(
    ("x", "augment"), [(X.mT.contiguous().mT, None), (X, lambda rows: rows.T.contiguous().T)]
)
def test_dropout_on_inputs_in_another_order_of_memory(x, augment):
    learner = ModuleLearner(
        lambda: nn.Sequential(nn.Dropout(), mlp()), steps=3, augment=augment, optimizer=SGD
    )
    expect_trial_7_as_alone(learner, False, x)


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(9, 4), nn.Linear(4, 1)
        self.attention = nn.TransformerEncoderLayer(4, 2, 4, dropout=0, batch_first=True)

    def forward(self, ids, scale=1):
        return self.head(self.attention(self.table(ids)).mean(1) * scale)


IDS = (X.flatten(0, 1).abs() * 3).long().clamp(max=8)


@pytest.mark.parametrize(
    ("inputs", "factory"),
    [
        (X.reshape(-1, 2, 2), lambda: nn.Sequential(nn.Conv2d(1, 2, 2), nn.Flatten(), nn.Linear(2, 1))),
        (IDS, Tokens),
        (IDS.to(torch.uint8), Tokens),
        ({"ids": IDS, "scale": X.flatten(0, 1).numpy()}, Tokens),
    ],
)
def test_inputs_of_any_form_run_together(inputs, factory):
    form, flat = InputForm.of(inputs)
    learner = ModuleLearner(factory, steps=3, batch_size=6, optimizer=SGD).for_inputs(form)
    expect_trial_7_as_alone(learner, True, flat.reshape(10, 12, -1))


@pytest.fixture
def traces(monkeypatch):
    """Record each trace that would be compiled, and run it as it is. Groups hold a few trials."""
    found = []
    monkeypatch.setattr(replay, "_COMPILED", {})
    monkeypatch.setattr(torch, "compile", lambda trace, **options: found.append(trace) or trace)
    monkeypatch.setattr(groups, "_GROUP_NUMBERS", 2200)
    return found


@pytest.mark.parametrize("compile", [False, True])
def test_groups_do_not_change_a_fit(traces, compile):
    factory = partial(mlp, lambda: nn.Sequential(nn.BatchNorm1d(5), nn.Dropout()))
    expect_trial_7_as_alone(ModuleLearner(factory, steps=3, optimizer=SGD, compile=compile), True)
    assert len(traces) == compile


def test_only_a_long_job_is_compiled_and_its_chunks_share_that(traces):
    learner = ModuleLearner(mlp, steps=3)
    trained(learner, X, slice(4))
    assert not traces
    with groups.planned_trials(10**6):
        trained(learner, X, slice(4))
        trained(learner, X, slice(4, 8))
    assert len(traces) == 1


def test_a_compiled_step_is_not_reused_with_other_constants(traces):
    for weight in (1.0, 1.001):
        loss = nn.BCEWithLogitsLoss(pos_weight=torch.tensor([weight]))
        trained(ModuleLearner(mlp, steps=1, loss=loss, compile=True), X, slice(4))
    assert len(traces) == 2


@pytest.mark.parametrize("broken", [lambda *_: 1 / 0, lambda trace, *given: [2 * g for g in trace(*given)]])
def test_a_missing_or_wrong_compiler_changes_nothing(traces, monkeypatch, broken):
    monkeypatch.setattr(torch, "compile", lambda trace, **options: partial(broken, trace))
    expect_trial_7_as_alone(ModuleLearner(mlp, steps=3, optimizer=SGD, compile=True), True)


def test_compile_is_checked():
    with pytest.raises(InputError, match="compile must be"):
        ModuleLearner(mlp, compile="yes")


@pytest.mark.cuda
def test_a_step_is_replayed_on_a_gpu():
    learner = ModuleLearner(partial(mlp, partial(nn.BatchNorm1d, 5)), steps=3, optimizer=SGD)
    expect_trial_7_as_alone(learner, True, X.cuda())


def test_together_on_another_device(lazy_device, monkeypatch):
    # A recording on this device fails its check, so the step runs under vmap every time.
    monkeypatch.setattr(trainer, "fastest", replay.fastest)
    learner = ModuleLearner(mlp, steps=2, batch_size=5, optimizer=torch.optim.AdamW, schedule="linear")
    there, here = (trained(learner, x, slice(3)) for x in (X.to(lazy_device), X))
    assert there.facts["vmapped"].cpu().all()
    torch.testing.assert_close(there.model(X[0]).cpu(), here.model(X[0]), atol=1e-5, rtol=0)
