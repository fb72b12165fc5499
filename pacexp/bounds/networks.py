"""A layered network's graph bounds its growth function and its VC dimension."""

from collections import Counter

from pacexp._core.errors import NotApplicable
from pacexp.bounds.arrays import Numbers
from pacexp.bounds.declaration import bound
from pacexp.bounds.growth import Growth, vc_from_growth
from pacexp.bounds.vc import vc_mcdiarmid_gap
from pacexp.models.network import LayeredNetwork


def network_growth(network: LayeredNetwork) -> Growth:
    """Return a bound on the growth function of all binary rules with this network's graph and activation.

    For sign units it is the product over the units of Cover's count for each one's fan-in, which is at most
    (em)^|E|. For ReLU units it is Π 2(2e·m·i·k_i/W_i)^W_i for m ≥ W_L and 2^m below, with k_i units in layer
    i and W_i edges in layers 1 to i. Neither holds for sigmoid or tanh units, or for a task that is not
    binary; those raise `NotApplicable`.

    >>> round(network_growth(LayeredNetwork([2, 16, 1], "sign")).log(1000), 1)
    301.5
    """
    if network.task.kind != "binary":
        raise NotApplicable(
            f"a growth function counts binary labelings, and this task is {network.task.kind}"
        )
    masks = network.masks
    # Without a hidden layer the activation is never used.
    if network.activation == "sign" or len(masks) == 1:
        kinds = Counter(
            ("halfspaces" if has_bias else "homogeneous", fan_in)
            for mask in masks
            for fan_in, has_bias in zip(mask[:, :-1].sum(-1).tolist(), mask[:, -1].tolist(), strict=True)
        )
        units = [unit for kind, count in kinds.items() for unit in [Growth(*kind)] * count]
        return Growth("product", units) if len(units) > 1 else units[0]
    if network.activation == "relu":
        return Growth("relu_layers", [(len(mask), int(mask.sum())) for mask in masks])
    raise NotApplicable(
        "the growth bounds hold for sign and ReLU units, "
        "not sigmoid or tanh ones, which get the bit-counting bounds"
    )


def network_vc(network: LayeredNetwork) -> int:
    """Return a bound on the network's VC dimension: the largest m with 2^m ≤ `network_growth`.

    >>> network_vc(LayeredNetwork([2, 16, 1], "sign")), network_vc(LayeredNetwork([2, 16, 1], "relu"))
    (364, 1001)
    """
    return vc_from_growth(network_growth(network))


@bound(mode="HP", quantity="supremum", title="edge count", textbook=True)
def _edge_count(m: int, sign_edges: int, delta: float) -> Numbers:
    """Every network of sign units on a graph of |E| edges has |L_D − L_S| ≤ √(2 ln(2τ)/m) + √(ln(1/δ)/(2m)).

    Here τ = (em)^|E|, and biases count as edges. It is not valid for sigmoid or ReLU units.
    """
    return vc_mcdiarmid_gap(m, Growth("edges", sign_edges), delta)
