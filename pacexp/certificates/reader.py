"""Assess the models of a user's own training loop, against one distribution or test set."""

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
from pacexp.certificates.adapter import Outputs, as_model
from pacexp.certificates.assessment import EXACT, Assessment, Claim, Part, assess
from pacexp.certificates.premises import Premises, check_premises, subjects_of
from pacexp.certificates.terms import Terms
from pacexp.certificates.trained_model import TrainedModel
from pacexp.certificates.training import Training
from pacexp.data.dependence import NO_ROWS, repeated, share_rows
from pacexp.data.given import read_pair
from pacexp.distributions.base import Distribution, Nodes
from pacexp.engine.measurement import DEFAULT_TEST_SIZE
from pacexp.engine.sampling import Source
from pacexp.losses import as_loss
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
class Reading:
    """One model's assessment, with its family, and its risks by name, each with a value for each trial."""

    model: TrainedModel
    family: Family
    assessment: Assessment
    risks: dict[str, np.ndarray]
    #: The fingerprints of the sample.
    prints: np.ndarray

    @property
    def claims(self) -> list[Claim]:
        return [self.assessment.held_out, *self.assessment.training]

    @property
    def m(self) -> int:
        assert self.assessment.on_training is not None
        return self.assessment.on_training.rows

    def account(self) -> list[str]:
        """Say how the model was read, and what its bounds assume."""
        words = [*self.model.reading, *self.assessment.premises.notes()]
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


