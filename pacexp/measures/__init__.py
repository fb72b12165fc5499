"""Measures are the facts that follow from a distribution, a learner and their sample together."""

# Importing a module declares its facts.
from pacexp.measures import (  # noqa: F401
    capacity,
    comparator,
    complexity,
    laws,
    left_out,
    posterior,
    rademacher,
    reference,
    relu_chain,
    support,
)
from pacexp.measures.bayes import bayes_risk, bayes_rule, risk_under
from pacexp.measures.risk import Risk
from pacexp.measures.supremum import supremum_gap

__all__ = ["Risk", "bayes_risk", "bayes_rule", "risk_under", "supremum_gap"]
