"""ModuleLearner's shapes, epochs, schedules, losses and augmentation, against loops written in torch."""

import copy
from dataclasses import replace

import pytest
import torch
from torch import nn

from pacexp import InputError, learning_curve, training_curve
from pacexp.distributions import Glyphs, TwoGaussians
from pacexp.learners import ModuleLearner, PickToLearn
from pacexp.models import RandomAffine, convnet

GENERATOR = torch.Generator().manual_seed(0)
X, CLASSES = torch.randn(20, 3, generator=GENERATOR), torch.arange(20) % 3
SIGNS = CLASSES > 0


def same_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("outputs", "y", "options", "loss"),
    [
        (
            3,
            CLASSES,
            {"smoothing": 0.2},
            lambda out: nn.functional.cross_entropy(out, CLASSES, label_smoothing=0.2),
        ),
        (
            2,
            SIGNS,
            {"smoothing": 0.2},
            lambda out: nn.functional.cross_entropy(out, SIGNS.long(), label_smoothing=0.2),
        ),
        (2, SIGNS, {"loss": nn.CrossEntropyLoss()}, lambda out: nn.CrossEntropyLoss()(out, SIGNS.long())),
        (
            1,
            SIGNS,
            {"loss": nn.BCEWithLogitsLoss()},
            lambda out: nn.BCEWithLogitsLoss()(out[:, 0], SIGNS.float()),
        ),
        (1, SIGNS, {"loss": "hinge"}, lambda out: (1 - (2 * SIGNS - 1) * out[:, 0]).relu().mean()),
        (1, X[:, 0], {"loss": nn.L1Loss()}, lambda out: (out[:, 0] - X[:, 0]).abs().mean()),
    ],
)
def test_a_loss_and_a_schedule_train_as_they_do_in_torch(outputs, y, options, loss):
    learner = ModuleLearner(lambda: nn.Linear(3, outputs), epochs=6, lr=0.1, schedule="linear", **options)
    peer = copy.deepcopy(replace(learner, epochs=0).fit(X, y).model.module)
    optimizer = torch.optim.Adam(peer.parameters())
    for step in range(6):
        optimizer.param_groups[0]["lr"] = 0.1 * (1 - (step + 0.5) / 6)
        optimizer.zero_grad()
        loss(peer(X)).backward()
        optimizer.step()
    same_weights(learner.fit(X, y).model.module, peer)


def test_an_epoch_is_a_pass_and_a_training_curve_counts_in_them():
    learner = ModuleLearner(nn.Linear, epochs=3, batch_size=6)
    in_steps = replace(learner, epochs=None, steps=9)
    same_weights(learner.fit(X, CLASSES).model, in_steps.fit(X, CLASSES).model)
    curves = [training_curve(TwoGaussians(), each, m=20, trials=1).trials for each in (learner, in_steps)]
    assert curves[0]["step"].max() == 3
    assert curves[0]["zero_one/test_risk"].iloc[-1] == curves[1]["zero_one/test_risk"].iloc[-1]


def test_augmentation_follows_the_seed_and_leaves_the_sample_alone():
    x = X.clone()
    learner = ModuleLearner(nn.Linear, steps=3, augment=lambda batch: batch.add_(torch.randn_like(batch)))
    first, again = (learner.fit(x, CLASSES).model.module for _ in range(2))
    same_weights(first, again)
    assert torch.equal(x, X)
    assert not torch.equal(first.weight, replace(learner, augment=None).fit(x, CLASSES).model.module.weight)


@pytest.mark.parametrize(
    ("shape", "factory"),
    [
        ((5, 6), lambda: nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.LazyLinear(3))),
        ((2, 6), lambda: nn.Sequential(nn.Conv1d(2, 2, 3), nn.Flatten(), nn.Linear(8, 3))),
        ((1, 6), lambda: nn.Sequential(nn.Conv1d(1, 2, 3), nn.Flatten(), nn.Linear(8, 3))),
        ((5, 6), nn.Linear),
        ((9, 7, 3), convnet),
        ((3, 2, 33), convnet),
    ],
)
def test_inputs_of_any_shape(shape, factory):
    x = torch.randn(20, *shape, generator=GENERATOR)
    model = ModuleLearner(factory, steps=2, augment=RandomAffine()).fit(x, CLASSES).model
    assert model(x).shape == (20, 3)
    assert torch.equal(model(x), model(x.flatten(1)))


def test_a_run_gives_a_module_its_images():
    learner = ModuleLearner(convnet, steps=30, batch_size=16, lr=0.01)
    trials = learning_curve(Glyphs(noise=0.1), learner, [200], 1, test_size=200).trials
    assert trials["zero_one/test_risk"].item() < 0.3


def test_an_image_is_moved_alike_whether_its_colours_come_first_or_last():
    x, moved = torch.rand(4, 3, 9, 7, generator=GENERATOR), []
    for images in (x, x.movedim(1, -1)):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            moved.append(RandomAffine()(images))
    torch.testing.assert_close(moved[0], moved[1].movedim(-1, 1))
    torch.testing.assert_close(RandomAffine(0, 0, 0)(x), x)
    assert not torch.allclose(moved[0], x, atol=0.05)


def test_a_progress_bar_shows_each_stage_and_changes_nothing(capsys):
    net = ModuleLearner(nn.Linear, steps=4)
    quiet = PickToLearn(net, 2, 3).fit(X, CLASSES).model
    assert not capsys.readouterr().err
    same_weights(quiet, PickToLearn(replace(net, progress=True), 2, 3).fit(X, CLASSES).model)
    shown = capsys.readouterr().err
    assert "picking" in shown and "40/40" in shown


def test_a_batch_that_cannot_fit_is_refused_before_it_is_tried(monkeypatch):
    monkeypatch.setattr("pacexp._core.resources.free_host_memory", lambda: 10**7)
    x, y = Glyphs().sample(400, generator=GENERATOR)
    with pytest.raises(InputError, match=r"batch_size: a training step on 400 examples at once needs"):
        ModuleLearner(convnet).fit(x, y)
    ModuleLearner(convnet, steps=1, batch_size=8).fit(x, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schedule": "cosin"}, "one of constant, linear, cosine, one_cycle"),
        ({"schedule": lambda done: -1}, "the schedule's value"),
        ({"loss": "zero_one"}, "no gradient"),
        ({"loss": nn.MSELoss}, "not a class"),
        ({"loss": lambda out, y: (out.argmax(-1) != y).float()}, "gradients reach"),
        ({"augment": lambda x: x[0]}, "augment must map a batch"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        ModuleLearner(nn.Linear, **options).fit(X, CLASSES)