class ModelReader:
    """Reads models against one distribution or test set, and keeps what the readings share."""

    def __init__(
        self, distribution: Distribution | None, test: Any, bounds: Bounds, groups: Any, copies: str
    ) -> None:
        require_choice("copies", copies, ["detect", "independent"])
        self.source = None if distribution is None else Source.of(distribution, seed=0)
        if distribution is not None and distribution.draw(1, (), generator_for("probe"))[2] is not None:
            raise InputError(
                "distribution: each of its samples has a random target, so a model has no one risk"
            )
        if EXACT.name in [bound.name for bound in select_bounds(bounds)]:
            raise InputError(f"bounds: {EXACT.name} names the held-out bound; rename yours")
        self.test = None if test is None else _part("test", *read_pair(test, "test"))
        if groups is not None and self.test is None:
            raise InputError("groups names the subject of each row of test, and there is no test")
        self.subjects = (
            None if self.test is None or groups is None else subjects_of(groups, len(self.test.targets))
        )
        self.test_prints = NO_ROWS if self.test is None else fingerprints(self.test.inputs)
        self.bounds, self.copies = bounds, copies
        self._seed: int | None = None
        self._checked: tuple[bytes, Premises] | None = None

    @torch.no_grad()
    def read(
        self, model: Any, x: Any, y: Any, budget: Budget, held_out: Budget, review: Any = None
    ) -> Reading:
        """Each of the sample's bounds spends `budget`, and the held-out bound `held_out`.

        `review(premises, fingerprints)` may amend the premises by what is known of earlier samples.
        """
        if not isinstance(model, nn.Module):
            raise InputError(
                f"model must be an nn.Module, not {type(model).__name__}; certify_model takes estimators"
            )
        model = uncompiled(model)
        for weight in model.parameters():
            require_float64("model", weight.device)
        batch = tuple(model.batch_shape) if isinstance(model, Model) else ()
        sample = _part("x", as_rows(x), y, batch)
        rows = (
            sample.inputs.reshape(-1, sample.inputs.shape[-1]) if sample.targets.ndim > 1 else sample.inputs
        )
        adapted = as_model(
            model,
            rows,
            pd.Series(sample.targets.ravel()),
            Outputs(regression=self._is_regression(model, sample)),
        )
        form, flat = InputForm.of(rows)
        self._require_match(adapted, form, flat)

        prints = fingerprints(rows)
        # With one seed for everybody, an unlucky draw would fail everybody's bound.
        self._seed = int(prints.sum()) if self._seed is None else self._seed
        premises = self._premises(rows, prints)
        premises = review(premises, prints) if review else premises
        measured = _as_measured(model, adapted, form, flat.shape[-1])
        family, (trials,) = family_of(measured, adapted.name), measured.batch_shape
        device = next(measured.parameters(), flat).device
        x = flat.reshape(-1, sample.targets.shape[-1], flat.shape[-1]).to(device).expand(trials, -1, -1)
        known = {} if self.source is None else self.source.distribution.facts()
        training = Training.of_model(measured, family, x, adapted.encode(sample.targets), known, self._seed)

        unseen = self.test if self.test is not None and not premises.held_out_refusal else None
        if unseen is None and self.source is not None:
            unseen, premises = (
                self._drawn(form),
                replace(
                    premises, held_out_refusal="", subjects=None, copied_held_out=None, held_out_scaled=False
                ),
            )
        terms = Terms(budget, held_out, as_loss(adapted.task.loss), self.bounds, shared=False)
        assessment = assess(adapted, terms, premises, training=training, held_out=unseen)
        return Reading(adapted, family, assessment, self._risks(assessment, measured, device), prints)

    def _is_regression(self, model: nn.Module, sample: Part) -> bool | None:
        """A single output is a value if the distribution says so, or else if the targets are no labels."""
        if self.source is not None:
            return None if self.source.task.classes else True
        values = np.unique(sample.targets)
        labels = (values % 1 == 0).all() and (len(values) <= _FEW_VALUES or sample.targets.dtype.kind in "iu")
        return None if labels or isinstance(model, Model) else True

    def _require_match(self, adapted: TrainedModel, form: InputForm, flat: Tensor) -> None:
        if self.source is None:
            return
        if adapted.task != self.source.task:
            tasks = adapted.task, self.source.task
            found, wanted = (f"{each.classes} classes" if each.classes else "real targets" for each in tasks)
            raise InputError(f"the model predicts {found}, but the distribution has {wanted}")
        if not self.source.form.numbered and flat.shape[-1] != self.source.dim:
            raise InputError(f"x has {flat.shape[-1]} numbers a row, but the distribution {self.source.dim}")

    def _premises(self, rows: Any, prints: np.ndarray) -> Premises:
        if self._checked and self._checked[0] == prints.tobytes():
            return self._checked[1]
        copies, source = self.copies, self.source
        pooled = source is not None and bool(source.distribution.pool_size)
        if source and pooled and share_rows(prints, fingerprints(source.form.restore(self._nodes.x))):
            raise InputError(
                "x holds test rows of the pool, which then measure nothing; train on pool.sample(m)"
            )
        # A pool has checked its own rows, and repeats are natural where the distribution's draws have them.
        if (
            source
            and repeated(prints).any()
            and (pooled or repeated(fingerprints(self._drawn_nodes.x)).any())
        ):
            copies = "independent"
        premises = check_premises(
            rows,
            self.test and self.test.inputs,
            copies=copies,
            subjects=None if self.subjects is None else (None, self.subjects),
            prints=(prints, self.test_prints),
        )
        self._checked = prints.tobytes(), premises
        return premises

    def _risks(self, assessment: Assessment, model: Model, device: torch.device) -> dict[str, np.ndarray]:
        """Take the true risk from the distribution if there is one, and else from the test examples."""
        assert assessment.on_training is not None
        risks, loss = {"empirical_risk": assessment.on_training.losses.mean(-1)}, assessment.terms.loss
        if (scored := assessment.on_held_out) is None:
            return risks
        risk: Risk = sample_risk(torch.from_numpy(scored.losses), loss)
        if self.source is not None:
            truth = self.source.distribution
            if self.source.form.numbered and isinstance(model, _OnFlatRows):
                model = _OnFlatRows(model.adapted, self.source.form)
            risk = true_risks([model], [loss], model.task, truth, lambda: self._nodes, device)[0][loss.name]
            risks |= {} if self._bayes_risk is None else {"bayes_risk": np.asarray(self._bayes_risk)}
        risks |= {"test_risk": to_numpy(risk.value), "test_risk_error": to_numpy(risk.error)}
        return risks | {"test_risk_method": np.asarray(risk.method), "held_out_risk": scored.losses.mean(-1)}

    def _drawn(self, form: InputForm) -> Part:
        assert self.source is not None
        nodes = self._drawn_nodes
        return Part(
            (self.source.form if self.source.form.numbered else form).restore(nodes.x), nodes.y[0].numpy()
        )

    @cached_property
    def _drawn_nodes(self) -> Nodes:
        assert self.source is not None and self._seed is not None
        drawn = replace(self.source, seed=self._seed).plain_test_sample(DEFAULT_TEST_SIZE)
        # A noisy pool weighs each row's labels, and the binomial bound needs one drawn label a row.
        picked = torch.multinomial(drawn.weights.T, 1, generator=generator_for(self._seed, "labels")).T
        return replace(drawn, y=drawn.y.gather(0, picked))

    @cached_property
    def _nodes(self) -> Nodes:
        assert self.source is not None and self._seed is not None
        return self.source.distribution.nodes() or replace(self.source, seed=self._seed).test_sample(
            DEFAULT_TEST_SIZE
        )

    @cached_property
    def _bayes_risk(self) -> float | None:
        assert self.source is not None
        return self.source.distribution.bayes_risk(self.source.task.loss)


def _part(name: str, inputs: Any, y: Any, batch: tuple[int, ...] = ()) -> Part:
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
    return Part(inputs, targets.reshape(-1, shape[-1]) if shape[1:] else targets.ravel())


def _as_measured(model: nn.Module, adapted: TrainedModel, form: InputForm, dim: int) -> Model:
    """Return the same rule as a `Model` with one trial axis, of a known family if it has one."""
    if isinstance(model, Model) and not model.form.numbered:
        axes, trials = len(model.batch_shape), model.batch_shape.numel()
        return model.map_trials(lambda tensor: tensor.reshape(trials, *tensor.shape[axes:])).eval()
    return (None if form.numbered else as_linear(model, dim, adapted.task)) or _OnFlatRows(adapted, form)
