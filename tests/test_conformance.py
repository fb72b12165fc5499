"""Everything that pacexp ships passes `pacexp.testing`. A new config file or bound is covered unasked.

The checks are seeded. Under another seed, a distribution would fail by chance with probability under
1e-6, and a bound with probability under 1e-3. tests/testing/ shows that each check can fail.
"""

import contextlib
import dataclasses
import functools
import inspect
import math
import warnings

import pytest
import torch
import yaml

from pacexp import ConvergenceWarning, InputError, distributions, learners, learning_curve
from pacexp.bounds import shipped_bounds
from pacexp.classes import DyadicTrees
from pacexp.cli.building import build
from pacexp.cli.catalogue import options
from pacexp.testing import check_bound, check_distribution, check_learner

FILES = {group: options(group, []) for group in ("learner", "distribution")}
ROWS = {"size": [1, 1, 1, 2, 5], "colour": list("rrgbb"), "kind": list("aabbc")}
POOL = torch.randn(22_000, 2, generator=torch.Generator().manual_seed(0))
LINE = learners.ModuleLearner(torch.nn.Linear, steps=5)
#: Code paths that no config file selects: a file's name, and the changes to it.
VARIANTS = {
    "learner": {
        "dual_svm": ("soft_svm", {"solver": "dual"}),
        "free_bias_svm": ("soft_svm", {"solver": "dual", "bias": "free"}),
        "tuned_svm": ("soft_svm", {"lam": learners.TunedLam(1.0, math.sqrt(2))}),
        "kernel_svm": ("soft_svm", {"kernel": "rbf"}),
        "kernel_hard_svm": ("hard_svm", {"kernel": "poly", "bias": "free"}),
        "cubic_ridge": ("least_squares", {"degree": 3, "lam": 0.01}),
        "randomised_line": ("pac_bayes", {"learner": LINE, "prior": 0.3, "randomised": True, "draws": 2}),
        "held_out_logistic": ("held_out", {"learner": learners.Logistic(lam=0.1)}),
        "textbook_svm": ("soft_svm", {"solver": "subgradient", "max_steps": 30}),
        "minibatch_svm": ("soft_svm", {"solver": "subgradient", "max_steps": 30, "batch_size": 2}),
        "minimum_norm": ("least_squares", {"bias": "none"}),
    },
    "distribution": {
        "table": ("table", {"data": ROWS}),
        "regression_table": ("table", {"data": ROWS, "target": "size", "regression": True}),
        "pool": (
            "pool",
            {"train": (POOL[:20_000], POOL[:20_000, 0] > 0), "test": (POOL[20_000:], POOL[20_000:, 0] > 0)},
        ),
        "wide_linear": ("linear_gaussian", {"dim": 20}),
    },
}
NAMES = {group: list(FILES[group] | VARIANTS[group]) for group in FILES}
#: Pairs with an exact risk for models that `check_distribution` does not build.
EXACT_RISKS = [
    ("erm_intervals", "noisy_interval"),
    ("erm_polynomial", "polynomial_target"),
    ("erm_boxes", "box"),
    ("mdl", "noisy_threshold"),
    ("memorize", "threshold"),
    ("cubic_ridge", "noisy_sine"),
    ("least_squares", "linear_gaussian"),
]
LEARNERS = [(name, None) for name in NAMES["learner"]] + EXACT_RISKS
#: Each bound is checked on the first of these where it applies.
SETTINGS = [
    ("erm_grid", "noisy_threshold"),
    ("tuned_svm", "ball_halfspace"),
    ("hard_svm", "ball_halfspace"),
    ("perceptron", "ball_halfspace"),
    ("mdl", "noisy_threshold"),
    ("srm", "polynomial_target"),
    ("memorize", "random_target"),
    ("memorize", "minimax_realizable"),
    ("memorize", "minimax_agnostic"),
    ("memorize", "zipf"),
    ("one_nn", "constant_noise"),
    ("least_squares", "linear_gaussian"),
    ("minimum_norm", "wide_linear"),
    ("knn", "noisy_sine"),
    ("sign_network", "discrete"),
    ("relu_network", "noisy_threshold"),
    ("held_out_logistic", "noisy_threshold"),
    ("randomised_line", "noisy_threshold"),
    ("disagreement", "noisy_threshold"),
    ("textbook_svm", "ball_halfspace"),
    ("minibatch_svm", "ball_halfspace"),
]
SIZES = (1, 4, 32)
#: Further Adam steps run no further code, and amplify rounding.
FEW_STEPS = {"steps": 10, "epochs": None, "rounds": 2, "final": 0, "draws": 1}
#: The lazy device takes milliseconds for each operation, so there the loops are cut short.
SHORTENED = FEW_STEPS | {"steps": 2, "max_updates": 3, "code": DyadicTrees(depth=2)}
#: An unfinished solver's scores depend on its path, so with these only its tensors' device is checked.
UNFINISHED = {"max_steps": 1, "tol": 0.9}


