import numpy as np
import pytest

from pacexp import bounds

EXACT = [
    "sauer",
    "growth_thresholds",
    "growth_intervals",
    "growth_halfspaces",
    "growth_polynomial",
    "vc_from_growth",
]
ROUNDED = [
    "log_growth",
    "finite_class_gap",
    "vc_expected_gap",
    "vc_markov_gap",
    "srm_gap",
    "mdl_gap_textbook",
    "mdl_gap",
    "clopper_pearson_upper",
    "clopper_pearson_lower",
    "kl_inverse",
    "occam_binomial",
    "occam_kl",
    "vc_mcdiarmid_gap",
    "vc_classic_gap",
    "vapnik_relative",
    "vc_zero_error",
    "compression_binomial",
    "pac_bayes_kl",
    "pac_bayes_linear",
    "hypergeometric_vc",
    "margin_linear",
    "margin_linear_any_norm",
    "soft_svm_excess",
    "soft_svm_tuned",
]


@pytest.mark.parametrize("name", EXACT)
def test_counts_are_exact(reference, name):
    for arguments, value in reference(name):
        assert getattr(bounds, name)(**arguments) == int(value)


@pytest.mark.parametrize("name", ROUNDED)
def test_formulas_match_by_name_and_by_position(reference, name):
    formula = getattr(bounds, name)
    for arguments, value in reference(name):
        np.testing.assert_allclose(formula(**arguments), np.array(value, dtype=float), rtol=1e-9, atol=0)
        assert formula(*arguments.values()) == formula(**arguments)
