"""Search hard cases for a counterexample to a bound, and confirm it on fresh trials."""

import math
from collections.abc import Sequence
from typing import Unpack

import numpy as np

from pacexp._core.errors import (
    InputError,
    as_list,
    require_choice,
    require_delta,
    require_int,
    require_number,
)
from pacexp._core.resources import with_cpu_default
from pacexp._core.schema import MODES
from pacexp.bounds import declaration
from pacexp.bounds.declaration import Bound, select_bounds
from pacexp.distributions.base import Distribution
from pacexp.distributions.gaussians import TwoGaussians
from pacexp.engine.audit import LEAST_TRIALS_FOR_MEANS
from pacexp.engine.options import RunOptions, checked
from pacexp.engine.sampling import Source
from pacexp.engine.sweep import Learners, Sweep, expand
from pacexp.learners.logistic import Logistic
from pacexp.refutation.battery import BATTERY, GIVEN, Family
from pacexp.refutation.cases import LEAST_TRIALS, OUT_OF_TIME, Case, Run, Runner
from pacexp.refutation.follow_up import finalists, follow_up
from pacexp.refutation.search import Search, Space
from pacexp.refutation.verdict import confirm, not_tested
from pacexp.report.result import Result
from pacexp.studies.plan import checked_sizes, checked_trials

#: The share of the time budget in which the confirmations are planned to end.
_PLANNED_SHARE = 0.92


@declaration.bound(mode="HP", title="L_S + 0.3 √((d + 1 + ln(1/δ))/m)")
def plausible_guess(empirical_risk: np.ndarray, dim: int, m: int, delta: float) -> np.ndarray:
    """The worked example: the right shape, with a constant that easy Gaussians let pass."""
    return empirical_risk + 0.3 * math.sqrt((dim + 1 + math.log(1 / delta)) / m)


@with_cpu_default
def refute(
    bound: str | Bound = plausible_guess,
    learner: Learners | None = None,
    distribution: Distribution | None = None,
    *,
    sizes: Sequence[int] = (1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 4096),
    trials: int = 200,
    seed: int = 0,
    delta: float = 0.05,
    sweep: Sweep | None = None,
    families: str | Sequence[str] = "all",
    rounds: int = 4,
    replay: bool = False,
    extend: bool = True,
    test_size: int | None = None,
    time_budget: float = 120,
    **options: Unpack[RunOptions],
) -> Result:
    """Look for a distribution, a sample size and a δ at which `bound` is false for `learner`.

    Each of the battery's `families`, and `distribution` if given, is tried at each of `sizes`, with
    `trials` trials or fewer where they are costly. For `rounds` rounds the worst cases are then varied,
    over the learner's parameters in `sweep` too. If none is plainly false, the nearest get more trials
    and test points, and with `extend` larger sizes and other values of δ. The worst cases are run again
    on fresh trials, and they alone decide: a true bound is refuted with probability at most 0.001.
    The learner defaults to logistic regression, and `test_size` is as for `learning_curve`.

    The follow-up goes as far as m = 2²⁰, δ = 0.5, 10⁻³ and 10⁻⁶, and 2,560,000 test points. The fresh
    trials are 20 times as many as the search's, or as many as a case that looks false should need.
    The families are:

    - pure_noise: labels are coins, in up to 128 dimensions.
    - gaussians: classes overlap or are unbalanced, and inputs are unbounded.
    - near_tie: the sample can barely tell the majority label.
    - scaled_pair: inputs have norms from 0.01 to 10.
    - rare_outlier: a far, mislabelled point is often missing from the sample.
    - random_target: unseen points cannot be guessed.
    - minimax_realizable, minimax_agnostic: no learner does well, without noise and with it.
    - halfspace: margins and label noise on the unit ball.
    - threshold: on the line, where the largest gap in a class is exact.
    - many_classes, regression, sine: tasks that are not binary.

    The search takes about half of `time_budget` seconds, which may be `math.inf`, and the fresh trials are
    sized to fit the rest. Compiling a solver, or one trial, cannot be interrupted. Unless the document says
    `out_of_time`, the result depends on `seed` alone. `replay` skips the search and the budget, and
    tests `distribution` at `sizes` on `trials` trials.

    `documents["refutation"]` holds the `verdict` ("refuted", "not refuted" or "not tested"), the
    `worst_case`, its `replay` command, and the least `multiplier` of the slack that survives. The
    slack is the bound less the empirical risk, or all of a bound on anything but the risk. The worst case's
    `detectable` is the rate of failure that its trials would show with probability 0.9, or the error in a
    mean that they would have shown. `vacuous` says whether the bound was so in every fresh case. The tables
    `search`, `follow_up`, `confirmation` and `dropped` have a row a case; the audit is that of the
    confirmation.

    >>> result = refute(families=["pure_noise"], sizes=[8], trials=50)
    >>> result.documents["refutation"]["verdict"]
    'refuted'
    """
    claimed = _one_bound(bound)
    sizes, trials, seed = checked_sizes(sizes), checked_trials(trials), require_int("seed", seed, 0)
    delta, rounds = require_delta(delta), require_int("rounds", rounds, 0)
    require_choice("replay", replay, [False, True])
    require_choice("extend", extend, [False, True])
    test_size = None if test_size is None else require_int("test_size", test_size)
    if time_budget != math.inf:
        time_budget = require_number("time_budget", time_budget, 0, ends="()")
    runner = Runner(claimed, checked(options), math.inf if replay else time_budget)
    chosen = _chosen_families(families, claimed, distribution)
    learner_sweep = {
        f"learner.{key.removeprefix('learner.')}": values for key, values in (sweep or {}).items()
    }
    variants = expand(TwoGaussians(), Logistic() if learner is None else learner, learner_sweep)[0][1]
    space = Space(chosen, variants, sizes, seed, delta, test_size)
    is_about_means = claimed.mode not in ("HP", "SURE")
    # With fewer trials the audit tests no mean, and the search would be blind.
    search = Search(runner, space, max(trials, LEAST_TRIALS) if is_about_means else trials)
    if claimed.mode == "ASY":
        return not_tested(search, f"it is {MODES['ASY']}")

    if not replay:
        search.run(rounds)
        further, refuting = follow_up(search, extend)
        return confirm(search, further, _fresh_runs(runner, [*refuting, *finalists(search)], seed + 1))
    if distribution is None:
        raise InputError("replay needs the distribution to run again")
    if is_about_means and trials < LEAST_TRIALS_FOR_MEANS:
        return not_tested(search, f"a mean needs {LEAST_TRIALS_FOR_MEANS} trials")
    source = Source.of(distribution, seed)
    claimed.measured_loss.require_task(source.task)
    cases = (Case(GIVEN, source, each, m, delta, test_size) for each in variants for m in sizes)
    return confirm(search, [], [Run(case, trials) for case in cases])


