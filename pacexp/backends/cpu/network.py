"""The training of solvers/adam.py, full-batch Adam on a layered network, compiled for the CPU.

Each trial runs alone, a tile of examples at a time, so its work stays in the cache and its result
is the same to the bit in any batch. Arrays are (units, examples), and every inner loop runs over
the examples, in vectors. Indices are unsigned, which spares those loops the check for negative ones.
Each layer's inputs are followed by a row of ones, for the biases, and by rows of zeros up to a
multiple of `GROUP`. Its weights are padded likewise.
"""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pacexp._core.resources import slices
from pacexp.backends.constants import BETA1, BETA2, EPSILON, SIGN_SLOPE
from pacexp.backends.cpu.jit import cached
from pacexp.backends.cpu.products import COLUMNS, GROUP, LANES, add_inner_products, multiply

SIGN, SIGMOID, RELU, TANH = range(4)
CODES = {"sign": SIGN, "sigmoid": SIGMOID, "relu": RELU, "tanh": TANH}
_LONGEST_TILE = 256

Array = np.ndarray
f32, index = np.float32, np.uint64
ZERO, ONE, NEXT = f32(0), f32(1), index(1)

# NaN and infinity keep their meaning, so that an overflow shows in the weights.
_FAST = {"reassoc", "contract", "nsz", "arcp"}
kernel = cached(nogil=True, fastmath=_FAST, error_model="numpy")
inlined = cached(fastmath=_FAST, error_model="numpy", forceinline=True)


@inlined
def _sigmoid(z: np.float32) -> np.float32:
    """Return 1 / (1 + e^−z) within 1e-6, with no library call: e^−z = 2^k e^r, and e^r by Padé's [3/3]."""
    power = min(max(z, f32(-30)), f32(30)) * f32(-1 / math.log(2))
    k = np.rint(power)
    r = (power - k) * f32(math.log(2))
    even, odd = ONE + r * r * f32(1 / 10), r * (f32(1 / 2) + r * r * f32(1 / 120))
    two_to_k = np.int32(k * f32(2**23) + f32(127 * 2**23)).view(f32)
    return (even - odd) / (even - odd + two_to_k * (even + odd))


@inlined
def _activate(activation: int, z: np.float32) -> tuple[np.float32, np.float32]:
    """Return a unit's output, and the slope that backpropagation uses."""
    if activation == RELU:
        return max(z, ZERO), ONE if z > 0 else ZERO
    if activation == SIGMOID:
        value = _sigmoid(z)
        return value, value * (ONE - value)
    if activation == TANH:
        value = f32(2) * _sigmoid(f32(2) * z) - ONE
        return value, ONE - value * value
    value = _sigmoid(f32(2 * SIGN_SLOPE) * z)
    return ONE if z >= 0 else -ONE, f32(4 * SIGN_SLOPE) * value * (ONE - value)


@inlined
def _sizes(layers: Array, depth: int) -> tuple[np.uint64, ...]:
    """Return a layer's first row, its inputs without and with padding, its outputs and its first weight."""
    return layers[depth, 0], layers[depth, 1], layers[depth, 2], layers[depth, 3], layers[depth, 4]


@inlined
def _forward(
    w: Array, units: Array, slopes: Array, layers: Array, activation: int, stride: np.uint64, tile: np.uint64
) -> None:
    """Compute every layer's units, and the slopes of the hidden ones. The arrays are flat."""
    for depth in range(len(layers)):
        first, inputs, padded, outputs, edge = _sizes(layers, depth)
        start, stop = (first + padded) * stride, (first + padded + outputs) * stride
        below, terms = first * stride, inputs + NEXT
        multiply(w, edge, padded, NEXT, outputs, terms, units, below, stride, units, start, stride, tile)
        if depth == len(layers) - 1:
            break
        # A loop for each activation keeps the branch out of the vectorised code.
        if activation == SIGMOID:
            for e in range(start, stop):
                units[e], slopes[e] = _activate(SIGMOID, units[e])
        elif activation == TANH:
            for e in range(start, stop):
                units[e], slopes[e] = _activate(TANH, units[e])
        elif activation == SIGN:
            for e in range(start, stop):
                units[e], slopes[e] = _activate(SIGN, units[e])
        else:
            for e in range(start, stop):
                units[e], slopes[e] = _activate(RELU, units[e])


