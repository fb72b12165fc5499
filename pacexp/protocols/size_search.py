"""Find by simulation the sample size from which a learner meets (ε, δ) on one distribution."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from pacexp.bounds.inversions import clopper_pearson_lower, clopper_pearson_upper
from pacexp.engine.audit import allowance
from pacexp.engine.chunks import Job, run_jobs
from pacexp.engine.measurement import Measurement, known_facts
from pacexp.engine.monitor import RunOptions
from pacexp.engine.sampling import Source
from pacexp.engine.tables import gather
from pacexp.errors import InputError
from pacexp.learners.base import Learner

CONFIDENCE = 0.95
_ALWAYS_TRIED = 32
_MOST_REFINEMENTS = 18
_RESOLUTION = 1.05
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Simulation:
    """The estimate and its interval, None where the sizes tried do not reach that far.

    `failures` has a row for each size tried, and `limit` says why no larger one was.
    """

    m: int | None
    low: int
    high: int | None
    failures: pd.DataFrame
    limit: str


def _crossing(rows: dict[int, dict[str, float]], column: str, delta: float) -> tuple[int, int | None]:
    """The largest size tried at which the column exceeds δ (0 if none), and the next size tried."""
    last = max((m for m, row in rows.items() if row[column] > delta), default=0)
    return last, min((m for m in rows if m > last), default=None)


def _search(
    measure: Callable[[int], dict[str, float]], delta: float, max_size: int
) -> tuple[dict[int, dict[str, float]], str]:
    """Double until a size is clearly enough, then bisect towards the estimate and the ends of its interval."""
    rows, limit, m = {}, f"max_size is {max_size:,}", 1
    while True:
        try:
            rows[m] = measure(m)
        except InputError as refusal:
            if not rows:
                raise
            limit = str(refusal)
            break
        settled = rows[m]["high"] <= delta or rows[m]["share"] == 0
        if m == max_size or (settled and m >= _ALWAYS_TRIED):
            break
        m = min(2 * m, max_size)
    for _ in range(_MOST_REFINEMENTS):
        brackets = [_crossing(rows, column, delta) for column in ("share", "low", "high")]
        wide = [(a, b) for a, b in brackets if b is not None and b > max(a + 1, a * _RESOLUTION)]
        if not wide:
            break
        a, b = max(wide, key=lambda bracket: bracket[1] / bracket[0])
        m = min(max(round(math.sqrt(a * b)), a + 1), b - 1)
        rows[m] = measure(m)
    return rows, limit


def simulate(
    source: Source,
    learner: Learner,
    allowed_risk: float,
    delta: float,
    trials: int,
    sizes: Sequence[int] | None,
    max_size: int,
    options: RunOptions,
) -> Simulation:
    """The least size from which the risk exceeds `allowed_risk` in at most a share δ of samples.

    Each size has its own samples, so the exact binomial intervals stay valid although earlier results
    choose the sizes; they hold together with probability 0.95. The interval for m assumes that the
    share falls with m.
    """
    most_tried = len(sizes) if sizes else max_size.bit_length() + 1 + _MOST_REFINEMENTS
    level = (1 - CONFIDENCE) / (2 * most_tried)

    def measure(m: int) -> dict[str, float]:
        measurement = Measurement(
            source, [known_facts(source, learner, m, delta)], ["zero_one"], [], [], None
        )
        job = Job(source, m, trials, measurement, learner.trial_bytes(m, source.dim), f"risks of {learner!r}")
        columns, _ = gather(list(run_jobs([job], options)), 0)
        over = columns["zero_one/test_risk"] - allowed_risk - _ROUNDING
        # An estimated risk too near the line counts against each end of the interval in turn.
        doubt = allowance(columns["zero_one/test_risk_error"], trials)
        return {
            "m": m,
            "trials": trials,
            "share": float((over > 0).mean()),
            "low": clopper_pearson_lower(int((over > doubt).sum()), trials, level),
            "high": clopper_pearson_upper(int((over > -doubt).sum()), trials, level),
            "delta": delta,
        }

    if sizes:
        rows, limit = {m: measure(m) for m in sizes}, "sizes holds none larger"
    else:
        rows, limit = _search(measure, delta, max_size)
    (_, estimate), (too_few, _), (_, enough) = (
        _crossing(rows, name, delta) for name in ("share", "low", "high")
    )
    return Simulation(estimate, too_few + 1, enough, pd.DataFrame([rows[m] for m in sorted(rows)]), limit)
