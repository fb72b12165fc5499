import copy
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch import nn

from pacexp import ConvergenceWarning, InputError, learning_curve
from pacexp.distributions import XOR
from pacexp.learners import ModuleLearner, Samples
from pacexp.models import ModuleModel
from pacexp.tasks import BINARY
from pacexp.testing import check_learner

X, Y = XOR().sample(32, batch=(3,), generator=torch.Generator().manual_seed(0))


def mlp(dim, outputs, middle=nn.Identity):
    return nn.Sequential(nn.Linear(dim, 8), nn.Tanh(), middle(), nn.Linear(8, outputs))


class Branching(nn.Linear):
    def forward(self, x):
        return super().forward(x if x.sum() > 1e9 else -x)


class RandomSlope(nn.Linear):
    def __init__(self, dim):
        super().__init__(dim, 1)
        self.slope = random.random()

    def forward(self, x):
        return self.slope * super().forward(x)

    def get_extra_state(self):
        return self.slope

    def set_extra_state(self, state):
        self.slope = state


class RandomFeatures(nn.Linear):
    def __init__(self, dim):
        super().__init__(8, 1)
        self.projection = torch.randn(dim, 8)

    def forward(self, x):
        return super().forward((x @ self.projection).cos()).squeeze()


@pytest.mark.parametrize(
    ("factory", "options", "vmapped"),
    [
        (mlp, {}, True),
        (mlp, {"batch_size": 5, "lam": 0.01}, True),
        (partial(mlp, middle=partial(nn.BatchNorm1d, 8)), {}, True),
        (lambda dim: nn.Sequential(nn.ReLU(inplace=True), nn.Linear(dim, 2)), {}, True),
        (partial(mlp, middle=nn.Dropout), {"batch_size": 5}, True),
        (partial(mlp, middle=nn.RReLU), {"batch_size": 5}, False),
        (Branching, {}, False),
        (RandomFeatures, {}, True),
        (RandomSlope, {}, False),
        (mlp, {"optimizer": partial(torch.optim.LBFGS, max_iter=2)}, False),
    ],
)
def test_vmaps_where_it_can_and_trials_are_independent_either_way(factory, options, vmapped):
    learner = ModuleLearner(factory, steps=4, **options)
    assert learner.fit(X, Y).facts["vmapped"].tolist() == [vmapped] * 3
    check_learner(learner, XOR())


def test_solves_every_kind_of_task():
    check_learner(ModuleLearner(mlp, steps=2))


@pytest.mark.parametrize("batch_size", [None, 10])
def test_vmapped_adam_equals_a_loop_with_torch_adam(batch_size):
    learner = partial(ModuleLearner, mlp, steps=20, lam=0.01, batch_size=batch_size)
    ours, theirs = (learner(optimizer=each).fit(X, Y).model(X) for each in (None, torch.optim.Adam))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("middle", [partial(nn.BatchNorm1d, 8), nn.Dropout, nn.RReLU])
def test_one_training_gives_the_fit_and_objective_of_each_shorter_one(middle):
    learner = ModuleLearner(partial(mlp, middle=middle), steps=9, lam=0.1, batch_size=10)
    samples = Samples(X, Y, BINARY, [1, 2, 3])
    for steps, fit in zip((0, 4, 9), learner.trajectory(samples, [0, 4, 9]), strict=True):
        model = replace(learner, steps=steps).train(samples).model
        assert torch.equal(fit.model(X), model(X))
        norm = nn.utils.parameters_to_vector(model[2].parameters()).square().sum()
        loss = nn.functional.soft_margin_loss(model(X)[2], Y[2])
        torch.testing.assert_close(fit.facts["objective"][2], 0.1 * norm + loss)


def test_learns_through_the_engine():
    trials = learning_curve(XOR(), ModuleLearner(mlp, steps=100, lr=0.1), [200], 5).trials
    assert trials["zero_one/test_risk"].median() < XOR().bayes_risk() + 0.04


def test_each_trial_fine_tunes_its_own_copy_of_a_module():
    layer = nn.Linear(2, 1)
    before = layer.weight.clone()
    for factory in (layer, lambda: layer, partial(nn.Sequential, layer)):
        starts = [next(each.module.parameters()) for each in ModuleLearner(factory, steps=0).fit(X, Y).model]
        assert all(torch.equal(start, before) for start in starts)
        ends = [next(each.module.parameters()) for each in ModuleLearner(factory, steps=30).fit(X, Y).model]
        assert len(torch.cat([before, *ends]).unique()) == 8
        assert torch.equal(layer.weight, before)


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def ending_in(tail, outputs):
    return lambda dim: nn.Sequential(mlp(dim, outputs), tail)


@pytest.mark.parametrize(
    ("tail", "outputs"),
    [
        (nn.Sigmoid(), 1),
        (Apply(lambda z: 1 / (1 + (-z).exp()).squeeze()), 1),
        (Apply(lambda z: (1 + (z / 2).tanh()) / 2), 1),
        (nn.LogSigmoid(), 1),
        (nn.Softmax(-1), 2),
        (nn.LogSoftmax(-1), 2),
        (nn.Sigmoid(), 2),
        (nn.Softmax(-1), 3),
        (nn.LogSoftmax(-1), 3),
        (nn.Sigmoid(), 3),
    ],
)
def test_a_module_that_ends_in_probabilities_learns_as_its_logits_would(tail, outputs):
    y = Y if outputs < 3 else (X > 0).sum(-1)
    plain, squashed = (
        ModuleLearner(ending_in(each, outputs), steps=8).fit(X, y).model(X) for each in (nn.Identity(), tail)
    )
    if outputs == 3:
        plain, squashed = plain.log_softmax(-1), squashed.log_softmax(-1)
    torch.testing.assert_close(squashed, plain, atol=2e-3, rtol=0)


