"""These prefix-free codes for rules can each find their best rule of every length."""

import hashlib
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_number
from pacexp._core.fields import CheckedFields, Finite, Within, set_fields
from pacexp.classes.finite import MOST_RULES, FiniteClass
from pacexp.models.base import Model
from pacexp.models.regions import SignChanges
from pacexp.tasks import as_tensor


def kraft_sum(words: Sequence[str]) -> float:
    """Return Σ 2^−|word|, which is at most 1 for a prefix-free code. Any other code raises `InputError`.

    >>> kraft_sum(["0", "10", "110"])
    0.875
    >>> kraft_sum(["0", "01"])
    Traceback (most recent call last):
    pacexp._core.errors.InputError: words must be prefix-free, but '01' begins with '0' (Kraft's sum is 0.75)
    """
    if not isinstance(words, list | tuple) or not all(
        isinstance(w, str) and set(w) <= {"0", "1"} for w in words
    ):
        raise InputError('words must be a list of quoted strings of 0s and 1s, such as ["0", "10", "11"]')
    total = math.fsum(2.0 ** -len(word) for word in words)
    # In sorted order, a word that begins any other begins the next one.
    for word, following in itertools.pairwise(sorted(words)):
        if following.startswith(word):
            raise InputError(
                f"words must be prefix-free, but {following!r} begins with {word!r} "
                f"(Kraft's sum is {total:g})"
            )
    return total


@dataclass(frozen=True)
class Candidates:
    """Holds each trial's training errors (trials, K) for K rules, and their `bits` (K,) in rising order.

    `rule` builds the model from each trial's position among the K.
    """

    errors: Tensor
    bits: Tensor
    rule: Callable[[Tensor], Model]


class PrefixCode(ABC):
    """A prefix-free code gives each rule a word, and is fixed before the data."""

    @property
    @abstractmethod
    def kraft_sum(self) -> float:
        """Return Σ 2^−|h| over the code's rules, which is at most 1."""

    @property
    @abstractmethod
    def length_range(self) -> tuple[int, int]:
        """Return the lengths of the shortest and the longest word, in bits."""

    @abstractmethod
    def require_search(self, m: int, dim: int) -> None:
        """Raise `InputError` unless `search` can take samples of this shape.

        :meta private:
        """

    @abstractmethod
    def trial_bytes(self, m: int) -> int:
        """Return the working memory of `search` for one trial.

        :meta private:
        """

    @abstractmethod
    def search(self, x: Tensor, y: Tensor) -> Candidates:
        """Return candidates that include, for each length, a rule with the fewest errors on x and y.

        :meta private:
        """


@dataclass(frozen=True, repr=False)
class Codebook(PrefixCode):
    """A code for `MDL` gives each rule of the finite class `of` one of `words`, in the rules' order.

    A word is a string of 0s and 1s, and no word may be a prefix of another. Among equally good rules of one
    length, the first is taken.

    >>> from pacexp.classes import RuleTable
    >>> Codebook(RuleTable([[0, 0], [1, 1], [0, 1]]), ["0", "10", "11"]).kraft_sum
    1.0
    """

    of: FiniteClass
    words: Sequence[str]

    def __post_init__(self) -> None:
        if not isinstance(self.of, FiniteClass):
            raise InputError(f"of must be a FiniteClass, such as a RuleTable, not {self.of!r}")
        if not self.of.listable:
            raise InputError(f"of must have at most {MOST_RULES:,} rules, and {self.of!r} has more")
        kraft_sum(self.words)
        if len(self.words) != self.of.size:
            raise InputError(
                f"words must hold one word for each of the {self.of.size:,} rules, not {len(self.words)}"
            )
        set_fields(self, words=tuple(self.words))

    def __repr__(self) -> str:
        digest = hashlib.blake2b(" ".join(self.words).encode(), digest_size=4).hexdigest()
        return f"Codebook({self.of!r}, words #{digest})"

    @property
    def kraft_sum(self) -> float:
        return kraft_sum(self.words)

    @property
    def length_range(self) -> tuple[int, int]:
        return min(map(len, self.words)), max(map(len, self.words))

    def require_search(self, m: int, dim: int) -> None:
        self.of.require_erm(m, dim)

    def trial_bytes(self, m: int) -> int:
        return self.of.trial_bytes(m) + 24 * self.of.size

    def search(self, x: Tensor, y: Tensor) -> Candidates:
        bits, order = torch.tensor([len(word) for word in self.words], device=x.device).sort(stable=True)
        errors = (y.shape[-1] - self.of.correlations(x, y).index_select(-1, order)) / 2
        return Candidates(errors, bits, lambda position: self.of.rules(order[position]))


