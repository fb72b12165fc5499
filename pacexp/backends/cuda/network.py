"""The training of solvers/adam.py, full-batch Adam on a small layered network, for a GPU.

A program keeps its weights and Adam's moments in registers, as tuples of blocks: each layer's matrix, and
then its column of biases. It reads nothing that it has written, so its threads cannot race. The blocks'
sizes are fixed when the kernel is compiled, and loops over the layers are unrolled. Padding has zero
weights, which never move. Products are in full float32, never TF32.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from pacexp.backends import constants

BETA1, BETA2 = tl.constexpr(constants.BETA1), tl.constexpr(constants.BETA2)
EPSILON, SIGN_SLOPE = tl.constexpr(constants.EPSILON), tl.constexpr(constants.SIGN_SLOPE)
INFINITY = tl.constexpr(float("inf"))
#: The examples that pass through the network at once.
TILE = tl.constexpr(32)


@triton.jit
def _positions(blocks: tl.constexpr, which: tl.constexpr):
    """Return where a block's numbers lie. `blocks` holds each one's start, rows and columns."""
    row, column = tl.arange(0, blocks[which][1]), tl.arange(0, blocks[which][2])
    return blocks[which][0] + row[:, None] * blocks[which][2] + column[None, :]


@triton.jit
def _zeros(blocks: tl.constexpr):
    zeros = ()
    for which in tl.static_range(len(blocks)):
        zeros = zeros + (tl.zeros(_positions(blocks, which).shape, tl.float32),)
    return zeros


@triton.jit
def _activate(z, activation: tl.constexpr):
    """Return the units' outputs, and the slopes that backpropagation uses."""
    if activation == "relu":
        value, slope = tl.where(z <= 0, 0.0, z), tl.where(z > 0, 1.0, 0.0)
    elif activation == "sigmoid":
        value = tl.sigmoid(z)
        slope = value * (1 - value)
    elif activation == "tanh":
        value = 2 * tl.sigmoid(2 * z) - 1
        slope = 1 - value * value
    else:
        tl.static_assert(activation == "sign")
        smooth = 2 * tl.sigmoid(2 * z * SIGN_SLOPE) - 1
        value, slope = tl.where(z >= 0, 1.0, -1.0), (1 - smooth * smooth) * SIGN_SLOPE
    return value, slope


@triton.jit
def _loss(scores, y, inside, classes: tl.constexpr):
    """Return the loss's derivative at each score, and the number of errors or the sum of squared errors."""
    output, y = tl.arange(0, scores.shape[0])[:, None], y[None, :]
    used = (output < (classes if classes > 2 else 1)) & inside[None, :]
    if classes == 0:
        deltas, risks = 2 * (scores - y), (scores - y) * (scores - y)
    elif classes == 2:
        deltas, risks = -y * tl.sigmoid(-y * scores), tl.where((scores >= 0) != (y > 0), 1.0, 0.0)
    else:
        scores = tl.where(output < classes, scores, -INFINITY)
        highest, predicted = tl.max(scores, 0, return_indices=True)
        masses, labels = tl.exp(scores - highest[None, :]), tl.where(output == y, 1.0, 0.0)
        deltas = masses / tl.sum(masses, 0)[None, :] - labels
        risks = tl.where(output == predicted[None, :], 1 - labels, 0.0)
    return tl.where(used, deltas, 0.0), tl.sum(tl.where(used, risks, 0.0))


@triton.jit
def _add_gradients(gradients, weights, x, y, inside, activation: tl.constexpr, classes: tl.constexpr):
    """Return the gradients with those of one tile of examples added, and that tile's risk."""
    layers: tl.constexpr = len(weights) // 2
    inputs, slopes = (x,), ()
    for depth in tl.static_range(layers):
        z = tl.dot(weights[2 * depth], inputs[depth], input_precision="ieee") + weights[2 * depth + 1]
        if depth < layers - 1:
            value, slope = _activate(z, activation)
            inputs, slopes = inputs + (value,), slopes + (slope,)
    deltas, risk = _loss(z, y, inside, classes)
    added = ()
    for depth in tl.static_range(layers - 1, -1, -1):
        matrix = tl.dot(deltas, tl.trans(inputs[depth]), gradients[2 * depth], input_precision="ieee")
        added = (matrix, gradients[2 * depth + 1] + tl.sum(deltas, 1)[:, None]) + added
        if depth > 0:
            deltas = tl.dot(tl.trans(weights[2 * depth]), deltas, input_precision="ieee") * slopes[depth - 1]
    return added, risk


@triton.jit
def _adam(weights, gradients, means, squares, mask, m, lam, rate, correction, blocks: tl.constexpr):
    """Return the weights and Adam's moments after one step."""
    new_weights, new_means, new_squares = (), (), ()
    for which in tl.static_range(len(blocks)):
        gradient = gradients[which] / m + 2 * lam * weights[which]
        gradient = tl.where(tl.load(mask + _positions(blocks, which)) > 0, gradient, 0.0)
        mean = means[which] * BETA1 + gradient * (1 - BETA1)
        square = squares[which] * BETA2 + gradient * (1 - BETA2) * gradient
        weight = weights[which] - rate * mean / (tl.sqrt(square / correction) + EPSILON)
        new_weights, new_means = new_weights + (weight,), new_means + (mean,)
        new_squares = new_squares + (square,)
    return new_weights, new_means, new_squares


