"""Each theorem as a plain function, and its declaration as a bound that runs can audit."""

from pacexp.bounds.declaration import Bound, bound, shipped_bounds
from pacexp.bounds.finite import finite_class_gap
from pacexp.bounds.growth import (
    Growth,
    growth_halfspaces,
    growth_intervals,
    growth_polynomial,
    growth_thresholds,
    log_growth,
    sauer,
    vc_from_growth,
)
from pacexp.bounds.inversions import clopper_pearson_lower, clopper_pearson_upper, kl_inverse
from pacexp.bounds.occam import compression_binomial, mdl_gap, mdl_gap_textbook, occam_binomial, occam_kl
from pacexp.bounds.pac_bayes import pac_bayes_kl
from pacexp.bounds.vc import (
    srm_gap,
    vapnik_relative,
    vc_classic_gap,
    vc_expected_gap,
    vc_markov_gap,
    vc_mcdiarmid_gap,
    vc_zero_error,
)

__all__ = [
    "Bound",
    "Growth",
    "bound",
    "clopper_pearson_lower",
    "clopper_pearson_upper",
    "compression_binomial",
    "finite_class_gap",
    "growth_halfspaces",
    "growth_intervals",
    "growth_polynomial",
    "growth_thresholds",
    "kl_inverse",
    "log_growth",
    "mdl_gap",
    "mdl_gap_textbook",
    "occam_binomial",
    "occam_kl",
    "pac_bayes_kl",
    "sauer",
    "shipped_bounds",
    "srm_gap",
    "vapnik_relative",
    "vc_classic_gap",
    "vc_expected_gap",
    "vc_from_growth",
    "vc_markov_gap",
    "vc_mcdiarmid_gap",
    "vc_zero_error",
]
