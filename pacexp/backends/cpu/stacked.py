"""Stand-ins for `torch.bmm` and `torch.tanh` on the stacked float32 tensors of many small modules.

They are operators of torch, so that `torch.compile` can call them. They have no gradients.
"""

import numpy as np
import torch
from numpy import float32
from torch import Tensor

from pacexp.backends.cpu.jit import compiled, exp_minus32
from pacexp.backends.cpu.products import LANES, Array, Index, multiply

#: The coefficients of tanh(x) / x as a polynomial in x², from the highest power down.
_TANH_SERIES = tuple(float32(term) for term in (62 / 2835, -17 / 315, 2 / 15, -1 / 3, 1))


@compiled
def _products(a: Array, b: Array, out: Array, sizes: Array) -> None:
    """Multiply each trial's matrices. The arrays are flat, and `out` ends in a spare vector."""
    trials, rows, terms, columns, a_trial, a_row, a_term, b_trial, b_term, b_column = sizes
    padded = (columns + Index(LANES - 1)) // Index(LANES) * Index(LANES)
    packed = np.zeros(terms * padded, float32)
    for trial in range(trials):
        source, start, stride = b, trial * b_trial, b_term
        # `multiply` reads whole vectors along B's rows, which must not pass the end of the array.
        if b_column != 1 or start + terms * b_term + padded > len(b):
            for term in range(terms):
                for column in range(columns):
                    packed[term * padded + column] = b[start + term * b_term + column * b_column]
            source, start, stride = packed, Index(0), padded
        left, target = trial * a_trial, trial * rows * columns
        multiply(a, left, a_row, a_term, rows, terms, source, start, stride, out, target, columns, padded)


def _memory(x: Tensor) -> Array:
    """Return the flat array from a tensor's first number to its last."""
    span = 1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    return x.as_strided((span,), (1,)).numpy(force=True)


def _product(a: Tensor, b: Tensor) -> Tensor:
    (trials, rows, terms), columns = a.shape, b.shape[2]
    if not a.numel() or not b.numel():
        return torch.bmm(a, b)
    out = a.new_empty(trials * rows * columns + LANES)
    b_strides = *b.stride()[:2], b.stride(2) if columns > 1 else 1
    sizes = np.array([trials, rows, terms, columns, *a.stride(), *b_strides], Index)
    _products(_memory(a), _memory(b), out.numpy(), sizes)
    return out.as_strided((trials, rows, columns), (rows * columns, columns, 1))


@compiled
def _tanh_of(x: Array, out: Array) -> None:
    for i in range(len(x)):
        series, decay = float32(0), exp_minus32(float32(2) * abs(x[i]))
        for term in _TANH_SERIES:
            series = series * (x[i] * x[i]) + term
        # Near 0, the quotient would lose its leading digits.
        quotient = np.copysign((float32(1) - decay) / (float32(1) + decay), x[i])
        out[i] = quotient if abs(x[i]) > float32(0.25) else series * x[i]


def _tanh(x: Tensor) -> Tensor:
    out = x.new_empty(x.shape)
    _tanh_of(x.numpy(force=True).ravel(), out.numpy().ravel())
    return out


_LIBRARY = torch.library.Library("pacexp", "FRAGMENT")
for schema, function, torchs_own in (
    ("product(Tensor a, Tensor b) -> Tensor", _product, torch.bmm),
    ("tanh(Tensor x) -> Tensor", _tanh, torch.tanh),
):
    name = _LIBRARY.define(schema)
    _LIBRARY.impl(name, function, "CPU")
    _LIBRARY.impl(name, torchs_own, "Meta")
product, tanh = torch.ops.pacexp.product.default, torch.ops.pacexp.tanh.default
