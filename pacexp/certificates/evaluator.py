"""Assess the models of a user's own training loop, for `evaluate` and `RiskLogger`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError, require_choice
from pacexp._core.fingerprints import fingerprints
from pacexp._core.inputs import as_array, as_rows, count_rows, is_array
from pacexp._core.resources import require_float64
from pacexp._core.seeding import generator_for
from pacexp._core.wording import counted
from pacexp.bounds.budget import Budget
from pacexp.bounds.declaration import Bounds, select_bounds, to_numpy
from pacexp.certificates.adapter import OutputSpec, as_model
from pacexp.certificates.assessment import EXACT, Assessment, Claim, assess
from pacexp.certificates.premises import NO_SAMPLE, Premises, Sample, check_premises
from pacexp.certificates.screening import number_subjects
from pacexp.certificates.terms import Terms
from pacexp.certificates.trained_model import LabelledInputs, TrainedModel
from pacexp.certificates.training import Training
from pacexp.data.dependence import repeated, share_rows
from pacexp.data.given import read_pair
from pacexp.distributions.base import Distribution, Nodes
from pacexp.engine.measurement import DEFAULT_TEST_SIZE
from pacexp.engine.sampling import Source
from pacexp.losses import Loss, as_loss
from pacexp.measures.model_facts import Family, family_of
from pacexp.measures.risk import Risk, sample_risk, true_risks
from pacexp.models.base import Model
from pacexp.models.from_torch import as_linear, uncompiled
from pacexp.models.input_form import InputForm

#: Whole targets with so few values are labels.
_FEW_VALUES = 10


class _OnFlatRows(Model):
    """A model of unknown form as a `Model` of one trial, by which its risk is measured."""

    def __init__(self, adapted: TrainedModel, form: InputForm) -> None:
        super().__init__()
        self.adapted, self.task, self.form = adapted, adapted.task, form

    @property
    def batch_shape(self) -> torch.Size:
        return torch.Size([1])

    def forward(self, x: Tensor) -> Tensor:
        return torch.as_tensor(self.adapted.outputs(self.form.restore(x.reshape(-1, x.shape[-1]))))[None]


@dataclass(frozen=True)
class Checkpoint:
    """A module with its training sample, after both have been checked and before any bound is computed."""

    module: nn.Module
    adapted: TrainedModel
    #: The sample's inputs as flat rows, the form that restores them, their fingerprints, and their targets.
    flat: Tensor
    form: InputForm
    prints: np.ndarray
    targets: np.ndarray
    premises: Premises


@dataclass(frozen=True)
class Evaluation:
    """One model's assessment, with its family, and its risks by name, each with a value for each trial."""

    model: TrainedModel
    family: Family
    assessment: Assessment
    risks: dict[str, np.ndarray]

    @property
    def claims(self) -> list[Claim]:
        return [self.assessment.held_out, *self.assessment.training]

    @property
    def m(self) -> int:
        assert self.assessment.on_training is not None
        return self.assessment.on_training.rows

    def account(self) -> list[str]:
        """Say how the model was read, and what its bounds assume."""
        words = [*self.model.notes, *self.assessment.premises.notes()]
        if any(each.upper is not None for each in self.assessment.training):
            words.append(
                f"The sample's bounds hold for all {self.family.name or 'rules of its kind'}, however this "
                f"{self.model.name} was trained. Assumed: the {counted(self.m, 'example')} are independent "
                "draws, and neither the model's form nor any scaling or feature of its inputs was chosen "
                "from them."
            )
        if refuted := next((each for each in self.assessment.training if each.refuted), None):
            words.append(f"The sample's bounds are withheld, since {refuted.reason}.")
        if self.assessment.held_out.upper is not None and (scored := self.assessment.on_held_out):
            words.append(
                f"The held-out bound assumes that its {counted(scored.rows, 'example')} are independent "
                "draws that had no effect on the weights, nor on any pretraining."
            )
        return words


