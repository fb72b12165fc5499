"""A hypothesis class knows its capacity, the labelings that it gives to points, and its exact ERM."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.inheritance import author_of, is_stale
from pacexp._core.resources import slices
from pacexp.bounds.growth import Growth
from pacexp.classes.changes import Changes
from pacexp.models.base import Model
from pacexp.tasks import BINARY, as_examples, as_inputs

MOST_SHATTERED = 20
MOST_LABELS_LISTED = 2**25
_BYTES_AT_ONCE = 2**26
#: These members hold only for the rules of the class that defines them.
_DEPENDS_ON_RULES = ("vc_dim", "growth", "log_size", "max_correlation", "on_line")


@dataclass(frozen=True)
class Minimizer:
    """Holds the result of `minimize`: each trial's rule, and its observed facts, each (trials,).

    `attained` (trials,) is False in a trial where rounding made the search miss the least training error. It
    is None for a search in which that cannot happen.

    >>> from pacexp.classes import Thresholds
    >>> Thresholds().minimize(torch.tensor([[[0.25], [0.5]]]), torch.tensor([[-1, 1]])).model.cuts.tolist()
    [[0.5]]
    """

    model: Model
    facts: dict[str, Tensor] = field(default_factory=dict)
    attained: Tensor | None = None


def compressed(model: Model, kept: Tensor, x: Tensor, y: Tensor) -> Minimizer:
    """Add the compression facts to a rule that `kept` examples rebuild, each the first of its ties.

    The compression is stable only where the rule makes no error. With errors, deleting other examples can
    change the best rule.
    """
    errors = (model(x) != y).sum(-1)
    facts = {"compression_size": kept, "compression_errors": errors}
    return Minimizer(model, facts | {"stable_compression_size": kept.masked_fill(errors > 0, y.shape[-1])})


class HypothesisClass:
    """A hypothesis class is a set of rules that map inputs to ±1.

    Its methods take points x (m, dim) and labelings y (m,). A class of your own needs only `realizes`. It can
    then list and count labelings, and `search_shattered` finds a lower bound on its VC dimension. Bounds read
    `vc_dim`, `growth` and `log_size`, so set those only to values that are proven never to be too small. Set
    `vc_dim_is_exact = True` if `vc_dim` is attained, so that lower bounds may use it too. `ERM` needs
    `minimize`.

    >>> class Singletons(HypothesisClass):
    ...     def realizes(self, x, y):
    ...         return len(x[y > 0].unique(dim=0)) <= 1 and not (x[y > 0, None] == x[y < 0]).all(-1).any()
    >>> Singletons().count_labelings([[0], [1], [2]]), Singletons().shatters([[0], [1]])
    (4, False)
    """

    #: Whether `vc_dim` is attained, so that lower bounds may use it too.
    vc_dim_is_exact = False
    #: A subclass that replaces one of these members holds other rules than its parent.
    _defined_by: ClassVar[tuple[str, ...]] = ("minimize", "realizes")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in _DEPENDS_ON_RULES:
            known = getattr(cls, name) is not getattr(HypothesisClass, name)
            if known and is_stale(cls, name, cls._defined_by):
                parent = author_of(cls, name).__name__
                raise InputError(
                    f"{cls.__name__} changes the rules of {parent}, whose `{name}` would not follow; "
                    f"subclass HypothesisClass, and call {parent}'s methods from your own"
                )

    @property
    def input_dim(self) -> int | None:
        """Return the dimension of its inputs, which is its attribute `dim`, or None if any will do."""
        return getattr(self, "dim", None)

    @property
    def vc_dim(self) -> int | None:
        """Return the VC dimension or an upper bound on it, or None if it is infinite or not known."""
        return None

    @property
    def growth(self) -> Growth | None:
        """Return an upper bound on the growth function, which is by default Sauer's sum for `vc_dim`."""
        return None if self.vc_dim is None else Growth("sauer", self.vc_dim)

    @property
    def log_size(self) -> float | None:
        """Return ln |H| if the class is finite, and otherwise None."""
        return None

    @property
    def builds_rules(self) -> bool:
        """Return whether the class defines `minimize`, and so can return rules as models.

        :meta private:
        """
        return type(self).minimize is not HypothesisClass.minimize

    def realizes(self, x: Any, y: Any) -> bool:
        """Say whether some rule gives the points these labels."""
        x, y = self._labelled(x, y)
        return bool(self._realizes_each(x, y[None]))

    def realizing_rule(self, x: Any, y: Any) -> Model | None:
        """Return a rule that gives the points these labels, or None if there is none."""
        x, y = self._labelled(x, y)
        if not self.realizes(x, y):
            return None
        rule = self._fit_labelings(x, y[None])[0]
        if (rule.predict(x) != y).any():
            raise InputError(
                "x: these labels need a border closer to some points than floating point can hold"
            )
        return rule

    def labelings(self, x: Any) -> Tensor:
        """List every labeling of the points as (count, m), in lexicographic order with −1 first.

        It tries at most 2²⁵ labels in all, which is enough for 19 shattered points.
        """
        x = self._points(x)
        found, tried = x.new_ones(1, 0), 0
        refusal = InputError(
            f"x: too many labelings to list for {len(x):,} points; "
            f"the limit is {MOST_LABELS_LISTED:,} labels tried. Give fewer points"
        )
        if (self._known_count(x) or 0) * len(x) > MOST_LABELS_LISTED // 2:
            raise refusal
        for m in range(1, len(x) + 1):
            if (tried := tried + 2 * len(found) * m) > MOST_LABELS_LISTED:
                raise refusal
            # A labeling restricts to one of the earlier points, so only those need extending.
            last = x.new_tensor([[-1], [1]]).repeat(len(found), 1)
            candidates = torch.cat([found.repeat_interleave(2, 0), last], -1)
            found = candidates[self._realizable(x[:m], candidates)]
        return found

    def count_labelings(self, x: Any) -> int:
        """Count the labelings of these points. That is a lower estimate of τ(m), so no bound may use it."""
        x = self._points(x)
        return self._known_count(x) or len(self.labelings(x))

    def shatters(self, x: Any) -> bool:
        """Say whether the points get all 2^m labelings. Where each must be tried, the limit is 20 points."""
        x = self._points(x)
        if self.vc_dim is not None and len(x) > self.vc_dim:
            return False
        return self.unrealizable_labeling(x) is None

    def unrealizable_labeling(self, x: Any) -> Tensor | None:
        """Return a labeling (m,) that no rule gives the points, or None if they are shattered."""
        x = self._points(x)
        if self.on_line() is not None:
            return self._unrealizable_alternation(x)
        # More points than the VC dimension have such a labeling, whatever labels the rest get.
        m = len(x) if self.vc_dim is None else min(len(x), self.vc_dim + 1)
        if m > MOST_SHATTERED:
            raise InputError(
                f"x: too many points to shatter; {m} points have 2^{m} labelings, "
                f"and the limit is {MOST_SHATTERED} points"
            )
        # Multiples of an odd number run through every labeling, and reach the mixed ones, which fail, early.
        codes = torch.arange(1, 2**m + 1, device=x.device) * 0x55555
        for part in codes.tensor_split([2**power for power in range(2, m)]):
            y = 2 * (part[:, None] >> torch.arange(m, device=x.device) & 1).to(x.dtype) - 1
            if len(missing := y[~self._realizable(x[:m], y)]):
                return torch.cat([missing[0], x.new_ones(len(x) - m)])
        return None

    def require_erm(self, m: int, dim: int) -> None:
        """Raise `InputError`, naming the limit, unless `minimize` can take samples of this shape."""
        if not self.builds_rules:
            raise self._cannot_minimize()
        self._require_dim(dim)

    def _require_samples(self, x: Tensor, y: Tensor) -> None:
        if x.ndim != 3 or y.shape != x.shape[:2]:
            raise InputError(
                f"minimize takes x (trials, m, dim), y (trials, m), not {tuple(x.shape)}, {tuple(y.shape)}"
            )
        self.require_erm(*x.shape[1:])

    def minimize(self, x: Tensor, y: Tensor) -> Minimizer:
        """Return each trial's rule with the fewest errors on x (trials, m, dim) and y (trials, m)."""
        raise self._cannot_minimize()

    def trial_bytes(self, m: int) -> int:
        """Estimate the working memory, in bytes, of `minimize` and `max_correlation` for one trial."""
        changes = self.on_line()
        return 8 * (m + 1) * (16 + 2 * (self.input_dim or 1) + (2 * changes.most if changes else 0))

    def max_correlation(self, x: Tensor, weights: Tensor) -> Tensor | None:
        """Return the exact max over rules of Σ weights·h(x), or None if the class cannot compute it.

        x is (trials, n, dim), and the weights (trials, n) are real. pacexp uses it to compute the class's
        largest gap, least risk and Rademacher complexity exactly.
        """
        changes = self.on_line()
        return None if changes is None else changes.best_score(x[..., 0], weights)

    def on_line(self) -> Changes | None:
        """Describe the class by its rules' sign changes on the line, or return None if that cannot be done.

        :meta private:
        """
        return None

    def borders_near(self, t: Tensor) -> Tensor | None:
        """Return the places next to the points t (trials, n) at which this class's rules may cut the line.

        The result is empty if a rule may cut anywhere, and None if the class is not on the line.

        :meta private:
        """
        return None if self.on_line() is None else t[:, :0]

    def random_points(self, m: int, generator: torch.Generator | None = None) -> Tensor:
        """Draw points (m, dim) from the class's domain, for searching and counting labelings."""
        if self.input_dim is None:
            raise InputError(f"{type(self).__name__} has no attribute `dim`, so it must be given its points")
        return torch.randn(m, self.input_dim, dtype=torch.float64, generator=generator)

    def _known_count(self, x: Tensor) -> int | None:
        """Return the number of labelings of these points if a formula gives it, and otherwise None."""
        changes = self.on_line()
        return None if changes is None else changes.count(len(x.unique()))

    def _unrealizable_alternation(self, x: Tensor) -> Tensor | None:
        """Try the two labelings that alternate along the line. A class with both of them has them all."""
        alternating = 1 - 2 * (x[:, 0].argsort(stable=True).argsort() % 2).to(x.dtype)
        y = torch.stack([alternating, -alternating])
        return next(iter(y[~self._realizable(x, y)]), None)

    def _fit_labelings(self, x: Tensor, y: Tensor) -> Model:
        """Return, for each labeling in y (count, m), a rule that realises it if any does."""
        return self.minimize(x.expand(len(y), -1, -1), y).model

    def _realizes_each(self, x: Tensor, y: Tensor) -> Tensor:
        return (self._fit_labelings(x, y).predict(x) == y).all(-1)

    def _realizable(self, x: Tensor, y: Tensor) -> Tensor:
        """Return a mask of the labelings y (count, m) that the class realises."""
        if type(self).realizes is not HypothesisClass.realizes:
            return torch.tensor([bool(self.realizes(x, row)) for row in y], dtype=torch.bool, device=x.device)
        parts = slices(len(y), _BYTES_AT_ONCE // self.trial_bytes(len(x)))
        return torch.cat([self._realizes_each(x, y[part]) for part in parts])

    def _cannot_minimize(self) -> InputError:
        return InputError(f"{type(self).__name__} has no exact ERM and builds no rules without `minimize`")

    def _require_dim(self, dim: int) -> None:
        if self.input_dim not in (None, dim):
            raise InputError(f"{self!r} takes inputs of dimension {self.input_dim}, but these have {dim}")

    def _points(self, x: Any) -> Tensor:
        x = as_inputs(x)
        if x.ndim != 2:
            raise InputError(f"x must be one set of points, of shape (m, d), not {tuple(x.shape)}")
        self._require_dim(x.shape[-1])
        return x.detach()

    def _labelled(self, x: Any, y: Any) -> tuple[Tensor, Tensor]:
        return as_examples(self._points(x), y, BINARY)[:2]
