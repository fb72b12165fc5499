"""Any module, trained as a Gaussian over its weights that stays close to a prior."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any, Literal, Self

import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError
from pacexp._core.fields import Between, Count, NonNegative, Positive
from pacexp._core.monitor import progress_bar
from pacexp._core.resources import slices
from pacexp._core.seeding import generator_for, isolated
from pacexp.bounds.pac_bayes import pac_bayes_draw
from pacexp.learners.base import Fit, Samples
from pacexp.learners.module import ModuleLearner, with_dtypes_of
from pacexp.learners.posterior import Posterior, as_vector
from pacexp.learners.steps import Steps
from pacexp.learners.training_loss import training_loss
from pacexp.learners.wrapper import UNSEEN, CertifyingWrapper, Guarantee, split
from pacexp.models.adapters import ModuleModel
from pacexp.models.calling import cast_inputs, deep_copy, logits_of
from pacexp.models.drawn import DrawnModel, load_weights
from pacexp.models.input_form import InputForm
from pacexp.models.output_kinds import SCORES, module_scores
from pacexp.models.probes import require_deterministic
from pacexp.tasks import Task

#: Draws are compared by their bound at this δ. Any choice among them is paid for.
_COMPARED_AT = 0.01
_LEAST_GIBBS_DRAWS = 2**12
_WEIGHTS_AT_ONCE = 2**21


@dataclass(frozen=True)
class PACBayes(CertifyingWrapper):
    """Trains a Gaussian posterior over the weights of a `ModuleLearner`'s module, and returns one draw.

    The prior is centred on the initial weights or, with `prior` above 0, on those that `learner` trains on
    that share of the sample; the bound then counts only the other examples. Each tensor's prior scale is one
    of 128 values from 10⁻⁴ to 10, and the best of `draws` networks is kept; the bound `pac_bayes_draw`
    accounts for both choices. It covers that one network, and not the posterior's mean. Layers stay in
    evaluation mode, so BatchNorm keeps the prior's statistics. Trials run one by one.

    The posterior is trained by Adam at the rate `lr`, with the learner's steps or epochs, batches and
    augmentation. Its objective is `kl_weight`·KL/n plus the learner's own `loss` or, by default, a bounded
    stand-in for the error. n counts the examples that the prior did not see. By default `lr` is 0.6/√steps,
    and at most 0.03, or 0.006 after a trained prior. A posterior that diverges is reported, and the network
    is then drawn from the prior.

    Two further bounds cover other predictors. With `prior` above 0, `prior_held_out` covers
    `model.prior_network()`, and is usually the tighter. With `randomised`, `pac_bayes_randomised` covers the
    predictor that takes a new `model.redrawn(seed)` for each input; it rests on 4,096 or more draws.

    >>> x = torch.linspace(-1, 1, 200)[:, None]
    >>> fit = PACBayes(ModuleLearner(nn.Linear, steps=150), lr=0.1).fit(x, x[:, 0] > 0)
    >>> (fit.model.predict(x) != (x[:, 0] > 0)).sum().item() < 10, fit.facts["log_ratio"].item() < 40
    (True, True)
    """

    learner: ModuleLearner
    _: KW_ONLY
    prior: Annotated[float, Between(0, 1, "[)")] = 0.0
    lr: Positive | None = None
    kl_weight: NonNegative = 1.0
    draws: Count = 8
    randomised: Literal[False, True] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self._continues and hasattr(self.learner, "untrained")):
            raise InputError(
                f"learner: PACBayes trains the weights of a ModuleLearner, and {self.learner.label} is not "
                "one, or trains in its own way; HeldOut and PickToLearn wrap any learner"
            )

    def for_inputs(self, form: InputForm) -> Self:
        if form.numbered:
            raise InputError(
                "PACBayes sets its prior up on blank inputs, so they must be one array or tensor; "
                "HeldOut and PickToLearn take inputs of any kind"
            )
        return super().for_inputs(form)

    @property
    def unconverged(self) -> str:  # type: ignore[override]
        """Return the words that describe a trial which did not converge."""
        return (
            "had a posterior or prior that diverged, and got a network drawn from the prior; "
            "lower the lr of PACBayes or of its learner, or scale the inputs"
        )

    def require_task(self, task: Task) -> None:
        super().require_task(task)
        if self.randomised and not task.classes:
            raise InputError(
                "randomised: the randomised network's bound counts errors, and this is regression"
            )

    def _prior_size(self, m: int) -> int:
        return min(m - 1, round(self.prior * m))

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        size, beside = self._prior_size(m), {}
        if size and task.classes:
            beside["prior_held_out"] = f"the prior's own network, with {m - size:,} examples held out from it"
        if self.randomised:
            beside["pac_bayes_randomised"] = "the randomised network, which draws new weights for each input"
        origin = f"was trained on {size:,} examples, which the bound leaves out" if size else "saw no data"
        words = f"one network drawn from the posterior (not its mean, nor another draw; the prior {origin})"
        return {"guarantee": Guarantee("pac_bayes_draw", "pac_bayes_draw", words, (UNSEEN,), beside)}

    def train(self, samples: Samples) -> Fit:
        with progress_bar(self.learner.progress):
            priors, beyond = self._priors(samples)
            model = priors.model
            assert isinstance(model, ModuleModel)
            steps = self.learner.steps_for(model, samples.y.shape[1])
            steps = replace(
                steps, lr=self._rate(steps.count), schedule=lambda done: min(1, 2 - 2 * done), optimizer=None
            )
            trials = [
                self._trial(model, trial, samples, beyond[trial], steps) for trial in range(len(beyond))
            ]
        found = {
            name: torch.stack([each[name] for each in trials]).to(samples.x.device) for name in trials[0]
        }
        drawn = DrawnModel(model, [found.pop(name) for name in ("mean", "scale", "prior_mean")])
        require_deterministic(drawn[0], samples.x[0])
        return Fit(drawn, priors.converged & ~found.pop("diverged"), found | {"beyond_prior": beyond})

    def _rate(self, count: int) -> float:
        """Return the learning rate, which is higher in a short training so that it leaves the prior."""
        return self.lr or min(0.006 if self.prior else 0.03, 0.6 / math.sqrt(max(1, count)))

    def _priors(self, samples: Samples) -> tuple[Fit, Tensor]:
        """Return the networks at the priors' centres, and a mask of the examples that they never met."""
        if size := self._prior_size(samples.y.shape[1]):
            part, beyond = split(samples, size)
            self._refuse_early(part)
            return self.learner.train(part), beyond
        # A layer may set itself up on the first inputs that it meets, so those are not the sample's.
        trials, _, dim = samples.x.shape
        blank = torch.rand(16, dim, generator=generator_for("blank")).to(samples.x).expand(trials, -1, -1)
        if (dtype := self.learner.form.dtype) is not None and not dtype.is_floating_point:
            blank = blank.round()
        model = self.learner.untrained(replace(samples, x=blank))
        require_deterministic(model[0], blank[0])
        return Fit(model), torch.ones_like(samples.y, dtype=torch.bool)

    def _trial(
        self, model: ModuleModel, trial: int, samples: Samples, beyond: Tensor, steps: Steps
    ) -> dict[str, Tensor]:
        """Train one posterior, and put its best draw into the trial's module."""
        network, seed, task = model.members[trial], samples.seeds[trial], samples.task
        typed, n = with_dtypes_of(model, samples), int(beyond.sum())
        x, y = typed.x[trial], typed.y[trial]
        # Whatever a module might keep of the examples that pass through it stays in a copy.
        posterior, scratch = Posterior(network), _copied(network)

        def objective(inputs: Tensor, labels: Tensor, done: float) -> Tensor:
            inputs = cast_inputs(scratch, inputs, model.cast)
            output = logits_of(torch.func.functional_call(scratch, posterior.sample(), (inputs,)))
            # At its full weight from the start, the KL would keep the posterior at the prior.
            weight = model.anchor.new_full((), self.kl_weight * min(1, 0.2 + 2 * done) / n)
            return self._surrogate(output, labels, model, done) + weight * posterior.least_kl()

        steps.run(posterior, objective, (x, y), seed, ("posterior", self))
        if diverged := posterior.diverged:
            posterior.reset()
        if n < len(y):
            rows = beyond.cpu().nonzero()[:, 0].to(x.device)
            x, y = x[rows], y[rows]
        found = {"diverged": torch.tensor(diverged), "prior_mean": as_vector(posterior.centres)}
        if n < len(beyond) and task.classes:
            found["prior_errors"] = torch.tensor(
                round(n * _mean_loss(model, network, found["prior_mean"], x, y))
            )
        if self.randomised:
            found |= _gibbs_facts(model, network, posterior, (x, y), seed)
        return found | self._keep_best_draw(model, network, posterior, (x, y), seed)

    def _surrogate(self, output: Tensor, y: Tensor, model: ModuleModel, done: float) -> Tensor:
        """Return (1 − p^q)/q of the label's probability p: cross-entropy at first, and bounded as q rises."""
        if self.learner.loss is not None or not model.task.classes:
            return training_loss(self.learner.loss, 0, output, y, model)
        scores = module_scores(output, len(y), model.task, model.kind or SCORES)
        if scores.ndim == 1:
            log_p = -nn.functional.softplus(-y * scores)
        else:
            log_p = scores.log_softmax(-1).gather(-1, y[:, None])
        q = min(0.7, 0.05 + done)
        return (log_p * scores.new_full((), q)).expm1().mean() * scores.new_full((), -(q**-0.3))

    def _keep_best_draw(
        self, model: ModuleModel, network: nn.Module, posterior: Posterior, examples: Any, seed: int
    ) -> dict[str, Tensor]:
        (q, p), generator, draws = posterior.exact(), generator_for(seed, "draws"), []
        for _ in range(self.draws):
            weights = torch.normal(q.loc, q.scale, generator=generator)
            ratio = (
                (q.log_prob(weights) - p.log_prob(weights)).sum() + posterior.grid_cost + math.log(self.draws)
            )
            loss = _mean_loss(model, network, weights.to(model.anchor), *examples)
            draws.append((pac_bayes_draw(loss, len(examples[1]), ratio, _COMPARED_AT), ratio, weights))
            draws = [min(draws, key=lambda draw: draw[0])]
        _, ratio, weights = draws[0]
        load_weights(network, weights.to(model.anchor))
        kl = torch.distributions.kl_divergence(q, p).sum() + posterior.grid_cost
        vectors = {"mean": q.loc.to(model.anchor), "scale": q.scale.to(model.anchor)}
        return vectors | {"log_ratio": ratio, "posterior_kl": kl}


