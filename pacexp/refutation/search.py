"""Score a bound on many cases, and climb towards those on which it does worst."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from pacexp._core.errors import InputError, NotApplicable
from pacexp._core.resources import CPU
from pacexp._core.seeding import seeds
from pacexp.bounds.declaration import require_premises
from pacexp.engine.audit import LEAST_TRIALS_FOR_MEANS
from pacexp.engine.options import monitor_of
from pacexp.engine.sampling import Source
from pacexp.engine.sweep import Variant
from pacexp.refutation.battery import Family
from pacexp.refutation.cases import OUT_OF_TIME, TOO_COSTLY, Case, Run, Runner
from pacexp.refutation.evidence import Evidence

_MOST_COST = 2**20
#: In each round, the worst case of so many families moves to its neighbours.
_CLIMBERS = 4
#: How many of a family's settings are tried at one size, while the learner or the bound refuses them.
_MOST_ATTEMPTS = 12
#: The shares of the time budget for finding the first cases, and for running one of them.
_STARTS_SHARE, _CASE_SHARE = 0.25, 0.05
#: The shares of the rest by which the first round and the last must end.
_FIRST_ROUND_SHARE, _SEARCH_SHARE = 0.35, 0.5
Item = TypeVar("Item")


class Place(NamedTuple):
    """A place names a case by its family and an index on each axis: sizes, learners, the family's own."""

    family: str
    position: tuple[int, ...]


@dataclass(frozen=True)
class Space:
    """The cases that a search may try."""

    families: Mapping[str, Family]
    variants: Sequence[Variant]
    sizes: Sequence[int]
    seed: int
    delta: float
    test_size: int | None
    _sources: dict[str, Source] = field(default_factory=dict)

    def axes(self, family: str) -> list[Sequence[object]]:
        return [self.sizes, self.variants, *self.families[family].axes]

    def neighbours(self, place: Place) -> Iterator[Place]:
        for axis, values in enumerate(self.axes(place.family)):
            for index in (place.position[axis] - 1, place.position[axis] + 1):
                if 0 <= index < len(values):
                    yield Place(place.family, (*place.position[:axis], index, *place.position[axis + 1 :]))

    def source(self, place: Place, m: int) -> Source:
        family = self.families[place.family]
        values = (axis[index] for axis, index in zip(family.axes, place.position[2:], strict=True))
        distribution = family.make(m, *values)
        if (name := repr(distribution)) not in self._sources:
            self._sources[name] = Source.of(distribution, self.seed)
        return self._sources[name]


