import json
import random

import numpy as np
import pytest
import torch
from scipy import stats
from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer
from torch import nn
from torch.utils.tensorboard import SummaryWriter

from pacexp import InputError, RiskLogger, draw_training, evaluate
from pacexp.distributions import TwoGaussians
from pacexp.models import LayeredNetwork

GAUSSIANS = TwoGaussians(dim=2, distance=3.0)
(X, OTHER_X), (Y, OTHER_Y) = draw_training(GAUSSIANS, 200, 2)
TEST = (OTHER_X, OTHER_Y)


def cards(folder):
    """The points of each line, by tag and sub-run, as TensorBoard reads them."""
    events, found = EventMultiplexer().AddRunsFromDirectory(str(folder)).Reload(), {}
    for run, tags in sorted(events.Runs().items()):
        for tag in tags["scalars"]:
            found.setdefault(tag, {})[run] = {each.step: each.value for each in events.Scalars(run, tag)}
    return found


@pytest.mark.parametrize("model", [nn.Linear(2, 1), LayeredNetwork([2, 2, 1], "sign", batch=(3,))])
def test_one_card_shows_the_risks_first_and_the_values_of_evaluate(model, tmp_path):
    with SummaryWriter(tmp_path) as writer:
        logger = RiskLogger(writer, GAUSSIANS)
        lines = [logger.log(model, X, Y, step) for step in (0, 7)]
    (card,) = cards(tmp_path).values()
    assert len(card) <= 7 and list(card)[:2] == ["#01 empirical risk", "#02 test risk"]
    means = evaluate(model, X, Y, GAUSSIANS).trials.filter(like="zero_one").mean(numeric_only=True)
    assert card["#02 test risk"] == pytest.approx(dict.fromkeys((0, 7), means["zero_one/test_risk"]))
    assert card["#05 bound hypergeometric_vc"][7] == pytest.approx(means["zero_one/bound/hypergeometric_vc"])
    assert list(map(json.loads, (tmp_path / "risks.jsonl").read_text().splitlines())) == lines


def test_checkpoints_are_counted_over_all_loggers_of_a_folder(tmp_path):
    model, first = nn.Sequential(nn.Tanh(), nn.Linear(2, 2)), RiskLogger(tmp_path, test=TEST)
    errors = int((model(OTHER_X).argmax(-1) != (OTHER_Y > 0)).sum())
    lines = [first.log(model, X, Y, 0), RiskLogger(tmp_path, test=TEST).log(model, X, Y, 0)]
    with (tmp_path / "risks.jsonl").open("a") as ledger:
        ledger.write('{"step": 1, "check')
    lines += [first.log(model, X, Y, 2), RiskLogger(tmp_path, test=TEST).log(model, X, Y, 3)]
    for t, line in zip((1, 2, 4, 5), lines, strict=True):
        expected = stats.beta.isf(0.05 / (t * (t + 1)), errors + 1, 200 - errors)
        assert (line["checkpoint"], line["bound/held_out"]) == (t, pytest.approx(expected))
    with pytest.raises(InputError, match=r"delta=0\.05"):
        RiskLogger(tmp_path, test=TEST, delta=0.01)


class Coordinate(nn.Module):
    axis = 0

    def forward(self, x):
        return x[:, self.axis]


def test_the_held_out_bound_covers_the_best_checkpoint(tmp_path):
    """Every rule has risk ½, with independent errors. False alarms: below 1 in 1000."""
    generator, model, runs, delta = np.random.default_rng(0), Coordinate(), 30, 0.3
    paid = unpaid = 0
    for run in range(runs):
        x, y = generator.normal(size=(70, 10)), generator.integers(2, size=70)
        logger, lines = RiskLogger(tmp_path / str(run), test=(x[10:], y[10:]), delta=delta), []
        for model.axis in range(10):
            lines.append(logger.log(model, x[:10], y[:10], model.axis))
        paid += min(line["bound/held_out"] for line in lines) < 0.5
        errors = round(60 * min(line["test_risk"] for line in lines))
        unpaid += stats.beta.isf(delta, errors + 1, 60 - errors) < 0.5
    assert paid <= stats.binom.isf(1e-3, runs, delta) < unpaid


class Restless(nn.Module):
    """It draws from every generator, and changes its buffer, an attribute and its input, in any mode."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1).eval())
        self.calls = nn.Buffer(torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        noise = torch.randn(len(x), 1) + np.random.rand() + random.random()
        self.last = self.layers(x.abs_()) + 0.01 * noise
        return self.last.sigmoid()


def test_a_loop_trains_the_same_with_and_without_logging(tmp_path):
    def train(logger):
        torch.manual_seed(0), np.random.seed(0), random.seed(0)
        model, x = Restless(), X.clone()
        for step in range(3):
            model(x.clone())
            if logger:
                logger.log(model, x, Y, step)
            nn.functional.softplus(-Y * model.last[:, 0]).mean().backward()
            for weight in model.parameters():
                weight.data -= weight.grad
        draws = torch.rand(()).item(), np.random.rand(), random.random()
        return model.state_dict(), [part.training for part in model.modules()], draws, x

    with torch.random.fork_rng():
        torch.testing.assert_close(train(RiskLogger(tmp_path, GAUSSIANS, TEST)), train(None), rtol=0, atol=0)


def test_minibatches_are_warned_of_and_a_leak_is_not_forgotten(tmp_path):
    logger, model = RiskLogger(tmp_path, test=(X[:100], Y[:100])), nn.Linear(2, 1)
    with pytest.warns(UserWarning, match="include training examples"):
        logger.log(model, X[:32], Y[:32], 0)
    with pytest.warns(UserWarning, match="not a minibatch"):
        line = logger.log(model, X[100:132], Y[100:132], 1)
    assert "bound/held_out" not in line and "test_risk" not in line


def test_a_bad_writer_or_step_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for writer, cause in [(3, "local folder"), (tmp_path / "file", "cannot write")]:
        with pytest.raises(InputError, match=cause):
            RiskLogger(writer)
    with pytest.raises(InputError, match="step must be a whole number"):
        RiskLogger(tmp_path).log(nn.Linear(2, 1), X, Y, 0.5)