@dataclass(frozen=True)
class _Truth:
    """The distribution that gives the true risk, with the draws from it that all checkpoints share."""

    source: Source

    @cached_property
    def drawn(self) -> Nodes:
        """Independent examples for the held-out bound."""
        drawn = self.source.plain_test_sample(DEFAULT_TEST_SIZE)
        # A noisy pool weighs each row's labels, and the binomial bound needs one drawn label a row.
        picked = torch.multinomial(drawn.weights.T, 1, generator=generator_for(self.source.seed, "labels")).T
        return replace(drawn, y=drawn.y.gather(0, picked))

    @cached_property
    def nodes(self) -> Nodes:
        """The weighted points on which the risk is measured, where it has no closed form."""
        return self.source.distribution.nodes() or self.source.test_sample(DEFAULT_TEST_SIZE)

    @cached_property
    def bayes_risk(self) -> float | None:
        return self.source.distribution.bayes_risk(self.source.task.loss)

    def held_out(self, form: InputForm) -> LabelledInputs:
        """Return the drawn examples in the form of the user's sample."""
        if self.source.form.numbered:
            form = self.source.form
        return LabelledInputs(form.restore(self.drawn.x), self.drawn.y[0].numpy())

    def risk(self, model: Model, loss: Loss, device: torch.device) -> Risk:
        if self.source.form.numbered and isinstance(model, _OnFlatRows):
            model = _OnFlatRows(model.adapted, self.source.form)
        (risks,) = true_risks(
            [model], [loss], model.task, self.source.distribution, lambda: self.nodes, device
        )
        return risks[loss.name]

    def require_no_test_rows(self, prints: np.ndarray) -> None:
        if not self.source.distribution.pool_size:
            return
        if share_rows(prints, fingerprints(self.source.form.restore(self.nodes.x))):
            raise InputError(
                "x holds test rows of the pool, which then measure nothing; train on pool.sample(m)"
            )

    def repeats_by_nature(self) -> bool:
        """A pool has checked its own rows, and any other distribution's draws show whether inputs recur."""
        return bool(self.source.distribution.pool_size or repeated(fingerprints(self.drawn.x)).any())


class Evaluator:
    """Evaluates models against one distribution or test set, and keeps what the evaluations share."""

    def __init__(
        self, distribution: Distribution | None, test: Any, bounds: Bounds, groups: Any, copies: str
    ) -> None:
        require_choice("copies", copies, ["detect", "independent"])
        self._source = None if distribution is None else Source.of(distribution, seed=0)
        if distribution is not None and distribution.draw(1, (), generator_for("probe"))[2] is not None:
            raise InputError(
                "distribution: each of its samples has a random target, so a model has no one risk"
            )
        if EXACT.name in [bound.name for bound in select_bounds(bounds)]:
            raise InputError(f"bounds: {EXACT.name} names the held-out bound; rename yours")
        self._bounds, self._copies = bounds, copies
        self._test: LabelledInputs | None = None
        self.test_sample = NO_SAMPLE
        if test is not None:
            inputs, targets = read_pair(test, "test")
            self._test = _labelled("test", inputs, targets)
            subjects = None if groups is None else number_subjects(groups, len(self._test.targets))
            self.test_sample = Sample.of(self._test.inputs, subjects)
        elif groups is not None:
            raise InputError("groups names the subject of each row of test, and there is no test")
        #: The first checkpoint sets these two.
        self._seed: int | None = None
        self._truth: _Truth | None = None
        #: The last sample's fingerprints and premises, since a training loop gives one sample many times.
        self._last_checked: tuple[np.ndarray, Premises] | None = None

    @torch.no_grad()
    def check(self, module: Any, x: Any, y: Any) -> Checkpoint:
        """Adapt the module, and check the premises on its sample and the test examples."""
        if not isinstance(module, nn.Module):
            raise InputError(
                f"model must be an nn.Module, not {type(module).__name__}; certify_model takes estimators"
            )
        module = uncompiled(module)
        for weight in module.parameters():
            require_float64("model", weight.device)
        batch = tuple(module.batch_shape) if isinstance(module, Model) else ()
        inputs, targets = _labelled("x", as_rows(x), y, batch)
        if targets.ndim > 1:
            inputs = inputs.reshape(-1, inputs.shape[-1])
        spec = OutputSpec(regression=self._is_regression(module, targets))
        adapted = as_model(module, inputs, pd.Series(targets.ravel()), spec)
        form, flat = InputForm.of(inputs)
        self._require_match(adapted, flat)

        sample = Sample.of(inputs)
        if self._seed is None:
            # With one seed for everybody, an unlucky draw would fail everybody's bound.
            self._seed = int(sample.prints.sum())
            self._truth = None if self._source is None else _Truth(replace(self._source, seed=self._seed))
        return Checkpoint(module, adapted, flat, form, sample.prints, targets, self._premises(sample))

    @torch.no_grad()
    def evaluate(self, checkpoint: Checkpoint, budget: Budget, held_out_budget: Budget) -> Evaluation:
        """Assess a checkpoint. Each of the sample's bounds spends all of `budget`."""
        assert self._seed is not None
        adapted, flat, premises = checkpoint.adapted, checkpoint.flat, checkpoint.premises
        m, dim = checkpoint.targets.shape[-1], flat.shape[-1]
        measured = _as_measured(checkpoint.module, adapted, checkpoint.form, dim)
        family = family_of(measured, adapted.name)
        device = next(measured.parameters(), flat).device
        x = flat.reshape(-1, m, dim).to(device).expand(measured.batch_shape[0], -1, -1)
        known = {} if self._source is None else self._source.distribution.facts()
        training = Training.of_model(
            measured, family, x, adapted.encode(checkpoint.targets), known, self._seed
        )

        held_out = None if premises.held_out_refusal else self._test
        if held_out is None and self._truth is not None:
            # Fresh draws meet every premise that the test examples may have broken.
            held_out = self._truth.held_out(checkpoint.form)
            premises = replace(
                premises, held_out_refusal="", subjects=None, copied_held_out=None, held_out_scaled=False
            )
        terms = Terms(budget, held_out_budget, as_loss(adapted.task.loss), self._bounds, shared=False)
        assessment = assess(adapted, terms, premises, training=training, held_out=held_out)
        return Evaluation(adapted, family, assessment, self._risks(assessment, measured, device))

    def _is_regression(self, module: nn.Module, targets: np.ndarray) -> bool | None:
        """Return True if the distribution or the targets show a regression. None leaves it open."""
        if self._source is not None:
            return None if self._source.task.classes else True
        values = np.unique(targets)
        labels = (values % 1 == 0).all() and (len(values) <= _FEW_VALUES or targets.dtype.kind in "iu")
        return None if labels or isinstance(module, Model) else True

    def _require_match(self, adapted: TrainedModel, flat: Tensor) -> None:
        if (source := self._source) is None:
            return
        if adapted.task != source.task:
            tasks = adapted.task, source.task
            found, wanted = (f"{each.classes} classes" if each.classes else "real targets" for each in tasks)
            raise InputError(f"the model predicts {found}, but the distribution has {wanted}")
        if not source.form.numbered and flat.shape[-1] != source.dim:
            raise InputError(f"x has {flat.shape[-1]} numbers a row, but the distribution {source.dim}")

    def _premises(self, sample: Sample) -> Premises:
        if self._last_checked is not None and np.array_equal(self._last_checked[0], sample.prints):
            return self._last_checked[1]
        copies = self._copies
        if self._truth is not None:
            self._truth.require_no_test_rows(sample.prints)
            if repeated(sample.prints).any() and self._truth.repeats_by_nature():
                copies = "independent"
        premises = check_premises(sample, self.test_sample, copies=copies)
        self._last_checked = sample.prints, premises
        return premises

    def _risks(self, assessment: Assessment, model: Model, device: torch.device) -> dict[str, np.ndarray]:
        """Take the true risk from the distribution if there is one, and else from the test examples."""
        assert assessment.on_training is not None
        risks, loss = {"empirical_risk": assessment.on_training.losses.mean(-1)}, assessment.terms.loss
        if (scored := assessment.on_held_out) is None:
            return risks
        if self._truth is None:
            risk = sample_risk(torch.from_numpy(scored.losses), loss)
        else:
            risk = self._truth.risk(model, loss, device)
            if self._truth.bayes_risk is not None:
                risks["bayes_risk"] = np.asarray(self._truth.bayes_risk)
        return risks | {
            "test_risk": to_numpy(risk.value),
            "test_risk_error": to_numpy(risk.error),
            "test_risk_method": np.asarray(risk.method),
            "held_out_risk": scored.losses.mean(-1),
        }


