"""Each theorem is a plain function here, and is also declared as a `Bound` that runs can audit.

In the formulas, m is the sample size, k the number of training errors, L_S the empirical risk and L_D the
true risk. δ (`delta`) is the probability with which a bound may fail. τ is a growth function, which the
argument `growth` gives as a `Growth` or as a pair such as `("sauer", 3)`.
"""

# Importing a module declares its bounds.
from pacexp.bounds import linear_pac_bayes  # noqa: F401
from pacexp.bounds.declaration import Bound, bound, shipped_bounds
from pacexp.bounds.descent import subgradient_excess
from pacexp.bounds.exact_laws import (
    coins_expected_sup_gap,
    knn_constant_eta,
    knn_regression_risk,
    memorize_consistency,
    memorize_expected_risk,
    min_norm_expected_risk,
    ols_expected_risks,
    one_nn_limit_two_gaussians,
    threshold_erm_expected_risk,
)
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
from pacexp.bounds.held_out import disagreement_bound
from pacexp.bounds.hypergeometric import hypergeometric_vc
from pacexp.bounds.inversions import betting_upper, clopper_pearson_lower, clopper_pearson_upper, kl_inverse
from pacexp.bounds.least import least_of
from pacexp.bounds.linear_learners import soft_svm_excess, soft_svm_tuned
from pacexp.bounds.lower import (
    minimax_agnostic,
    minimax_realizable,
    nfl_exact_tail,
    nfl_expected_risk,
    nfl_probability,
)
from pacexp.bounds.margin import frobenius_margin, margin_linear, margin_linear_any_norm
from pacexp.bounds.networks import network_growth, network_vc
from pacexp.bounds.occam import (
    compression_binomial,
    mdl_gap,
    mdl_gap_textbook,
    occam_binomial,
    occam_kl,
    stable_compression,
)
from pacexp.bounds.pac_bayes import (
    kl_inverse_torch,
    pac_bayes_draw,
    pac_bayes_kl,
    pac_bayes_kl_torch,
    pac_bayes_linear,
)
from pacexp.bounds.sample_complexity import (
    finite_class_m_pac,
    finite_class_m_uc,
    held_out_m,
    least_m,
    mdl_m,
    minimax_m,
    srm_m,
    vc_classic_m,
    vc_markov_m_uc,
)
from pacexp.bounds.structural import srm_gap
from pacexp.bounds.vc import (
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
    "betting_upper",
    "bound",
    "clopper_pearson_lower",
    "clopper_pearson_upper",
    "coins_expected_sup_gap",
    "compression_binomial",
    "disagreement_bound",
    "finite_class_gap",
    "finite_class_m_pac",
    "finite_class_m_uc",
    "frobenius_margin",
    "growth_halfspaces",
    "growth_intervals",
    "growth_polynomial",
    "growth_thresholds",
    "held_out_m",
    "hypergeometric_vc",
    "kl_inverse",
    "kl_inverse_torch",
    "knn_constant_eta",
    "knn_regression_risk",
    "least_m",
    "least_of",
    "log_growth",
    "margin_linear",
    "margin_linear_any_norm",
    "mdl_gap",
    "mdl_gap_textbook",
    "mdl_m",
    "memorize_consistency",
    "memorize_expected_risk",
    "min_norm_expected_risk",
    "minimax_agnostic",
    "minimax_m",
    "minimax_realizable",
    "network_growth",
    "network_vc",
    "nfl_exact_tail",
    "nfl_expected_risk",
    "nfl_probability",
    "occam_binomial",
    "occam_kl",
    "ols_expected_risks",
    "one_nn_limit_two_gaussians",
    "pac_bayes_draw",
    "pac_bayes_kl",
    "pac_bayes_kl_torch",
    "pac_bayes_linear",
    "sauer",
    "shipped_bounds",
    "soft_svm_excess",
    "soft_svm_tuned",
    "srm_gap",
    "srm_m",
    "stable_compression",
    "subgradient_excess",
    "threshold_erm_expected_risk",
    "vapnik_relative",
    "vc_classic_gap",
    "vc_classic_m",
    "vc_expected_gap",
    "vc_from_growth",
    "vc_markov_gap",
    "vc_markov_m_uc",
    "vc_mcdiarmid_gap",
    "vc_zero_error",
]
