"""The base class of distributions, and the checks that it puts around their samplers."""

import functools
import inspect
import math
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_int, unwrapped
from pacexp._core.fields import AtLeast, CheckedFields
from pacexp._core.inheritance import author_of, is_ours, is_stale
from pacexp._core.memory import free_host_memory, require_room
from pacexp._core.seeding import generator_for, globals_follow
from pacexp.distributions.estimate import Estimate
from pacexp.losses import HINGE, LOGISTIC, SQUARED, Loss, as_loss, shipped_loss
from pacexp.models.base import Model
from pacexp.tasks import Task, as_examples, as_tensor

#: The methods that make a distribution's examples, and those that say what is true of them.
SAMPLING = ("sample", "draw")
KNOWLEDGE = ("facts", "posterior", "bayes_rule", "bayes_risk", "risk", "best_risk", "nodes", "covering")

#: A run's first checks draw this many examples. Larger draws are compared with the free memory.
_PROBE_EXAMPLES = 256
#: Asking for the free memory takes longer than drawing a small sample.
_UNCHECKED_BYTES = 2**25
#: The bytes of one example, by the `id` of a distribution, which need not be hashable.
_EXAMPLE_BYTES: dict[int, int] = {}
#: The highest degree of a polynomial target or an exactly integrated model; the work grows as its square.
MOST_DEGREE = 4096


def require_probe_fits(name: str, dim: int) -> None:
    """Refuse a dimension in which the two float64 samples of a run's first checks would not fit in memory."""
    require_room(f"{name}: a sample in {dim:,} dimensions", 2 * 8 * _PROBE_EXAMPLES * dim, free_host_memory())


class _FitsInMemory(AtLeast):
    def check(self, name: str, value: Any) -> int:
        require_probe_fits(name, dim := super().check(name, value))
        return dim


Dimension = Annotated[int, _FitsInMemory(1)]


@dataclass(frozen=True)
class Nodes:
    """Holds weighted examples over which a risk is summed, as Σ weights · loss(model(x), y).

    `x` is (n, d). `y` is (J, n): J possible outcomes at each input (every class, or mean ± standard deviation
    under the squared loss). `weights` is (J, n) in float64 and sums to 1; it is (trials, J, n) where each
    trial has its own target. `method` is "exact", "quadrature" or "sample". Quadrature nodes come in
    `replicates` consecutive blocks of equal size and mass, which are randomised independently. The spread
    between the blocks gives the standard error.

    >>> Nodes(torch.zeros(1, 1), torch.tensor([[-1.0], [1.0]]), torch.tensor([[0.1], [0.9]])).method
    'exact'
    """

    x: Tensor
    y: Tensor
    weights: Tensor
    method: str = "exact"
    replicates: int = 1


def _checked_size(name: str, value: Any) -> int:
    # The usual case comes first, since this runs for every block of samples.
    return value if type(value) is int and value >= 0 else require_int(name, unwrapped(value), 0)


def _guarded(method: Any) -> Callable[..., Any]:
    """Wrap a subclass's `sample` or `draw` in a check of the size that is asked for.

    A user's sampler also gets the global generators seeded from its `generator`. That takes a lock,
    which pacexp's own samplers do without.
    """

    @functools.wraps(method)
    def guarded(self: "Distribution", /, *arguments: Any, **keywords: Any) -> Any:
        # A user's signature may name m otherwise, or take further arguments, so all are passed on.
        if arguments:
            arguments = (m := _checked_size("m", arguments[0]), *arguments[1:])
        elif "m" in keywords:
            keywords["m"] = m = _checked_size("m", keywords["m"])
        else:
            m = 1
        batch = arguments[1] if len(arguments) > 1 else keywords.get("batch", ())
        if not isinstance(batch, Iterable):
            raise InputError(f"batch must be a shape such as (10,), not {batch!r}")
        require_sample_fits(self, m, math.prod([_checked_size("each of batch", size) for size in batch]))
        sampler = method.__get__(self, type(self))
        if is_ours(type(self)):
            return sampler(*arguments, **keywords)
        with globals_follow(arguments[2] if len(arguments) > 2 else keywords.get("generator")):
            return sampler(*arguments, **keywords)

    vars(guarded)["unguarded"] = method
    return guarded


