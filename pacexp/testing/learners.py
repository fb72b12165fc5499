"""Check that a learner's trials are independent and reproducible, and that its models are well made."""

import copy
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.resources import CPU
from pacexp._core.seeding import global_seed
from pacexp.distributions.base import Distribution
from pacexp.engine.measurement import known_facts
from pacexp.engine.sampling import Source
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.models.base import Model
from pacexp.tasks import Task
from pacexp.testing.checks import Failure, checking, expect, expect_exact_risks, large_sample

_TRIALS = 3


@dataclass(frozen=True)
class NoisyLine(Distribution):
    """Inputs uniform on the unit cube, and labels that follow their sum with some noise."""

    dim: int
    classes: int

    @property
    def task(self) -> Task:
        return Task(self.classes)

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        x = torch.rand(*batch, m, self.dim, generator=generator)
        y = x.mean(-1) + 0.1 * torch.randn(*batch, m, generator=generator)
        return x, (y * self.classes).long().clamp(0, self.classes - 1) if self.classes else y


@torch.no_grad()
def check_learner(
    learner: Learner,
    distribution: Distribution | None = None,
    *,
    m: int = 24,
    tolerance: float = 1e-3,
    device: str | torch.device | None = None,
) -> None:
    """Check a learner on samples of `distribution`, or by default on each kind of task it accepts.

    A fit must leave its inputs untouched, depend on nothing but its sample and seed, and be the same alone as
    in a batch. Its model must give one trial when indexed, be rebuilt unchanged from its `state_dict` (and
    its `config()`, if it has one), and have the risk that the distribution claims for it. The scores must be
    finite on samples of one, two or four examples, of a single class, and of fewer examples than dimensions.
    With `device`, the fit, the model and that risk must work there and agree with the CPU. Scores may differ
    by `tolerance` times their size. Raise it for a solver that stops before it has converged.

    >>> from pacexp.learners import Logistic
    >>> check_learner(Logistic(lam=0.1))
    """
    expect(isinstance(learner, Learner), f"{learner!r} is not an instance of pacexp.learners.Learner")
    with checking(learner.label, "setting"):
        given = [distribution] if distribution is not None else _default_distributions(learner, m)
    for source in (Source.of(each, seed=0).presented_for(learner) for each in given):
        name, learner = (
            f"{learner.label} on {type(source.distribution).__name__}",
            source.learner_for_inputs(learner),
        )
        samples, _ = source.draw(m, 0, _TRIALS, CPU)
        points = torch.cat([samples.x, samples.x.roll(1, 0)], 1)
        with checking(name, "fitting"):
            fit = _checked_fit(learner, samples)
            known_facts(source, learner, m).observe(fit.facts)
        with checking(name, "independent trials"):
            _check_independence(learner, samples, fit.model, points, tolerance)
        with checking(name, "model"):
            _check_model(fit.model, points, tolerance)
        with checking(name, "exact risk"):
            fresh, truth = large_sample(source)
            if type(truth).risk is not Distribution.risk:
                expect_exact_risks(fit.model[:1], truth, fresh, device)
        for case, awkward in _awkward_samples(learner, source, samples):
            with checking(name, case):
                _checked_fit(learner, awkward)
        if device is not None:
            with checking(name, f"on the device {device}"):
                moved = replace(samples, x=samples.x.to(device), y=samples.y.to(device))
                for model in (copy.deepcopy(fit.model).to(device), _checked_fit(learner, moved).model):
                    scores = model(points.to(device))
                    expect(scores.device.type == moved.x.device.type, f"scores are on {scores.device}")
                    _expect_close(scores.cpu(), fit.model(points), tolerance, "scores differ from the CPU's")


def _refusal(learner: Learner, distribution: Distribution, m: int) -> str | None:
    """Return the message of the `InputError` with which the learner declines this setting, if it does."""
    source = Source.of(distribution, seed=0)
    try:
        known_facts(source, learner, m)
        learner.train(source.draw(m, 0, 1, CPU)[0])
    except InputError as error:
        return str(error)
    return None


def _default_distributions(learner: Learner, m: int) -> list[Distribution]:
    """Return a distribution for each kind of task that the learner accepts, in a dimension that suits it."""
    accepted: list[Distribution] = []
    refusals = []
    for classes in (2, 3, 0):
        for dim in (2, 1, 3):
            if (refusal := _refusal(learner, NoisyLine(dim, classes), m)) is None:
                accepted.append(NoisyLine(dim, classes))
                break
            refusals.append(refusal)
    if not accepted:
        raise Failure(f"it refuses the default samples ({refusals[0]}); pass a distribution that suits it")
    return accepted


