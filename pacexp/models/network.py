"""Layered networks: any layered graph, with a weight on each edge."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError, require_choice, require_int
from pacexp._core.resources import slices
from pacexp.backends.constants import SIGN_SLOPE
from pacexp.backends.table import tuning
from pacexp.models.base import Model, full_matmul, model_inputs, torch_linear
from pacexp.tasks import Task, as_tensor, sign

Activation = Literal["sign", "sigmoid", "relu", "tanh"]
_MOST_BITS = 20


def straight_through_sign(z: Tensor) -> Tensor:
    """Return exactly sign(z), with the gradient of tanh(4z)."""
    if not z.requires_grad:
        return sign(z)
    smooth = (SIGN_SLOPE * z).tanh()
    return sign(z) + (smooth - smooth.detach())


class Sign(nn.Module):
    """The sign activation as a layer, which `torch.nn` lacks. Its gradient is that of tanh(4z)."""

    def forward(self, z: Tensor) -> Tensor:
        return straight_through_sign(z)


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "sign": straight_through_sign,
    "sigmoid": torch.sigmoid,
    "relu": torch.relu,
    "tanh": torch.tanh,
}
TORCH_UNITS: dict[str, type[nn.Module]] = {
    "sign": Sign,
    "sigmoid": nn.Sigmoid,
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
}


class LayeredNetwork(Model):
    """A layered network has a weight on each edge, and its hidden units apply `activation` to their sums.

    `widths` runs from the input dimension to the outputs: 1 for a binary task or, with `classes=0`,
    for regression, and one for each of three or more classes. The scores are the outputs' weighted
    inputs. `activation` is "sign" (±1 with sign(0) = +1, and the gradient of tanh(4z)),
    "sigmoid", "relu" or "tanh". A bias is an edge from a constant unit, and counts in `num_edges`.

    `masks` gives each layer's edges: None for all, 0/1 entries (units, inputs) with every bias kept, or
    (units, inputs + 1) with the biases last. The only parameter is `weight`, `(*batch, num_edges)`, so no
    optimiser can move an absent edge from zero; `layers()` shows it as matrices. Weights start uniform within
    ±1/√(the unit's inputs), as in `nn.Linear`. `pacexp.bounds.network_growth` and `network_vc` give its
    growth and VC bounds, for sign and ReLU units.

    >>> LayeredNetwork([2, 16, 1], activation="sign").num_edges
    65
    >>> sparse = LayeredNetwork([3, 2, 1], masks=[[[1, 1, 0], [0, 0, 1]], None])
    >>> sparse.num_edges, sparse(torch.ones(5, 3)).shape
    (8, torch.Size([5]))
    """

    shared = ("mask",)
    #: Which entries of the layers' (units, inputs + 1) matrices are edges, flattened and joined.
    mask: Tensor

    def __init__(
        self,
        widths: Sequence[int],
        activation: str = "sigmoid",
        masks: Sequence[Any] | None = None,
        *,
        classes: int | None = None,
        batch: Sequence[int] = (),
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(widths, Sequence) or len(widths) < 2:
            raise InputError(
                f"widths must run from the inputs to the outputs, as in [2, 16, 1], not {widths!r}"
            )
        require_choice("activation", activation, ACTIVATIONS)
        self.widths = tuple(require_int("each of widths", width) for width in widths)
        self.activation = activation
        self.task = Task(max(2, self.widths[-1]) if classes is None else classes)
        if self.widths[-1] != (self.task.classes if self.task.classes > 2 else 1):
            raise InputError(
                "widths must end in 1 for a binary task or regression, or else in the number of classes, "
                f"not in {self.widths[-1]} for a {self.task.kind} task"
            )
        self.mask = nn.Buffer(torch.cat([mask.flatten() for mask in _layer_masks(self.widths, masks)]))
        uniform = torch.rand(*batch, int(self.mask.sum()), generator=generator)
        self.weight = nn.Parameter((2 * uniform - 1) * self.initial_scale())

    @classmethod
    def of(
        cls, layers: Sequence[tuple[Tensor, Tensor]], activation: str, classes: int | None = None
    ) -> "LayeredNetwork":
        """Return the dense network whose `layers()` are these weights and biases, on their device."""
        widths = [layers[0][0].shape[-1], *(bias.shape[-1] for _, bias in layers)]
        network = cls(widths, activation, classes=classes, generator=torch.Generator())
        matrices = [torch.cat([weight, bias[..., None]], -1) for weight, bias in layers]
        network.weight = nn.Parameter(torch.cat([matrix.flatten(-2) for matrix in matrices], -1))
        return network.to(network.weight.device)

    @property
    def batch_shape(self) -> torch.Size:
        return self.weight.shape[:-1]

    @property
    def num_edges(self) -> int:
        """Return the number of edges |E|, biases included."""
        return self.weight.shape[-1]

    @property
    def masks(self) -> list[Tensor]:
        """Return a mask of each layer's edges, of shape (units, inputs + 1) with the biases last."""
        return self._matrices(self.mask)

    def layers(self) -> list[tuple[Tensor, Tensor]]:
        """Return each layer's weights and biases, with 0 for every absent edge.

        Their shapes are `(*batch, units, inputs)` and `(*batch, units)`.
        """
        dense: Tensor = self.weight
        if self.num_edges < len(self.mask):
            padded = torch.cat([dense.new_zeros(*self.batch_shape, 1), dense], -1)
            dense = padded.index_select(-1, self.mask.cumsum(0) * self.mask)
        return [(matrix[..., :-1], matrix[..., -1]) for matrix in self._matrices(dense)]

    def initial_scale(self) -> Tensor:
        """Return, for each edge, 1/√(the number of inputs to its unit).

        :meta private:
        """
        inputs = [mask[:, :-1].sum(-1).repeat_interleave(mask.shape[1]) for mask in self.masks]
        return torch.cat(inputs).masked_select(self.mask).clamp_min(1).rsqrt()

    def config(self) -> dict[str, Any]:
        masks = None if self.num_edges == len(self.mask) else [mask.int().tolist() for mask in self.masks]
        graph = {"widths": list(self.widths), "activation": self.activation, "masks": masks}
        return graph | {"classes": self.task.classes, "batch": list(self.batch_shape)}

    def _torch_layers(self) -> nn.Module:
        first, *later = (torch_linear(weight, bias) for weight, bias in self.layers())
        unit = TORCH_UNITS[self.activation]
        return nn.Sequential(first, *(part for layer in later for part in (unit(), layer)))

    def extra_repr(self) -> str:
        """Return the widths, the activation and the number of edges, for the module's repr."""
        return f"{list(self.widths)}, activation={self.activation!r}, num_edges={self.num_edges}"

    def forward(self, x: Tensor) -> Tensor:
        """Return the scores of the inputs x (..., n, d) under every trial's rule."""
        activation = ACTIVATIONS[self.activation]
        x, layers = model_inputs(x, self.widths[0], self.weight), self.layers()
        trials = torch.broadcast_shapes(self.batch_shape, x.shape[:-2]).numel()
        parts, step = [], max(64, tuning(x).network_tile // max(1, trials * max(self.widths)))
        # A compiled graph would be unrolled over the parts, and built again for each number of points.
        for part in [slice(None)] if torch.compiler.is_compiling() else slices(x.shape[-2], step):
            units = x[..., part, :].mT
            for depth, (weight, bias) in enumerate(layers):
                units = full_matmul(weight, activation(units) if depth else units) + bias[..., None]
            parts.append(units.mT if self.task.classes > 2 else units[..., 0, :])
        return torch.cat(parts, -2 if self.task.classes > 2 else -1)

    def _matrices(self, flat: Tensor) -> list[Tensor]:
        matrices, start = [], 0
        for inputs, units in itertools.pairwise(self.widths):
            stop = start + units * (inputs + 1)
            matrices.append(flat[..., start:stop].reshape(*flat.shape[:-1], units, inputs + 1))
            start = stop
        return matrices


def _layer_masks(widths: Sequence[int], masks: Sequence[Any] | None) -> list[Tensor]:
    """Check the masks, and return each layer's as (units, inputs + 1)."""
    masks = [None] * (len(widths) - 1) if masks is None else masks
    if not isinstance(masks, Sequence) or len(masks) != len(widths) - 1:
        raise InputError(f"masks must be a list with an entry, or None, for each of {len(widths) - 1} layers")
    checked = []
    for depth, (inputs, units) in enumerate(itertools.pairwise(widths)):
        full = torch.ones(units, inputs + 1, dtype=torch.bool)
        if masks[depth] is not None:
            mask = as_tensor("each of masks", masks[depth]).cpu()
            if mask.shape not in ((units, inputs), full.shape) or ((mask != 0) & (mask != 1)).any():
                raise InputError(
                    f"masks[{depth}] must hold 0s and 1s in shape {(units, inputs)}, or {tuple(full.shape)} "
                    f"with the biases last; its shape is {tuple(mask.shape)}"
                )
            full[:, : mask.shape[1]] = mask.bool()
        checked.append(full)
    return checked


def boolean_network(function: Callable[..., Any] | Sequence[Any], n: int | None = None) -> LayeredNetwork:
    """Build a network with one hidden layer of sign units that computes a Boolean function of n ≤ 20 bits.

    `function` takes n booleans, or is a truth table of 2^n entries with the first bit most
    significant; positive values are true. The network reads and predicts −1 for false and +1 for true.
    Each input that has the rarer value gets a unit that fires on it alone: at most 2^(n−1) units.

    >>> boolean_network(lambda a, b: a != b, n=2).predict([[-1, -1], [-1, 1], [1, 1]]).tolist()
    [-1.0, 1.0, -1.0]
    """
    if n is None and not callable(function):
        n = max(1, len(function).bit_length() - 1)
    if (n := require_int("n, the number of bits,", n)) > _MOST_BITS:
        raise InputError(f"n must be at most {_MOST_BITS}, since the network can have 2^(n−1) units, not {n}")
    rows = list(itertools.product([False, True], repeat=n))
    table = as_tensor("function", [function(*row) for row in rows] if callable(function) else function) > 0
    if table.shape != (len(rows),):
        raise InputError(
            f"function must give 2^{n} = {len(rows)} truth values, not shape {tuple(table.shape)}"
        )
    rarer = 1.0 if 2 * table.sum() <= len(rows) else -1.0
    corners = 2.0 * torch.tensor(rows)[table == (rarer > 0)] - 1
    # A constant function keeps one unit, which never fires.
    corners = corners if len(corners) else torch.zeros(1, n)
    units = len(corners)
    # corner·x is n at the corner and at most n − 2 elsewhere. The output is an OR of the units, or a NOR.
    hidden = torch.cat([corners, torch.full((units, 1), 0.5 - n)], 1)
    output = rarer * torch.cat([torch.ones(units), torch.tensor([units - 1.0])])
    network = LayeredNetwork([n, units, 1], "sign", generator=torch.Generator())
    network.weight = nn.Parameter(torch.cat([hidden.flatten(), output]))
    return network
