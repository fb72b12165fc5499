"""Round a network's weights to a grid, and count the bits that then describe it."""

import torch
from torch import Tensor

from pacexp.models.network import LayeredNetwork

SCALE_BITS = 8
#: The grid spacings, fixed beforehand. Their three-bit mantissas keep sums of a few weights exact,
#: so that a tie in a sign unit does not depend on the order of addition.
SPACINGS = torch.tensor([(4 + i % 4) * 2.0 ** (i // 4 - 40) for i in range(2**SCALE_BITS)])


def code_length(network: LayeredNetwork, bits: int | None) -> int:
    """The bits of a fixed-length code: `bits` an edge and each layer's spacing, or a float32 an edge."""
    if bits is None:
        return 32 * network.num_edges
    return bits * network.num_edges + SCALE_BITS * (len(network.widths) - 1)


def quantised(network: LayeredNetwork, bits: int) -> Tensor:
    """Its weights as k × spacing with |k| < 2^(bits − 1), by the least spacing that spans each layer."""
    most, spacings = 2 ** (bits - 1) - 1, SPACINGS.to(network.weight.device)
    matrices = [torch.cat([weight, bias[..., None]], -1) for weight, bias in network.layers()]
    rounded = []
    for depth, matrix in enumerate(matrices, 1):
        if network.activation == "sign" and depth < len(matrices):
            # A sign unit ignores its weights' scale, so each may use the whole grid.
            matrix = matrix / matrix.abs().amax(-1, keepdim=True).clamp_min(1e-30)
        weights = matrix.flatten(-2)
        too_fine = (most * spacings[:-1] < weights.abs().amax(-1, keepdim=True)).sum(-1, keepdim=True)
        spacing = spacings[too_fine]
        rounded.append((weights / spacing).round().clamp(-most, most) * spacing)
    return torch.cat(rounded, -1)[..., network.mask]
