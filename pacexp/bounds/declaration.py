"""A bound is a formula over named facts, plus a declaration of what it claims."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
from torch import Tensor

from pacexp._core.errors import InputError, NotApplicable, require_choice
from pacexp._core.fields import set_fields
from pacexp._core.inheritance import is_ours
from pacexp._core.schema import BASELINES, MODES, UPPER_MODES, Column
from pacexp.facts import VOCABULARY, Facts, arguments_of, copies, describe, is_flag, suggestion
from pacexp.losses import ZERO_ONE, Loss, as_loss

_SHIPPED: dict[str, "Bound"] = {}


def to_numpy(value: Any) -> Any:
    """Convert a tensor to an array, with floats in float64, and return anything else unchanged."""
    if not isinstance(value, Tensor):
        return value
    array = value.detach().cpu().numpy()
    return array.astype(np.float64, copy=False) if value.is_floating_point() else array


@dataclass(frozen=True)
class Bound:
    """A bound is a formula together with the claim that it makes. Build one with the `bound` decorator.

    `mode` is the kind of claim: "HP" (with probability at least 1 − δ), "EXP" (in expectation), "SURE" (on
    every sample), "LOW" (a lower bound on the mean), "EXACT" (the mean itself) or "ASY" (a limit as m grows).
    `quantity` is what the formula bounds: "risk" (L_D), "gap" (|L_D − L_S| of the learned rule), "supremum"
    (that gap over the whole class), "excess" (L_D less the best risk in the class), or the name of any
    observed fact. `needs` names facts that must be available and not False; where one is False in some
    trials, an upper bound is infinite in those. `loss` is the name of `measured_loss`.

    >>> shipped_bounds()["vc_classic"].mode
    'HP'
    """

    name: str
    formula: Callable[..., Any]
    _: KW_ONLY
    quantity: str = "risk"
    mode: str = "HP"
    loss: str = "zero_one"
    needs: tuple[str, ...] = ()
    title: str = ""
    textbook: bool = False
    any_bounded_loss: bool = False
    affordable: str | None = None
    measured_loss: Loss = field(default=ZERO_ONE, repr=False)

    def __post_init__(self) -> None:
        require_choice("mode", self.mode, MODES)
        loss = self.measured_loss if self.loss == self.measured_loss.name else as_loss(self.loss)
        set_fields(self, loss=loss.name, measured_loss=loss)
        if self.any_bounded_loss and not (loss.bounded and self.quantity in ("risk", "gap", "supremum")):
            raise InputError("any_bounded_loss is for a bound on the risk or a gap, under a bounded loss")

    @property
    def reads(self) -> tuple[str, ...]:
        """Return the names of the facts that the bound uses."""
        return tuple(dict.fromkeys([*self.needs, *arguments_of(self.formula)]))

    @property
    def statement(self) -> str:
        """Return the claim in words, which is the formula's docstring."""
        return inspect.getdoc(self.formula) or ""

    @property
    def bounds_risk(self) -> bool:
        """Return whether it bounds the risk, alone or added to the training risk or the least risk.

        :meta private:
        """
        return self.quantity in BASELINES

    def column(self, kind: str) -> Column:
        """Return the key of the bound's column of that kind in a run's tables.

        :meta private:
        """
        return Column(self.name, self.loss, kind)

    def __call__(self, *arguments: Any, **facts: Any) -> Any:
        return self.formula(*arguments, **facts)

    def evaluate(self, facts: Facts) -> np.ndarray:
        """Return the formula's value, for all trials or for each, or raise `NotApplicable` with the reason.

        :meta private:
        """
        facts = facts.under(self.measured_loss)
        premises = [_require(name, facts) for name in self.needs]
        arguments = {name: to_numpy(value) for name, value in self._arguments(facts).items()}
        value = self.formula(**arguments if is_ours(self.formula) else copies(arguments))
        value = np.asarray(to_numpy(value), dtype=np.float64)
        if self.any_bounded_loss:
            value = self.measured_loss.width * value + self.measured_loss.range[0] * (self.quantity == "risk")
        for name, holds in zip(self.needs, premises, strict=True):
            if not holds.all():
                if self.mode not in UPPER_MODES:
                    raise NotApplicable(f"needs {describe(name)}, which does not hold in every trial")
                value = np.where(holds, value, np.inf)
        if np.isnan(value).any():
            raise InputError(f"the bound {self.name} gave NaN; return inf in trials where it says nothing")
        return value

    def _arguments(self, facts: Facts) -> dict[str, Any]:
        if self.any_bounded_loss and (loss := self.measured_loss) != ZERO_ONE:
            unit = ((facts["empirical_risk"] - loss.range[0]) / loss.width).clip(0, 1)
            facts = facts.assuming(empirical_risk=unit, errors=facts["m"] * unit)
        return facts.arguments(self.formula)

    def on_risk(self, facts: Facts, value: np.ndarray | None = None) -> np.ndarray:
        """Return the bound on the risk: the formula, or its `value` if given, plus any baseline.

        :meta private:
        """
        value, baseline = self.evaluate(facts) if value is None else value, BASELINES.get(self.quantity)
        return value if baseline is None else value + to_numpy(facts.under(self.measured_loss)[baseline])


