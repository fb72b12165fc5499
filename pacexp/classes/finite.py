"""A finite class is any list of rules, a table of labels, or every function on a finite domain."""

import hashlib
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.fields import CheckedFields, Within, set_fields
from pacexp._core.resources import slices
from pacexp.bounds.growth import Growth
from pacexp.classes.base import HypothesisClass, Minimizer
from pacexp.models.base import Model
from pacexp.models.regions import LookupTable, domain_index
from pacexp.tasks import as_tensor

MOST_RULES = 2**20
_SCORES_AT_ONCE = 2**22
_MOST_LABELS_SEARCHED = 2**25


class FiniteClass(HypothesisClass, ABC):
    """A finite class can list its rules. A subclass defines `size` and `rules`.

    ERM tries every rule, up to 2²⁰ of them, and takes the first of the best. `vc_dim` is the upper bound
    ⌊log₂ size⌋ unless a subclass overrides it.

    >>> from pacexp.models import Linear
    >>> class Compass(FiniteClass):
    ...     size = 4
    ...     def rules(self, indices):
    ...         angles = indices * torch.pi / 2
    ...         return Linear.of(torch.stack([angles.cos(), angles.sin()], -1))
    >>> Compass().vc_dim, Compass().shatters([[1, 2], [2, -1]])
    (2, True)
    """

    _defined_by = ("rules", "size", "minimize", "realizes")

    @property
    @abstractmethod
    def size(self) -> int:
        """Return the number of rules."""

    @abstractmethod
    def rules(self, indices: Tensor) -> Model:
        """Return the rules with these numbers, as one model with the shape and the device of `indices`."""

    @property
    def log_size(self) -> float:
        return math.log(self.size)

    @property
    def vc_dim(self) -> int:
        return self.size.bit_length() - 1

    @property
    def growth(self) -> Growth:
        return Growth("finite", self.log_size)

    @property
    def listable(self) -> bool:
        """Return whether there are few enough rules to try them all.

        :meta private:
        """
        return self.size <= MOST_RULES

    def correlations(self, x: Tensor, weights: Tensor) -> Tensor:
        """Return Σ weights·h(x) for every rule, as (trials, size).

        x is (trials, n, dim), and the weights are (trials, n).
        """
        column = weights.double()[..., None]
        parts = self.in_parts(_SCORES_AT_ONCE // weights.numel(), x.device)
        return torch.cat([part.predict(x[:, None]).double() @ column for part in parts], 1)[..., 0]

    def in_parts(self, at_once: int, device: torch.device) -> Iterator[Model]:
        """Yield all the rules in order, as models of at most that many rules each.

        :meta private:
        """
        indices = torch.arange(self.size, device=device)
        return (self.rules(indices[part]) for part in slices(self.size, at_once))

    def require_erm(self, m: int, dim: int) -> None:
        self._require_dim(dim)
        if not self.listable:
            raise InputError(f"exact ERM tries at most {MOST_RULES:,} rules, and {self!r} has {self.size:,}")

    def trial_bytes(self, m: int) -> int:
        return 16 * (min(self.size, MOST_RULES) + m * (2 + (self.input_dim or 1)))

    def minimize(self, x: Tensor, y: Tensor) -> Minimizer:
        self._require_samples(x, y)
        return Minimizer(self.rules(self.correlations(x, y).argmax(-1)))

    def max_correlation(self, x: Tensor, weights: Tensor) -> Tensor | None:
        return self.correlations(x, weights).amax(-1) if self.listable else None


def _totals(x: Tensor, weights: Tensor, points: int) -> Tensor:
    """Return the total weight on each point of the domain and, last, the weight outside it."""
    weights = weights.double()
    return weights.new_zeros(len(x), points + 1).scatter_add(-1, domain_index(x.double(), points), weights)


def _require_domain(owner: HypothesisClass, x: Tensor, points: int) -> None:
    if (domain_index(x.double(), points) == points).any():
        raise InputError(f"{owner!r} takes the whole numbers from 0 to {points - 1}, but x holds others")


@dataclass(frozen=True, repr=False)
class RuleTable(FiniteClass):
    """This class is given by a table, whose row k holds rule k's labels at the inputs 0, 1, 2 and so on.

    The labels are ±1 or 0/1. Repeated rows count once, and ERM takes the first of the best. The VC dimension
    is found by search. For a table too large for that, `vc_dim` is the upper bound ⌊log₂ size⌋.

    >>> table = RuleTable([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])
    >>> table.size, table.vc_dim, table.count_labelings([[0], [2]])
    (4, 1, 3)
    """

    table: Sequence[Sequence[int]]
    dim: ClassVar[int] = 1

    def __post_init__(self) -> None:
        table = as_tensor("table", self.table).double()
        signs, bits = (table.abs() == 1).all(), ((table == 0) | (table == 1)).all()
        if table.ndim != 2 or not table.numel() or not (signs or bits):
            raise InputError("table must have a row for each rule and a column for each input, of ±1 or 0/1")
        set_fields(self, table=tuple(dict.fromkeys(map(tuple, (2 * (table > 0) - 1).tolist()))))

    def __repr__(self) -> str:
        digest = hashlib.blake2b(self._labels.numpy().tobytes(), digest_size=4).hexdigest()
        return f"RuleTable({self.size} rules on {len(self.table[0])} points, #{digest})"

    @cached_property
    def _labels(self) -> Tensor:
        return torch.tensor(self.table, dtype=torch.float64)

    @property
    def size(self) -> int:
        return len(self.table)

    @cached_property
    def vc_dim(self) -> int:
        bits, points, most = (self._labels > 0).long(), len(self.table[0]), self.size.bit_length() - 1
        for count in range(1, most + 1):
            if math.comb(points, count) * count * self.size > _MOST_LABELS_SEARCHED:
                return most
            subsets = torch.tensor(list(itertools.combinations(range(points), count)))
            codes = sum(bits[:, column].T << place for place, column in enumerate(subsets.T))
            seen = torch.zeros(len(subsets), 2**count, dtype=torch.bool).scatter(
                -1, torch.as_tensor(codes), True
            )
            if not seen.all(-1).any():
                return count - 1
        return most

    def random_points(self, m: int, generator: torch.Generator | None = None) -> Tensor:
        return torch.randint(len(self.table[0]), (m, 1), generator=generator, dtype=torch.float64)

    def rules(self, indices: Tensor) -> LookupTable:
        return LookupTable.of(self._labels.to(indices.device)[indices])

    def correlations(self, x: Tensor, weights: Tensor) -> Tensor:
        totals = _totals(x, weights, len(self.table[0]))
        return totals[:, :-1] @ self._labels.T.to(x.device) - totals[:, -1:]

    def trial_bytes(self, m: int) -> int:
        return super().trial_bytes(m) + 24 * len(self.table[0])

    def minimize(self, x: Tensor, y: Tensor) -> Minimizer:
        _require_domain(self, x, len(self.table[0]))
        return super().minimize(x, y)


@dataclass(frozen=True)
class AllFunctions(HypothesisClass, CheckedFields):
    """This class holds all 2^points ways to label the inputs 0, 1, ..., points − 1.

    The VC dimension is `points`. ERM gives each input the majority of its labels, and `default` on ties and
    where it saw none.

    >>> AllFunctions(points=3).realizing_rule([[2], [0]], [1, -1]).labels.tolist()
    [-1.0, -1.0, 1.0]
    """

    points: Annotated[int, Within(1, 10**8)] = 64
    default: Literal[-1, 1] = -1
    dim: ClassVar[int] = 1
    vc_dim_is_exact = True

    @property
    def size(self) -> int:
        """Return the number of rules."""
        return 1 << self.points

    @property
    def log_size(self) -> float:
        return self.points * math.log(2)

    @property
    def vc_dim(self) -> int:
        return self.points

    @property
    def growth(self) -> Growth:
        return Growth("finite", self.log_size)

    def random_points(self, m: int, generator: torch.Generator | None = None) -> Tensor:
        return torch.randint(self.points, (m, 1), generator=generator, dtype=torch.float64)

    def trial_bytes(self, m: int) -> int:
        return 32 * (m + self.points)

    def minimize(self, x: Tensor, y: Tensor) -> Minimizer:
        self._require_samples(x, y)
        _require_domain(self, x, self.points)
        votes = _totals(x, y, self.points)[:, :-1]
        return Minimizer(LookupTable.of((votes + self.default / 2).sign(), self.default))

    def max_correlation(self, x: Tensor, weights: Tensor) -> Tensor:
        totals = _totals(x, weights, self.points)
        return totals[:, :-1].abs().sum(-1) + self.default * totals[:, -1]

    def _known_count(self, x: Tensor) -> int:
        _require_domain(self, x, self.points)
        return 2 ** len(x.unique())

    def unrealizable_labeling(self, x: Any) -> Tensor | None:
        x = self._points(x)
        _require_domain(self, x, self.points)
        return self._unrealizable_alternation(x)