@triton.jit(do_not_specialize=["m", "dim", "stop_count"])
def descend(
    x, y, start, mask, stops, kept, overflows, m, dim, stop_count, lr, lam,
    blocks: tl.constexpr, size: tl.constexpr, activation: tl.constexpr, classes: tl.constexpr,
):  # fmt: skip
    """Train one trial on x (trials, dim, m), and fill its `kept` (stops, size) and `overflows` (stops,)."""
    trial = tl.program_id(0).to(tl.int64)
    x, y, kept = x + trial * dim * m, y + trial * m, kept + trial * stop_count * size
    row, column = tl.arange(0, blocks[0][2])[:, None], tl.arange(0, TILE)
    weights, means, squares = (), _zeros(blocks), _zeros(blocks)
    for which in tl.static_range(len(blocks)):
        weights = weights + (tl.load(start + trial * size + _positions(blocks, which)),)
    # These are 1 − β₁ᵗ and 1 − β₂ᵗ. Subtracting the powers from 1 would lose digits.
    correction1, correction2 = tl.full([], 0, tl.float32), tl.full([], 0, tl.float32)
    least, stop = tl.full([], INFINITY, tl.float32), tl.full([], 0, tl.int32)
    for step in range(tl.load(stops + stop_count - 1) + 1):
        gradients, risk = _zeros(blocks), tl.full([], 0, tl.float32)
        for first in range(0, m, TILE):
            example = first + column
            inside = example < m
            inputs = tl.load(x + row * m + example[None, :], (row < dim) & inside[None, :], 0.0)
            labels = tl.load(y + example, inside, 0.0)
            gradients, part = _add_gradients(gradients, weights, inputs, labels, inside, activation, classes)
            risk += part

        at_stop = step == tl.load(stops + stop)
        if activation == "sign":
            # The best weights so far serve every later stop, until better ones replace them.
            filled, least = tl.where(risk <= least, stop_count, stop), tl.where(risk <= least, risk, least)
        else:
            filled = tl.where(at_stop, stop + 1, stop)
        for slot in range(stop, filled):
            for which in tl.static_range(len(blocks)):
                tl.store(kept + slot * size + _positions(blocks, which), weights[which])
        if at_stop:
            overflowed = tl.full([], 0, tl.int32)
            for which in tl.static_range(len(blocks)):
                overflowed += tl.sum(tl.where(squares[which] < INFINITY, 0, 1))
            tl.store(overflows + trial * stop_count + stop, overflowed)
            stop += 1

        correction1, correction2 = correction1 * BETA1 + (1 - BETA1), correction2 * BETA2 + (1 - BETA2)
        weights, means, squares = _adam(
            weights, gradients, means, squares, mask, m, lam, lr / correction1, correction2, blocks
        )


def _layout(widths: Sequence[int]) -> tuple[tuple[tuple[int, int, int], ...], Tensor]:
    """Return each block's start, rows and columns, and the place of each entry of `LayeredNetwork.mask`."""
    blocks, places, start = [], [], 0
    for inputs, outputs in itertools.pairwise(widths):
        rows, columns = (max(constants.LEAST_BLOCK, triton.next_power_of_2(n)) for n in (outputs, inputs))
        biases = start + rows * columns
        blocks += [(start, rows, columns), (biases, rows, 1)]
        row, column = torch.arange(outputs, device="cpu")[:, None], torch.arange(inputs, device="cpu")
        places.append(torch.cat([start + row * columns + column, biases + row], 1).flatten())
        start = biases + rows
    return tuple(blocks), torch.cat(places)


def train(network: Any, x: Tensor, y: Tensor, lr: float, lam: float, stops: Sequence[int]) -> list[Tensor]:
    """Return the weights of a `LayeredNetwork` after each of the rising numbers of steps, unchecked."""
    (trials, m, dim), (blocks, places) = x.shape, _layout(network.widths)
    size, edges = blocks[-1][0] + blocks[-1][1], places[network.mask.cpu()].to(x.device)
    weight = network.weight.detach()
    start = weight.new_zeros(trials, size).index_copy(1, edges, weight)
    mask = weight.new_zeros(size).index_fill(0, edges, 1)
    kept = start[:, None].repeat(1, len(stops), 1)
    overflows = weight.new_empty(trials, len(stops), dtype=torch.int32)
    with torch.cuda.device_of(x):
        descend[(trials,)](
            x.mT.float().contiguous(), y.float().contiguous(), start, mask, overflows.new_tensor(stops), kept,
            overflows, m, dim, len(stops), float(lr), float(lam), blocks=blocks, size=size,
            activation=network.activation, classes=network.task.classes, num_warps=4 if size < 2048 else 8,
            num_stages=1, enable_fp_fusion=True,
        )  # fmt: skip
    return list(kept.index_select(2, edges).masked_fill(overflows[..., None] > 0, torch.nan).unbind(1))
