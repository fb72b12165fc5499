"""A laboratory for statistical learning theory in PyTorch."""

import importlib
from typing import TYPE_CHECKING, Any

from pacexp._core.errors import ConvergenceWarning, InputError, NotApplicable

if TYPE_CHECKING:
    from pacexp.certificates.certify import certify
    from pacexp.certificates.certify_model import certify_model
    from pacexp.certificates.deep import deep_certificate
    from pacexp.certificates.evaluate import evaluate
    from pacexp.certificates.plot_model import plot_model
    from pacexp.certificates.risk_logger import RiskLogger
    from pacexp.engine.sampling import draw_test, draw_training
    from pacexp.refutation.protocol import refute
    from pacexp.report.loading import load
    from pacexp.report.result import Result
    from pacexp.studies.approximation import approximation_estimation
    from pacexp.studies.bias_variance import bias_variance
    from pacexp.studies.capacity import capacity
    from pacexp.studies.diagrams import boolean_function
    from pacexp.studies.generalization import generalization_measures
    from pacexp.studies.learning_curve import learning_curve
    from pacexp.studies.shattering import shattering
    from pacexp.studies.sizing.question import sample_size
    from pacexp.studies.structural_risk import structural_risk
    from pacexp.studies.training_curve import training_curve
    from pacexp.studies.uniform_convergence import uniform_convergence

#: The module that defines each public name. It is imported on first use, so `--help` need not wait for torch.
_DEFINED_IN = {
    "Result": "report.result",
    "RiskLogger": "certificates.risk_logger",
    "approximation_estimation": "studies.approximation",
    "bias_variance": "studies.bias_variance",
    "boolean_function": "studies.diagrams",
    "capacity": "studies.capacity",
    "certify": "certificates.certify",
    "certify_model": "certificates.certify_model",
    "deep_certificate": "certificates.deep",
    "draw_test": "engine.sampling",
    "draw_training": "engine.sampling",
    "evaluate": "certificates.evaluate",
    "generalization_measures": "studies.generalization",
    "learning_curve": "studies.learning_curve",
    "load": "report.loading",
    "plot_model": "certificates.plot_model",
    "refute": "refutation.protocol",
    "sample_size": "studies.sizing.question",
    "shattering": "studies.shattering",
    "structural_risk": "studies.structural_risk",
    "training_curve": "studies.training_curve",
    "uniform_convergence": "studies.uniform_convergence",
}
_PUBLIC_MODULES = (
    *("bounds", "classes", "data", "distributions", "facts", "learners"),
    *("losses", "measures", "models", "sklearn", "tasks", "testing"),
)


def __getattr__(name: str) -> Any:
    if name in _DEFINED_IN:
        return getattr(importlib.import_module(f"pacexp.{_DEFINED_IN[name]}"), name)
    if name in _PUBLIC_MODULES:
        return importlib.import_module(f"pacexp.{name}")
    raise AttributeError(f"module 'pacexp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


__all__ = [
    "ConvergenceWarning",
    "InputError",
    "NotApplicable",
    "Result",
    "RiskLogger",
    "approximation_estimation",
    "bias_variance",
    "boolean_function",
    "capacity",
    "certify",
    "certify_model",
    "deep_certificate",
    "draw_test",
    "draw_training",
    "evaluate",
    "generalization_measures",
    "learning_curve",
    "load",
    "plot_model",
    "refute",
    "sample_size",
    "shattering",
    "structural_risk",
    "training_curve",
    "uniform_convergence",
]