@inlined
def _backward(
    w: Array, gradient: Array, units: Array, slopes: Array, deltas: Array, layers: Array,
    stride: np.uint64, tile: np.uint64,
) -> None:  # fmt: skip
    """Add each layer's gradient, and pass its deltas down to the hidden layer below. The arrays are flat."""
    for depth in range(len(layers) - 1, -1, -1):
        first, inputs, padded, outputs, edge = _sizes(layers, depth)
        below, above = first * stride, (first + padded) * stride
        add_inner_products(deltas, above, outputs, units, below, padded, stride, tile, gradient, edge)
        if depth:
            multiply(
                w, edge, NEXT, padded, inputs, outputs, deltas, above, stride, deltas, below, stride, tile
            )
            for e in range(below, below + inputs * stride):
                deltas[e] *= slopes[e]


@inlined
def _loss(units: Array, deltas: Array, first: np.uint64, y: Array, classes: int, n: np.uint64) -> float:
    """Set the outputs' deltas, and return the number of errors or the sum of squared errors."""
    total = ZERO
    if classes == 2:
        for e in range(n):
            deltas[first, e] = -y[e] * _sigmoid(-y[e] * units[first, e])
            total += ONE if (units[first, e] >= 0) != (y[e] > 0) else ZERO
    elif classes == 0:
        for e in range(n):
            deltas[first, e] = f32(2) * (units[first, e] - y[e])
            total += (units[first, e] - y[e]) ** 2
    else:
        last = index(len(units))
        for e in range(n):
            best, label, mass = first, first + index(y[e]), ZERO
            for j in range(first, last):
                best = index(j) if units[j, e] > units[best, e] else best
            for j in range(first, last):
                deltas[j, e] = math.exp(units[j, e] - units[best, e])
                mass += deltas[j, e]
            for j in range(first, last):
                deltas[j, e] /= mass
            deltas[label, e] -= ONE
            total += ONE if best != label else ZERO
    # Columns past the last example must add nothing to the gradient.
    for j in range(first, index(len(units))):
        for e in range(n, index(units.shape[1])):
            deltas[j, e] = ZERO
    return float(total)


@kernel
def _descend(
    x: Array,
    y: Array,
    weights: Array,
    mask: Array,
    layers: Array,
    activation: int,
    classes: int,
    lr: float,
    lam: float,
    stops: Array,
    tile: int,
    scratch: Array,
    kept: Array,
) -> None:
    """Train from `weights`, and write the weights after each of the rising `stops` to `kept`.

    x is (trials, dim, m), and `scratch` has room for the units, their slopes and their deltas.
    An overflow leaves NaN in `kept`.
    """
    dim, m = x.shape[1:]
    top, stride = layers[-1, 0] + layers[-1, 2], index(scratch.shape[2])
    units, deltas, flat = scratch[0], scratch[2], scratch.reshape(3, -1)
    flat_units, flat_slopes, flat_deltas = flat[0], flat[1], flat[2]
    for trial in range(len(x)):
        w, labels = weights[trial].copy(), y[trial]
        gradient, mean, square = np.zeros_like(w), np.zeros_like(w), np.zeros_like(w)
        best, least, stop = w.copy(), math.inf, 0
        decay1 = decay2 = 1.0
        for step in range(stops[-1] + 1):
            risk = 0.0
            for start in range(0, m, tile):
                n = index(min(tile, m - start))
                if m > tile or step == 0:
                    for i in range(dim):
                        for e in range(n):
                            units[i, e] = x[trial, i, index(start) + e]
                _forward(w, flat_units, flat_slopes, layers, activation, stride, index(tile))
                risk += _loss(units, deltas, top, labels[start:], classes, n)
                _backward(w, gradient, flat_units, flat_slopes, flat_deltas, layers, stride, index(tile))
            if risk <= least if activation == SIGN else step == stops[stop]:
                least = risk
                for k in range(len(w)):
                    best[k] = w[k]
            if step == stops[stop]:
                for k in range(len(w)):
                    kept[stop, trial, k] = best[k] if square[k] < math.inf else math.nan
                stop += 1
            decay1, decay2 = decay1 * BETA1, decay2 * BETA2
            rate, correction = f32(lr / (1 - decay1)), f32(1 / math.sqrt(1 - decay2))
            for k in range(len(w)):
                g = mask[k] * (gradient[k] * f32(1 / m) + f32(2 * lam) * w[k])
                mean[k] = f32(BETA1) * mean[k] + f32(1 - BETA1) * g
                square[k] = f32(BETA2) * square[k] + f32(1 - BETA2) * g * g
                w[k] -= rate * mean[k] / (math.sqrt(square[k]) * correction + f32(EPSILON))
                gradient[k] = 0