@pytest.mark.parametrize(
    ("tail", "y"),
    [
        (nn.Tanh(), Y),
        (Apply(lambda z: z / 100 + 0.2), Y),
        (Apply(lambda z: z - 1e4), Y),
        (nn.Sigmoid(), X[..., 0]),
    ],
)
def test_scores_of_one_sign_and_regressions_are_left_as_they_are(tail, y):
    model = ModuleLearner(ending_in(tail, 1), steps=2).fit(X, y).model[0]
    torch.testing.assert_close(model(X[0]), model.module(X[0])[:, 0])


def test_a_model_built_by_hand_reads_probabilities_too():
    logits = nn.Linear(2, 1)
    model = ModuleModel([nn.Sequential(logits, nn.Sigmoid())], dim=2, batch=())
    torch.testing.assert_close(model(X[0]), logits(X[0])[:, 0])


@pytest.mark.parametrize("m", [2, 32])
@pytest.mark.parametrize(
    "mixing",
    [
        nn.BatchNorm1d(2, affine=False, track_running_stats=False),
        nn.Softmax(0),
        Apply(lambda x: x.cumsum(0)),
        Apply(lambda x: x + torch.arange(len(x))[:, None]),
        Apply(lambda x: nn.functional.dropout(x - x.mean(0))),
    ],
)
def test_a_module_that_mixes_the_rows_of_a_batch_is_refused(mixing, m):
    with pytest.raises(InputError, match="rest of the batch"):
        ModuleLearner(lambda: nn.Sequential(mixing, nn.Linear(2, 1)), steps=1).fit(X[:, :m], Y[:, :m])


class Gained(nn.Linear):
    def __init__(self):
        super().__init__(2, 1)
        self.gain, self.shift = nn.Parameter(torch.ones(2)), nn.Parameter(torch.randn(2))

    def forward(self, x):
        self.last = self.gain * x + self.shift
        return super().forward(self.last)


def test_a_module_that_caches_its_activations_is_copied_with_its_weights():
    trained = Gained()
    trained(X[0])
    for member in ModuleLearner(trained, steps=0).fit(X, Y).model.members:
        assert member is not trained
        torch.testing.assert_close(dict(member.named_parameters()), dict(trained.named_parameters()))


def test_trials_do_not_share_a_tensor_that_the_factory_wraps():
    start = torch.zeros(1, 2)

    def wrapping(copied):
        layer = nn.Linear(2, 1, bias=False)
        layer.weight = nn.Parameter(start.clone() if copied else start)
        return layer

    shared, own = (
        ModuleLearner(partial(wrapping, each), steps=3).fit(X, Y).model(X) for each in (False, True)
    )
    assert torch.equal(shared, own) and not start.any()


def test_a_module_that_cannot_be_copied_needs_a_factory():
    def locked():
        layer = nn.Linear(2, 1)
        layer.lock = threading.Lock()
        return layer

    with pytest.raises(InputError, match="cannot be copied; give a factory"):
        ModuleLearner(locked()).fit(X, Y)
    ours, plain = (ModuleLearner(each, steps=5).fit(X, Y).model[1](X[0]) for each in (locked, nn.Linear))
    torch.testing.assert_close(ours, plain)


def test_frozen_and_copied_weights_are_kept():
    frozen, pretrained = nn.Linear(2, 4).requires_grad_(False), nn.Linear(2, 1)
    module = ModuleLearner(lambda: nn.Sequential(frozen, nn.Linear(4, 1)), steps=3).fit(X, Y).model[1].module
    assert torch.equal(module[0].weight, frozen.weight)
    module = ModuleLearner(lambda: copy.deepcopy(pretrained), steps=0).fit(X, Y).model[1].module
    assert torch.equal(module.weight, pretrained.weight)


def test_dropout_fits_do_not_depend_on_other_threads():
    learner, state = ModuleLearner(partial(mlp, middle=nn.Dropout), steps=20), torch.get_rng_state()

    def scores(seed):
        return learner.train(Samples(X, Y, BINARY, [seed, seed + 1, seed + 2])).model(X)

    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.equal, list(pool.map(scores, range(4))), map(scores, range(4))))
    assert torch.equal(state, torch.get_rng_state())


def test_divergence_is_reported():
    with pytest.warns(ConvergenceWarning, match="3 of 3 trials diverged"):
        fit = ModuleLearner(nn.Linear, steps=50, lr=1e3, optimizer=torch.optim.SGD).fit(X, X[..., 0])
    assert fit.model(X).isfinite().all()


def test_on_another_device(lazy_device):
    check_learner(ModuleLearner(mlp, steps=2, batch_size=8), XOR(), device=lazy_device)


@pytest.mark.cuda
def test_cuda_equals_cpu():
    check_learner(ModuleLearner(mlp, steps=10), device="cuda")


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        ("mlp", "factory must be an nn.Module"),
        (lambda a, b, c: None, r"\(dim, outputs\)"),
        (lambda: 3, "must return an nn.Module"),
        (nn.Tanh(), "weights to train"),
        (nn.Linear(5, 1), r"fails on inputs of shape \(n, 2\)"),
        (nn.Linear(2, 3), r"not \(32, 3\)"),
        (ending_in(nn.ReLU(), 1), "never negative"),
        (ending_in(nn.Softplus(), 1), "never negative"),
    ],
)
def test_bad_factories_are_named(factory, message):
    with pytest.raises(InputError, match=message):
        ModuleLearner(factory, steps=1).fit(X, Y)