def _one_bound(bound: str | Bound) -> Bound:
    if len(selected := select_bounds(bound)) != 1:
        raise InputError(
            "bound must be one bound: a shipped bound's name, or a function declared with @bound"
        )
    return selected[0]


def _chosen_families(
    names: str | Sequence[str], bound: Bound, distribution: Distribution | None
) -> dict[str, Family]:
    for name in as_list(names):
        require_choice("each of families", name, ["all", *BATTERY])
    chosen = {
        name: family
        for name, family in BATTERY.items()
        if {"all", name} & set(as_list(names)) and family.task in bound.measured_loss.tasks
    }
    if distribution is not None:
        if getattr(distribution, "pool_size", None) is not None:
            raise InputError(
                "distribution: a pool's trials share rows, and a refutation needs independent ones"
            )
        chosen[GIVEN] = Family(lambda m: distribution)
    if not chosen:
        raise InputError(f"families: give a distribution, or a family that has the {bound.loss} loss")
    return chosen


def _fresh_runs(runner: Runner, wanted: Sequence[Run], seed: int) -> list[Run]:
    """Return one run for each point of the tables, on a new seed, with the trials that there is time for.

    The counts are settled before any fresh trial is drawn, as the p-values assume.
    """
    runs: dict[str, Run] = {}
    for run in wanted:
        runs.setdefault(repr(run.case.keys), run)
    planned = 0.0
    for position, (key, run) in enumerate(sorted(runs.items(), key=lambda item: item[1].work)):
        share = (runner.seconds_until(_PLANNED_SHARE) - planned) / (len(runs) - position)
        trials, seconds = runner.trials_within(run, share)
        if trials < run.trials:
            trials = trials if trials >= LEAST_TRIALS_FOR_MEANS else 0
            runner.drop(run.case, OUT_OF_TIME, trials)
        planned += seconds if trials else 0
        runs[key] = Run(run.case.with_seed(seed), trials)
    return [run for run in runs.values() if run.trials]