def _copied(network: nn.Module) -> nn.Module:
    if (copied := deep_copy(network)) is None:
        raise InputError(
            f"factory: PACBayes copies the module, and {type(network).__name__} cannot be copied"
        )
    return copied


def _mean_loss(model: ModuleModel, network: nn.Module, weights: Tensor, x: Tensor, y: Tensor) -> float:
    """Return the error rate of the network with these weights, or its squared loss clipped at 1."""
    load_weights(copied := _copied(network), weights)
    scores, task = model.holding([copied])(x)[0], model.task
    losses = task.decide(scores) != y if task.classes else (scores - y).square().nan_to_num(1).clamp(max=1)
    return float(losses.cpu().double().mean())


def _gibbs_facts(
    model: ModuleModel, network: nn.Module, posterior: Posterior, examples: Any, seed: int
) -> dict[str, Tensor]:
    """Return the error rate where each example gets weights of its own, and the number of those draws."""
    (x, y), size, scratch, errors = examples, int(posterior.sizes.sum()), _copied(network), 0
    rows = torch.arange(len(y)).repeat(math.ceil(_LEAST_GIBBS_DRAWS / len(y))).to(x.device)
    generator = generator_for(seed, "randomised")

    def score(weights: dict[str, Tensor], point: Tensor) -> Tensor:
        output = logits_of(torch.func.functional_call(scratch, weights, (point[None],)))
        return module_scores(output, 1, model.task, model.kind or SCORES)[0]

    for part in slices(len(rows), min(256, _WEIGHTS_AT_ONCE // size)):
        points, labels = cast_inputs(scratch, model.member_inputs(x[rows[part]]), model.cast), y[rows[part]]
        weights = posterior.sample((len(points),), generator)
        with isolated(0):
            try:
                scores = torch.vmap(score)(weights, points)
            except (RuntimeError, UserWarning):  # vmap has no rule for recurrent layers, among others.
                draws = ({name: each[row] for name, each in weights.items()} for row in range(len(points)))
                scores = torch.stack(list(map(score, draws, points)))
        errors += int((model.task.decide(scores) != labels).sum())
    rate = torch.tensor(errors / len(rows), dtype=torch.float64)
    return {"randomised_error": rate, "randomised_draws": torch.tensor(len(rows))}
