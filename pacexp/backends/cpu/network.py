"""The training of solvers/adam.py, full-batch Adam on a layered network, compiled for the CPU.

Each trial runs alone, a tile of examples at a time, so its work stays in the cache and its result
is the same to the bit in any batch. Arrays are (units, examples), and every inner loop runs over
the examples, where the compiler vectorises it. Indices are unsigned, which spares those loops the
check for negative ones. Weights are laid out as `LayeredNetwork.mask` is.
"""

import itertools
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

SIGN, SIGMOID, RELU, IDENTITY = range(4)
CODES = {"sign": SIGN, "sigmoid": SIGMOID, "relu": RELU}
TILE = 256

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
    value = _sigmoid(f32(2 * SIGN_SLOPE) * z)
    return ONE if z >= 0 else -ONE, f32(4 * SIGN_SLOPE) * value * (ONE - value)


@inlined
def _forward(w: Array, units: Array, slopes: Array, layer: Array, activation: int, n: np.uint64) -> None:
    """Compute one layer's units and their slopes."""
    first, inputs, outputs, edge = layer[0], layer[1], layer[2], layer[3]
    for j in range(first + inputs, first + inputs + outputs):
        bias = w[edge + inputs]
        for e in range(n):
            units[j, e] = bias
        for i in range(inputs):
            weight = w[edge + i]
            for e in range(n):
                units[j, e] += weight * units[first + i, e]
        edge += inputs + NEXT
        # A loop for each activation keeps the branch out of the vectorised code.
        if activation == SIGMOID:
            for e in range(n):
                units[j, e], slopes[j, e] = _activate(SIGMOID, units[j, e])
        elif activation == SIGN:
            for e in range(n):
                units[j, e], slopes[j, e] = _activate(SIGN, units[j, e])
        elif activation == RELU:
            for e in range(n):
                units[j, e], slopes[j, e] = _activate(RELU, units[j, e])


@inlined
def _backward(
    w: Array, gradient: Array, units: Array, slopes: Array, deltas: Array, layer: Array, n: np.uint64
) -> None:
    """Add one layer's gradient, and pass its deltas down unless the layer below is the input."""
    first, inputs, outputs, start = layer[0], layer[1], layer[2], layer[3]
    edge = start
    for j in range(first + inputs, first + inputs + outputs):
        total = ZERO
        for e in range(n):
            total += deltas[j, e]
        gradient[edge + inputs] += total
        for i in range(inputs):
            total = ZERO
            for e in range(n):
                total += deltas[j, e] * units[first + i, e]
            gradient[edge + i] += total
        edge += inputs + NEXT
    if first:
        for i in range(inputs):
            for j in range(outputs):
                weight = w[start + j * (inputs + NEXT) + i]
                if j:
                    for e in range(n):
                        deltas[first + i, e] += weight * deltas[first + inputs + j, e] * slopes[first + i, e]
                else:
                    for e in range(n):
                        deltas[first + i, e] = weight * deltas[first + inputs, e] * slopes[first + i, e]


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
    kept: Array,
) -> None:
    """Train from `weights`, and write the weights after each of the rising `stops` to `kept`.

    x is (trials, dim, m). A row of `layers` holds its first input's row among the units, its numbers
    of inputs and outputs, and its first weight's position. An overflow leaves NaN in `kept`.
    """
    dim, m = x.shape[1:]
    top = layers[-1, 0] + layers[-1, 1]
    shape = (np.int64(top + layers[-1, 2]), TILE)
    units, slopes, deltas = np.zeros(shape, f32), np.zeros(shape, f32), np.zeros(shape, f32)
    for trial in range(len(x)):
        w, labels = weights[trial].copy(), y[trial]
        gradient, mean, square = np.zeros_like(w), np.zeros_like(w), np.zeros_like(w)
        best, least, stop = w.copy(), math.inf, 0
        decay1 = decay2 = 1.0
        for step in range(stops[-1] + 1):
            risk = 0.0
            for start in range(0, m, TILE):
                n = index(min(TILE, m - start))
                if m > TILE or step == 0:
                    for i in range(dim):
                        for e in range(n):
                            units[i, e] = x[trial, i, index(start) + e]
                for depth in range(len(layers)):
                    _forward(
                        w,
                        units,
                        slopes,
                        layers[depth],
                        activation if depth < len(layers) - 1 else IDENTITY,
                        n,
                    )
                risk += _loss(units, deltas, top, labels[start:], classes, n)
                for depth in range(len(layers) - 1, -1, -1):
                    _backward(w, gradient, units, slopes, deltas, layers[depth], n)
            if activation != SIGN or risk <= least:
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


def train(network: Any, x: Tensor, y: Tensor, lr: float, lam: float, stops: Sequence[int]) -> list[Tensor]:
    """Return the weights of a `LayeredNetwork` after each of the rising numbers of steps."""
    layers, unit, edge = [], 0, 0
    for inputs, outputs in itertools.pairwise(network.widths):
        layers.append((unit, inputs, outputs, edge))
        unit, edge = unit + inputs, edge + outputs * (inputs + 1)
    mask = network.mask.numpy()
    weights = np.zeros((len(x), edge), f32)
    weights[:, mask] = network.weight.detach().numpy()
    examples = [each.float().contiguous().numpy() for each in (x.mT, y)]
    graph = mask.astype(f32), np.array(layers, index), CODES[network.activation], network.task.classes

    def descend_part(part: slice) -> np.ndarray:
        kept = np.empty((len(stops), *weights[part].shape), f32)
        _descend(examples[0][part], examples[1][part], weights[part], *graph, lr, lam, np.array(stops), kept)
        return kept

    # As many threads as torch may use, which inside a run's workers is one.
    threads = torch.get_num_threads()
    if threads == 1:
        kept = descend_part(slice(None))
    else:
        with ThreadPoolExecutor(threads) as pool:
            kept = np.concatenate(list(pool.map(descend_part, slices(len(x), -(-len(x) // threads)))), 1)
    return list(torch.from_numpy(kept)[..., network.mask])
