"""Follow up a search that found nothing certain, with larger m, other δ, more trials and test points."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pacexp._core.schema import UPPER_MODES
from pacexp.engine.audit import Claim
from pacexp.engine.measurement import DEFAULT_TEST_SIZE
from pacexp.refutation.cases import TOO_COSTLY, Run
from pacexp.refutation.evidence import Evidence
from pacexp.refutation.search import Place, Search, first_of_each_family

CONFIRMATION_FACTOR = 20
#: How many families give a case to the fresh trials, to each kind of follow-up, and as likely failures.
_FINALISTS, _LEADERS, _SUSPECTS = 5, 2, 3
#: A searched case with a p-value this small will almost surely be confirmed.
_CERTAIN = 1e-6
#: By how many standard errors a bound must look false to be confirmed, and to end the search.
_SUSPECT, _PLAIN = 2.5, 5
_OTHER_DELTAS = (0.5, 1e-3, 1e-6)
_MOST_SIZE, _MOST_TRIALS, _MOST_WORK = 2**20, 2**17, 2**32
_NODES_COST = 2**19
_TEST_SIZES = tuple(DEFAULT_TEST_SIZE * 4**power for power in range(1, 5))
#: The share of the time budget by which the follow-up must end.
_SHARE = 0.65


def _family(evidence: Evidence) -> str:
    return evidence.case.family


def finalists(search: Search) -> list[Run]:
    """Return runs of the worst case of each of the worst families, with many times its trials."""
    worst = first_of_each_family((search.scored[place] for place in search.ranked()), _FINALISTS + 1, _family)
    # A bound may be meant for two classes, so a case with more takes no binary case's place.
    if all(search.space.families[_family(each)].task != "multiclass" for each in worst[:_FINALISTS]):
        worst = worst[:_FINALISTS]
    return [Run(each.case, CONFIRMATION_FACTOR * each.claim.trials) for each in worst]


def follow_up(search: Search, extend: bool) -> tuple[list[Evidence], list[Run]]:
    """Return further evidence, and the runs that should refute the bound where it looks false."""
    ranked = [search.scored[place] for place in search.ranked()]
    if not ranked or any(
        each.claim.p_value <= _CERTAIN for each in first_of_each_family(ranked, _FINALISTS, _family)
    ):
        return [], []
    further: list[Evidence] = []
    for each in () if any(map(_is_plainly_false, ranked)) else _further_evidence(search, ranked, extend):
        further.append(each)
        if _is_plainly_false(each):
            break
    # A case's latest trials include its earlier ones.
    latest = {
        repr(each.case.keys) + repr((each.case.source, each.case.delta)): each for each in ranked + further
    }
    suspects = sorted(
        (each for each in latest.values() if each.z_score > _SUSPECT), key=lambda each: -each.z_score
    )
    runs = []
    for suspect in first_of_each_family(suspects, _SUSPECTS, _family):
        if (run := _refuting_run(suspect)) is None:
            search.runner.drop(suspect.case, TOO_COSTLY)
        else:
            runs.append(run)
    return further, runs


def _is_plainly_false(seen: Evidence) -> bool:
    return seen.z_score >= _PLAIN and _refuting_run(seen) is not None


def _further_evidence(search: Search, ranked: list[Evidence], extend: bool) -> Iterator[Evidence]:
    mode = search.runner.bound.mode
    if extend and mode in UPPER_MODES:
        for place in _worsening_places(search):
            yield from _larger_sizes(search, place)
    for leader in first_of_each_family(ranked, _LEADERS, _family):
        yield from _more_trials(search, leader)
    for delta in _OTHER_DELTAS if extend and mode == "HP" else ():
        nearest = sorted(ranked, key=lambda each: -each.slack_used(delta))
        for leader in first_of_each_family(nearest, _LEADERS, _family) if delta != search.space.delta else ():
            for probe in _run(search, Run(replace(leader.case, delta=delta), leader.claim.trials)):
                yield probe
                yield from _more_trials(search, probe)


def _run(search: Search, run: Run) -> Iterator[Evidence]:
    return filter(None, search.evidence([run], _SHARE))


def _more_trials(search: Search, seen: Evidence) -> Iterator[Evidence]:
    """Run many more trials of a case if the bound is nearly tight there, and not yet plainly false."""
    claim = seen.claim
    if claim.is_about_means:
        near = seen.z_score > -2
    else:
        near = seen.slack_used(claim.delta if claim.mode == "HP" else 0) > 0.7
    if near and seen.z_score < _PLAIN:
        yield from _run(search, Run(seen.case, CONFIRMATION_FACTOR * claim.trials))


def _worsening_places(search: Search) -> list[Place]:
    """Return the worst places at the largest size, if the bound does worse there than at 1/16 of it."""
    hardest: dict[int, float] = {}
    for place in search.ranked():
        hardest.setdefault(search.scored[place].case.m, search.scored[place].severity[0])
    largest = max(hardest)
    earlier = min(hardest, key=lambda m: abs(math.log(16 * m / largest)))
    if not hardest[largest] > 1.2 * hardest[earlier]:
        return []
    places = (place for place in search.ranked() if search.scored[place].case.m == largest)
    return first_of_each_family(places, _LEADERS, lambda place: place.family)


def _larger_sizes(search: Search, place: Place) -> Iterator[Evidence]:
    """Multiply m by 4 while the multiplier climbs, and could reach 1 by growing as √m."""
    m, multiplier, stalls = search.scored[place].case.m, search.scored[place].severity[0], 0
    while stalls < 2 and 4 * m <= _MOST_SIZE and multiplier * math.sqrt(_MOST_SIZE / m) >= 1:
        m *= 4
        if (case := search.case(place, m, _MOST_WORK // 100)) is None:
            return
        if (found := next(_run(search, Run(case, case.affordable_trials(search.trials))), None)) is None:
            return
        yield found
        stalls = 0 if found.severity[0] > 1.15 * multiplier else stalls + 1
        multiplier = max(multiplier, found.severity[0])


def _refuting_run(suspect: Evidence) -> Run | None:
    """Return the cheapest run that has four times the trials needed to refute, if they are like these."""
    case, claim = suspect.case, suspect.claim
    choices = [(case, claim)]
    for size in _TEST_SIZES if claim.method != "exact" else ():
        if (case.test_size or 0) < size <= 2**25 // case.source.dim:
            error = 1.5 * _spread_of_loss(claim, case.test_size or DEFAULT_TEST_SIZE) / math.sqrt(size)
            choices.append((replace(case, test_size=size), replace(claim, error=error, method="sample")))
    runs = []
    for each, expected in choices:
        # A case's cost leaves out the nodes on a line, which matter only over very many trials.
        most = min(_MOST_TRIALS, _MOST_WORK // max(each.cost, 0 if claim.method == "exact" else _NODES_COST))
        counts = (2**power for power in range(5, most.bit_length()))
        if needed := next(
            (count for count in counts if _extrapolated(expected, count).p_value <= 1e-4), None
        ):
            runs.append(Run(each, min(4 * needed, most)))
    return min(runs, key=lambda run: run.work, default=None)


def _spread_of_loss(claim: Claim, test_size: int) -> float:
    """Estimate the standard deviation of the loss at one test point."""
    if claim.method == "sample":
        return float(np.mean(claim.error)) * math.sqrt(test_size)
    return claim.loss_scale / 2 or float(np.abs(claim.measured).mean())


def _extrapolated(claim: Claim, trials: int) -> Claim:
    """Return the claim as it would look on that many trials, with overshoots like those that were seen."""
    chosen = np.argsort(claim.overshoot)[((np.arange(trials) + 0.5) * claim.trials / trials).astype(int)]
    # A test of means takes its scale from the first trial, which should be a typical one.
    chosen = np.roll(chosen, trials // 2)
    error = np.broadcast_to(claim.error, claim.trials)[chosen]
    return replace(claim, measured=claim.measured[chosen], claimed=claim.claimed[chosen], error=error)
