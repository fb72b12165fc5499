import json
from pathlib import Path

import numpy as np
import pytest
import torch

from pacexp import bounds

TESTS = Path(__file__).parents[1]
NAMES = list(
    dict.fromkeys(row["name"] for row in json.loads((TESTS / "reference.json").read_text())["values"])
)
FORMULAS = [name for name in NAMES if name in bounds.__all__]
COUNTS = ("sauer", "growth_", "vc_from_growth", "finite_class_m_", "vc_classic_m")

#: For each formula that takes arrays: the argument that differs between trials, and some values of it.
PER_TRIAL = {
    "clopper_pearson_upper": ("k", [0, 7, 3, 7]),
    "clopper_pearson_lower": ("k", [0, 7, 3, 7]),
    "kl_inverse": ("q", [0, 0.3, 1, 1e-9]),
    "finite_class_gap": ("m", [1, 10, 10**9, 10]),
    "log_growth": ("m", [1, 10, 10**9, 10]),
    "vc_expected_gap": ("m", [1, 10, 10**9, 10]),
    "vc_markov_gap": ("delta", [0.5, 0.1, 1e-20, 0.1]),
    "vc_mcdiarmid_gap": ("m", [1, 10, 10**9, 10]),
    "vc_classic_gap": ("m", [1, 10, 10**9, 10]),
    "vc_zero_error": ("m", [1, 10, 10**9, 10]),
    "vapnik_relative": ("k", [0, 7, 3, 7]),
    "hypergeometric_vc": ("k", [0, 7, 3, 7]),
    "srm_gap": ("n", [1, 2, 50, 2]),
    "mdl_gap": ("bits", [0, 1, 2000, 1]),
    "mdl_gap_textbook": ("bits", [0, 1, 2000, 1]),
    "occam_binomial": ("bits", [0, 1, 2000, 1]),
    "occam_kl": ("k", [0, 7, 3, 7]),
    "compression_binomial": ("s", [0, 7, 3, 7]),
    "pac_bayes_kl": ("gibbs", [0, 0.3, 1, 1e-9]),
    "pac_bayes_linear": ("mu", [0, 1, 30, 1]),
    "margin_linear": ("ramp", [0, 0.3, 1, 1e-9]),
    "margin_linear_any_norm": ("w_norm", [0, 2, 2.1, 1e6]),
    "soft_svm_excess": ("lam", [1e-6, 0.1, 1, 0.1]),
}


def test_every_reference_name_is_tested_here_or_with_its_distribution():
    elsewhere = "".join(path.read_text("utf-8") for path in (TESTS / "distributions").glob("*.py"))
    assert [name for name in NAMES if name not in FORMULAS and f'reference("{name}")' not in elsewhere] == []


@pytest.mark.parametrize("name", FORMULAS)
def test_formulas_match_by_name_and_by_position(reference, name):
    formula = getattr(bounds, name)
    for arguments, value in reference(name):
        found = formula(**arguments)
        if name.startswith(COUNTS):
            assert found == int(value)
        else:
            np.testing.assert_allclose(np.array(found, float), np.array(value, float), rtol=1e-9, atol=0)
        assert formula(*arguments.values()) == found


@pytest.mark.parametrize("name", PER_TRIAL)
def test_arrays_and_tensors_equal_one_call_a_trial(reference, name):
    formula, (varied, values), arguments = getattr(bounds, name), PER_TRIAL[name], reference(name)[-1][0]
    looped = [formula(**arguments | {varied: value}) for value in values]
    assert all(type(value) is float for value in looped)
    for batch in (np.reshape(values, (2, 2)), torch.tensor(values, dtype=torch.float64).view(2, 2)):
        found = formula(**arguments | {varied: batch})
        np.testing.assert_allclose(found, np.reshape(looped, (2, 2)), rtol=1e-12)
