"""A search for a shattered set gives a lower bound on the VC dimension of any class."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_instance, require_int
from pacexp._core.fields import Within
from pacexp._core.resources import CPU, require_memory
from pacexp._core.seeding import generator_for
from pacexp.classes.base import MOST_SHATTERED, HypothesisClass
from pacexp.tasks import as_inputs


@dataclass(frozen=True, eq=False)
class ShatteredSet:
    """Holds shattered points (count, dim), which prove that the VC dimension is at least `count`.

    No bound may use that number: bounds need an upper bound.

    >>> ShatteredSet(torch.eye(3))
    VC dimension ≥ 3: a lower bound, witnessed by the shattered `points`
    """

    points: Tensor

    @property
    def vc_dim_at_least(self) -> int:
        """Return the number of shattered points."""
        return len(self.points)

    def __repr__(self) -> str:
        return f"VC dimension ≥ {self.vc_dim_at_least}: a lower bound, witnessed by the shattered `points`"


def search_shattered(
    hypothesis_class: HypothesisClass,
    candidates: Any = None,
    *,
    steps: int = 2000,
    most: int = 12,
    seed: int = 0,
) -> ShatteredSet:
    """Look for a large shattered set, of at most `most` points, by a random walk of `steps` steps.

    Each step adds a point to the set or, failing that, swaps it for a member. Points come from the rows
    of `candidates` (n, dim), by default from the class's `random_points`. The class needs only
    `realizes`. The search stops early on reaching a known `vc_dim`. The limits are 20 points and a million
    steps.

    >>> from pacexp.classes import Boxes
    >>> search_shattered(Boxes(dim=2)).vc_dim_at_least
    4
    """
    require_instance("hypothesis_class", hypothesis_class, HypothesisClass)
    steps, most = Within(1, 10**6).check("steps", steps), require_int("most", most)
    if most > MOST_SHATTERED:
        raise InputError(f"most: too many points to shatter; the limit is {MOST_SHATTERED}, not {most}")
    generator = generator_for("shattered", require_int("seed", seed, 0))
    if candidates is None:
        require_memory(f"a search of {steps:,} steps", 8 * steps * (hypothesis_class.input_dim or 1), CPU)
        stream = hypothesis_class.random_points(steps, generator)
    elif (pool := as_inputs(candidates)).ndim == 2:
        stream = pool[torch.randint(len(pool), (steps,), generator=generator)]
    else:
        raise InputError(f"candidates must have shape (n, d), not {tuple(pool.shape)}")
    # A claimed VC dimension saves steps, and the points found are a proof whatever it says.
    goal = most if hypothesis_class.vc_dim is None else min(most, hypothesis_class.vc_dim)
    found = stream[:0]
    for point in stream.split(1):
        if len(found) >= goal:
            break
        if (found == point).all(-1).any():
            continue
        grown = torch.cat([found, point])
        swapped = torch.cat([found[torch.randperm(len(found), generator=generator)[1:]], point])
        if hypothesis_class.shatters(grown):
            found = grown
        elif len(found) and hypothesis_class.shatters(swapped):
            found = swapped
    return ShatteredSet(found)
