"""Find by simulation the sample size from which a learner meets (ε, δ) on one distribution."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from pacexp._core.errors import InputError
from pacexp.bounds.declaration import Bound
from pacexp.bounds.inversions import clopper_pearson_lower, clopper_pearson_upper
from pacexp.engine.audit import allowance
from pacexp.engine.chunks import run_jobs
from pacexp.engine.measurement import Measurement
from pacexp.engine.options import RunOptions
from pacexp.engine.sampling import Source
from pacexp.engine.sweep import Variant
from pacexp.engine.tables import Point
from pacexp.losses import ZERO_ONE

CONFIDENCE = 0.95
_ALWAYS_TRIED = 32
_MOST_REFINEMENTS = 18
_RESOLUTION = 1.05
_ROUNDING = 1e-12
#: From this size on, a few trials are run first, and no more if most of them fail.
_PILOT_SIZE, _PILOT_TRIALS = 1024, 64


@dataclass(frozen=True)
class Simulation:
    """The simulated size `m` and its interval. A size beyond those that were tried is None.

    `failures` has a row for each size tried, and `limit` says why no larger one was. `point` holds
    the risks and the audited bounds at the estimate, or else at the largest size.
    """

    m: int | None
    low: int
    high: int | None
    failures: pd.DataFrame
    limit: str
    point: Point


def _crossing(rows: dict[int, dict[str, float]], column: str, delta: float) -> tuple[int, int | None]:
    """Return the largest size tried at which the column exceeds δ (0 if none), and the next size tried."""
    last = max((m for m, row in rows.items() if row[column] > delta), default=0)
    return last, min((m for m in rows if m > last), default=None)


def _search(
    measure: Callable[[int], dict[str, float]], delta: float, max_size: int
) -> tuple[dict[int, dict[str, float]], str]:
    """Double until a size is clearly enough, then bisect towards the estimate and its interval's ends."""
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
    variant: Variant,
    allowed_risk: float,
    bounds: list[Bound],
    options: RunOptions,
    *,
    delta: float,
    trials: int,
    sizes: Sequence[int] | None,
    max_size: int,
) -> Simulation:
    """Find the least size from which the risk exceeds `allowed_risk` in at most a share δ of samples.

    Each size has its own samples, so the exact binomial intervals stay valid although earlier results
    choose the sizes; they hold together with probability 0.95. The interval for m assumes that the
    share falls with m.
    """
    intervals = len(sizes) if sizes else max_size.bit_length() + 1 + _MOST_REFINEMENTS
    # A hundredth of the risk of error goes to the pilots.
    level = (1 - CONFIDENCE) / (2 * intervals) / 1.01

    def run(m: int, count: int, audited: list[Bound]) -> Point:
        job = Measurement(source, [variant], m, count, [ZERO_ONE], bounds=audited, delta=delta)
        ((point,),) = run_jobs([job], options)
        return point

    def failures(m: int, count: int, level: float) -> dict[str, float]:
        point = run(m, count, [])
        over = point["test_risk"] - allowed_risk - _ROUNDING
        # An estimated risk too near the line counts against each end of the interval in turn.
        margin = allowance(point["test_risk_error"], count)
        return {
            "m": m,
            "trials": count,
            "share": float((over > 0).mean()),
            "low": clopper_pearson_lower(int((over > margin).sum()), count, level),
            "high": clopper_pearson_upper(int((over > -margin).sum()), count, level),
            "delta": delta,
        }

    def measure(m: int) -> dict[str, float]:
        if m >= _PILOT_SIZE and trials > _PILOT_TRIALS:
            pilot = failures(m, _PILOT_TRIALS, level / 100)
            if pilot["low"] > max(delta, 0.25):
                return pilot
        return failures(m, trials, level)

    if sizes:
        rows, limit = {m: measure(m) for m in sizes}, "sizes holds none larger"
    else:
        rows, limit = _search(measure, delta, max_size)
    (_, estimate), (too_few, _), (_, enough) = (
        _crossing(rows, name, delta) for name in ("share", "low", "high")
    )
    at = estimate or max(rows)
    point = run(at, int(rows[at]["trials"]), bounds)
    table = pd.DataFrame([rows[m] for m in sorted(rows)])
    return Simulation(estimate, too_few + 1, enough, table, limit, point)
