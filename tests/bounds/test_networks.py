import math

import pytest
import torch

from pacexp import NotApplicable, learning_curve
from pacexp.bounds import network_growth, network_vc, shipped_bounds
from pacexp.distributions import XOR, KGaussians
from pacexp.learners import Network
from pacexp.models import LayeredNetwork

ACTIVATIONS = {"sign_net": "sign", "relu": "relu"}


@pytest.mark.parametrize("name", ["log_growth", "vc_from_growth"])
def test_graphs_give_the_reference_values(reference, name):
    rows = [(args, value) for args, value in reference(name) if args["growth"][0] in ACTIVATIONS]
    assert len(rows) == 3
    for args, value in rows:
        network = LayeredNetwork(args["growth"][1], ACTIVATIONS[args["growth"][0]])
        found = network_growth(network).log(args["m"]) if "m" in args else network_vc(network)
        assert found == pytest.approx(float(value), rel=1e-9)


def test_masked_growth_counts_each_units_own_fan_in():
    masks = [[[1, 1, 0, 1], [0, 1, 0, 0], [0, 0, 0, 1]], [[1, 1, 1, 0]]]
    # Affine in 2 inputs, homogeneous in 1, a constant of either sign, and homogeneous in 3.
    count = 92 * 3 * 2 * 93
    assert network_growth(LayeredNetwork([3, 3, 1], "sign", masks)).log(10) == pytest.approx(math.log(count))
    relu = 4 * (2 * math.e * 100 * 3 / 5) ** 5 * (2 * math.e * 100 * 2 / 8) ** 8
    assert network_growth(LayeredNetwork([3, 3, 1], "relu", masks)).log(100) == pytest.approx(math.log(relu))


@pytest.mark.parametrize("masks", [None, [[[1, 0, 0], [0, 1, 0]], [[1, 1, 0]]]])
def test_counted_labelings_stay_within_the_growth_bound(masks):
    generator = torch.Generator().manual_seed(0)
    networks = LayeredNetwork([2, 2, 1], "sign", masks, batch=(20_000,))
    networks.weight.data = torch.randint(-3, 4, networks.weight.shape, generator=generator).float()
    labels = networks.predict(torch.randint(-2, 3, (30, 2), generator=generator))
    count = len(((labels > 0) * 2 ** torch.arange(30)).sum(-1).unique())
    assert 10 < count <= math.exp(network_growth(networks).log(30))


def test_without_hidden_units_any_activation_is_a_halfspace():
    assert network_vc(LayeredNetwork([100, 1], "sigmoid")) == 101


def test_sigmoid_and_multiclass_networks_have_no_growth_bound():
    with pytest.raises(NotApplicable, match="sigmoid"):
        network_vc(LayeredNetwork([2, 16, 1], "sigmoid"))
    with pytest.raises(NotApplicable, match="multiclass"):
        network_vc(LayeredNetwork([2, 16, 3], "sign"))


def test_edge_count_formula():
    log_growth = 65 * math.log(math.e * 1000)
    wanted = math.sqrt(2 * (math.log(2) + log_growth) / 1000) + math.sqrt(math.log(20) / 2000)
    assert shipped_bounds()["edge_count"](1000, 65, 0.05) == pytest.approx(wanted, rel=1e-12)


@pytest.mark.parametrize(
    ("distribution", "activation", "valid"),
    [
        (XOR(), "sign", {"edge_count", "hypergeometric_vc"}),
        (XOR(), "relu", {"hypergeometric_vc"}),
        (XOR(), "sigmoid", set()),
        (KGaussians(), "sign", set()),
    ],
)
def test_each_activation_gets_only_its_valid_bounds(distribution, activation, valid):
    counting = {"occam_binomial", "finite_class"}
    names = ["edge_count", "hypergeometric_vc", *counting]
    audit = learning_curve(distribution, Network([2], activation, steps=2), [8], 2, bounds=names).audit
    refused = audit[audit["verdict"] == "not_applicable"]
    assert set(names) - set(refused["bound"]) == valid | counting
    assert refused["reason"].str.contains("sign|binary").all()