def _rounded_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _layout(network: Any) -> tuple[Array, Array]:
    """Return a row of `_sizes` for each layer, and which of the padded weights are edges."""
    layers, masks, row, edge = [], [], 0, 0
    for mask in network.masks:
        outputs, inputs = len(mask), mask.shape[1] - 1
        padded = _rounded_up(inputs + 1, GROUP)
        layers.append((row, inputs, padded, outputs, edge))
        edges = np.zeros((outputs, padded), bool)
        edges[:, : inputs + 1] = mask.numpy()
        masks.append(edges.ravel())
        row, edge = row + padded, edge + outputs * padded
    return np.array(layers, index), np.concatenate(masks)


def _scratch(layers: Array, tile: int) -> Array:
    """Return room for a tile's units, slopes and deltas, with the rows of ones filled in."""
    # Rows that are a large power of 2 apart would compete for a few lines of the cache.
    stride = tile if tile % 128 else tile + LANES
    first, _, padded, outputs, _ = layers[-1].tolist()
    # torch starts its arrays on a line of the cache, and NumPy does not.
    scratch = torch.zeros(3, first + padded + outputs, stride, dtype=torch.float32, device="cpu").numpy()
    scratch[0, layers[:, 0] + layers[:, 1]] = 1
    return scratch


def train(network: Any, x: Tensor, y: Tensor, lr: float, lam: float, stops: Sequence[int]) -> list[Tensor]:
    """Return the weights of a `LayeredNetwork` after each of the rising numbers of steps."""
    (layers, mask), m = _layout(network), x.shape[-2]
    tile = _rounded_up(math.ceil(m / math.ceil(m / _LONGEST_TILE)), COLUMNS)
    weights = np.zeros((len(x), len(mask)), f32)
    weights[:, mask] = network.weight.detach().numpy()
    inputs, labels = (each.float().contiguous().numpy() for each in (x.mT, y))
    graph = mask.astype(f32), layers, CODES[network.activation], network.task.classes
    settings = *graph, lr, lam, np.array(stops), tile

    def descend_part(part: slice) -> np.ndarray:
        kept = np.empty((len(stops), *weights[part].shape), f32)
        _descend(inputs[part], labels[part], weights[part], *settings, _scratch(layers, tile), kept)
        return kept

    # As many threads as torch may use, which inside a run's workers is one.
    threads = torch.get_num_threads()
    if threads == 1:
        kept = descend_part(slice(None))
    else:
        with ThreadPoolExecutor(threads) as pool:
            kept = np.concatenate(list(pool.map(descend_part, slices(len(x), -(-len(x) // threads)))), 1)
    return list(torch.from_numpy(kept.compress(mask, -1)))