class Distribution(CheckedFields, ABC):
    """A distribution draws labelled examples, and may know its risks. A subclass needs only `sample`.

    The other methods return None where the answer is not known. Make a subclass a frozen dataclass, and its
    fields can be swept. `task` is inferred from a sample unless it is set. A subclass that replaces another
    distribution's `sample` loses its parent's `facts`, `posterior` and exact risks, since they may no longer
    be true. To keep one that is, write a line such as `posterior = Parent.posterior`.

    >>> class Coin(Distribution):
    ...     def sample(self, m, batch=(), generator=None):
    ...         x = torch.randn(*batch, m, 1, generator=generator)
    ...         return x, torch.randint(2, (*batch, m), generator=generator)
    >>> Coin().sample(4, batch=(3,))[0].shape
    torch.Size([3, 4, 1])
    """

    #: Facts that every run on this distribution records beside the risks.
    recorded: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.given is not Distribution.given and is_stale(cls, "given", SAMPLING):
            parent = author_of(cls, "given").__name__
            raise InputError(
                f"{cls.__name__} changes how {parent} samples, which its exact risks would not follow; "
                f"subclass Distribution, and call {parent}'s `sample` from your own"
            )
        cls._reset_stale(KNOWLEDGE, SAMPLING)
        for name in SAMPLING:
            method = inspect.getattr_static(cls, name)
            if method is not vars(Distribution)[name] and not hasattr(method, "unguarded"):
                setattr(cls, name, _guarded(method))

    @classmethod
    def _reset_stale(cls, methods: Sequence[str], sources: Sequence[str]) -> None:
        """Reset to the base class's default each of `methods` whose `sources` this class has replaced."""
        for name in [name for name in methods if is_stale(cls, name, sources)]:
            setattr(cls, name, getattr(Distribution, name))

    @abstractmethod
    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Draw inputs x of shape `(*batch, m, d)` and labels y of shape `(*batch, m)`, on the CPU.

        Take randomness from `generator`, or from the global generators of torch, NumPy and Python, which are
        seeded from it for the length of the call. A sample too large for the free memory is refused. Inputs
        may have more axes, as images do. Your own modules and functions get them in that shape, and pacexp's
        learners get them flattened.
        """

    @property
    def task(self) -> Task | None:
        """Return the prediction task, or None to have it inferred from a sample."""
        return None

    @property
    def notes(self) -> list[str]:
        """Return sentences that a run shows about this distribution, such as how a file was read."""
        return []

    @property
    def pool_size(self) -> int | None:
        """Return the number of rows that all samples are drawn from, if those rows are themselves a sample.

        Trials then share rows, so they are not independent, and the only test sample is `nodes`.

        :meta private:
        """
        return None

    def facts(self) -> dict[str, Any]:
        """Return what bounds may assume, such as `radius`, `mean_sq_norm` and `margin`."""
        return {}

    def posterior(self, x: Tensor) -> Tensor | None:
        """Return P(class | x), of shape (..., n, classes). Binary columns are the labels −1 and +1."""
        return None

    def bayes_rule(self, x: Tensor) -> Tensor | None:
        """Return the best predictions (..., n): the likeliest class (+1 on a binary tie), or E[y | x]."""
        posterior = self.posterior(x)
        if posterior is None:
            return None
        task = Task(posterior.shape[-1])
        return task.decide(posterior[..., 1] - posterior[..., 0] if task.classes == 2 else posterior)

    def bayes_risk(self, loss: str | Loss = "zero_one") -> float | None:
        """Return the least risk of any rule, as an `Estimate` with an error where it is not exact.

        By default it is summed over `nodes`, which must then hold each input only once.
        """
        loss, nodes = shipped_loss(loss), self.nodes()
        # One drawn label at each input says nothing of the noise there.
        if nodes is None or (nodes.method == "sample" and len(nodes.y) == 1):
            return None
        task = task_of(self)
        # With more classes, the logistic loss stands for the cross-entropy.
        if loss != LOGISTIC or not task.classes:
            loss.require_task(task)
        mass = nodes.weights.sum(-2, keepdim=True)
        conditional = nodes.weights / mass.clamp_min(1e-300)
        if loss == SQUARED:
            mean = (conditional * nodes.y).sum(-2, keepdim=True)
            least = nodes.weights * (nodes.y - mean).square()
        elif loss == LOGISTIC:
            least = -torch.xlogy(nodes.weights, conditional)
        else:
            least = (mass - nodes.weights.amax(-2, keepdim=True)) * (2 if loss == HINGE else 1)
        if nodes.method == "exact":
            return float(least.sum((-2, -1)).mean())
        count = len(nodes.x) if nodes.method == "sample" else nodes.replicates
        parts = least.sum(-2).reshape(-1, len(nodes.x)).mean(0).view(count, -1).sum(-1)
        error = float(parts.std()) * count**0.5 if count > 1 else 0.0
        return Estimate(float(parts.sum()), error, nodes.method)

    def risk(self, model: Model, loss: str | Loss = "zero_one") -> Tensor | None:
        """Return the exact risk of each trial's model, in float64 on the model's device.

        Return None for a model or a loss without a closed form. The risk then comes from `nodes` or a test
        sample.
        """
        as_loss(loss)
        return None

    def best_risk(self, hypothesis_class: Any, loss: str | Loss = "zero_one") -> float | None:
        """Return the infimum of the risk over a hypothesis class, as an `Estimate` where it is not exact."""
        as_loss(loss)
        return None

    def nodes(self) -> Nodes | None:
        """Return a finite support or a quadrature rule, for the models that `risk` does not know."""
        return None

    def covering(self, sample: Nodes, seed: int) -> Nodes:
        """Return the test sample with weighted points added in regions that it is too small to reach.

        :meta private:
        """
        return sample

    def draw(
        self, m: int, batch: Sequence[int], generator: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return x, y and each trial's random target, which is None unless the distribution draws one."""
        x, y = self.sample(m, batch=batch, generator=generator)
        return x, y, None

    def given(self, targets: Tensor) -> "Distribution":
        """Return this distribution with each trial's target fixed to the one that `draw` gave."""
        return self


