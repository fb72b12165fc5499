"""Everything that pacexp ships passes `pacexp.testing`. A new config file or bound is covered unasked.

The checks are seeded. Under other seeds, a distribution would fail by chance with probability under
1e-6, and a bound with probability under 1e-3.
"""

import functools
import inspect
import warnings
from dataclasses import replace

import pytest
import torch
import yaml

from pacexp import ConvergenceWarning, InputError, classes, distributions, learners, learning_curve
from pacexp.bounds import shipped_bounds
from pacexp.cli.building import build
from pacexp.cli.catalogue import options
from pacexp.testing import check_bound, check_distribution, check_learner

FILES = {group: options(group, []) for group in ("learner", "distribution")}
#: Code paths that no config file selects.
VARIANTS = {
    "learner": {
        "dual_svm": ("soft_svm", {"solver": "dual"}),
        "free_bias_svm": ("soft_svm", {"solver": "dual", "bias": "free"}),
        "unbiased_svm": ("soft_svm", {"bias": "none", "solver": "dual"}),
        "tuned_svm": ("soft_svm", {"lam": learners.TunedLam(1.0, 3.0)}),
        "relu_network": ("network", {"activation": "relu"}),
        "ridge_polynomial": ("least_squares", {"degree": 3, "lam": 0.01}),
    },
    "distribution": {"noisy_ball": ("ball_halfspace", {"noise": 0.1, "profile": "even"})},
}
NAMES = {group: [*FILES[group], *VARIANTS[group]] for group in FILES}
#: Each bound is checked on the first of these where it applies.
SETTINGS = [
    ("noisy_threshold", "erm_grid"),
    ("ball_halfspace", "dual_svm"),
    ("ball_halfspace", "tuned_svm"),
    ("ball_halfspace", "hard_svm"),
    ("ball_halfspace", "perceptron"),
    ("threshold", "erm_thresholds"),
    ("xor", "sign_network"),
    ("random_target", "memorize"),
    ("minimax_realizable", "memorize"),
    ("minimax_agnostic", "memorize"),
    ("zipf", "memorize"),
    ("constant_noise", "one_nn"),
    ("linear_gaussian", "least_squares"),
    ("polynomial_target", "srm"),
    ("noisy_sine", "knn"),
]
SIZES = (1, 4, 32)


def config(group, name):
    if name in VARIANTS[group]:
        parent, changes = VARIANTS[group][name]
        return config(group, parent) | changes
    own = yaml.safe_load(FILES[group][name].read_bytes())
    parents = [config(group, parent) for parent in own.pop("defaults", []) if parent != "_self_"]
    return functools.reduce(dict.__or__, [*parents, own])


@functools.cache
def shipped(group, name):
    return build(group, config(group, name))


@functools.cache
def applicable_bounds(distribution, learner):
    setting = shipped("distribution", distribution), shipped("learner", learner)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        columns = learning_curve(*setting, SIZES, 1, test_size=None, device="cpu").trials
    return {column.partition("/bound/")[2] for column in columns}


def check_shipped_learner(name, **settings):
    learner = shipped("learner", name)
    *others, last = None, *(shipped("distribution", each) for each in ("boolean_cube", "discrete"))
    for distribution in others:
        try:
            return check_learner(learner, distribution, **settings)
        except AssertionError as error:
            if "pass a distribution" not in str(error) and not isinstance(error.__cause__, InputError):
                raise
    return check_learner(learner, last, **settings)


@pytest.mark.parametrize("name", NAMES["distribution"])
def test_distribution(name):
    check_distribution(shipped("distribution", name))


@pytest.mark.parametrize("name", NAMES["learner"])
def test_learner(name):
    check_shipped_learner(name)


@pytest.mark.parametrize("name", NAMES["learner"])
def test_learner_on_another_device(name, lazy_device):
    check_shipped_learner(name, device=lazy_device)


@pytest.mark.parametrize("name", shipped_bounds())
def test_bound(name):
    suited = next((each for each in SETTINGS if name in applicable_bounds(*each)), None)
    assert suited, f"add to SETTINGS a distribution and a learner for which {name} applies"
    setting = map(shipped, ("distribution", "learner"), suited)
    check_bound(shipped_bounds()[name], *setting, sizes=SIZES, trials=60)