def _expect_close(found: Tensor, wanted: Tensor, tolerance: float, message: str) -> None:
    expect(found.shape == wanted.shape, f"{message}: shapes {tuple(found.shape)} and {tuple(wanted.shape)}")
    distance = float((found - wanted).abs().max())
    expect(distance <= tolerance * max(1.0, float(wanted.abs().max())), f"{message}, by {distance:.3g}")


def _checked_fit(learner: Learner, samples: Samples) -> Fit:
    given = replace(samples, x=samples.x.clone(), y=samples.y.clone())
    fit, trials, task = learner.train(given), len(samples.x), samples.task
    expect(isinstance(fit, Fit) and isinstance(fit.model, Model), "train must return a Fit of a pacexp Model")
    scores = fit.model(given.x)
    untouched = torch.equal(given.x.cpu(), samples.x.cpu()) and torch.equal(given.y.cpu(), samples.y.cpu())
    expect(untouched, "it changed its sample, which other learners share")
    expect(
        fit.model.batch_shape == (trials,), f"batch_shape must be ({trials},), not {fit.model.batch_shape}"
    )
    expect(fit.model.task == task, f"the model's task must be {task}, not {fit.model.task}")
    expect(
        fit.converged.shape == (trials,) and fit.converged.dtype == torch.bool,
        "converged must be a bool a trial",
    )
    for name, value in fit.facts.items():
        expect(
            isinstance(value, Tensor) and value.shape[:1] == (trials,), f"the fact {name} needs a trial axis"
        )
    shape = (*samples.y.shape, *([task.classes] if task.classes > 2 else []))
    expect(scores.shape == shape, f"scores must have shape {shape}, not {tuple(scores.shape)}")
    expect(scores.cpu().isfinite().all(), "scores must be finite")
    return fit


def _check_independence(
    learner: Learner, samples: Samples, model: Model, points: Tensor, tolerance: float
) -> None:
    scores, repeats = model(points), []
    for seed in (1, 2):
        with global_seed(seed):
            repeats.append(learner.train(samples).model(points))
    first, second = repeats
    _expect_close(first, second, 0, "two fits differ, so it keeps state or draws without `samples.seeds`")
    for trial in (0, _TRIALS - 1):
        own = slice(trial, trial + 1)
        alone = learner.train(Samples(samples.x[own], samples.y[own], samples.task, samples.seeds[own]))
        _expect_close(
            alone.model(points[own]), scores[own], tolerance, f"trial {trial} differs when fitted alone"
        )
    models = [fit.model for fit in learner.train_many([learner, learner], samples)]
    for shared in models[0].forward_many(models, points):
        _expect_close(shared, scores, tolerance, "train_many and forward_many differ from train and forward")


def _check_model(model: Model, points: Tensor, tolerance: float) -> None:
    scores, last = model(points), _TRIALS - 1
    expect(model[last].batch_shape == (), f"model[{last}] must have no trial axes")
    _expect_close(model[last](points[last]), scores[last], tolerance, f"model[{last}] is not trial {last}")
    _expect_close(model(points[last])[last], scores[last], tolerance, "inputs (n, d) do not broadcast")
    # The same trials in another order have the right shapes and the wrong values.
    blanks = {"its state_dict": model.map_trials(lambda tensor: tensor.roll(1, 0))}
    if type(model).config is not Model.config:
        blanks["config() and its state_dict"] = type(model)(**json.loads(json.dumps(model.config())))
    for route, blank in blanks.items():
        blank.load_state_dict(copy.deepcopy(model.state_dict()), assign=True)
        _expect_close(blank(points), scores, 1e-6, f"a model rebuilt from {route} differs")


def _awkward_samples(learner: Learner, source: Source, samples: Samples) -> Iterator[tuple[str, Samples]]:
    for m in (1, 2, 4):
        yield f"m = {m}", replace(samples, x=samples.x[:, :m].clone(), y=samples.y[:, :m].clone())
    one_label = torch.ones_like(samples.y)
    one_label[0] = -1 if samples.task.classes == 2 else 0
    yield "one class", replace(samples, y=one_label)
    if isinstance(source.distribution, NoisyLine):
        wide = replace(source.distribution, dim=5)
        if _refusal(learner, wide, len(samples.y[0])) is None:
            yield "m < d", Source.of(wide, source.seed).draw(3, 0, _TRIALS, CPU)[0]
