"""Define the cases of a refutation and their costs, and run them against a deadline."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pacexp._core.fields import set_fields
from pacexp._core.monitor import Monitor
from pacexp._core.schema import UPPER_MODES
from pacexp.bounds.declaration import Bound
from pacexp.distributions.base import Distribution
from pacexp.distributions.finite_support import FiniteSupport
from pacexp.engine.chunks import Measured, run_jobs
from pacexp.engine.measurement import DEFAULT_TEST_SIZE, Measurement, known_facts
from pacexp.engine.options import RunOptions, monitor_of
from pacexp.engine.sampling import Source
from pacexp.engine.sweep import Variant
from pacexp.engine.tables import Point
from pacexp.facts import Facts
from pacexp.learners.base import Samples

TOO_COSTLY, OUT_OF_TIME = "too costly", "out of time"
#: A case that costs more than this gets fewer trials, down to the least.
_FULL_TRIALS_COST, LEAST_TRIALS = 2**17, 50
_CHUNK_COST = 2**25


@dataclass(frozen=True)
class Case:
    """A case is one distribution, learner, sample size and δ, on which a bound is tried."""

    family: str
    source: Source
    variant: Variant
    m: int
    delta: float
    test_size: int | None = None
    known: Facts = field(init=False, compare=False)

    def __post_init__(self) -> None:
        set_fields(self, source=self.source.presented_for(self.variant.learner))
        set_fields(self, known=known_facts(self.source, self.shaped_variant.learner, self.m, self.delta))

    @property
    def shaped_variant(self) -> Variant:
        """Return the variant, with its learner set up for the shape of the inputs."""
        return replace(self.variant, learner=self.source.learner_for_inputs(self.variant.learner))

    @property
    def keys(self) -> dict[str, Any]:
        return self.variant.keys_at(self.m) | {"family": self.family}

    @property
    def cost(self) -> int:
        """Estimate the bytes that one trial touches. Unlike a time, this is the same in every run."""
        features, dim = self.known.get("feature_map"), self.source.dim
        linear = features is not None and features.kernel is None
        exact = linear or dim == 1 or isinstance(self.source.distribution, FiniteSupport)
        # Otherwise test points are scored, perhaps against every training point.
        test_points = self.test_size or (0 if exact else DEFAULT_TEST_SIZE)
        return self.known["learner"].trial_bytes(self.m, dim) + test_points * (self.m + dim) // 5

    def affordable_trials(self, trials: int) -> int:
        return min(trials, max(LEAST_TRIALS, trials * _FULL_TRIALS_COST // self.cost))

    def with_seed(self, seed: int) -> "Case":
        return replace(self, source=replace(self.source, seed=seed))


class Run(NamedTuple):
    case: Case
    trials: int

    @property
    def work(self) -> int:
        return self.trials * self.case.cost


class _OutOfTime(Exception):
    pass


@dataclass(frozen=True, kw_only=True)
class _Timed(Measurement):
    """Runs in chunks of a limited cost, and begins none after the deadline."""

    cost: int
    deadline: float

    @property
    def trial_bytes(self) -> int:
        return max(super().trial_bytes, min(self.cost, _CHUNK_COST))

    def measure(self, samples: Samples, truth: Distribution) -> Measured:
        if time.time() > self.deadline:
            raise _OutOfTime
        return super().measure(samples, truth)


@dataclass
class Runner:
    """Measures one bound on cases within `seconds` in all, and keeps a list of those that it left out."""

    bound: Bound
    options: RunOptions
    seconds: float = math.inf
    #: A row for each case that was dropped or given fewer trials, with the reason.
    dropped: list[dict[str, Any]] = field(default_factory=list)
    #: Why the learner or the bound turned a case down, once for each such case.
    refusals: list[str] = field(default_factory=list)
    began: float = field(default_factory=lambda: time.time())

    def seconds_until(self, share: float) -> float:
        """Return the seconds until this share of the budget is spent."""
        return self.began + share * self.seconds - time.time()

    def restart(self) -> None:
        """Keep the deadline, and count shares of the time that is left from now."""
        self.seconds, self.began = self.seconds_until(1), time.time()

    def drop(self, case: Case, reason: str, trials: int = 0) -> None:
        self.dropped.append(
            case.keys | {"distribution": repr(case.source.distribution), "trials": trials, "reason": reason}
        )

    def job(self, run: Run, deadline: float = math.inf, with_bound: bool = True) -> Measurement:
        case, loss = run.case, self.bound.measured_loss
        return _Timed(
            *(case.source, [case.shaped_variant], case.m, run.trials, [loss]),
            bounds=[self.bound] if with_bound else [],
            delta=case.delta,
            test_size=case.test_size,
            known=[case.known],
            cost=case.cost,
            deadline=deadline,
        )

    def points(self, runs: Sequence[Run], share: float) -> Iterator[Point | None]:
        """Yield each run's point, or None where the bound does not apply or the share of time is spent."""
        done, deadline = 0, self.began + share * self.seconds
        try:
            for (point,) in run_jobs([self.job(run, deadline) for run in runs], self.options):
                done += 1
                yield point if self._applies(point) else None
        except _OutOfTime:
            monitor_of(self.options).begin(-sum(run.trials for run in runs[done:]))
            for run in runs[done:]:
                self.drop(run.case, OUT_OF_TIME)
                yield None

    def _applies(self, point: Point) -> bool:
        """Say whether the bound has a value in every trial. An upper bound has ∞ where it was refused."""
        reason = point.reason(self.bound)
        if self.bound.column("bound") in point.columns and (self.bound.mode in UPPER_MODES or not reason):
            return True
        # The bound's own reason is the one to show first.
        self.refusals.insert(0, reason)
        return False

    def _time_of(self, run: Run) -> float:
        began = time.time()
        list(run_jobs([self.job(run)], self.options | {"monitor": Monitor()}))
        return time.time() - began

    def trials_within(self, run: Run, seconds: float) -> tuple[int, float]:
        """Return how many of a run's trials fit in `seconds` and their time, as timed on growing pilots."""
        if math.isinf(seconds):
            return run.trials, 0.0
        count, earlier = 1, math.inf
        while seconds > 0:
            taken = self._time_of(Run(run.case, count))
            if (needed := taken * run.trials / count) <= seconds:
                return run.trials, needed
            # While the time hardly grows with the trials, it is overhead, and says little of them.
            if count >= run.trials or taken > seconds / (2 if taken < 2 * earlier else 12):
                return int(count * seconds / taken), seconds
            count, earlier = min(run.trials, 4 * count), taken
        return 0, 0.0