def read_config(group, name):
    """An option file and its parents, without the values that come from other keys."""
    own = yaml.safe_load(FILES[group][name].read_bytes())
    merged = {}
    for parent in own.pop("defaults", ["_self_"])[:-1]:
        merged |= read_config(group, parent)
    return merged | {key: value for key, value in own.items() if "${" not in str(value)}


@functools.cache
def shipped(group, name):
    file, changes = VARIANTS[group].get(name, (name, {}))
    return build(group, read_config(group, file) | changes)


def with_fields(learner, values):
    if hasattr(learner, "learner"):
        learner = dataclasses.replace(learner, learner=with_fields(learner.learner, values))
    return dataclasses.replace(learner, **{key: values[key] for key in values.keys() & vars(learner).keys()})


def check_on_suited_inputs(learner, distribution, **settings):
    """On the named distribution; or else on the check's own, on bits or on whole numbers."""
    *others, last = [distribution] if distribution else [None, "boolean_cube", "discrete"]
    for name in others:
        try:
            return check_learner(learner, name and shipped("distribution", name), **settings)
        except AssertionError as error:
            if "pass a distribution" not in str(error) and not isinstance(error.__cause__, InputError):
                raise
    return check_learner(learner, shipped("distribution", last), **settings)


@functools.cache
def applicable_bounds(learner, distribution):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        setting = shipped("distribution", distribution), shipped("learner", learner)
        result = learning_curve(*setting, SIZES, 1, bounds=list(shipped_bounds()), device="cpu")
    return {column.partition("/bound/")[2] for column in result.trials}


@pytest.mark.parametrize(
    ("group", "package", "base"),
    [("learner", learners, learners.Learner), ("distribution", distributions, distributions.Distribution)],
)
def test_every_public_class_has_a_config_file(group, package, base):
    public = {each for each in vars(package).values() if inspect.isclass(each) and issubclass(each, base)}
    assert public - {type(shipped(group, name)) for name in NAMES[group]} == {base}


@pytest.mark.parametrize("name", NAMES["distribution"])
def test_distribution(name):
    check_distribution(shipped("distribution", name))


@pytest.mark.parametrize(("name", "distribution"), LEARNERS)
def test_learner(name, distribution):
    check_on_suited_inputs(with_fields(shipped("learner", name), FEW_STEPS), distribution)


@pytest.mark.filterwarnings("ignore::pacexp.ConvergenceWarning")
@pytest.mark.parametrize("name", NAMES["learner"])
def test_a_fit_neither_changes_nor_keeps_the_users_array(name):
    learner = with_fields(shipped("learner", name), FEW_STEPS)
    for distribution in ("noisy_threshold", "box", "boolean_cube", "discrete"):
        x, y = shipped("distribution", distribution).sample(24, (), torch.Generator().manual_seed(0))
        array = x.double().numpy().copy()
        with contextlib.suppress(InputError):
            model = learner.fit(array, y.numpy()).model
            break
    model.predict(array)
    assert (array == x.numpy()).all()
    before = model(x).clone()
    array[:] = array[::-1].copy() + 1
    assert torch.equal(model(x), before)


@pytest.mark.parametrize("name", shipped_bounds())
def test_bound(name):
    learner, distribution = next((pair for pair in SETTINGS if name in applicable_bounds(*pair)), ("", ""))
    assert learner, f"add to SETTINGS a learner and a distribution for which {name} applies"
    setting = shipped("learner", learner), shipped("distribution", distribution)
    check_bound(shipped_bounds()[name], *setting, sizes=SIZES, trials=40)


@pytest.mark.parametrize("name", NAMES["distribution"])
def test_distribution_on_the_lazy_device(name, lazy_device):
    check_distribution(shipped("distribution", name), device=lazy_device)


@pytest.mark.parametrize(("name", "distribution"), LEARNERS)
def test_learner_on_the_lazy_device(name, distribution, lazy_device, monkeypatch):
    learner = with_fields(shipped("learner", name), SHORTENED)
    unfinished = with_fields(learner, UNFINISHED)
    tolerance = 1e-3 if unfinished == learner else math.inf
    if unfinished != learner:
        monkeypatch.setattr("pacexp.solvers.interior_point._MAX_STEPS", 2)
    check_on_suited_inputs(unfinished, distribution, m=5, tolerance=tolerance, device=lazy_device)


@pytest.mark.cuda
@pytest.mark.parametrize("name", NAMES["distribution"])
def test_distribution_on_cuda(name):
    check_distribution(shipped("distribution", name), device="cuda")


@pytest.mark.cuda
@pytest.mark.parametrize(("name", "distribution"), LEARNERS)
def test_learner_on_cuda(name, distribution):
    learner = with_fields(shipped("learner", name), FEW_STEPS)
    # An objective within `tol` of the least fixes the scores only to about its square root.
    tolerance = 0.1 if isinstance(learner, learners.SoftSVM | learners.HingeMinimizer) else 1e-3
    check_on_suited_inputs(learner, distribution, tolerance=tolerance, device="cuda")
