"""Watch the risks and bounds of one's own training loop in TensorBoard."""

import io
import json
import os
import re
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from pacexp._core.errors import InputError, require_delta, require_int, unwrapped
from pacexp._core.resources import with_cpu_default
from pacexp.bounds.budget import Budget
from pacexp.certificates.evaluator import Checkpoint, Evaluation, Evaluator
from pacexp.certificates.premises import LEAKED, Premises
from pacexp.data.dependence import NO_ROWS, share_rows
from pacexp.distributions.base import Distribution
from pacexp.report.events import Value, append_events, text_value
from pacexp.store.folder import write_bytes
from pacexp.store.locks import locked

LEDGER = "risks.jsonl"
#: The fingerprints of the first sample, and of the test rows that were found in any sample.
_SEEN_ROWS = "seen_rows.npz"
_NEW_SAMPLE = (
    "holds at all checkpoints only for one sample, and x is not that of the first checkpoint; "
    "pass the whole sample, not a minibatch"
)
_WARNINGS = {
    LEAKED: f"test is not used: {LEAKED}",
    _NEW_SAMPLE: f"the sample's bounds are withheld: each {_NEW_SAMPLE}",
}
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
    """Logs the risks and bounds of `evaluate` to TensorBoard, so that they hold at all checkpoints at once.

    `writer` is a `SummaryWriter` or a folder, and the other arguments are as for `evaluate`. Checkpoint t
    spends δ/(t(t + 1)) on its held-out bound. So with probability 1 − delta that bound holds at every
    checkpoint, including the one that you keep. The other bounds hold for every model of the class, so they
    spend nothing more. They are given as long as the training sample stays the same.

    The folder's file risks.jsonl has a line for each checkpoint with all its values. A new logger on the same
    folder continues the count of checkpoints, and remembers which rows were trained on. Each call writes its
    files at once, so there is nothing to close.

    >>> import tempfile, torch
    >>> x, y = torch.randn(200, 3), torch.randint(2, (200,))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     logger = RiskLogger(folder, test=(x[100:], y[100:]), delta=0.06)
    ...     [logger.log(nn.Linear(3, 2), x[:100], y[:100], step)["held_out_delta"] for step in (0, 50, 100)]
    [0.03, 0.01, 0.005]
    """

    @with_cpu_default
    def __init__(
        self,
        writer: Any,
        distribution: Distribution | None = None,
        test: Any = None,
        *,
        delta: float = 0.05,
        groups: Any = None,
        copies: str = "detect",
    ) -> None:
        folder = writer.get_logdir() if hasattr(writer, "get_logdir") else writer
        if not isinstance(folder, str | os.PathLike) or "://" in str(folder):
            raise InputError(f"writer must be a local folder or a SummaryWriter on one, not {folder!r}")
        self._budget = Budget(require_delta(delta))
        self._evaluator = Evaluator(distribution, test, "all", groups, copies)
        self._folder = Path(folder).expanduser().absolute()
        self._events = f"events.out.tfevents.{time.time_ns()}.pacexp"
        self._checkpoints = self._bytes_read = 0
        self._words, self._warned = "", set[str]()
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write to the folder {self._folder}: {error.strerror}") from error
        self._lock = self._folder / f".{LEDGER}.lock"
        with locked(self._lock):
            self._catch_up()

    @with_cpu_default
    def log(self, model: nn.Module, x: Any, y: Any, step: int) -> dict[str, float]:
        """Evaluate the model on its whole sample x, y, and return the checkpoint's line of risks.jsonl.

        `step` is the checkpoint's place on TensorBoard's axis. The model, its mode, its buffers and the
        random generators are left as they were. A model with trial axes gives the means over its trials.
        """
        step = require_int("step", unwrapped(step), 0)
        with locked(self._lock):
            self._catch_up()
            held_out_budget = self._budget.nth(self._checkpoints + 1)
            checkpoint = self._evaluator.check(model, x, y)
            checkpoint = replace(checkpoint, premises=self._with_history(checkpoint))
            evaluation = self._evaluator.evaluate(checkpoint, self._budget, held_out_budget)
            line = self._append_line(evaluation, step)
        self._draw(evaluation, line, step)
        reasons = {each.reason for each in evaluation.claims}
        for reason, warning in _WARNINGS.items():
            if reason in reasons and reason not in self._warned:
                self._warned.add(reason)
                warnings.warn(warning, stacklevel=3)
        return line

    def _append_line(self, evaluation: Evaluation, step: int) -> dict[str, float]:
        line = {
            "step": step,
            "checkpoint": self._checkpoints + 1,
            "m": evaluation.m,
            "delta": self._budget.delta,
        }
        if evaluation.assessment.held_out.upper is not None:
            line["held_out_delta"] = evaluation.assessment.terms.held_out_budget.delta
        line |= _means(evaluation)
        with (self._folder / LEDGER).open("ab") as ledger:
            ledger.write(json.dumps(line).encode() + b"\n")
            self._checkpoints, self._bytes_read = self._checkpoints + 1, ledger.tell()
        return line

    def _with_history(self, checkpoint: Checkpoint) -> Premises:
        """Amend the premises by the samples of this folder's earlier checkpoints, and record this one."""
        premises, prints = checkpoint.premises, checkpoint.prints
        first, used, path = prints, NO_ROWS, self._folder / _SEEN_ROWS
        if path.exists():
            with np.load(path) as stored:
                first, used = stored["first_sample"], stored["used_test_rows"]
        test = self._evaluator.test_sample.prints
        if premises.held_out_refusal or share_rows(first, test):
            newly_used = test
        else:
            newly_used = test[np.isin(test, prints)] if premises.copied_rows else NO_ROWS
        if not path.exists() or not np.isin(newly_used, used).all():
            used, content = np.union1d(used, newly_used), io.BytesIO()
            np.savez(content, first_sample=first, used_test_rows=used)
            write_bytes(path, content.getvalue())
        if not np.array_equal(np.sort(first), np.sort(prints)):
            premises = replace(premises, training_refusal=premises.training_refusal or _NEW_SAMPLE)
        # Test rows that were trained on count as copies, until too few others are left to be worth a bound.
        if (seen := np.isin(test, used)).sum() > len(test) / 2:
            return replace(premises, held_out_refusal=LEAKED)
        if seen.any() and seen.mean() > premises.held_out_share:
            return replace(premises, copied_rows=int(seen.sum()), held_out_share=float(seen.mean()))
        return premises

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

    def _draw(self, evaluation: Evaluation, line: dict[str, float], step: int) -> None:
        tag = f"risks/{evaluation.assessment.terms.loss.title}"
        if evaluation.model.task.classes:
            tag += f", δ = {self._budget.delta:g}"
        for name, run in _LINES.items():
            if name in line:
                append_events(
                    self._folder / run / self._events, [(step, Value(tag=tag, simple_value=line[name]))]
                )
        words = [
            *evaluation.account(),
            f"Each bound holds by itself at δ = {self._budget.delta:g}; the least of J of them holds at Jδ.",
            "The held-out bound pays δ/(t(t + 1)) at checkpoint t, so it holds at all of them at once.",
            f"{LEDGER} has every bound that applies. These do not:",
            *(f"{each.bound.name}: {each.reason}" for each in evaluation.claims if each.upper is None),
        ]
        if (text := "\n".join(words)) != self._words:
            self._words = text
            append_events(
                self._folder / _LINES["empirical_risk"] / self._events, [(step, text_value("bounds", text))]
            )


def _means(evaluation: Evaluation) -> dict[str, float]:
    """A vacuous bound is cut at 1, or it would flatten the risks on the card."""
    values = {name: each for name, each in evaluation.risks.items() if name != "test_risk_method"}
    values |= {
        f"bound/{each.bound.name}": np.minimum(each.upper, 1)
        for each in evaluation.claims
        if each.upper is not None
    }
    return {name: float(np.mean(each)) for name, each in values.items()}