def _require(name: str, facts: Facts) -> np.ndarray:
    """Return a mask of the trials in which a premise holds. Raise `NotApplicable` if a known one fails."""
    value = facts[name]
    if not is_flag(value):
        holds = np.asarray(value is not False)
    elif facts.is_observed(name):
        return to_numpy(value).reshape(len(value), -1).all(-1)
    else:
        holds = np.asarray(to_numpy(value).all())
    if not holds:
        raise NotApplicable(f"needs {describe(name)}, which does not hold here")
    return holds


def require_premises(bound: Bound, known: Facts) -> None:
    """Raise `NotApplicable` if what is known before the data already rules the bound out."""
    known = known.under(bound.measured_loss)
    for name in bound.reads:
        if name in VOCABULARY and not VOCABULARY[name].observed:
            if name in bound.needs:
                _require(name, known)
            elif arguments_of(bound.formula)[name]:
                known[name]


def _warn_of_misspelt_options(declared: Bound) -> None:
    """Warn of an optional argument that names no fact: `detla=0.05` would keep its default at every δ."""
    for name, required in arguments_of(declared.formula).items():
        if not (required or is_ours(declared.formula) or name in VOCABULARY) and (near := suggestion(name)):
            warnings.warn(f"the argument {name} of {declared.name} names no shipped fact{near}", stacklevel=3)


def bound(
    *,
    mode: str,
    quantity: str = "risk",
    loss: str | Loss = "zero_one",
    needs: Sequence[str] = (),
    name: str | None = None,
    title: str | None = None,
    textbook: bool = False,
    any_bounded_loss: bool = False,
    affordable: str | None = None,
) -> Callable[[Callable[..., Any]], Bound]:
    """Return a decorator that declares a function of named facts as a `Bound`.

    The function's arguments name the facts that it reads, and `Bound` explains `mode`, `quantity` and
    `needs`. Facts known beforehand arrive as plain values, and observed ones as NumPy arrays with a leading
    trial axis. Raise `NotApplicable` where a premise fails for the whole setting. Where it fails in some
    trials, return the trivial bound for those. `title` is its name in a legend, and `textbook` asks figures
    to draw it beside the tightest bound.

    `any_bounded_loss` says that the theorem holds for every loss in [0, 1]. A run then applies it to each
    bounded `Loss` that it measures: `empirical_risk` and `errors` are the mean and the sum of that loss
    rescaled to [0, 1], and the formula's value is scaled back.

    `affordable` is for a shipped bound that is slow to compute. It names a fact that must hold for
    `bounds="all"` to include the bound. A bound that is asked for by name is computed regardless.

    >>> @bound(mode="HP")
    ... def guess(empirical_risk, m, dim, delta):
    ...     return empirical_risk + np.sqrt((dim + np.log(1 / delta)) / m)
    >>> guess.reads
    ('empirical_risk', 'm', 'dim', 'delta')
    """

    def declare(formula: Callable[..., Any]) -> Bound:
        key = name or formula.__name__.lstrip("_")
        declared = Bound(
            key,
            formula,
            quantity=quantity,
            mode=mode,
            loss=as_loss(loss).name,
            measured_loss=as_loss(loss),
            any_bounded_loss=any_bounded_loss,
            affordable=affordable,
            needs=tuple(needs),
            title=title or key,
            textbook=textbook,
        )
        _warn_of_misspelt_options(declared)
        # The example above runs as this module, and must not join the shipped bounds.
        if formula.__module__.startswith(f"{__package__}.") and formula.__module__ != __name__:
            _SHIPPED.setdefault(key, declared)
        return declared

    return declare


def shipped_bounds() -> dict[str, Bound]:
    """Return every bound that pacexp declares, by name.

    >>> "hypergeometric_vc" in shipped_bounds()
    True
    """
    return dict(sorted(_SHIPPED.items()))


Bounds = str | Bound | Sequence[str | Bound]


def select_bounds(bounds: Bounds) -> list[Bound]:
    """Resolve "all", shipped bounds' names and `Bound` objects to a list with distinct names."""
    selected: dict[str, Bound] = {}
    entries = bounds if isinstance(bounds, list | tuple) else [bounds]
    for entry in entries:
        if callable(entry) and not isinstance(entry, Bound):
            raise InputError(f"bounds: declare {entry!r} with the decorator pacexp.bounds.bound(mode=...)")
        if not isinstance(entry, Bound):
            require_choice("bounds", entry, ["all", *shipped_bounds()])
        named = shipped_bounds().values() if entry == "all" else [_SHIPPED.get(entry, entry)]  # type: ignore[arg-type]
        for each in named:
            assert isinstance(each, Bound)
            if selected.setdefault(each.name, each) != each:
                raise InputError(f"bounds: two bounds are named {each.name}")
    asked_for = {getattr(entry, "name", entry) for entry in entries}
    return [
        replace(each, needs=(*each.needs, each.affordable))
        if each.affordable and name not in asked_for
        else each
        for name, each in selected.items()
    ]


def under_losses(bounds: Sequence[Bound], losses: Sequence[Loss]) -> list[Bound]:
    """Repeat each bound that holds for any bounded loss, once for each bounded loss in `losses`."""
    expanded = []
    for each in bounds:
        bounded = [loss for loss in losses if loss.bounded and each.any_bounded_loss]
        expanded += [replace(each, loss=loss.name, measured_loss=loss) for loss in bounded] or [each]
    return expanded