def _labelled(name: str, inputs: Any, y: Any, batch: tuple[int, ...] = ()) -> LabelledInputs:
    """Check that each input has one label. A model's trial axes `batch` may lead both, and are merged."""
    if not (rows := count_rows(inputs)):
        raise InputError(f"{name} must hold n ≥ 1 rows")
    shape: tuple[int, ...] = (rows,)
    if batch and is_array(inputs) and tuple(inputs.shape[:-2]) == batch:
        inputs, shape = inputs.reshape(-1, *inputs.shape[-2:]), tuple(inputs.shape[:-1])
    if (targets := as_array(y)).shape not in (shape, (*shape, 1)) or targets.dtype.kind not in "biuf":
        raise InputError(
            f"{name} needs one label for each input, as numbers of shape {shape}, not {targets.shape}"
        )
    if not np.isfinite(targets).all():
        raise InputError(f"the labels of {name} hold NaN or infinite values")
    return LabelledInputs(inputs, targets.reshape(-1, shape[-1]) if shape[1:] else targets.ravel())


def _as_measured(model: nn.Module, adapted: TrainedModel, form: InputForm, dim: int) -> Model:
    """Return the same rule as a `Model` with one trial axis, of a known family if it has one."""
    if isinstance(model, Model) and not model.form.numbered:
        axes, trials = len(model.batch_shape), model.batch_shape.numel()
        return model.map_trials(lambda tensor: tensor.reshape(trials, *tensor.shape[axes:])).eval()
    linear = None if form.numbered else as_linear(model, dim, adapted.task)
    return _OnFlatRows(adapted, form) if linear is None else linear