@dataclass
class Search:
    """Tries each family once at each size, then moves from the worst cases to their neighbours."""

    runner: Runner
    space: Space
    trials: int
    scored: dict[Place, Evidence] = field(default_factory=dict)
    #: The round in which each place was visited, or −1 if time had run out.
    rounds: dict[Place, int] = field(default_factory=dict)
    _seen: set[str] = field(default_factory=set)

    def run(self, rounds: int) -> None:
        starts = self._starts()
        if math.isfinite(self.runner.seconds) and not self._fit_trials_to_budget(starts.values()):
            for start in starts.values():
                self.runner.drop(start, OUT_OF_TIME)
            return
        self._score(starts, _FIRST_ROUND_SHARE)
        for number in range(1, rounds + 1):
            neighbours = self.space.neighbours
            open_places = (place for place in self.ranked() if set(neighbours(place)) - self.rounds.keys())
            leaders = first_of_each_family(open_places, _CLIMBERS, lambda place: place.family)
            steps = (
                step
                for place in leaders
                for step in neighbours(place)
                if not self._drop_if_late(step, _SEARCH_SHARE)
            )
            self._score({step: case for step in steps if (case := self._visit(step, number))}, _SEARCH_SHARE)

    def ranked(self) -> list[Place]:
        """Return the places that were scored, from the one where the bound does worst."""
        return sorted(self.scored, key=lambda place: self.scored[place].severity, reverse=True)

    def case(self, place: Place, m: int, most_cost: float) -> Case | None:
        """Return the case at a place and size m, or None if it costs too much or is refused."""
        space, runner = self.space, self.runner
        source, variant = space.source(place, m), space.variants[place.position[1]]
        try:
            runner.bound.measured_loss.require_task(source.task)
            case = Case(place.family, source, variant, m, space.delta, space.test_size)
        except InputError as refusal:
            runner.refusals.append(str(refusal))
            return None
        if case.cost > most_cost:
            runner.drop(case, TOO_COSTLY)
            return None
        try:
            require_premises(runner.bound, case.known)
        except NotApplicable as refusal:
            runner.refusals.insert(0, str(refusal))
            return None
        return case

    def evidence(self, runs: Sequence[Run], share: float) -> list[Evidence | None]:
        """Return each run's evidence, or None if it is refused or that `share` of the time is spent."""
        runner, found = self.runner, list[Evidence | None]()
        waiting = deque(runs)
        while waiting:
            try:
                for point in runner.points(list(waiting), share):
                    case = waiting.popleft().case
                    found.append(Evidence.of(runner.bound, case, point) if point else None)
            except InputError as refusal:
                # Some learners refuse a case only on seeing its inputs. Any other error is bad input.
                if not self._learner_refuses(waiting[0].case):
                    raise
                runner.refusals.append(str(refusal))
                monitor_of(runner.options).begin(-sum(run.trials for run in waiting))
                waiting.popleft()
                found.append(None)
        return found

    def _starts(self) -> dict[Place, Case]:
        """Choose a case of each family at each size. Small sizes come first, in case time runs out."""
        space, starts = self.space, dict[Place, Case]()
        randoms = {
            name: np.random.default_rng(seeds(0, 1, space.seed, "starts", name)) for name in space.families
        }
        for size, family in itertools.product(range(len(space.sizes)), space.families):
            grid = list(itertools.product(*(range(len(axis)) for axis in space.axes(family)[1:])))
            for index in randoms[family].permutation(len(grid))[:_MOST_ATTEMPTS]:
                place = Place(family, (size, *grid[index]))
                # Working out a case's known facts can take longer than its trials.
                if self._drop_if_late(place, _STARTS_SHARE if starts else _SEARCH_SHARE):
                    break
                if case := self._visit(place, 0):
                    starts[place] = case
                    break
        return dict(sorted(starts.items(), key=lambda start: list(space.families).index(start[0].family)))

    def _drop_if_late(self, place: Place, share: float) -> bool:
        """List a new place as dropped if that share of the time is spent, and say whether it was."""
        if place in self.rounds or self.runner.seconds_until(share) > 0:
            return False
        self.rounds[place] = -1
        keys = self.space.variants[place.position[1]].keys_at(self.space.sizes[place.position[0]])
        self.runner.dropped.append(keys | {"family": place.family, "trials": 0, "reason": OUT_OF_TIME})
        return True

    def _visit(self, place: Place, number: int) -> Case | None:
        """Mark a place as visited in round `number`, and return its case unless that was met before."""
        if place in self.rounds:
            return None
        self.rounds[place] = number
        m = self.space.sizes[place.position[0]]
        setting = repr((self.space.source(place, m).distribution, m, place.position[1]))
        if setting in self._seen:
            return None
        self._seen.add(setting)
        # A family with no axes is the user's own distribution, which is never too costly.
        return self.case(place, m, _MOST_COST if self.space.families[place.family].axes else math.inf)

    def _score(self, cases: Mapping[Place, Case], share: float) -> None:
        # Should time run out, the costliest cases are the ones left over.
        order = sorted(cases, key=lambda place: cases[place].cost)
        runs = [Run(cases[place], cases[place].affordable_trials(self.trials)) for place in order]
        found = dict(zip(order, self.evidence(runs, share), strict=True))
        self.scored |= {place: each for place in cases if (each := found[place])}

    def _fit_trials_to_budget(self, cases: Iterable[Case]) -> bool:
        """Lower `trials` for a slow learner, and say whether there is time for even its cheapest case."""
        # Running one trial first also keeps a solver's compilation out of the timing.
        usable = (
            each for each in sorted(cases, key=lambda each: each.cost) if not self._learner_refuses(each)
        )
        if (case := next(usable, None)) is None:
            return True
        self.runner.restart()
        fitting, _ = self.runner.trials_within(Run(case, self.trials), _CASE_SHARE * self.runner.seconds)
        least = min(self.trials, LEAST_TRIALS_FOR_MEANS)
        if fitting * _FIRST_ROUND_SHARE / _CASE_SHARE < least:
            return False
        if max(fitting, least) < self.trials:
            self.trials = max(fitting, least)
            self.runner.drop(case, OUT_OF_TIME, self.trials)
        return True

    def _learner_refuses(self, case: Case) -> bool:
        """Say whether one trial raises an `InputError` even without the bound."""
        try:
            with torch.no_grad():
                self.runner.job(Run(case, 1), with_bound=False).measure(*case.source.draw(case.m, 0, 1, CPU))
        except InputError:
            return True
        return False


def first_of_each_family(items: Iterable[Item], count: int, family: Callable[[Item], str]) -> list[Item]:
    """Return the first item of each of the first `count` families."""
    firsts: dict[str, Item] = {}
    for item in items:
        firsts.setdefault(family(item), item)
    return list(firsts.values())[:count]
