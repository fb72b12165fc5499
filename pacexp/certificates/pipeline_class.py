"""A class, fixed beforehand, that holds a learner's rules together with their preprocessing.

Preprocessing learnt on other rows is a fixed map, and every bound keeps its premises. Learnt on the
sample itself, it makes the features depend on the sample. Norms, margins, priors, codes and
compression then lose their meaning, and only a class that contains every possible pipeline serves:

- Rescaling is affine, so it keeps halfspaces, polynomial signs and dense networks in their class.
- A filled column is affine in two fixed coordinates: its value or 0, and whether it has a gap. The
  j columns with a gap in the sample are one of C(d, j) sets. A gap elsewhere is counted as an error,
  which can only raise the risk and leaves the training errors as they are.
- A one-hot code picks k of the at most m values among m points, in at most Σ_{i≤k} C(m, i) ways.

The numbers j and k are seen in the sample, so δ is shared over them: 1/((j + 1)(j + 2)) for j, and
equally for each column's k.
"""

import pandas as pd

from pacexp.bounds.budget import Budget
from pacexp.bounds.growth import Growth
from pacexp.bounds.inversions import log_choose
from pacexp.data.preprocessing import MOST_LEVELS, OneHot, Preprocessing
from pacexp.facts import Facts


def pipeline_class(
    preprocessing: Preprocessing, features: pd.DataFrame, known: Facts, budget: Budget
) -> tuple[Growth | None, Budget]:
    """Return the growth of a fixed class that holds the whole pipeline, and its part of the budget."""
    codes = [step for step in preprocessing.steps if isinstance(step, OneHot)]
    numeric = [step.name for step in preprocessing.steps if not isinstance(step, OneHot)]
    gaps = sum(features[name].hasnans for name in numeric)
    part = budget.nth(gaps + 1)
    for _ in codes:
        part = part.among(MOST_LEVELS + 1)
    if (affine_growth := known.get("affine_growth")) is None or part.delta <= 1e-200 * budget.delta:
        return None, budget
    growth = affine_growth(preprocessing.dim + gaps)
    choices = [Growth("sauer", code.width) for code in codes]
    if 0 < gaps < len(numeric):
        choices.append(Growth("finite", float(log_choose(len(numeric), gaps))))
    if choices:
        growth = Growth("product", [growth, *choices])
    return growth, part
