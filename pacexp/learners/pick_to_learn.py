"""Pick-to-learn: any learner, trained only on the examples that it got wrong on the way."""

import functools
import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.fields import Count, Natural, Positive
from pacexp._core.monitor import Monitor, State, progress_bar, training_monitor, training_reported_to
from pacexp._core.resources import slices
from pacexp._core.seeding import generator_for, seeds
from pacexp.learners.base import Fit, Samples, fit_all
from pacexp.learners.wrapper import UNSEEN, CertifyingWrapper, Guarantee, rows_of
from pacexp.models.adapters import TrialModels
from pacexp.models.base import Model
from pacexp.models.probes import differ, require_deterministic
from pacexp.tasks import Task

#: Each round turns the circle of tags by this much, so that rounds start far from each other.
_TURN = (math.sqrt(5) - 1) / 2
_ROWS_AT_ONCE = 320
#: The share of the rounds in which every mistake may be picked. Skipping at once leaves classes out.
_OPEN_SHARE = 0.2


class Compression(NamedTuple):
    """Holds one trial's final fit, the positions picked in their order, and a mask of the other mistakes."""

    fit: Fit
    picked: Tensor
    missed: Tensor


@dataclass(frozen=True)
class PickToLearn(CertifyingWrapper):
    """Trains `learner` only on examples that it got wrong, and bounds its risk by how few those are.

    Each round picks up to `picks` examples that the current model gets wrong, and trains on all those picked
    so far. The first round has no model yet, so it picks at random. Mistakes are taken in an order given by a
    random tag on each example, and training stops after `rounds` rounds or when no mistake is left. The
    picked examples and the last model's other mistakes are a stable compression, so `stable_compression`
    bounds that model's risk.

    In each round a `ModuleLearner` goes on from its last weights for its own `steps` or `epochs`, and after
    the last round it trains for `final` times that long. Any other learner starts anew in each round. After a
    fifth of the rounds, a mistake whose label's score lies more than `skip` below the best is not picked, if
    `skip` is set. Such an example counts in the bound either way, and would mislead the training. A learner
    whose seed does not fix its training is refused. Trials run one by one.

    >>> from pacexp.learners import KNN
    >>> x = torch.linspace(-1, 1, 200)[:, None]
    >>> fit = PickToLearn(KNN(1), picks=1).fit(x, x[:, 0] > 0)
    >>> bool((fit.model.predict(x) == (x[:, 0] > 0)).all()), fit.facts["stable_compression_size"].item() < 20
    (True, True)
    """

    rounds: Count = 50
    picks: Count = 12
    _: KW_ONLY
    final: Natural = 10
    skip: Positive | None = None

    def _governing(self) -> dict[str, bool]:
        return {"final": self._continues}

    @property
    def tasks(self) -> tuple[str, ...]:  # type: ignore[override]
        """Return the kinds of classification task that `learner` solves."""
        return tuple(kind for kind in self.learner.tasks if kind != "regression")

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        self.learner.facts(min(m, self.rounds * self.picks), dim, task)
        words = "the last model of pick-to-learn"
        assumed = UNSEEN, "the learner depends on nothing but the examples that it is given and its seed"
        return {"guarantee": Guarantee("stable_compression", None, words, assumed)}

    def train(self, samples: Samples) -> Fit:
        m, device = samples.y.shape[1], samples.x.device
        self._require_repeatable(rows_of(samples, 0, torch.arange(min(m, max(8, self.picks)))))
        runs = []
        with progress_bar(getattr(self.learner, "progress", False)):
            for trial, seed in enumerate(samples.seeds):
                own = slice(trial, trial + 1)
                tags = torch.rand(m, generator=generator_for(seed, "tags"), dtype=torch.float64)
                runs.append(
                    self.compress(Samples(samples.x[own], samples.y[own], samples.task, [seed]), tags)
                )
        models = [run.fit.model[0] for run in runs]
        require_deterministic(models[0], samples.x[0])
        picked = torch.stack(
            [torch.zeros(m, dtype=torch.bool).index_fill_(0, run.picked, True) for run in runs]
        )
        facts = {
            "picked": picked,
            "picked_size": picked.sum(1),
            "stable_compression_size": (picked | torch.stack([run.missed for run in runs])).sum(1),
        }
        return Fit(
            TrialModels(models, samples.x, samples.task),
            torch.cat([run.fit.converged for run in runs]),
            {name: value.to(device) for name, value in facts.items()},
        )

    def compress(self, sample: Samples, tags: Tensor) -> Compression:
        """Run one trial, with a tag in [0, 1) for each example. A rerun on its compression repeats it.

        :meta private:
        """
        monitor, picked, first = training_monitor(), torch.zeros(0, dtype=torch.long), 0
        fit: Fit | None = None
        if kept := monitor.begin_stage("picking", self.rounds, (self, sample.seeds, sample.x, sample.y)):
            picked, first = kept["picked"], kept["round"]
            fit = self._retrained(None, sample, picked, 0, length=0)
            if self._continues:
                fit.model.load_state_dict(kept["model"])
        for index in range(first, self.rounds):
            order = ((tags + index * _TURN) % 1).argsort(stable=True)
            order = order[~torch.isin(order, picked)]
            new, rate = (
                (order[: self.picks], 1.0) if fit is None else self._mistakes(fit, sample, order, index)
            )
            if not len(new):
                break
            picked = torch.cat([picked, new])
            fit = self._retrained(fit, sample, picked, index)
            state = functools.partial(self._state, fit.model, picked, index + 1)
            monitor.advance_stage(index + 1, state, picked=len(picked), error_on_unpicked=rate)
        assert fit is not None
        if self._continues and self.final:
            fit = self._train_from(fit.model, self._picked(sample, picked, self.rounds), self.final)
        wrong = (sample.task.decide(fit.model(sample.x)) != sample.y)[0].cpu()
        return Compression(fit, picked, wrong.index_fill_(0, picked, False))

    def _state(self, model: Model, picked: Tensor, done: int) -> State:
        return {"picked": picked, "round": done, "model": model.state_dict() if self._continues else {}}

    def _picked(self, sample: Samples, picked: Tensor, index: int) -> Samples:
        """Return the picked examples. A learner that starts anew gets the same seed in every round."""
        number = index if self._continues else 0
        return replace(rows_of(sample, 0, picked), seeds=seeds(number, number + 1, sample.seeds[0], "round"))

    def _retrained(
        self, fit: Fit | None, sample: Samples, picked: Tensor, index: int, length: int = 1
    ) -> Fit:
        with training_reported_to(Monitor()):
            if self._continues:
                return self._train_from(
                    fit.model if fit else None, self._picked(sample, picked, index), length
                )
            return fit_all([self.learner], self._picked(sample, picked, index))[0]

    def _mistakes(self, fit: Fit, sample: Samples, order: Tensor, index: int) -> tuple[Tensor, float]:
        """Return the first mistakes in `order` that may be picked, and the error rate that was seen."""
        limit = self.skip if self.skip is not None and index >= _OPEN_SHARE * self.rounds else None
        found, errors, seen = order[:0], 0, 0
        for part in slices(len(order), _ROWS_AT_ONCE) if len(order) else []:
            some = rows_of(sample, 0, order[part])
            scores, y = fit.model(some.x)[0].cpu(), some.y[0].cpu()
            wrong = sample.task.decide(scores) != y
            errors, seen = errors + int(wrong.sum()), seen + len(y)
            if limit is not None:
                wrong &= _shortfall(scores, y) <= limit
            if len(found := torch.cat([found, order[part][wrong]])) >= self.picks:
                break
        return found[: self.picks], errors / max(1, seen)

    def _require_repeatable(self, sample: Samples) -> None:
        everything = torch.arange(sample.y.shape[1])
        first, second = (self._retrained(None, sample, everything, 0).model for _ in range(2))
        require_deterministic(first, sample.x[0])
        if differ(*(model(sample.x).reshape(len(everything), -1).cpu() for model in (first, second))):
            raise InputError(
                f"{self.learner.label} is not deterministic: two trainings on the same examples with the "
                "same seed differ, so the picked examples do not fix its model. Look for a generator of its "
                "own, or for state that outlives a training"
            )


def _shortfall(scores: Tensor, y: Tensor) -> Tensor:
    """Return how far the score of each example's label lies below the best."""
    return -y * scores if scores.ndim == 1 else scores.amax(-1) - scores.gather(-1, y[:, None])[:, 0]