@dataclass(frozen=True)
class DyadicTrees(PrefixCode, CheckedFields):
    """This code for `MDL` describes decision trees that halve [low, high] at most `depth` times over.

    A split is written 1 followed by its left and right trees, and a leaf 00 (−1) or 01 (+1), so a tree with L
    leaves takes 3L − 1 bits. Each cell includes its left edge, and the two outer cells reach to ±∞. The best
    tree of every size is found exactly, in O(m·depth + 4^depth); `depth` is at most 12. Ties give the left
    subtree the fewest leaves, and a leaf the label −1.

    >>> code = DyadicTrees(depth=2)
    >>> code.encode([-1, -1, 1, -1]), code.decode("10010100").cuts.tolist()
    ('10010100', [0.5, 0.75])
    """

    depth: Annotated[int, Within(0, 12)] = 8
    low: Finite = 0.0
    high: Finite = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("high", self.high, self.low, ends="()")

    @property
    def kraft_sum(self) -> float:
        total = 0.5
        for _ in range(self.depth):
            total = 0.5 + total**2 / 2
        return total

    @property
    def length_range(self) -> tuple[int, int]:
        return 2, 3 * 2**self.depth - 1

    def encode(self, labels: Any) -> str:
        """Return the shortest word of the rule that gives the 2^depth cells these labels, left to right."""
        positive = as_tensor("labels", labels) > 0
        if positive.shape != (2**self.depth,):
            raise InputError(f"labels must hold one label for each of the {2**self.depth} cells")
        words = ["01" if each else "00" for each in positive.tolist()]
        while len(words) > 1:
            pairs = zip(words[::2], words[1::2], strict=True)
            words = [left if left == right and len(left) == 2 else f"1{left}{right}" for left, right in pairs]
        return words[0]

    def decode(self, word: str) -> SignChanges:
        """Return the rule that a word describes."""
        bits = iter(word)
        refusal = InputError(f"word must be one tree of depth at most {self.depth}, not {word!r}")

        def cells(count: int) -> list[bool]:
            if (bit := next(bits, None)) == "1" and count > 1:
                return cells(count // 2) + cells(count // 2)
            if bit != "0" or (label := next(bits, None)) not in ("0", "1"):
                raise refusal
            return [label == "1"] * count

        positive = torch.tensor(cells(2**self.depth))
        if next(bits, None) is not None:
            raise refusal
        return self._rule(positive[None])[0]

    def require_search(self, m: int, dim: int) -> None:
        if dim != 1:
            raise InputError(f"{self!r} takes inputs of dimension 1, but these have {dim}")

    def trial_bytes(self, m: int) -> int:
        return 40 * m + 8 * 2**self.depth * (self.depth + 8)

    def _edges(self, device: torch.device) -> Tensor:
        cells = 2**self.depth
        return self.low + (self.high - self.low) * torch.arange(1, cells, device=device).double() / cells

    def _rule(self, positive: Tensor) -> SignChanges:
        changes = positive[:, 1:] != positive[:, :-1]
        cuts = self._edges(positive.device).expand_as(changes).masked_fill(~changes, math.inf).sort(-1).values
        return SignChanges.of(cuts[:, : int(changes.sum(-1).max())], 2 * positive[:, 0].double() - 1)

    def search(self, x: Tensor, y: Tensor) -> Candidates:
        cells = 2**self.depth
        cell = torch.searchsorted(self._edges(x.device), x[..., 0].double().contiguous(), right=True)
        counts = x.new_zeros(len(x), 2 * cells, dtype=torch.int32)
        counts = counts.scatter_add(-1, 2 * cell + (y > 0), torch.ones_like(cell, dtype=torch.int32))
        # From the cells up to the root: each node's label counts, and its least errors with 1, 2, ... leaves.
        tallies = [counts.reshape(len(x), cells, 2)]
        least = [tallies[0].amin(-1, keepdim=True)]
        for _ in range(self.depth):
            tallies.append(tallies[-1][:, 0::2] + tallies[-1][:, 1::2])
            as_split = _least_sums(least[-1][:, 0::2], least[-1][:, 1::2])
            least.append(torch.cat([tallies[-1].amin(-1, keepdim=True), as_split], -1))
        bits = 3 * torch.arange(1, cells + 1, device=x.device) - 1
        return Candidates(
            least[-1][:, 0], bits, lambda splits: self._rule(_cell_labels(tallies, least, splits))
        )


def _least_sums(left: Tensor, right: Tensor) -> Tensor:
    """Return the least left[i] + right[j] for each i + j = 0, 1, ..., along the last axis."""
    width = left.shape[-1]
    sums = left.new_full((*left.shape[:-1], 2 * width - 1), torch.iinfo(left.dtype).max)
    for i in range(width):
        sums[..., i : i + width] = sums[..., i : i + width].minimum(left[..., i : i + 1] + right)
    return sums


def _cell_labels(tallies: list[Tensor], least: list[Tensor], splits: Tensor) -> Tensor:
    """Return the cells' labels, True for +1, under each trial's best tree with that many splits."""
    splits = splits[:, None]
    positive = tallies[-1][..., 1] > tallies[-1][..., 0]
    for tally, errors in zip(tallies[-2::-1], least[-2::-1], strict=True):
        width = errors.shape[-1]
        to_right = splits[..., None] - 1 - torch.arange(width, device=splits.device)
        totals = errors[:, 0::2] + errors[:, 1::2].gather(-1, to_right.clamp(0, width - 1))
        to_left = totals.double().masked_fill((to_right < 0) | (to_right >= width), math.inf).argmin(-1)
        # Below a leaf there are no splits, and its label is handed down.
        is_split = (splits > 0).repeat_interleave(2, -1)
        positive = torch.where(is_split, tally[..., 1] > tally[..., 0], positive.repeat_interleave(2, -1))
        splits = torch.stack([to_left, splits - 1 - to_left], -1).flatten(1) * is_split
    return positive
