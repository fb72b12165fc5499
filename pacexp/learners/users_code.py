"""Run a user's training methods as ordinary torch code: with autograd, seeded, and with plain modules."""

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError
from pacexp._core.inheritance import is_ours
from pacexp._core.seeding import global_states, isolated, seeds
from pacexp.learners.fit import Fit, Samples, copy_of
from pacexp.models.base import Model
from pacexp.models.from_torch import join_trials, uncompiled


def set_grad_mode(cls: type, name: str) -> None:
    """Wrap a training method so that pacexp's own runs without autograd, and a user's runs with it."""
    # A `train` may come from a mixin that is no learner.
    written = inspect.getattr_static(cls, name) if name == "train" else vars(cls).get(name)
    method: Any = getattr(written, "__func__", written)
    if not inspect.isfunction(method) or isinstance(written, staticmethod):
        return
    if hasattr(method, "unguarded") or hasattr(method, "__isabstractmethod__"):
        return

    @functools.wraps(method)
    def in_grad_mode(*arguments: Any, **keywords: Any) -> Any:
        if is_ours(method):
            with torch.no_grad():
                return method(*arguments, **keywords)
        return _run_users_method(method, name, inspect.signature(method).bind(*arguments, **keywords).args)

    wrapped: Any = classmethod(in_grad_mode) if isinstance(written, classmethod) else in_grad_mode
    wrapped.unguarded = in_grad_mode.unguarded = written  # type: ignore[attr-defined]
    setattr(cls, name, wrapped)


#: The learners that were seen to need a call for each trial, by their ids. They skip the call on all trials.
_ONE_AT_A_TIME: WeakValueDictionary[int, Any] = WeakValueDictionary()


@torch.inference_mode(False)
@torch.enable_grad()
def _run_users_method(method: Callable[..., Any], name: str, arguments: tuple[Any, ...]) -> Any:
    """Call a user's training method so that no trial's result depends on which trials share the call."""
    position = 2 if name == "train_many" else 1
    learner = arguments[1][0] if name == "train_many" else arguments[0]

    def train(samples: Samples) -> list[Any]:
        returned = method(*arguments[:position], samples, *arguments[position + 1 :])
        return [returned] if name == "train" else returned

    # A call may write to its samples, so any later one is given parts of a copy.
    given, stream = arguments[position], method.__qualname__
    spare, fits = copy_of(given), None
    if len(given.seeds) == 1 or id(learner) not in _ONE_AT_A_TIME:
        fits, apart = _seeded_call(train, copy_of(given) if given.x.is_inference() else given, stream)
    if fits is None or apart:
        _ONE_AT_A_TIME[id(learner)] = learner
        parts = (copy_of(spare, slice(trial, trial + 1)) for trial in range(len(spare.seeds)))
        alone = (
            [fits] if fits and len(spare.seeds) == 1 else [_seeded_call(train, p, stream)[0] for p in parts]
        )
        fits = [_joined(own, spare, type(learner).__name__) for own in zip(*alone, strict=True)]
    return fits[0] if name == "train" else fits


def _seeded_call(
    train: Callable[[Samples], list[Any]], samples: Samples, stream: str
) -> tuple[list[Any], bool]:
    """Return the detached fits, and whether each trial needs a call of its own."""
    try:
        with isolated(seeds(0, 1, samples.seeds[0], stream)[0]):
            before, returned = _generator_states(samples), train(samples)
            # A learner that calls torch.manual_seed with each trial's seed has kept them apart itself.
            drew = torch.initial_seed() != samples.seeds[-1] and _generator_states(samples) != before
    except RuntimeError as error:
        # Tables and NumPy arrays come in float64, which torch's default layers refuse.
        x, y = samples.x, samples.y
        if x.dtype != torch.float64 or not re.search("double", str(error), re.I) or x.abs().max() > 2**24:
            raise
        rounded = replace(samples, x=x.float(), y=y.float() if y.is_floating_point() else y)
        return _seeded_call(train, rounded, stream)
    fits = [_detached(fit, samples) for fit in returned]
    return fits, drew or any(isinstance(fit, Fit) and not isinstance(fit.model, Model) for fit in fits)


def _generator_states(samples: Samples) -> tuple[object, ...]:
    on_gpu = torch.cuda.get_rng_state(samples.x.device).tolist() if samples.x.is_cuda else None
    return *global_states(), on_gpu


def _detached(fit: Any, samples: Samples) -> Any:
    """Return a user's fit without gradients, in evaluation mode, and with a list of modules as one model."""
    if not isinstance(fit, Fit):
        return fit
    model = uncompiled(fit.model)
    if (
        isinstance(model, list | tuple | nn.ModuleList)
        and model
        and all(isinstance(m, nn.Module) for m in model)
    ):
        model = join_trials([uncompiled(each) for each in model], samples.x, samples.task)
    if isinstance(model, nn.Module):
        model.eval().zero_grad()
        for part in model.modules():
            for name, value in [*part.named_buffers(recurse=False), *vars(part).items()]:
                if isinstance(value, Tensor) and value.grad_fn is not None:
                    setattr(part, name, value.detach())
    facts = {name: each.detach() if isinstance(each, Tensor) else each for name, each in fit.facts.items()}
    return Fit(model, fit.converged, facts)


def _joined(fits: Sequence[Any], samples: Samples, name: str) -> Any:
    """Join the fits of single trials. A fit that is malformed is returned for its caller to refuse."""
    for fit in fits:
        if not (isinstance(fit, Fit) and isinstance(fit.model, nn.Module)):
            return fit
        if isinstance(fit.model, Model) and fit.model.batch_shape not in ((), (1,)):
            return fit
        if fit.facts.keys() != fits[0].facts.keys():
            raise InputError(f"{name}.train must report the same facts in every trial")

    def column(values: list[Any]) -> Tensor:
        return torch.cat(
            [torch.atleast_1d(torch.as_tensor(each, device=samples.x.device)) for each in values]
        )

    converged = column([True if fit.converged is None else fit.converged for fit in fits])
    facts = {key: column([fit.facts[key] for fit in fits]) for key in fits[0].facts}
    return Fit(join_trials([fit.model for fit in fits], samples.x, samples.task), converged, facts)
