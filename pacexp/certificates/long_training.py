"""Connect a long training to its run: the progress bar, TensorBoard, and checkpoints for `resume=`."""

import hashlib
import io
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pacexp.engine.monitor import Monitor
from pacexp.learners.factory import one_line
from pacexp.learners.watch import State, Watch
from pacexp.store.data import folder_name

SECONDS_BETWEEN_CHECKPOINTS = 10.0
_POINTS_A_STAGE = 100


def _key(identity: tuple[Any, ...]) -> str:
    """A checkpoint serves only the same learner, seed and examples."""
    digest = hashlib.blake2b(digest_size=8)
    for part in identity:
        digest.update(
            part.cpu().contiguous().numpy().data if isinstance(part, Tensor) else one_line(part).encode()
        )
    return f"training-{digest.hexdigest()}"


class RunWatch(Watch):
    """Reports each stage to `monitor`, which keeps its state as a chunk, and charts it in its folder."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.folder: Path | None = getattr(monitor, "folder", None)
        self._stages = 0

    def begin(self, stage: str, total: int, identity: tuple[Any, ...]) -> State | None:
        self._stages += 1
        self._stage, self._total, self._key = stage, total, _key(identity)
        self._run = folder_name(f"{self._stages} {identity[0].label}, {stage}")
        self._values: dict[str, list[float]] = {}
        self._kept_at = time.monotonic()
        if not self.monitor.kept(self._key):
            return None
        saved = self.monitor.recall(self._key, 0, 1)["state"].tobytes()
        return torch.load(io.BytesIO(saved), map_location="cpu", weights_only=True)

    def advance(self, done: int, state: Callable[[], State], **measured: Tensor | float) -> None:
        for name, value in measured.items():
            self._values.setdefault(name, []).append(float(value))
        if done == self._total or done % max(1, self._total // _POINTS_A_STAGE) == 0:
            self.monitor.advance(0, f"{self._run.partition(' ')[2]}: {done:,} of {self._total:,}")
            self._chart(done)
        if done == self._total or time.monotonic() - self._kept_at >= SECONDS_BETWEEN_CHECKPOINTS:
            buffer = io.BytesIO()
            torch.save(state(), buffer)
            self.monitor.keep(self._key, 0, 1, {"state": np.frombuffer(buffer.getvalue(), np.uint8)})
            self._kept_at = time.monotonic()

    def _chart(self, done: int) -> None:
        """The means since the last point."""
        values, self._values = self._values, {}
        if self.folder is not None:
            from pacexp.report.events import Value, append_events  # TensorBoard is slow to load.

            points = [
                (
                    done,
                    Value(
                        tag=f"training/{self._stage}: {name.replace('_', ' ')}", simple_value=np.mean(each)
                    ),
                )
                for name, each in values.items()
            ]
            append_events(
                self.folder / "tensorboard" / "training" / self._run / "events.out.tfevents.training", points
            )
