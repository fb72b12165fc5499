"""Random bits, and Box and Muller's transform, with a logarithm and a sine that vectorise."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy import float32, int32, ndarray, uint64
from torch import Tensor

from pacexp.backends.cpu.jit import reproducible

_ATANH = tuple(float32(1 / k) for k in (9, 7, 5, 3, 1))
_SINE = tuple(float32((-1) ** k / math.factorial(2 * k + 1)) for k in range(6, -1, -1))
_ROOT_HALF_BITS = int32(float32(math.sqrt(0.5)).view(int32))
_QUARTER_TURN = int32(2**30)


@reproducible
def _log_of_share(word: float32) -> float32:
    """Return ln(word / 2³¹), from its power of two and a factor between √½ and √2."""
    bits = float32(word).view(int32)
    power = int32(bits - _ROOT_HALF_BITS) >> 23
    factor = int32(bits - (power << 23)).view(float32)
    ratio = (factor - float32(1)) / (factor + float32(1))
    total = _ATANH[0]
    for term in _ATANH[1:]:
        total = total * (ratio * ratio) + term
    return float32(int32(power - 31)) * float32(math.log(2)) + float32(2) * ratio * total


@reproducible
def _sine(word: int32) -> float32:
    """Return sin(π word / 2³¹). Whole numbers wrap as angles do, so folding to ±π/2 is exact."""
    folded = word if int32(word + _QUARTER_TURN) >= 0 else int32(-(2**31) - word)
    angle = float32(folded) * float32(math.pi / 2**31)
    total = _SINE[0]
    for term in _SINE[1:]:
        total = total * (angle * angle) + term
    return angle * total


@reproducible
def _to_normal_pairs(left: ndarray, right: ndarray) -> None:
    """Replace two rows of random int32 words by the bits of independent float32 standard normals."""
    for i in range(len(left)):
        # Odd words are never 0, which keeps the logarithm finite.
        left[i] = float32(_log_of_share(abs(float32(int32(left[i] | 1))))).view(int32)
    # Two short chains of dependent steps overlap better than one long one.
    for i in range(len(left)):
        word, radius = right[i], np.sqrt(float32(-2) * int32(left[i]).view(float32))
        left[i] = float32(radius * _sine(int32(word + _QUARTER_TURN))).view(int32)
        right[i] = float32(radius * _sine(word)).view(int32)


@reproducible
def _fill_with_bits(state: ndarray, skipped: int, out: ndarray) -> None:
    """Advance the four words of an SFC64's `state` by `skipped` steps, and then fill `out` as NumPy would."""
    a, b, c, count = state[0], state[1], state[2], state[3]
    # A zero that the compiler cannot see stops it from multiplying out eight steps, which is twice as slow.
    zero = uint64(len(state) - 4)
    for part in (np.empty(skipped, uint64), out):
        for i in range(len(part)):
            word = part[i] = (a + b + count) ^ zero
            a, b, count = b ^ (b >> uint64(11)), c + (c << uint64(3)), count + uint64(1)
            c = ((c << uint64(24)) | (c >> uint64(40))) + word
    state[0], state[1], state[2], state[3] = a, b, c, count


@reproducible
def _to_signs(words: ndarray, below: int, x: ndarray, shift: float32) -> None:
    """Replace each uint32 word by a float32 label, +1 if `below`, and move x[:, 0] by label · shift."""
    labels = words.view(float32)
    for i in range(len(x)):
        labels[i] = float32(1) if words[i] < below else float32(-1)
    for i in range(len(x)):
        x[i, 0] += labels[i] * shift


def standard_normal(shape: Sequence[int], bits: np.random.SFC64) -> Tensor:
    count = math.prod(shape)
    half = (count + 1) // 2
    # This equals `bits.random_raw(half)`, in half the time.
    words, state = np.empty(2 * half, int32), bits.state
    _fill_with_bits(state["state"]["state"], 0, words.view(uint64))
    bits.state = state
    _to_normal_pairs(words[:half], words[half:])
    return torch.from_numpy(words.view(float32)[:count].reshape(shape))


def labelled_normals(
    shape: Sequence[int], prior: float, shift: float, seed: np.random.SeedSequence
) -> tuple[Tensor, Tensor]:
    count, dim = math.prod(shape[:-1]), shape[-1]
    half = (count * dim + 1) // 2
    bits = np.empty(half + (count + 1) // 2, uint64)
    # NumPy's SFC64 starts from three words of seed and a count of 1, and discards its first twelve words.
    _fill_with_bits(np.array([*seed.generate_state(3, uint64), 1], uint64), 12, bits)
    _to_normal_pairs(*bits[:half].view(int32).reshape(2, half))
    x, y = bits.view(float32)[: count * dim], bits[half:].view(float32)[:count]
    _to_signs(y.view(np.uint32), int(prior * 2**32), x.reshape(count, dim), float32(shift))
    return torch.from_numpy(x.reshape(shape)), torch.from_numpy(y.reshape(shape[:-1]))
