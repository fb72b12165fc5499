"""Each class's labelings from its definition, in exact arithmetic, and small awkward samples to try."""

import itertools
import math
from fractions import Fraction

import torch
from hypothesis import strategies as st

from pacexp.classes import (
    AllFunctions,
    Boxes,
    Conjunctions,
    Coordinates,
    Grid,
    Halfspaces,
    Intervals,
    PolynomialSigns,
    RuleTable,
    Thresholds,
)

TABLE = RuleTable([[0, 0, 1, 1, 0], [1, 0, 1, 0, 0], [0, 0, 1, 1, 0], [1, 1, 1, 0, 1], [0, 1, 0, 0, 1]])
ON_LINE = [
    Thresholds(),
    Thresholds(both_directions=True),
    Intervals(),
    Boxes(1),
    Halfspaces(1),
    Halfspaces(1, bias=False),
    PolynomialSigns(0),
    PolynomialSigns(3),
]
GRIDS = [
    Grid(Thresholds(), 4),
    Grid(Intervals(), 4, low=-1, high=1),
    Grid(PolynomialSigns(3), 2),
    Grid(Intervals(), 1),
]
PLANAR = [Boxes(2), Halfspaces(2), Halfspaces(2, bias=False)]
ON_BITS = [Conjunctions(1), Conjunctions(3), Coordinates(3)]
ON_INTEGERS = [AllFunctions(5), AllFunctions(5, default=1), TABLE]
WITH_ERM = [*ON_LINE, *GRIDS, *PLANAR, *ON_BITS, *ON_INTEGERS]


def separable(rows, labels):
    """Whether some w has w·row ≥ 0 on the positives and < 0 on the rest, by Fourier-Motzkin elimination."""
    system = {(tuple(y * value for value in row), y < 0) for row, y in zip(rows, labels, strict=True)}
    for _ in rows[0]:
        above, below = ([each for each in system if side * each[0][0] > 0] for side in (1, -1))
        system = {(row[1:], strict) for row, strict in system if row[0] == 0} | {
            (tuple(a[0] * v - b[0] * u for u, v in zip(a[1:], b[1:], strict=True)), first or second)
            for a, first in above
            for b, second in below
        }
    return not any(strict for _, strict in system)


def _by_hyperplanes(rows):
    common = math.lcm(*(value.denominator for row in rows for value in row))
    rows, found = [[int(value * common) for value in row] for row in rows], [()]
    for m in range(1, len(rows) + 1):
        found = [(*y, last) for y in found for last in (-1, 1) if separable(rows[:m], (*y, last))]
    return [[label > 0 for label in y] for y in found]


def _rules(rules, points):
    """Lists of truth values: what each rule that matters says of the points."""
    t = [point[0] for point in points]
    if isinstance(rules, Thresholds):
        rising = [[value >= cut for value in t] for cut in [*t, math.inf]]
        return rising + [[not label for label in y] for y in rising] * rules.both_directions
    if isinstance(rules, Intervals | Boxes):
        axes = [
            {tuple(low <= value <= high for value in axis) for low in axis for high in axis}
            for axis in zip(*points, strict=True)
        ]
        boxes = [list(map(all, zip(*sides, strict=True))) for sides in itertools.product(*axes)]
        return [*boxes, [False] * len(t)]
    if isinstance(rules, Halfspaces):
        return _by_hyperplanes([[*point, *[Fraction(1)] * rules.bias] for point in points])
    if isinstance(rules, PolynomialSigns):
        between = [(a + b) / 2 for a, b in itertools.pairwise(sorted(set(t)))]
        return [
            [lead * math.prod(value - root for root in roots) >= 0 for value in t]
            for degree in range(rules.degree + 1)
            for roots in itertools.combinations(between, degree)
            for lead in (1, -1)
        ]
    if isinstance(rules, Grid):
        width = Fraction(rules.high - rules.low) / rules.cells
        cells = [min(max((value - Fraction(rules.low)) // width, 0), rules.cells - 1) for value in t]
        return _rules(rules.of, [[Fraction(cell)] for cell in cells])
    if isinstance(rules, Conjunctions):
        return [[False] * len(t)] + [
            [all(ask in (None, bit >= 0.5) for ask, bit in zip(asks, point, strict=True)) for point in points]
            for asks in itertools.product([None, False, True], repeat=rules.dim)
        ]
    if isinstance(rules, Coordinates):
        return [[bit >= 0.5 for bit in axis] for axis in zip(*points, strict=True)]
    table = rules.table if isinstance(rules, RuleTable) else itertools.product([-1, 1], repeat=rules.points)
    return [[row[int(value)] > 0 for value in t] for row in table]


def labelings(rules, x):
    """The labelings of x (m, dim), as sorted lists of ±1."""
    found = _rules(rules, [[Fraction(value) for value in point] for point in x.tolist()])
    return [list(y) for y in sorted({tuple(2 * label - 1 for label in y) for y in found})]


def fewest_errors(rules, x, y):
    return int((torch.tensor(labelings(rules, x)) != y).sum(-1).min())


@st.composite
def samples(draw, rules, most=8, trials=1):
    """x (trials, m, dim) on a small lattice, so that ties, duplicates and lines abound, and any labels."""
    m, dtype = draw(st.integers(1, most)), draw(st.sampled_from([torch.float32, torch.float64]))
    count, top = trials * m, 1 if isinstance(rules, Conjunctions | Coordinates) else 4
    # One number for all the coordinates: hypothesis is slow to draw long lists.
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**32 - 1)))
    x = torch.randint(draw(st.integers(1, top)) + 1, (count, rules.dim), generator=generator).to(dtype)
    y = torch.rand(count, generator=generator) < draw(st.sampled_from([0.5, 0.5, 0.5, 0.3, 0.7, 0, 1]))
    if top > 1 and not isinstance(rules, AllFunctions | RuleTable):
        shift, scale = draw(st.sampled_from([(-2, 1), (-1, 0.25), (0, 2.0**-40), (4096, 1), (-1, 2.0**60)]))
        x = (x + shift) * scale
    return x.reshape(trials, m, -1), (2 * y.to(dtype) - 1).reshape(trials, m)