def checked_draw(
    distribution: Distribution, m: int, batch: Sequence[int], generator: torch.Generator
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Call `draw`, check that it gave as many examples as were asked for, and flatten each input."""
    x, y, targets = distribution.draw(m, batch, generator)
    x, y, wanted = as_tensor("x", x), as_tensor("y", y), (*batch, m)
    if x.shape[: len(wanted)] != wanted or x.ndim == len(wanted) or y.shape != wanted:
        raise InputError(
            f"{type(distribution).__name__}.sample({m}, batch={tuple(batch)}) must give x "
            f"({', '.join(map(str, wanted))}, d) and y {wanted}, not {tuple(x.shape)} and {tuple(y.shape)}"
        )
    return x.flatten(len(wanted)), y, targets


def require_sample_fits(distribution: Distribution, m: int, trials: int) -> None:
    """Refuse `trials` samples of m examples if they would take more than the free memory."""
    if m * trials <= _PROBE_EXAMPLES:
        return
    if (needed := m * trials * _example_bytes(distribution)) > _UNCHECKED_BYTES:
        what = (
            f"a sample of {m:,} examples" if trials == 1 else f"a batch of {trials:,} samples of size {m:,}"
        )
        require_room(f"{type(distribution).__name__}: {what}", needed, free_host_memory())


def _probe_size(distribution: Distribution) -> int:
    return min(64, distribution.pool_size or 64)


def _example_bytes(distribution: Distribution) -> int:
    """Measure one example on a small draw, once for each distribution object."""
    if (key := id(distribution)) not in _EXAMPLE_BYTES:
        weakref.finalize(distribution, _EXAMPLE_BYTES.pop, key, None)
        # A sampler that rejects points may ask its parent's `sample` for many, which leads back here.
        _EXAMPLE_BYTES[key] = 0
        m = _probe_size(distribution)
        x, y, _ = distribution.draw(m, (), generator_for("probe"))
        _EXAMPLE_BYTES[key] = sum(getattr(part, "nbytes", 8 * m) for part in (x, y)) // m
    return _EXAMPLE_BYTES[key]


def probe(distribution: Distribution, key: str = "probe") -> tuple[Tensor, Tensor]:
    """Draw four small samples, from the generator that `key` names, to see how a sampler behaves."""
    return checked_draw(distribution, _probe_size(distribution), (4,), generator_for(key))[:2]


def task_of(distribution: Distribution) -> Task:
    """Return the task that a distribution declares, or else the one that its labels suggest."""
    if isinstance(distribution.task, Task):
        return distribution.task
    x, _, task = as_examples(*probe(distribution), distribution.task)
    if not task.classes:
        return task
    # A small sample misses a rare class, but the posterior and the nodes list every class.
    posterior, nodes = distribution.posterior(x), distribution.nodes()
    columns = 0 if posterior is None or posterior.ndim < x.ndim else posterior.shape[-1]
    return Task(max(task.classes, columns, 0 if nodes is None else int(nodes.y.max()) + 1))
