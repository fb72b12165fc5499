"""Two false versions of soft-SVM's stability bound, which the audit and `refute` must catch.

python -m pacexp +exp=refute bound=experiments/false_bounds.py:unit_norm learner=soft_svm
python -m pacexp +exp=refute bound=experiments/false_bounds.py:free_bias learner=soft_svm learner.bias=free
"""

from pacexp import NotApplicable
from pacexp.bounds import bound
from pacexp.distributions import Distribution
from pacexp.learners import SoftSVM


@bound(mode="EXP", quantity="unit_norm_risk", loss="hinge", title="stability of w/|w|")
def unit_norm(svm_comparator: float, feature_sq_radius: float, svm_lam: float, m: int) -> float:
    """E L_D^hinge(w/|w|) ≤ inf_u [L_D^hinge(u) + λ|u|²] + 2ρ²/(λm). The theorem speaks of w itself."""
    return svm_comparator + 2 * feature_sq_radius / (svm_lam * m)


@bound(mode="EXP", loss="hinge", title="stability with a free bias")
def free_bias(distribution: Distribution, learner: SoftSVM, radius: float, m: int) -> float:
    """E L_D^hinge ≤ L_D^hinge(0, b) + 2ρ²/(λm) for the best constant b. A free bias is not stable."""
    nodes = distribution.nodes()
    if nodes is None or nodes.method != "exact":
        raise NotApplicable("needs the exact share of positive labels")
    positive = float(nodes.weights[nodes.y > 0].sum())
    return 2 * min(positive, 1 - positive) + 2 * radius**2 / (learner.lam_at(m) * m)
