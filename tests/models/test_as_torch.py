import pytest
import torch
from torch import nn

from pacexp import InputError, learning_curve
from pacexp.distributions import TwoGaussians
from pacexp.learners import Fit, Learner
from pacexp.models import LayeredNetwork, Linear, MulticlassLinear

GENERATOR = torch.Generator().manual_seed(0)
X = torch.randn(20, 3, generator=GENERATOR)
MODELS = [
    Linear.of(X[0], X[1, 0]),
    Linear.of(X[0]),
    MulticlassLinear.of(X[:4], X[4:8, 0]),
    LayeredNetwork([3, 2, 4, 3], "tanh", [[[1, 0, 1], [0, 1, 0]], None, None], generator=GENERATOR),
    LayeredNetwork([3, 4, 1], "sign", generator=GENERATOR),
]


@pytest.mark.parametrize("model", MODELS)
def test_to_torch_copies_the_rule_into_plain_layers(model):
    state, scores, plain = torch.get_rng_state(), model(X), model.to_torch()
    torch.testing.assert_close(plain(X).squeeze(-1), scores)
    foreign = {type(part).__name__ for part in plain.modules() if not hasattr(nn, type(part).__name__)}
    assert foreign == ({"Sign"} if getattr(model, "activation", "") == "sign" else set())
    for weight in plain.parameters():
        nn.init.zeros_(weight)
    assert torch.equal(model(X), scores) and torch.equal(state, torch.get_rng_state())


def test_to_torch_asks_for_one_trial():
    with pytest.raises(InputError, match=r"model\[0\]"):
        Linear(3, batch=(2,)).to_torch()


@pytest.mark.parametrize("model", [MODELS[0], *MODELS[3:]])
def test_it_compiles_as_one_graph(model):
    torch.testing.assert_close(torch.compile(model, fullgraph=True, backend="eager")(X), model(X))


def test_a_compiled_model_keeps_its_bounds_in_a_run():
    class Compiled(Learner):
        def train(self, samples):
            return Fit(torch.compile(Linear.of(samples.x[:, 0]), backend="eager"))

    audit = learning_curve(TwoGaussians(), Compiled(), [8], 2, bounds=["margin", "vc_classic"]).audit
    assert "not_applicable" not in set(audit["verdict"])
