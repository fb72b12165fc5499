"""Certificates that a network earns by the way that it is trained, beside its test error."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import torch

from pacexp._core.errors import InputError, NotApplicable
from pacexp._core.monitor import training_reported_to
from pacexp.bounds.declaration import bound
from pacexp.bounds.occam import occam_binomial
from pacexp.certificates.certify import certify
from pacexp.certificates.statement import with_remarks
from pacexp.distributions.base import Distribution
from pacexp.distributions.glyphs import Glyphs
from pacexp.engine.options import RunOptions, monitor_of
from pacexp.engine.sampling import draw_test, draw_training
from pacexp.engine.sweep import Learners
from pacexp.learners.base import Learner
from pacexp.models.adapters import ModuleModel
from pacexp.report.result import Result

_TEST_SIZE = 10_000
_COLLAPSED = (
    "WARNING: the posterior ended near chance. Unless the labels are noise, it collapsed to its prior or "
    "diverged: lower learner.kl_weight, change learner.lr, or give it more examples or epochs."
)


def deep_certificate(
    data: Any = None,
    target: Any = None,
    learner: Learners | None = None,
    *,
    test: Any = None,
    methods: Mapping[str, Learner] | None = None,
    distribution: Distribution | None = None,
    m: int = 8000,
    seed: int = 0,
    delta: float = 0.05,
    copies: str = "detect",
    unlabelled: Any = None,
    **options: Unpack[RunOptions],
) -> Result:
    """Run `certify` with no rows held out, for learners that earn their own bound, as `PickToLearn` does.

    `data`, `target`, `test`, `copies` and `unlabelled` are as for `certify`. The test error is a measurement,
    and no part of the certificate. Without `data`, m training examples and 10,000 test examples are drawn
    from `distribution`, which by default is `Glyphs`.

    `methods` names the learners to use if `learner` is not given. All of them are compared on drawn examples,
    and only the first is run on your own `data`. In a run folder, the training is charted for TensorBoard,
    and saved so that it can be resumed.

    >>> from pacexp.learners import KNN, HeldOut
    >>> certificate = deep_certificate(learner=HeldOut(KNN(1)), m=500).documents["certificate"]
    >>> certificate["test_error"] < certificate["upper"], certificate["total_delta"]
    (True, 0.05)
    """
    named = {name: each for name, each in (methods or {}).items() if each is not None}
    if learner is None and not named:
        raise InputError("learner needs a value, such as held_out, pick_to_learn or pac_bayes")
    notes = []
    if learner is None and data is not None:
        name, learner = next(iter(named.items()))
        notes.append(f"No learner was given, so this is {name}; the choices are {', '.join(named)}.")
    if data is None:
        distribution = distribution or Glyphs()
        copies = "independent"
        data, target = (each[0].numpy() for each in draw_training(distribution, m, 1, seed=seed))
        test = tuple(each.numpy() for each in draw_test(distribution, _TEST_SIZE, seed=seed))
        notes.append(f"No data was given, so these are {len(data):,} examples of {distribution!r}.")
    with training_reported_to(monitor_of(options)):
        result = certify(
            data,
            target,
            learner or named,
            holdout=0,
            test=test,
            seed=seed,
            delta=delta,
            copies=copies,
            unlabelled=unlabelled,
            **options,
        )
    certificate = result.documents["certificate"]
    if "posterior_kl" in certificate["fit"] and certificate["errors"] >= 0.9 * certificate["majority_errors"]:
        notes.append(_COLLAPSED)
    return with_remarks(result, notes)


@bound(mode="HP", title="counting the weights' bits")
def weight_count(model: Any, errors: np.ndarray, m: int, delta: float) -> Any:
    """Occam's bound for a module that its weights and buffers fix, each written out in full."""
    if not isinstance(model, ModuleModel):
        raise NotApplicable("counts the weights of a module")
    tensors: list[torch.Tensor] = [*model.members[0].parameters(), *model.members[0].buffers()]
    return occam_binomial(errors, m, sum(8 * each.nbytes for each in tensors), delta)
