"""Solve the soft-SVM's dual, whose solution names the support vectors.

Coordinate descent changes one multiplier at a time, so it pays only as a compiled loop. Where the device
has none, and for the trials on which it stalls, the interior-point method solves the same problem.
"""

from dataclasses import replace

from torch import Tensor

from pacexp.backends.table import routine
from pacexp.solvers.duality import Problem, Solution
from pacexp.solvers.interior_point import interior_point
from pacexp.solvers.soft_margin import SoftMargin, Solved

#: With more examples for each labeling, forming a linear Gram matrix takes longer than sweeping the features.
_GRAM_EXAMPLES = 1024


def solve_dual(svm: SoftMargin, tol: float, max_steps: int) -> list[Solved]:
    """Solve to a relative duality gap of `tol`. The methods limit their own work, and ignore `max_steps`."""
    m, dim = svm.x.shape[-2:]
    small_gram = m < dim and m <= _GRAM_EXAMPLES * min(len(svm.labelings), 4)
    if svm.kernel is not None or small_gram or not (fast := routine("coordinate_descent", svm.x)):
        return _in_smaller_form(svm, tol)

    def solve(x: Tensor, y: Tensor) -> Solution:
        found = Solution(*fast(x, y, svm.lam, svm.bias, tol))
        if not len(stalled := found.unfinished(tol)):
            return found
        (again,) = _in_smaller_form(replace(svm, x=x[stalled], labelings=[y[stalled]]), tol)
        return found.improved_at(stalled, again.solution)

    return svm.solve_on_inputs(solve)


def _in_smaller_form(svm: SoftMargin, tol: float) -> list[Solved]:
    """Solve on the Gram matrix if there is a kernel or m < d, and otherwise on the features."""
    if svm.kernel is not None or svm.x.shape[-2] < svm.x.shape[-1]:
        return svm.solve_on_gram(lambda problem: [_on_gram(problem, tol)])[0]
    return svm.solve_on_features(lambda problem: [interior_point(problem, tol)])[0]


def _on_gram(problem: Problem, tol: float) -> Solution:
    gram, y = problem.data, problem.y
    if not (fast := routine("gram_descent", gram)):
        return interior_point(problem, tol)
    # The routine's running gap drifts by rounding, so it aims below `tol` and is certified afresh.
    coefficients, bias = fast(gram, y, problem.lam, problem.free_bias, 0.9 * tol)
    dual = (coefficients.abs() * (2 * problem.lam * y.shape[-1])).clamp_max(1)
    found = problem.best_constant().improved_by(problem.certify(coefficients, bias, dual))
    if not len(stalled := found.unfinished(tol)):
        return found
    rest = problem if len(stalled) == len(y) else replace(problem, data=gram[stalled], y=y[stalled])
    return found.improved_at(stalled, interior_point(rest, tol))
