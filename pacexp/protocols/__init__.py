"""Studies that return a `Result`."""

from pacexp.protocols.approximation import approximation_estimation
from pacexp.protocols.certification.from_model import certify_model
from pacexp.protocols.certification.from_table import certify
from pacexp.protocols.curve import learning_curve
from pacexp.protocols.random_labels import capacity
from pacexp.protocols.refutation.protocol import refute
from pacexp.protocols.representative import uniform_convergence
from pacexp.protocols.shattered import shattering
from pacexp.protocols.sizing.question import sample_size
from pacexp.protocols.structural import structural_risk
from pacexp.protocols.variance import bias_variance

__all__ = [
    "approximation_estimation",
    "bias_variance",
    "capacity",
    "certify",
    "certify_model",
    "learning_curve",
    "refute",
    "sample_size",
    "shattering",
    "structural_risk",
    "uniform_convergence",
]
