"""The failure messages and the comparisons with a simulation that the checks share."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from pacexp._core.resources import CPU
from pacexp.distributions.base import Distribution
from pacexp.engine.sampling import Source
from pacexp.learners.base import Samples
from pacexp.losses import losses_of
from pacexp.models.base import Model

#: A normal mean strays this many standard errors with probability 2e-9.
_STANDARD_ERRORS = 6
#: An event that is expected this many times goes unseen with probability 2e-9.
_UNSEEN_EVENTS = 20
_MOST_POINTS, _MOST_NUMBERS = 20_000, 2**21


class Failure(AssertionError):
    """Reports what a check found wrong, as opposed to an exception in the code that it checks."""


def expect(condition: object, message: str) -> None:
    if not condition:
        raise Failure(message)


@contextmanager
def checking(subject: object, aspect: str) -> Iterator[None]:
    """Name the subject and the aspect in any failure, and report any other error as one."""
    try:
        yield
    except Failure as failure:
        raise AssertionError(f"{subject}: {aspect}: {failure}") from None
    except AssertionError:
        raise
    except Exception as error:
        raise AssertionError(f"{subject}: {aspect}: raised {type(error).__name__}: {error}") from error


def expect_mean(what: str, claimed: Tensor | float, values: Tensor, error: Tensor | float = 0.0) -> None:
    """Fail unless `claimed`, with the standard error `error`, could be the mean of the i.i.d. `values`."""
    values, count = values.double().flatten(), values.numel()
    stderr = (float(values.var()) / count + float(error) ** 2) ** 0.5
    allowed = _STANDARD_ERRORS * stderr + _UNSEEN_EVENTS * max(1.0, float(values.abs().mean())) / count
    expect(
        abs(float(claimed) - float(values.mean())) <= allowed,
        f"{what} is {float(claimed):.5g}, but {count:,} draws give {values.mean():.5g} ± {stderr:.2g}",
    )


def large_sample(source: Source) -> tuple[Samples, Distribution]:
    """Return one trial with many examples, and the distribution given its target."""
    m = max(2000, min(_MOST_POINTS, _MOST_NUMBERS // source.dim))
    return source.draw(min(m, source.distribution.pool_size or m), 0, 1, CPU)


def expect_exact_risks(
    model: Model, truth: Distribution, fresh: Samples, device: str | torch.device | None
) -> None:
    """Compare each exact risk that `truth` gives this one-trial model with a sample, and across devices."""
    scores = model(fresh.x)
    for loss in losses_of(fresh.task):
        if (risk := truth.risk(model, loss.name)) is None:
            continue
        expect(risk.shape == (1,), f"`risk` must give one number a trial, not shape {tuple(risk.shape)}")
        what = f"the exact {loss.name} risk of a {type(model).__name__} model"
        expect_mean(what, risk, loss(scores, fresh.y, fresh.task))
        if device is not None:
            moved = truth.risk(copy.deepcopy(model).to(device), loss.name)
            there = moved is not None and moved.device.type == torch.device(device).type
            same = moved is not None and torch.allclose(moved.cpu(), risk, rtol=1e-5, atol=1e-7)
            expect(there and same, f"{what} must be on {device} when the model is, and equal the CPU's")
