"""Watch the risks and bounds of one's own training loop in TensorBoard."""

import json
import os
import re
import time
import warnings
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from torch import nn

from pacexp._core.errors import InputError, require_delta, require_int, unwrapped
from pacexp._core.resources import with_cpu_default
from pacexp.bounds.budget import Budget
from pacexp.certificates.evaluator import HELD_OUT, Evaluation, Evaluator
from pacexp.distributions.base import Distribution
from pacexp.losses import as_loss
from pacexp.report.events import Value, append_events, text_value

LEDGER = "risks.jsonl"
#: The card's lines as sub-runs, which TensorBoard lists by name and colours in the order of writing.
#: No model has more than seven of them, and the other VC and counting bounds are looser than these.
_LINES = {
    "empirical_risk": "#01 empirical risk",
    "test_risk": "#02 test risk",
    "bayes_risk": "#03 Bayes risk",
    "bound/held_out": "#04 bound held_out",
    "bound/hypergeometric_vc": "#05 bound hypergeometric_vc",
    "bound/pac_bayes": "#06 bound pac_bayes",
    "bound/margin": "#07 bound margin",
    "bound/finite_class_binomial": "#08 bound finite_class_binomial",
}


class RiskLogger:
    """Logs what `evaluate` gives, with bounds that hold at all checkpoints at once.

    `writer` is a `SummaryWriter` or a folder. Checkpoint t pays δ/(t(t + 1)) for its held-out bound, so with
    probability 1 − delta that bound holds at every checkpoint, and so at the best. The other bounds hold
    for every model of the class, so they cost nothing more while the sample stays the same.

    The folder's file risks.jsonl has a line for each checkpoint with all its values. A logger that is made
    again on the folder counts on from there. Each call writes its files at once; there is nothing to close.

    >>> import tempfile, torch
    >>> x, y = torch.randn(200, 3), torch.randint(2, (200,))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     logger = RiskLogger(folder, test=(x[100:], y[100:]), delta=0.06)
    ...     [logger.log(nn.Linear(3, 2), x[:100], y[:100], step)["held_out_delta"] for step in (0, 50, 100)]
    [0.03, 0.01, 0.005]
    """

    @with_cpu_default
    def __init__(
        self, writer: Any, distribution: Distribution | None = None, test: Any = None, *, delta: float = 0.05
    ) -> None:
        folder = writer.get_logdir() if hasattr(writer, "get_logdir") else writer
        if not isinstance(folder, str | os.PathLike) or "://" in str(folder):
            raise InputError(f"writer must be a local folder or a SummaryWriter on one, not {folder!r}")
        self._budget, self._evaluator = Budget(require_delta(delta)), Evaluator(distribution, test, "all")
        self._folder = Path(folder).expanduser().absolute()
        self._events = f"events.out.tfevents.{time.time_ns()}.pacexp"
        self._checkpoints = self._bytes_read = 0
        self._words, self._warned = "", False
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write to the folder {self._folder}: {error.strerror}") from error
        self._lock = filelock.FileLock(self._folder / f".{LEDGER}.lock")
        with self._lock:
            self._catch_up()

    @with_cpu_default
    def log(self, model: nn.Module, x: Any, y: Any, step: int) -> dict[str, float]:
        """Read the model on its whole sample x, y. Returns the checkpoint's line of risks.jsonl.

        The model, its mode, its buffers and the random generators are left as they were. A model with trial
        axes gives the means over its trials.
        """
        step = require_int("step", unwrapped(step), 0)
        with self._lock:
            self._catch_up()
            part = self._budget.nth(self._checkpoints + 1)
            reading = self._evaluator.read(model, x, y, self._budget, part)
            line = {
                "step": step,
                "checkpoint": self._checkpoints + 1,
                "m": reading.m,
                "delta": self._budget.delta,
            }
            line |= {"held_out_delta": part.delta} if HELD_OUT in reading.bounds else {}
            line |= _means(reading)
            with (self._folder / LEDGER).open("ab") as ledger:
                ledger.write(json.dumps(line).encode() + b"\n")
                self._checkpoints, self._bytes_read = self._checkpoints + 1, ledger.tell()
        self._draw(reading, line, step)
        if self._evaluator.resampled and reading.bounds.keys() - {HELD_OUT} and not self._warned:
            self._warned = True
            warnings.warn(
                "x and y changed between checkpoints, so the sample's bounds hold at each step by itself and "
                "not at all steps at once; pass the whole sample, not a minibatch",
                stacklevel=3,
            )
        return line

    def _catch_up(self) -> None:
        """Count the checkpoints that were logged in this folder since the last look, by any logger."""
        with (self._folder / LEDGER).open("ab+") as ledger:
            ledger.seek(self._bytes_read)
            lines = ledger.readlines()
            # A line that a kill cut short still counts.
            if lines and not lines[-1].endswith(b"\n"):
                ledger.write(b"\n")
            end = ledger.tell()
        for delta in map(float, re.findall(rb'"delta": (\d[\d.]*(?:e-\d+)?),', b"".join(lines))):
            if delta != self._budget.delta:
                raise InputError(
                    f"{self._folder} holds checkpoints at delta={delta:g}, and one curve has one δ; "
                    "keep that delta, or log to another folder"
                )
        self._checkpoints, self._bytes_read = self._checkpoints + len(lines), end

    def _draw(self, reading: Evaluation, line: dict[str, float], step: int) -> None:
        tag = f"risks/{as_loss(reading.subject.model.task.loss).title}"
        tag += f", δ = {self._budget.delta:g}" if reading.bounds else ""
        for name, run in _LINES.items():
            if name in line:
                append_events(
                    self._folder / run / self._events, [(step, Value(tag=tag, simple_value=line[name]))]
                )
        words = [
            *reading.account(),
            f"Each bound holds by itself at δ = {self._budget.delta:g}; the least of J of them holds at Jδ.",
            "The held-out bound pays δ/(t(t + 1)) at checkpoint t, so it holds at all of them at once.",
            f"{LEDGER} has every bound that applies. These do not:",
            *(f"{bound.name}: {reason}" for bound, reason in reading.reasons.items()),
        ]
        if (text := "\n".join(words)) != self._words:
            self._words = text
            append_events(
                self._folder / _LINES["empirical_risk"] / self._events, [(step, text_value("bounds", text))]
            )


def _means(reading: Evaluation) -> dict[str, float]:
    """A vacuous bound is cut at 1, or it would flatten the risks on the card."""
    values = {name: each for name, each in reading.risks.items() if name != "test_risk_method"}
    values |= {f"bound/{bound.name}": np.minimum(each, 1) for bound, each in reading.bounds.items()}
    return {name: float(np.mean(each)) for name, each in values.items()}
