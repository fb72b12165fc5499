import itertools
import json

import pytest
import torch
from torch import nn

from pacexp._core.errors import InputError
from pacexp.losses import logistic
from pacexp.models import LayeredNetwork, boolean_network

MASKS = [[[1, 0, 1], [0, 1, 0], [1, 1, 0], [0, 0, 0]], [[1, 1, 0, 1, 0], [0, 1, 1, 1, 1]], None]


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def test_edges_count_biases_and_are_the_only_parameters():
    assert LayeredNetwork([2, 16, 1], activation="sign").num_edges == 65
    masked = LayeredNetwork([3, 4, 2, 1], masks=MASKS)
    assert masked.num_edges == (5 + 4) + 7 + 3 == sum(weight.numel() for weight in masked.parameters())


@pytest.mark.parametrize(("activation", "unit"), [("sigmoid", nn.Sigmoid), ("relu", nn.ReLU)])
@pytest.mark.parametrize("outputs", [1, 3])
def test_scores_equal_torch_layers(activation, unit, outputs):
    network = LayeredNetwork([3, 5, 4, outputs], activation, batch=(2,), generator=seeded())
    x = torch.randn(70_000, 3, generator=seeded())  # several tiles
    layers = []
    for weight, bias in network[1].layers():
        linear = nn.Linear(*weight.shape[::-1])
        linear.load_state_dict({"weight": weight, "bias": bias})
        layers += [linear, unit()]
    torch.testing.assert_close(network(x)[1], nn.Sequential(*layers[:-1])(x).squeeze(-1))


def test_sign_units_are_exact_with_and_without_gradients_and_send_zero_to_one():
    network = LayeredNetwork([1, 1, 1], "sign")
    network.weight.data = torch.tensor([1.0, 0.0, 1.0, 0.0])
    x = torch.tensor([[-1e-6], [0.0], [0.3]])
    assert network(x).tolist() == network.predict(x).tolist() == [-1, 1, 1]


@pytest.mark.parametrize("activation", ["sign", "sigmoid", "relu"])
def test_trains_in_a_users_loop_and_masked_edges_survive_any_update(activation):
    network = LayeredNetwork([3, 4, 2, 1], activation, MASKS, generator=seeded(3))
    x = torch.randn(200, 3, generator=seeded())
    y, optimizer = x[:, 1].sign(), torch.optim.AdamW(network.parameters(), lr=0.05)
    for _ in range(100):
        optimizer.zero_grad()
        logistic(network(x), y).mean().backward()
        optimizer.step()
    assert (network.predict(x) != y).float().mean() < 0.1
    for weight in network.parameters():
        weight.data += 1
    for (weight, bias), mask in zip(network.layers(), network.masks, strict=True):
        assert torch.equal(torch.cat([weight, bias[:, None]], 1) != 0, mask)


def test_masked_network_round_trips_through_json_and_state_dict():
    network = LayeredNetwork([3, 4, 2, 1], "relu", MASKS, classes=0, batch=(2, 3))
    rebuilt = LayeredNetwork(**json.loads(json.dumps(network.config())))
    rebuilt.load_state_dict(network.state_dict())
    x = torch.randn(5, 3, generator=seeded())
    assert torch.equal(rebuilt.predict(x), network(x))
    torch.testing.assert_close(network[1, 2](x), network(x)[1, 2])


@pytest.mark.parametrize("n", [1, 2, 3])
def test_every_boolean_function_is_computed(n):
    corners = list(itertools.product([-1, 1], repeat=n))
    for table in itertools.product([-1, 1], repeat=2**n):
        network = boolean_network(table)
        assert network.predict(corners).tolist() == list(table)
        assert network.activation == "sign" and len(network.widths) == 3 and network.widths[1] <= 2 ** (n - 1)


def test_parity_of_ten_bits():
    corners = torch.tensor(list(itertools.product([-1.0, 1.0], repeat=10)))
    network = boolean_network(lambda *bits: sum(bits) % 2 == 0, n=10)
    assert torch.equal(network.predict(corners), corners.prod(-1))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: LayeredNetwork([3]), "widths"),
        (lambda: LayeredNetwork([3, 0, 1]), "widths"),
        (lambda: LayeredNetwork([3, 2]), "must end in 1"),
        (lambda: LayeredNetwork([3, 1], "gelu"), "sign, sigmoid, relu, tanh"),
        (lambda: LayeredNetwork([3, 2, 1], masks=[None]), "each of 2 layers"),
        (lambda: LayeredNetwork([3, 1], masks=[[[1, 1]]]), r"masks\[0\]"),
        (lambda: LayeredNetwork([2, 1], masks=[[[1, 0.5]]]), "0s and 1s"),
        (lambda: boolean_network([0, 1, 1]), "truth values"),
        (lambda: boolean_network(max), "number of bits"),
        (lambda: boolean_network(max, n=40), "at most 20"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(InputError, match=message):
        build()
